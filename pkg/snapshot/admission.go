package snapshot

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

// admission does to a pod what the API server of an EKS cluster does when the pod
// is created. Doing it to a pod that was admitted before changes nothing that matters.
type admission struct {
	*remarks
	limitRanges map[string][]*corev1.LimitRange
	// priorities holds the default under the empty name.
	priorities     map[string]int32
	runtimeClasses map[string]*nodev1.RuntimeClass
}

func newAdmission(s *Snapshot, r *remarks) *admission {
	a := &admission{
		remarks:        r,
		limitRanges:    lo.GroupBy(s.limitRanges, (*corev1.LimitRange).GetNamespace),
		priorities:     map[string]int32{"": 0, "system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000},
		runtimeClasses: lo.KeyBy(s.runtimeClasses, (*nodev1.RuntimeClass).GetName),
	}
	for _, class := range s.priorityClasses {
		a.priorities[class.Name] = class.Value
		if class.GlobalDefault {
			a.priorities[""] = class.Value
		}
	}
	return a
}

// admit validates the pod, whose spec is at the given field of origin, and applies defaults.
func (a *admission) admit(pod *corev1.Pod, origin *manifest.Object, field string) error {
	if err := validatePod(pod, origin, field); err != nil {
		return err
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			a.defaultContainer(pod, &containers[i])
		}
	}
	if whole := pod.Spec.Resources; whole != nil && len(whole.Limits) > 0 {
		// A pod's limit stands for its request only where no container asks for the resource.
		sum := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		whole.Requests = lo.Assign(whole.Limits, lo.PickByKeys(sum, []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}), whole.Requests)
	}
	a.setPriority(pod)
	a.applyRuntimeClass(pod)
	mergeLabelKeys(pod)
	return nil
}

func (a *admission) defaultContainer(pod *corev1.Pod, c *corev1.Container) {
	if len(c.Resources.Limits) > 0 {
		c.Resources.Requests = lo.Assign(c.Resources.Limits, c.Resources.Requests)
	}
	for _, limitRange := range a.limitRanges[pod.Namespace] {
		for _, item := range limitRange.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				c.Resources.Limits = lo.Assign(item.Max, item.Default, c.Resources.Limits)
				c.Resources.Requests = lo.Assign(item.Min, item.Max, item.Default, item.DefaultRequest, c.Resources.Requests)
			}
		}
	}
	for i := range c.Ports {
		port := &c.Ports[i]
		port.Protocol = lo.CoalesceOrEmpty(port.Protocol, corev1.ProtocolTCP)
		if pod.Spec.HostNetwork && port.HostPort == 0 {
			port.HostPort = port.ContainerPort
		}
	}
	// EKS runs the ExtendedResourceToleration plugin.
	extended := lo.Filter(lo.Keys(c.Resources.Requests), func(name corev1.ResourceName, _ int) bool { return strings.Contains(string(name), "/") })
	slices.Sort(extended)
	for _, name := range extended {
		tolerate(pod, string(name), corev1.TaintEffectNoSchedule)
	}
	if memory := c.Resources.Requests.Memory(); memory.MilliValue()%1000 != 0 && memory.Value() < 1<<20 {
		a.note("A container of %s/%s asks for %s of memory, where m means thousandths of a byte. Mi was probably meant.", pod.Namespace, pod.Name, memory)
	}
}

func tolerate(pod *corev1.Pod, key string, effect corev1.TaintEffect) {
	toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
	if !slices.Contains(pod.Spec.Tolerations, toleration) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
	}
}

// addDaemonTolerations adds what the DaemonSet controller adds.
func addDaemonTolerations(pod *corev1.Pod) {
	tolerate(pod, corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute)
	tolerate(pod, corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute)
	for _, key := range []string{corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable} {
		tolerate(pod, key, corev1.TaintEffectNoSchedule)
	}
	if pod.Spec.HostNetwork {
		tolerate(pod, corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule)
	}
}

func (a *admission) setPriority(pod *corev1.Pod) {
	if pod.Spec.Priority != nil {
		return
	}
	priority, known := a.priorities[pod.Spec.PriorityClassName]
	if !known {
		a.note("PriorityClass %q is not in the input, so its pods have priority 0.", pod.Spec.PriorityClassName)
	}
	pod.Spec.Priority = &priority
}

func (a *admission) applyRuntimeClass(pod *corev1.Pod) {
	name := lo.FromPtr(pod.Spec.RuntimeClassName)
	class := a.runtimeClasses[name]
	if class == nil {
		if name != "" && pod.Spec.Overhead == nil {
			a.note("RuntimeClass %q is not in the input, so it adds no overhead.", name)
		}
		return
	}
	if pod.Spec.Overhead == nil {
		pod.Spec.Overhead = lo.FromPtr(class.Overhead).PodFixed
	}
	if class.Scheduling != nil {
		pod.Spec.NodeSelector = lo.Assign(class.Scheduling.NodeSelector, pod.Spec.NodeSelector)
		pod.Spec.Tolerations = lo.Union(pod.Spec.Tolerations, class.Scheduling.Tolerations)
	}
}

// podTerms returns a pod's affinity and anti-affinity terms, each with its field below spec.affinity.
func podTerms(pod *corev1.Pod) (terms []lo.Entry[string, *corev1.PodAffinityTerm]) {
	add := func(kind string, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			terms = append(terms, lo.Entry[string, *corev1.PodAffinityTerm]{Key: indexed(kind+".requiredDuringSchedulingIgnoredDuringExecution", i), Value: &required[i]})
		}
		for i := range preferred {
			terms = append(terms, lo.Entry[string, *corev1.PodAffinityTerm]{
				Key: indexed(kind+".preferredDuringSchedulingIgnoredDuringExecution", i) + ".podAffinityTerm", Value: &preferred[i].PodAffinityTerm})
		}
	}
	affinity := lo.FromPtr(pod.Spec.Affinity)
	if a := affinity.PodAffinity; a != nil {
		add("podAffinity", a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		add("podAntiAffinity", a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

// mergeLabelKeys folds the label keys of affinity terms into their selectors.
func mergeLabelKeys(pod *corev1.Pod) {
	for _, entry := range podTerms(pod) {
		term := entry.Value
		merge := func(keys []string, operator metav1.LabelSelectorOperator) {
			for _, key := range keys {
				if value, ok := pod.Labels[key]; ok && term.LabelSelector != nil {
					term.LabelSelector.MatchExpressions = append(term.LabelSelector.MatchExpressions,
						metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
				}
			}
		}
		merge(term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		merge(term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
}
