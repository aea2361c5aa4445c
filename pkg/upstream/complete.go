package upstream

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Complete plans every pod of the input. Karpenter's scheduler first places the
// groups that the planner does not model, and the planner plans the rest around
// them. The floor covers the planner's share only.
func Complete(ctx context.Context, in planner.Input) (planner.Plan, error) {
	first := lo.Keys(planner.Unmodelled(in))
	plan, err := around(ctx, in, first)
	if err != nil || len(plan.Tangled) == 0 {
		return plan, err
	}
	// Karpenter's order of placing may fit pods that ours did not.
	other, err := around(ctx, in, append(first, plan.Tangled...))
	if err == nil && unplaced(other) < unplaced(plan) && Check(ctx, in, other) == nil {
		return other, nil
	}
	return plan, nil
}

func unplaced(plan planner.Plan) int {
	return lo.SumBy(plan.Unplaced, func(u planner.Unplaced) int { return u.Count })
}

// around gives some groups to Karpenter's scheduler, and then the others to the planner.
func around(ctx context.Context, in planner.Input, groups []int) (planner.Plan, error) {
	if len(groups) == 0 {
		return planner.Solve(in)
	}
	given := lo.Keyify(groups)
	theirs, ours := lo.FilterReject(lo.Range(len(in.Groups)), func(group, _ int) bool { return lo.HasKey(given, group) })
	first, err := Solve(ctx, only(in, theirs))
	if err != nil {
		return planner.Plan{}, err
	}
	first = renumber(first, theirs)

	rest := only(in, ours)
	rest.Nodes = slices.Clone(in.Nodes)
	for _, placement := range first.Placements {
		node := &rest.Nodes[placement.Node]
		node.Pods = slices.Concat(node.Pods, groupsOf(placement.Pods, in.Groups))
	}
	for i, claim := range first.Claims {
		node := claim.AsNode(fmt.Sprintf("karpenter-claim-%d", i), in.Groups)
		node.Closed = true
		rest.Nodes = append(rest.Nodes, node)
	}
	second, err := planner.Solve(rest)
	if err != nil {
		return planner.Plan{}, err
	}
	second = renumber(second, ours)
	return planner.Plan{
		Claims:          slices.Concat(second.Claims, first.Claims),
		Placements:      mergePlacements(slices.Concat(second.Placements, first.Placements)),
		Unplaced:        slices.Concat(second.Unplaced, first.Unplaced),
		Tangled:         lo.Map(second.Tangled, func(group, _ int) int { return ours[group] }),
		HourlyCost:      second.HourlyCost + first.HourlyCost,
		FloorHourlyCost: second.FloorHourlyCost,
	}, nil
}

func only(in planner.Input, groups []int) planner.Input {
	in.Groups = lo.Map(groups, func(group, _ int) planner.Group { return in.Groups[group] })
	return in
}

// renumber turns indexes into the groups that [only] kept back into the original ones.
func renumber(plan planner.Plan, groups []int) planner.Plan {
	original := func(share planner.Share, _ int) planner.Share {
		return planner.Share{Group: groups[share.Group], Count: share.Count}
	}
	for i := range plan.Claims {
		plan.Claims[i].Pods = lo.Map(plan.Claims[i].Pods, original)
	}
	for i := range plan.Placements {
		plan.Placements[i].Pods = lo.Map(plan.Placements[i].Pods, original)
	}
	for i := range plan.Unplaced {
		plan.Unplaced[i].Share = original(plan.Unplaced[i].Share, i)
	}
	return plan
}

func groupsOf(shares []planner.Share, groups []planner.Group) []planner.Group {
	return lo.Map(shares, func(share planner.Share, _ int) planner.Group {
		group := groups[share.Group]
		group.Count = share.Count
		return group
	})
}

func mergePlacements(placements []planner.Placement) []planner.Placement {
	return lo.Map(lo.PartitionBy(placements, func(p planner.Placement) int { return p.Node }), func(same []planner.Placement, _ int) planner.Placement {
		return planner.Placement{Node: same[0].Node, Pods: lo.FlatMap(same, func(p planner.Placement, _ int) []planner.Share { return p.Pods })}
	})
}
