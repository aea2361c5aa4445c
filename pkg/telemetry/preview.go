package telemetry

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/sleep"
	"github.com/cluster-orch/cluster-orch/pkg/split"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

// Estimate is what some pods would cost on new nodes, in dollars an hour and averaged over the coming week.
type Estimate struct {
	HourlyCost float64 `json:"hourlyCost"`
	// Unplaced counts the pods that would fit nowhere, and so are not in the cost.
	Unplaced int `json:"unplaced"`
}

// Preview is a cluster before and after an edit.
type Preview struct {
	Before Estimate `json:"before"`
	After  Estimate `json:"after"`
	// SpotEstimated is set if spot prices are guesses.
	SpotEstimated bool `json:"spotEstimated"`
}

// Situation is what an estimate depends on besides the settings.
type Situation struct {
	Now time.Time
	// Home is the namespace that Cluster Orchestrator runs in.
	Home      string
	Workloads []*workload.Workload
	// NodePools lists, by workload, those that its pods run on.
	NodePools map[string][]string
}

// EstimateOf plans the input's pods as the settings would split them and put them to sleep.
// Each schedule's saving is worked out alone, so schedules that overlap count twice.
func EstimateOf(in planner.Input, s Settings, at Situation) (Estimate, error) {
	in.Groups = splitUp(in.Groups, split.PolicyOf(new(lo.FromPtr(s.Config).Spec), s.Rules, at.Home))
	awake, err := planner.Solve(in)
	e := Estimate{awake.HourlyCost, lo.SumBy(awake.Unplaced, func(u planner.Unplaced) int { return u.Count })}
	for _, schedule := range s.Schedules {
		asleep := lo.Count(sleep.Week(schedule, at.Now), true)
		if err != nil || asleep == 0 {
			continue
		}
		night, kept := in, map[string]int{}
		for _, w := range sleep.Covered(schedule, at.Workloads, at.Home, func(w *workload.Workload) []string { return at.NodePools[idOf(w)] }) {
			kept[idOf(w)] = int(schedule.Spec.Replicas)
		}
		night.Groups = lo.Map(in.Groups, func(g planner.Group, _ int) planner.Group {
			if left, ok := kept[g.Workload]; ok {
				g.Count = min(g.Count, left)
				kept[g.Workload] -= g.Count
			}
			return g
		})
		var plan planner.Plan
		plan, err = planner.Solve(night)
		e.HourlyCost = max(0, e.HourlyCost-(awake.HourlyCost-plan.HourlyCost)*float64(asleep)/sleep.WeekSteps)
	}
	return e, err
}

func idOf(w *workload.Workload) string { return w.GetNamespace() + "/" + w.Kind + "/" + w.GetName() }

// splitUp keeps on on-demand as many replicas as the policy wants there, whatever side they were given.
func splitUp(groups []planner.Group, policy split.Policy) (out []planner.Group) {
	for _, own := range lo.PartitionBy(groups, func(g planner.Group) string { return g.Workload }) {
		namespace, _, _ := strings.Cut(own[0].Workload, "/")
		onDemand := 0
		if rule := policy.For(namespace); rule != nil {
			onDemand = rule.OnDemand(lo.SumBy(own, func(g planner.Group) int { return g.Count }))
		}
		for _, g := range own {
			var splits bool
			if g.Pod, splits = split.Unplaced(g.Pod); !splits || onDemand == 0 {
				out = append(out, g)
				continue
			}
			pinned := g
			pinned.Pod, pinned.Count = new(*g.Pod), min(onDemand, g.Count)
			pinned.Pod.Spec.NodeSelector = lo.Assign(g.Pod.Spec.NodeSelector, map[string]string{karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand})
			g.Count, onDemand = g.Count-pinned.Count, onDemand-pinned.Count
			out = append(out, pinned, g)
		}
	}
	return slices.DeleteFunc(out, func(g planner.Group) bool { return g.Count == 0 })
}

// NodePoolsByWorkload is for a [Situation].
func (c *Cluster) NodePoolsByWorkload() map[string][]string {
	pools := map[string][]string{}
	for _, n := range c.Nodes {
		for w := range n.tenants {
			if !slices.Contains(pools[w.ID], n.NodePool) {
				pools[w.ID] = append(pools[w.ID], n.NodePool)
			}
		}
	}
	return pools
}
