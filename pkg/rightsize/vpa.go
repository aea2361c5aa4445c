package rightsize

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// unsized is the workload's pod with only the requests that stay as they are while it runs.
func (c choice) unsized() *corev1.Pod {
	pod := c.Pod()
	pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.InitContainers, func(init corev1.Container) bool { return init.RestartPolicy == nil })
	for _, container := range lo.ToSlicePtr(pod.Spec.Containers) {
		if slices.Contains(c.containers, container.Name) {
			container.Resources = corev1.ResourceRequirements{Requests: lo.OmitByKeys(container.Resources.Requests, c.resources)}
		}
	}
	return pod
}

// ceilings shares a node's room for a resource among the containers, in proportion to their requests.
func (c choice) ceilings(name corev1.ResourceName, room resource.Quantity) map[string]resource.Quantity {
	room.Sub(resourcehelper.PodRequests(c.unsized(), resourcehelper.PodResourcesOptions{})[name])
	weights := lo.FilterSliceToMap(c.Pod().Spec.Containers, func(container corev1.Container) (string, float64, bool) {
		return container.Name, container.Resources.Requests.Name(name, resource.DecimalSI).AsApproximateFloat64(), slices.Contains(c.containers, container.Name)
	})
	if slices.Contains(lo.Values(weights), 0) {
		weights = lo.MapValues(weights, func(float64, string) float64 { return 1 })
	}
	total := lo.SumBy(c.containers, func(container string) float64 { return weights[container] })
	return lo.MapValues(weights, func(weight float64, _ string) resource.Quantity {
		if name == corev1.ResourceCPU {
			return *resource.NewMilliQuantity(int64(float64(room.MilliValue())*(weight/total)), resource.DecimalSI)
		}
		return *resource.NewQuantity(int64(float64(room.Value())*(weight/total))>>20<<20, resource.BinarySI)
	})
}

// vpaFor bounds the containers so that the pod still fits in room, if that is known.
func (d *decider) vpaFor(c choice, room corev1.ResourceList) *vpav1.VerticalPodAutoscaler {
	spec := c.rule.Spec
	policies := lo.Map(c.containers, func(name string, _ int) vpav1.ContainerResourcePolicy {
		return vpav1.ContainerResourcePolicy{
			ContainerName: name, ControlledResources: &c.resources, ControlledValues: new(vpav1.ContainerControlledValues(spec.ControlledValues)),
			MinAllowed: lo.PickByKeys(spec.MinAllowed, c.resources), MaxAllowed: lo.PickByKeys(spec.MaxAllowed, c.resources),
		}
	})
	for _, name := range lo.Filter(c.resources, func(name corev1.ResourceName, _ int) bool { return lo.HasKey(room, name) }) {
		ceilings := c.ceilings(name, room[name])
		for _, p := range policies {
			ceiling := ceilings[p.ContainerName]
			if own, ok := p.MaxAllowed[name]; !ok || own.Cmp(ceiling) > 0 {
				p.MaxAllowed[name] = ceiling
			}
			if least := p.MinAllowed[name]; least.Cmp(ceiling) > 0 {
				p.MinAllowed[name] = ceiling
				d.note(c.rule, "TooLarge", "spec.minAllowed.%s: no node holds that much for %s, so %s is used", name, c.Workload, &ceiling)
			}
		}
	}
	owner := metav1.NewControllerRef(c.rule, schema.GroupVersionKind{Group: v1alpha1.Group, Version: "v1alpha1", Kind: ruleKind})
	owner.BlockOwnerDeletion = nil // OpenShift would ask for the right to change the rule's finalizers
	return &vpav1.VerticalPodAutoscaler{
		// The name leaves out the rule's, so that a workload keeps its history under another.
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.GetNamespace(), Name: "cluster-orch-" + strings.ToLower(c.Kind) + "-" + c.GetName(), OwnerReferences: []metav1.OwnerReference{*owner},
		},
		Spec: vpav1.VerticalPodAutoscalerSpec{
			TargetRef:    &autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: c.Kind, Name: c.GetName()},
			UpdatePolicy: &vpav1.PodUpdatePolicy{UpdateMode: new(lo.Ternary(d.Paused.Reason == "", vpav1.UpdateMode(spec.Mode), vpav1.UpdateModeOff)), MinReplicas: spec.MinReplicas},
			ResourcePolicy: &vpav1.PodResourcePolicy{ContainerPolicies: append(policies,
				vpav1.ContainerResourcePolicy{ContainerName: vpav1.DefaultContainerResourcePolicy, Mode: new(vpav1.ContainerScalingModeOff)})},
		},
	}
}
