package telemetry

import (
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// Class is what pods of one owner, with equal requests and constraints, have in common.
type Class struct {
	// Workload is "<namespace>/<kind>/<name>".
	Workload string
	Requests Resources
	// Example is one of the pods, with only what a plan reads.
	Example *corev1.Pod
	// Moves is false for pods that belong to their node.
	Moves bool
}

// Pod is a pod that has not ended.
type Pod struct {
	*Class
	Name, Node string
}

// ClassOf describes a pod's class.
func ClassOf(pod *corev1.Pod) *Class {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	example := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences},
		Spec: corev1.PodSpec{
			NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations, Priority: pod.Spec.Priority,
			TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints, HostNetwork: pod.Spec.HostNetwork,
			Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}},
		},
	}
	for _, c := range pod.Spec.Containers {
		example.Spec.Containers[0].Ports = append(example.Spec.Containers[0].Ports, c.Ports...)
	}
	return &Class{Workload: workloadOf(pod), Requests: ResourcesOf(requests), Example: example, Moves: !podutils.IsOwnedByDaemonSet(pod) && !podutils.IsOwnedByNode(pod)}
}

// A CronJob names each Job after the minute at which it was due.
var scheduledJob = regexp.MustCompile(`^(.+)-\d{8}$`)

// One-off owners are told apart by a long number, or the five characters that Kubernetes adds to a generateName.
var runSuffix = regexp.MustCompile(`-(\d{6,}|[bcdfghjklmnpqrstvwxz2456789]{5})$`)

// workloadOf looks past owners that come and go. Pods with no owner count as one workload in each namespace.
func workloadOf(pod *corev1.Pod) string {
	kind, name := "Pod", "(no owner)"
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != "Node" {
		kind, name = owner.Kind, owner.Name
	}
	// A pod that waits for its successor is outside its ReplicaSet, whose name and hash began its own.
	if parts := strings.Split(pod.GenerateName, "-"); pod.Annotations[v1alpha1.Detached] != "" && len(parts) > 2 {
		kind, name = "Deployment", strings.Join(parts[:len(parts)-2], "-")
	}
	for label, maker := range map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "Deployment", "rollouts-pod-template-hash": "Rollout"} {
		if stem, ok := strings.CutSuffix(name, "-"+pod.Labels[label]); ok && kind == "ReplicaSet" {
			kind, name = maker, stem
		}
	}
	if match := scheduledJob.FindStringSubmatch(name); match != nil && kind == "Job" {
		kind, name = "CronJob", match[1]
	} else if kind == "Job" || kind == "Workflow" {
		name = runSuffix.ReplaceAllString(name, "-*")
	}
	return pod.Namespace + "/" + kind + "/" + name
}
