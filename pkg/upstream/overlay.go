package upstream

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/apis/v1alpha1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// ApplyOverlays returns the pools with the prices and capacities that Karpenter's
// NodeOverlay controller gives them, and its reason for each overlay that it refuses.
func ApplyOverlays(ctx context.Context, pools []planner.Pool, overlays []*v1alpha1.NodeOverlay) (overlaid []planner.Pool, refused map[string]string, err error) {
	if len(overlays) == 0 {
		return pools, nil, nil
	}
	kube, results := &overlayClient{pools: pools, overlays: overlays, status: overlayStatus{refused: map[string]string{}}}, nodeoverlay.NewInstanceTypeStore()
	controller := nodeoverlay.NewController(clock.RealClock{}, kube, poolProvider{pools: pools}, results, state.NewCluster(clock.RealClock{}, kube, nil))
	if _, err := controller.Reconcile(log.IntoContext(ctx, logr.Discard()), reconcile.Request{}); err != nil {
		return nil, nil, fmt.Errorf("applying NodeOverlays: %w", err)
	}
	for _, pool := range pools {
		if pool.InstanceTypes, err = results.ApplyAll(pool.NodePool.Name, pool.InstanceTypes); err != nil {
			return nil, nil, fmt.Errorf("applying NodeOverlays: %w", err)
		}
		overlaid = append(overlaid, pool)
	}
	return overlaid, kube.status.refused, nil
}

// overlayClient serves the two lists that the controller reads.
type overlayClient struct {
	client.Client
	pools    []planner.Pool
	overlays []*v1alpha1.NodeOverlay
	status   overlayStatus
}

func (c *overlayClient) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	switch into := into.(type) {
	case *v1alpha1.NodeOverlayList:
		into.Items = lo.Map(c.overlays, func(o *v1alpha1.NodeOverlay, _ int) v1alpha1.NodeOverlay { return *o.DeepCopy() })
	case *karpv1.NodePoolList:
		into.Items = lo.Map(c.pools, func(p planner.Pool, _ int) karpv1.NodePool { return *p.NodePool })
	default:
		return fmt.Errorf("no %T is kept offline", into)
	}
	return nil
}

func (c *overlayClient) Status() client.SubResourceWriter { return c.status }

// overlayStatus hears the controller's verdicts.
type overlayStatus struct {
	client.SubResourceWriter
	refused map[string]string
}

func (s overlayStatus) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.SubResourcePatchOption) error {
	if overlay, ok := object.(*v1alpha1.NodeOverlay); ok {
		if verdict := overlay.StatusConditions().Get(v1alpha1.ConditionTypeValidationSucceeded); verdict.IsFalse() {
			s.refused[overlay.Name] = verdict.Message
		}
	}
	return nil
}

type poolProvider struct {
	cloudprovider.CloudProvider
	pools []planner.Pool
}

func (p poolProvider) GetInstanceTypes(_ context.Context, nodePool *karpv1.NodePool) ([]*cloudprovider.InstanceType, error) {
	pool, _ := lo.Find(p.pools, func(pool planner.Pool) bool { return pool.NodePool.Name == nodePool.Name })
	return pool.InstanceTypes, nil
}
