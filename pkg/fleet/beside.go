package fleet

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// Unmarked returns a copy of a node without what the pod evictor writes beside another Karpenter.
func Unmarked(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	removeTaint(node, v1alpha1.DrainingTaint)
	removeTaint(node, v1alpha1.AvoidTaint)
	delete(node.Annotations, v1alpha1.Move)
	delete(node.Annotations, v1alpha1.MoveRetry)
	return node
}
