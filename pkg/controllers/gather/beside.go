package gather

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// Beside adds to a cluster's nodes all that fleet.EvictBeside needs. It takes no CloudProvider, so every NodePool counts, whatever its node class.
func Beside(ctx context.Context, from client.Client, c *fleet.Cluster) error {
	var claims karpv1.NodeClaimList
	var nodePools karpv1.NodePoolList
	var budgets policyv1.PodDisruptionBudgetList
	var pods corev1.PodList
	var err error
	for _, list := range []client.ObjectList{&claims, &nodePools, &budgets, &pods} {
		err = errors.Join(err, from.List(ctx, list, client.UnsafeDisableDeepCopy))
	}
	if err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	c.Claims, c.NodePools, c.DisruptionBudgets = lo.ToSlicePtr(claims.Items), lo.ToSlicePtr(nodePools.Items), lo.ToSlicePtr(budgets.Items)
	c.Pending = lo.Filter(lo.ToSlicePtr(pods.Items), func(pod *corev1.Pod, _ int) bool { return podutils.IsProvisionable(pod) })
	// An empty state knows no DaemonSet's live pod, so the templates serve. The running nodes have the pods themselves.
	return (&Source{Client: from, State: &state.Cluster{}}).pods(ctx, c)
}
