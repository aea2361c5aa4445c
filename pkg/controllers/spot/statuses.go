package spot

import (
	"context"
	"slices"

	"github.com/aws/karpenter-provider-aws/pkg/providers/instancestatus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

// Statuses hides from Karpenter the scheduled events that a notice already covers. It would drain
// the node at once, with no replacement ready. Those of static NodePools, and those that no notice has brought, are still its own.
type Statuses struct {
	instancestatus.Provider
	Client client.Reader
}

// List passes failed status checks on unchanged.
func (s Statuses) List(ctx context.Context) ([]instancestatus.HealthStatus, error) {
	statuses, err := s.Provider.List(ctx)
	for i, status := range statuses {
		if s.covered(ctx, status.InstanceID) {
			statuses[i].Details = slices.DeleteFunc(status.Details, func(d instancestatus.Details) bool { return d.Category == instancestatus.EventStatus })
		}
	}
	return statuses, err
}

func (s Statuses) covered(ctx context.Context, instanceID string) bool {
	claim, _ := claimOf(ctx, s.Client, instanceID)
	node, pool := &corev1.Node{}, &karpv1.NodePool{}
	if claim == nil || s.Client.Get(ctx, client.ObjectKey{Name: claim.Status.NodeName}, node) != nil ||
		s.Client.Get(ctx, client.ObjectKey{Name: claim.Labels[karpv1.NodePoolLabelKey]}, pool) != nil || pool.Spec.Replicas != nil {
		return false
	}
	return fleet.NoticeOn(claim).Kind == notice.Maintenance || fleet.NoticeOn(node).Kind == notice.Maintenance
}
