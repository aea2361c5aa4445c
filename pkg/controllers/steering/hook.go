package steering

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	nodeclaimutils "sigs.k8s.io/karpenter/pkg/utils/nodeclaim"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// Hook begins a hold while the node still has Karpenter's unregistered taint, so that no pod slips in first.
type Hook struct {
	Client client.Client
	Clock  clock.Clock
}

// Name appears in a NodeClaim's Registered condition while the hook is pending.
func (Hook) Name() string { return "cluster-orch-hold" }

// Registered may be called many times for one claim.
func (h Hook) Registered(ctx context.Context, claim *karpv1.NodeClaim) (cloudprovider.NodeLifecycleHookResult, error) {
	node, err := nodeclaimutils.NodeForNodeClaim(ctx, h.Client, claim)
	if err != nil {
		return cloudprovider.NodeLifecycleHookResult{}, fmt.Errorf("finding the node to hold: %w", err)
	}
	if held := fleet.BeginHold(claim, node, h.Clock.Now()); held != nil {
		err = h.Client.Patch(ctx, held, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{}))
	}
	// Karpenter's own patch follows, with the version that it read before this one. After a write or
	// a conflict here it conflicts too, and registration starts over. Any other failure costs only the hold.
	if err != nil && !apierrors.IsConflict(err) {
		log.FromContext(ctx).Error(err, "registering the node without holding it for its pods")
	}
	return cloudprovider.NodeLifecycleHookResult{}, nil
}
