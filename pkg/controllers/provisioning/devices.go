package provisioning

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// takeDevicePods removes and returns the pods that use dynamic resource
// allocation, if Karpenter is set to serve them. Only its scheduler on the live cluster can.
func takeDevicePods(ctx context.Context, cluster *fleet.Cluster) []*corev1.Pod {
	if options.FromContext(ctx).IgnoreDRARequests {
		return nil
	}
	usesDevices := func(pod *corev1.Pod, _ int) bool { return podutils.HasDRARequirements(pod) }
	var pending, leaving []*corev1.Pod
	pending, cluster.Pending = lo.FilterReject(cluster.Pending, usesDevices)
	leaving, cluster.Leaving = lo.FilterReject(cluster.Leaving, usesDevices)
	return append(pending, leaving...)
}

func (c *Controller) placeDevicePods(ctx context.Context, pods []*corev1.Pod, l *fleet.Launching) error {
	if !c.source.State.Synced(ctx) {
		return nil // Karpenter's scheduler cannot see a claim until it has launched
	}
	nodes := c.source.State.DeepCopyNodes().Active()
	for _, n := range nodes {
		closeIfPromised(n)
	}
	settings := options.FromContext(ctx)
	opts := []scheduler.Options{scheduler.DisableReservedCapacityFallback, scheduler.MinValuesPolicy(settings.MinValuesPolicy)}
	if settings.PreferencePolicy == options.PreferencePolicyIgnore {
		opts = append(opts, scheduler.IgnorePreferences)
	}
	leaving := lo.FilterSliceToMap(pods, func(pod *corev1.Pod) (types.UID, sets.Empty, bool) {
		return pod.UID, sets.Empty{}, podutils.IsScheduled(pod)
	})
	s, err := c.source.Provisioner.NewScheduler(ctx, pods, nodes, leaving, opts...)
	if err != nil {
		return lo.Ternary(errors.Is(err, provisioning.ErrNodePoolsNotFound), nil, err)
	}
	results, err := s.Solve(ctx, pods)
	if err != nil {
		return err
	}
	results = results.TruncateInstanceTypes(ctx, scheduler.MaxInstanceTypes)
	for _, claim := range results.NewNodeClaims {
		claim.Annotations = lo.Assign(claim.Annotations, map[string]string{v1alpha1.PlannedReason: "Karpenter's scheduler packed these pods, because they claim devices"})
	}
	l.Create = append(l.Create, results.NewNodeClaims...)
	maps.Copy(l.Unplaced, results.PodErrors)
	for _, n := range results.ExistingNodes {
		l.Seats = append(l.Seats, fleet.Seat{Claim: n.NodeClaim, Node: n.Node, Pods: n.Pods})
	}
	return nil
}

// closeIfPromised keeps Karpenter's scheduler off promised room, and hides our other taints from it.
func closeIfPromised(n *state.StateNode) {
	if n.Node != nil && !n.Node.Spec.Unschedulable {
		n.Node.Spec.Taints = slices.DeleteFunc(n.Node.Spec.Taints, fleet.IsSteeringTaint)
	}
	if n.NodeClaim == nil || !fleet.HasPromise(n.NodeClaim) {
		return
	}
	closed := []corev1.Taint{{Key: v1alpha1.HoldTaint, Effect: corev1.TaintEffectNoSchedule}}
	if n.NodeClaim.Spec.Taints = closed; n.Node != nil {
		n.Node.Spec.Taints = closed
	}
}
