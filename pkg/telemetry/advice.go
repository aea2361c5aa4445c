package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

// Advice is what the planner makes of a cluster. Costs are dollars an hour, at list prices.
type Advice struct {
	// Planned is false until the planner has run, and if it could not. Estimated is set if its plan has spot at guessed prices.
	Planned   bool `json:"planned"`
	Estimated bool `json:"floorEstimated"`
	// FloorHourlyCost is the least that the pods on NodePools' nodes could cost, if nodes could be bought in fractions.
	FloorHourlyCost float64  `json:"floorHourlyCost"`
	Actions         []Action `json:"actions"`

	// demand is the worth of the pods that were planned.
	demand float64
}

func demandOf(groups []planner.Group) float64 {
	return lo.SumBy(groups, func(g planner.Group) float64 {
		return float64(g.Count) * ResourcesOf(g.Pod.Spec.Containers[0].Resources.Requests).worth()
	})
}

// Outdated reports whether the pods, from [Groups], now ask for a twentieth more or less than those that were planned.
func (a Advice) Outdated(groups []planner.Group) bool {
	return math.Abs(demandOf(groups)-a.demand) > a.demand/20
}

// Action is a way to spend less.
type Action struct {
	Title        string  `json:"title"`
	Detail       string  `json:"detail"`
	HourlySaving float64 `json:"hourlySaving"`
	// Page is the dashboard's page for it.
	Page      string `json:"page"`
	Estimated bool   `json:"estimated"`
}

// Groups returns the pods on NodePools' nodes, for the planner. DaemonSets are not among them.
func Groups(c *Cluster, pods []Pod) []planner.Group {
	managed := lo.SliceToMap(c.Nodes, func(n Node) (string, bool) { return n.Name, n.NodePool != "" })
	counts := map[*Class]int{}
	for _, pod := range pods {
		if pod.Moves && managed[pod.Node] {
			counts[pod.Class]++
		}
	}
	classes := slices.SortedFunc(maps.Keys(counts), func(a, b *Class) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Example.Name, b.Example.Name))
	})
	return lo.Map(classes, func(class *Class, _ int) planner.Group {
		return planner.Group{Workload: class.Workload, Pod: class.Example, Count: counts[class]}
	})
}

var widenings = []struct {
	change        snapshot.Change
	title, detail string
}{
	{snapshot.Spot, "Allow spot", "Add spot to each NodePool's capacity types, for pods that can bear an interruption."},
	{snapshot.ARM64, "Allow arm64", "Add arm64 to each NodePool's architectures, if your images are built for it."},
	{snapshot.Families, "Allow more instance families", "Let each NodePool use every c, m and r family from the third generation on."},
}

// Advise plans the input's pods on new nodes, as its NodePools are and with each way to widen them.
func Advise(ctx context.Context, in planner.Input, spotEstimated bool) (Advice, error) {
	// The pods run already, even where a limit has since been lowered.
	in.Pools = lo.Map(in.Pools, func(p planner.Pool, _ int) planner.Pool {
		p.NodePool = p.NodePool.DeepCopy()
		p.NodePool.Spec.Limits = nil
		return p
	})
	plan, err := planner.Solve(in)
	// Those that fit no NodePool any more are taken to cost as much as the rest, for their size.
	all := demandOf(in.Groups)
	placed := all - demandOf(lo.Map(plan.Unplaced, func(u planner.Unplaced, _ int) planner.Group {
		return planner.Group{Pod: in.Groups[u.Group].Pod, Count: u.Count}
	}))
	estimated := func(p planner.Plan) bool {
		return spotEstimated && slices.ContainsFunc(p.Claims, func(c planner.Claim) bool { return c.CapacityType == karpv1.CapacityTypeSpot })
	}
	advice := Advice{Planned: len(in.Pools) > 0 && placed >= all/2, Estimated: estimated(plan), FloorHourlyCost: floorOf(in, plan) * all / max(placed, 1e-9), demand: all}
	for _, w := range widenings {
		if err != nil || ctx.Err() != nil || plan.HourlyCost == 0 {
			break
		}
		var wider planner.Plan
		// Two plans of the same pods differ by a percent or two.
		if wider, err = planner.Solve(snapshot.WhatIf(in, w.change)); err == nil && wider.HourlyCost < 0.97*plan.HourlyCost {
			advice.Actions = append(advice.Actions, Action{w.title, w.detail, plan.HourlyCost - wider.HourlyCost, "nodepools", estimated(wider)})
		}
	}
	return advice, err
}

// floorOf prices each NodePool's pods on its own types. In the plan's floor, one
// pod that may use a spot NodePool has all the others priced as spot too.
func floorOf(in planner.Input, plan planner.Plan) float64 {
	claims := lo.GroupBy(plan.Claims, func(c planner.Claim) string { return c.NodePool })
	return max(plan.FloorHourlyCost, lo.SumBy(in.Pools, func(pool planner.Pool) float64 {
		counts := map[int]int{}
		for _, claim := range claims[pool.NodePool.Name] {
			for _, share := range claim.Pods {
				counts[share.Group] += share.Count
			}
		}
		if len(counts) == 0 {
			return 0
		}
		own, groups := in, slices.Sorted(maps.Keys(counts))
		own.Pools, own.Groups = []planner.Pool{pool}, lo.Map(groups, func(g, _ int) planner.Group { return in.Groups[g] })
		floors, _ := planner.Floors(own, [][]int{lo.Map(groups, func(g, _ int) int { return counts[g] })}) // the plan has read the same NodePool
		return lo.Sum(floors)
	}))
}

// With returns the advice with what the other roles report added, the largest saving first.
// Between plans, the floor follows what the pods ask for.
func (a Advice) With(c *Cluster, groups []planner.Group) Advice {
	if now := demandOf(groups); a.demand > 0 {
		a.FloorHourlyCost *= now / a.demand
	} else if now > 0 {
		a.Planned = false
	}
	dollars := func(text string) float64 {
		amount, _ := strconv.ParseFloat(text, 64) // one that is absent counts as zero
		return amount
	}
	a.Actions = slices.Clone(a.Actions)
	if shadow := lo.FromPtr(c.Config).Status.ShadowPlan; shadow != nil {
		a.Actions = append(a.Actions, Action{
			"Switch to full mode", fmt.Sprintf("The autoscaler would make %d move(s), which evict %d pod(s).", shadow.Moves, shadow.Evictions),
			dollars(shadow.HourlyCost) - dollars(shadow.ReachableHourlyCost), "settings", c.SpotEstimated && c.Pods.Spot > 0,
		})
	}
	oversized, saving := 0, 0.0
	for _, w := range c.Workloads {
		if w.Sizing != nil && dollars(w.Sizing.RecommendedHourlyCost) < dollars(w.Sizing.HourlyCost) {
			oversized, saving = oversized+1, saving+dollars(w.Sizing.HourlyCost)-dollars(w.Sizing.RecommendedHourlyCost)
		}
	}
	a.Actions = append(a.Actions, Action{"Right-size requests", fmt.Sprintf("VPA recommends less than their templates ask for %d workload(s).", oversized), saving, "workloads", a.Estimated},
		Action{"Use idle commitments", "They are paid for. Let a NodePool launch on-demand nodes of their families.", c.IdleCommitments(), "commitments", false})
	a.Actions = lo.Filter(a.Actions, func(action Action, _ int) bool { return action.HourlySaving >= 0.0005 })
	slices.SortStableFunc(a.Actions, func(x, y Action) int { return cmp.Compare(y.HourlySaving, x.HourlySaving) })
	return a
}
