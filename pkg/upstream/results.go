package upstream

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Plan prices the results of [Problem.Run].
func (p *Problem) Plan(results scheduler.Results) (planner.Plan, error) {
	plan := planner.Plan{Unplaced: slices.Clone(p.ignored)}
	failures := map[*corev1.Pod]error{}
	maps.Copy(failures, results.PodErrors)
	nodePools := lo.KeyBy(p.nodePools, func(np *karpv1.NodePool) string { return np.Name })
	nodes := lo.CountValuesBy(p.in.Nodes, func(node planner.Node) string { return node.Labels[karpv1.NodePoolLabelKey] })
	reserved := map[string]int{}
	for _, nodeClaim := range results.NewNodeClaims {
		nodePool := nodePools[nodeClaim.NodePoolName]
		policy, err := policyOf(nodePool)
		if err != nil {
			return planner.Plan{}, err
		}
		claim, err := launch(&nodeClaim.NodeClaimTemplate, reserved)
		// The scheduler does not count new nodes against a limit on nodes. Creating the claim does.
		if limit, ok := nodePool.Spec.Limits[resources.Node]; ok && int64(nodes[nodePool.Name]) >= limit.Value() {
			err = fmt.Errorf("NodePool %q is at its limit of %s nodes", nodePool.Name, &limit)
		}
		if err != nil {
			for _, pod := range nodeClaim.Pods {
				failures[pod] = err
			}
			continue
		}
		nodes[nodePool.Name]++
		claim.HourlyCost = policy.Hourly(claim.HourlyCost)
		claim.Pods = p.shares(nodeClaim.Pods)
		claim.Reason = "the cheapest offering that holds the pods that Karpenter's scheduler packed together"
		plan.Claims = append(plan.Claims, claim)
		plan.HourlyCost += claim.HourlyCost
	}
	for _, node := range results.ExistingNodes {
		if len(node.Pods) > 0 {
			plan.Placements = append(plan.Placements, planner.Placement{Node: p.store.nodeIndex[node.Name()], Pods: p.shares(node.Pods)})
		}
	}
	for group, pods := range lo.GroupBy(lo.Keys(failures), func(pod *corev1.Pod) int { return p.groupOf[pod.UID] }) {
		first := lo.MinBy(pods, func(a, b *corev1.Pod) bool { return a.UID < b.UID })
		plan.Unplaced = append(plan.Unplaced, planner.Unplaced{Share: planner.Share{Group: group, Count: len(pods)}, Reason: failures[first].Error()})
	}
	slices.SortFunc(plan.Unplaced, func(a, b planner.Unplaced) int { return cmp.Compare(a.Group, b.Group) })
	return plan, nil
}

func (p *Problem) shares(pods []*corev1.Pod) []planner.Share {
	counts := lo.CountValuesBy(pods, func(pod *corev1.Pod) int { return p.groupOf[pod.UID] })
	return lo.Map(slices.Sorted(maps.Keys(counts)), func(group, _ int) planner.Share { return planner.Share{Group: group, Count: counts[group]} })
}
