package fleet

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/events"
)

// Changes is what a decision wants done, in the order of the fields. If one
// kind of change fails, the kinds after it must wait for the next decision.
type Changes struct {
	Claims []Edit[*karpv1.NodeClaim]
	Nodes  []Edit[*corev1.Node]
	// Tolerate goes ahead even if a node was stale.
	Tolerate []Toleration
	Create   []*scheduler.NodeClaim
	// Pods holds up nothing either.
	Pods []Edit[*corev1.Pod]
	// Evict goes through the eviction API, which may refuse a pod without failing the rest or holding up what follows.
	Evict []*corev1.Pod
	// Stop deletes pods, with their grace periods, whatever their PodDisruptionBudgets allow.
	Stop   []*corev1.Pod
	Delete []*karpv1.NodeClaim
	// HandOver deletes claims whose nodes still have pods, for Karpenter to drain.
	HandOver []*karpv1.NodeClaim
	Events   []events.Event
}

// Edit changes an object. A Node or Pod must still be as it was Before; of a NodeClaim only annotations change.
type Edit[T interface {
	*karpv1.NodeClaim | *corev1.Node | *corev1.Pod
}] struct {
	Before, After T
}

// Toleration lets a pod onto the node that is held under a NodeClaim's name.
type Toleration struct {
	Pod   *corev1.Pod
	Claim string
}

// annotate sets an annotation of a claim, or removes it if the value is empty.
func (c *Changes) annotate(claim *karpv1.NodeClaim, key, value string) {
	if claim.Annotations[key] == value {
		return
	}
	i := slices.IndexFunc(c.Claims, func(e Edit[*karpv1.NodeClaim]) bool { return e.Before == claim })
	if i < 0 {
		after := *claim
		after.Annotations = map[string]string{}
		maps.Copy(after.Annotations, claim.Annotations)
		i, c.Claims = len(c.Claims), append(c.Claims, Edit[*karpv1.NodeClaim]{claim, &after})
	}
	if c.Claims[i].After.Annotations[key] = value; value == "" {
		delete(c.Claims[i].After.Annotations, key)
	}
}

// edit returns the copy of a node that will be written. Its annotations are not nil.
func (c *Changes) edit(node *corev1.Node) *corev1.Node {
	for _, e := range slices.Backward(c.Nodes) {
		if e.Before == node {
			return e.After
		}
	}
	after := node.DeepCopy()
	if after.Annotations == nil {
		after.Annotations = map[string]string{}
	}
	c.Nodes = append(c.Nodes, Edit[*corev1.Node]{node, after})
	return after
}

func hasTaint(node *corev1.Node, key string) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func removeTaint(node *corev1.Node, key string) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
