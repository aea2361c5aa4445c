package provisioning

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

var unmodelledPods = promauto.With(crmetrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "cluster_orch_unmodelled_pods_total",
	Help: "Pods handed to Karpenter's scheduler because the planner does not model one of their constraints, counted in each pass.",
})

func withoutBuffers(pods []*corev1.Pod) []*corev1.Pod {
	return lo.Reject(pods, func(pod *corev1.Pod, _ int) bool { return provisioning.IsVirtualPod(pod) })
}

// report tells users, and Karpenter's cluster state and metrics, what a pass decided.
func (c *Controller) report(ctx context.Context, l fleet.Launching) {
	unplaced := lo.OmitBy(l.Unplaced, func(pod *corev1.Pod, _ error) bool { return provisioning.IsVirtualPod(pod) })
	for pod, reason := range unplaced {
		c.source.Recorder.Publish(scheduler.PodFailedToScheduleEvent(pod, reason))
	}
	byPool, byClaim := map[string][]*corev1.Pod{}, map[string][]*corev1.Pod{}
	for _, claim := range l.Create {
		byPool[claim.NodePoolName] = append(byPool[claim.NodePoolName], withoutBuffers(claim.Pods)...)
	}
	for _, seat := range l.Seats {
		pods, pool := withoutBuffers(seat.Pods), ""
		if seat.Claim != nil && len(pods) > 0 {
			pool, byClaim[seat.Claim.Name] = seat.Claim.Labels[karpv1.NodePoolLabelKey], pods
			c.source.State.NominateNodeForPod(ctx, seat.Claim.Status.ProviderID)
		}
		byPool[pool] = append(byPool[pool], pods...)
		for _, pod := range pods {
			c.source.Recorder.Publish(scheduler.NominatePodEvent(pod, seat.Node, seat.Claim))
		}
	}
	c.source.State.MarkPodSchedulingDecisions(ctx, unplaced, byPool, byClaim)
	scheduler.UnschedulablePodsCount.Set(float64(len(unplaced)), map[string]string{scheduler.ControllerLabel: name})
	unmodelledPods.Add(float64(l.Unmodelled))
	if len(l.Create) > 0 {
		log.FromContext(ctx).Info("planned new nodes", "nodeclaims", len(l.Create), "unplaced", len(unplaced), "unmodelled", l.Unmodelled,
			"pods", lo.SumBy(l.Create, func(claim *scheduler.NodeClaim) int { return len(claim.Pods) }))
	}
}
