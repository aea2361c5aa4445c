package provisioning

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	autoscalingv1beta1 "sigs.k8s.io/karpenter/pkg/apis/autoscaling/v1beta1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// watch opens a batch when a pod begins to wait, or when the answer for waiting pods may have changed.
func (c *Controller) watch(ctx context.Context, b *builder.Builder) *builder.Builder {
	b = b.Watches(&corev1.Pod{}, c.onceTrue(func(object client.Object) bool {
		pod, ok := object.(*corev1.Pod)
		if ok = ok && podutils.IsProvisionable(pod); ok {
			c.source.State.AckPods(pod)
		}
		return ok
	}))
	// A claim that failed to launch is deleted, and a released one may have left pods out.
	b = b.Watches(&karpv1.NodeClaim{}, c.onceTrue(func(claim client.Object) bool { return claim.GetDeletionTimestamp() != nil }))
	b = b.Watches(&karpv1.NodeClaim{}, c.onceTrue(func(claim client.Object) bool { return !fleet.HasPromise(claim) }))
	b = b.Watches(&karpv1.NodePool{}, c.onceTrue(func(object client.Object) bool {
		pool, ok := object.DeepCopyObject().(*karpv1.NodePool)
		return ok && pool.StatusConditions().Root().IsTrue()
	}))
	if options.FromContext(ctx).FeatureGates.CapacityBuffer {
		b = b.Watches(&autoscalingv1beta1.CapacityBuffer{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, buffer client.Object) []reconcile.Request {
			c.batcher.Trigger(buffer.GetUID())
			return nil
		}))
	}
	return b
}

// onceTrue triggers when an object begins to meet a condition.
func (c *Controller) onceTrue(condition func(client.Object) bool) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ queue) {
			if condition(e.Object) {
				c.batcher.Trigger(e.Object.GetUID())
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) {
			if condition(e.ObjectNew) && !condition(e.ObjectOld) {
				c.batcher.Trigger(e.ObjectNew.GetUID())
			}
		},
	}
}
