package provisioning

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	autoscalingv1beta1 "sigs.k8s.io/karpenter/pkg/apis/autoscaling/v1beta1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// reportBuffers writes each CapacityBuffer's Provisioning condition, with
// Karpenter's reasons, and tells Karpenter's state which nodes keep room for buffers.
func (c *Controller) reportBuffers(ctx context.Context, l fleet.Launching) error {
	seated, byNode := map[client.ObjectKey]int{}, map[string]int{}
	for _, seat := range l.Seats {
		for _, pod := range lo.Filter(seat.Pods, func(pod *corev1.Pod, _ int) bool { return provisioning.IsVirtualPod(pod) }) {
			seated[client.ObjectKey{Namespace: pod.Annotations[autoscalingv1beta1.BufferNamespaceAnnotation], Name: pod.Annotations[autoscalingv1beta1.BufferNameAnnotation]}]++
			if seat.Claim != nil {
				byNode[seat.Claim.Status.ProviderID]++
			}
		}
	}
	c.source.State.UpdateBufferPodCounts(byNode)

	var buffers autoscalingv1beta1.CapacityBufferList
	if err := c.source.Client.List(ctx, &buffers); err != nil {
		return fmt.Errorf("listing CapacityBuffers: %w", err)
	}
	var errs []error
	for i := range buffers.Items {
		buffer := &buffers.Items[i]
		patch := client.MergeFromWithOptions(buffer.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if meta.SetStatusCondition(&buffer.Status.Conditions, bufferCondition(buffer, seated[client.ObjectKeyFromObject(buffer)])) {
			errs = append(errs, client.IgnoreNotFound(c.source.Client.Status().Patch(ctx, buffer, patch)))
		}
	}
	return errors.Join(errs...)
}

func bufferCondition(buffer *autoscalingv1beta1.CapacityBuffer, seated int) metav1.Condition {
	c := metav1.Condition{Type: autoscalingv1beta1.ProvisioningCondition, Status: metav1.ConditionFalse, ObservedGeneration: buffer.Generation}
	switch wanted := int(lo.FromPtr(buffer.Status.Replicas)); {
	case !meta.IsStatusConditionTrue(buffer.Status.Conditions, autoscalingv1beta1.ReadyForProvisioningCondition):
		c.Reason, c.Message = "NotReadyForProvisioning", "see the ReadyForProvisioning condition"
	case wanted == 0:
		c.Reason, c.Message = "BufferEmpty", "the buffer asks for no room"
	case seated < wanted:
		c.Reason, c.Message = "RequiresNewCapacity", fmt.Sprintf("there is room for %d of %d pods", seated, wanted)
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "FitsExistingCapacity", fmt.Sprintf("there is room for all %d pods", wanted)
	}
	return c
}
