package simulation

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	autoscalingv1beta1 "sigs.k8s.io/karpenter/pkg/apis/autoscaling/v1beta1"
)

// Kind is what looks after a workload's pods.
type Kind string

// The kinds of workload.
const (
	Deployment  Kind = "Deployment"
	StatefulSet Kind = "StatefulSet"
	DaemonSet   Kind = "DaemonSet"
	Job         Kind = "Job"
	// Bare pods have no controller, so none takes the place of one that goes.
	Bare Kind = "Pod"
	// Buffer is a CapacityBuffer. Only the autoscaler sees its pods.
	Buffer Kind = "CapacityBuffer"
)

const templateHash = "5d8f7c9b4"

// Workload is a template and its pods.
type Workload struct {
	Kind Kind
	Name string
	// RunTime is how long each pod of a Job runs once it is Ready.
	RunTime time.Duration
	// LeastReady is the fewest Ready pods that an eviction has left, or -1 before the first.
	LeastReady int

	template *corev1.Pod
	requests amounts
	affinity nodeaffinity.RequiredNodeAffinity
	replicas int
	pods     []*pod
	// unsettled is set until the workload's controller has seen a change to its replicas or pods.
	unsettled bool
	// vacancies holds the past of each pod that was evicted and has no successor yet.
	vacancies [][]*Move
}

// Add creates a workload that is named after its pod. A DaemonSet ignores replicas.
func (s *Simulation) Add(kind Kind, template *corev1.Pod, replicas int) *Workload {
	t := template.DeepCopy()
	w := &Workload{Kind: kind, Name: t.Name, LeastReady: -1, template: t, affinity: nodeaffinity.GetRequiredNodeAffinity(t)}
	w.requests = amountsOf(resourcehelper.PodRequests(t, resourcehelper.PodResourcesOptions{}))
	w.requests[corev1.ResourcePods] = 1000
	t.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: string(kind), Name: t.Name, UID: s.uid(), Controller: new(true)}}
	switch owner := &t.OwnerReferences[0]; kind {
	case Deployment:
		owner.Kind, owner.Name = "ReplicaSet", t.Name+"-"+templateHash
		metav1.SetMetaDataLabel(&t.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, templateHash)
	case DaemonSet:
		t.Spec.Tolerations = append(t.Spec.Tolerations, corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists})
		replicas = 0
	case Job:
		owner.APIVersion = "batch/v1"
	case Buffer:
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, autoscalingv1beta1.FakePodAnnotationKey, autoscalingv1beta1.FakePodAnnotationValue)
		t.OwnerReferences = nil
	case Bare:
		t.OwnerReferences = nil
	}
	s.workloads = append(s.workloads, w)
	s.Scale(w, replicas)
	return w
}

// Scale sets a workload's replicas. For a Job they are the pods that have yet to finish.
func (s *Simulation) Scale(w *Workload, replicas int) {
	w.replicas, w.unsettled = replicas, true
	s.stir()
}

// Replicas is how many pods the workload wants.
func (w *Workload) Replicas() int { return w.replicas }

// Ready counts the pods that a Service would send traffic to.
func (w *Workload) Ready() int { return lo.CountBy(w.pods, (*pod).serving) }

// Pods returns the pods that are not terminating.
func (w *Workload) Pods() []*corev1.Pod {
	return lo.FilterMap(w.pods, func(p *pod, _ int) (*corev1.Pod, bool) { return p.Pod, p.active() })
}

// wants reports whether a DaemonSet makes a pod for a node.
func (w *Workload) wants(n *Node) bool {
	if n.Object == nil || !tolerates(w.template, n) {
		return false
	}
	ok, _ := w.affinity.Match(n.Object)
	return ok
}

func (s *Simulation) reconcile(w *Workload) {
	if w.Kind == DaemonSet {
		served := lo.SliceToMap(w.pods, func(p *pod) (*Node, bool) { return p.pinned, true })
		for _, n := range s.nodes {
			if !served[n] && w.wants(n) {
				s.createPod(w, n)
			}
		}
		return
	}
	if !w.unsettled {
		return
	}
	if w.unsettled = false; w.Kind == Deployment {
		w.claimPods()
	}
	owned := lo.Filter(w.pods, func(p *pod, _ int) bool { return p.active() && !p.released() })
	// A StatefulSet reuses a pod's name, so it waits until the pod has stopped.
	for range w.replicas - lo.Ternary(w.Kind == StatefulSet, len(w.pods), len(owned)) {
		s.createPod(w, nil)
	}
	if surplus := len(owned) - w.replicas; surplus > 0 {
		s.orderVictims(w, owned)
		for _, p := range owned[:surplus] {
			s.deletePod(p)
		}
	}
}

// claimPods releases the pods that a ReplicaSet's selector no longer matches, and adopts those that it does.
func (w *Workload) claimPods() {
	for _, p := range w.pods {
		if !p.active() {
			continue
		}
		if p.OwnerReferences = nil; !p.released() {
			p.OwnerReferences = w.template.OwnerReferences
		}
	}
}

// orderVictims sorts as a ReplicaSet does when it scales down: unbound, not Ready, low deletion
// cost, crowded node, and then young, on a scale of powers of two. Other kinds lose their newest.
func (s *Simulation) orderVictims(w *Workload, pods []*pod) {
	if w.Kind != Deployment {
		slices.Reverse(pods)
		return
	}
	crowd := lo.CountValuesBy(pods, func(p *pod) *Node { return p.node })
	rank := func(p *pod) []int {
		deletionCost, _ := strconv.Atoi(p.Annotations[corev1.PodDeletionCost])
		age := bits.Len64(uint64(s.now.Sub(lo.CoalesceOrEmpty(p.readyAt, p.CreationTimestamp.Time))))
		return []int{lo.Ternary(p.node == nil, 0, 1), lo.Ternary(p.serving(), 1, 0), deletionCost, -crowd[p.node], age}
	}
	slices.SortFunc(pods, func(a, b *pod) int { return cmp.Or(slices.Compare(rank(a), rank(b)), cmp.Compare(a.UID, b.UID)) })
}

func (w *Workload) deployment() *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.template.Namespace, Name: w.Name},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(w.replicas))},
	}
}
