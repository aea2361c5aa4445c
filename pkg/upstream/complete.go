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
	return after(in, renumber(first, theirs), ours, planner.Solve)
}

// Resume plans the pods that a plan left out, on the input's Pools and around the rest of that plan.
// The new claims come last. Each group must have a Count of 1.
func Resume(ctx context.Context, in planner.Input, plan planner.Plan) (planner.Plan, error) {
	left := lo.Map(plan.Unplaced, func(u planner.Unplaced, _ int) int { return u.Group })
	plan.Unplaced = nil
	return after(in, plan, left, func(rest planner.Input) (planner.Plan, error) { return Complete(ctx, rest) })
}

// after plans some more groups around a first plan.
func after(in planner.Input, first planner.Plan, groups []int, solve func(planner.Input) (planner.Plan, error)) (planner.Plan, error) {
	rest := only(in, groups)
	rest.Nodes = slices.Clone(in.Nodes)
	for _, placement := range first.Placements {
		node := &rest.Nodes[placement.Node]
		node.Pods = slices.Concat(node.Pods, groupsOf(placement.Pods, in.Groups))
	}
	for i, claim := range first.Claims {
		node := claim.AsNode(fmt.Sprintf("planned-claim-%d", len(in.Nodes)+i), in.Groups)
		node.Closed = true
		rest.Nodes = append(rest.Nodes, node)
	}
	second, err := solve(rest)
	if err != nil {
		return planner.Plan{}, err
	}
	second = renumber(second, groups)
	return planner.Plan{
		Claims:          slices.Concat(first.Claims, second.Claims),
		Placements:      mergePlacements(slices.Concat(second.Placements, first.Placements)),
		Unplaced:        slices.Concat(second.Unplaced, first.Unplaced),
		Tangled:         lo.Map(second.Tangled, func(group, _ int) int { return groups[group] }),
		HourlyCost:      second.HourlyCost + first.HourlyCost,
		Covered:         second.Covered + first.Covered,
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
