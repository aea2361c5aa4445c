package spot

import (
	"context"
	"slices"

	"github.com/aws/karpenter-provider-aws/pkg/providers/instancestatus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

// Statuses hides from Karpenter the scheduled events that a notice already covers. It would drain
// the node at once, with no replacement ready. Events that no notice has brought are still its own.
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
	node := &corev1.Node{}
	if claim == nil || s.Client.Get(ctx, client.ObjectKey{Name: claim.Status.NodeName}, node) != nil {
		return false
	}
	return fleet.NoticeOn(claim).Kind == notice.Maintenance || fleet.NoticeOn(node).Kind == notice.Maintenance
}
