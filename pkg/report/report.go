// Package report presents a plan as a table, as JSON or as Markdown.
//
// The JSON is a public format: fields are added, and never renamed or removed.
// Start at [New].
package report

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

// Report is a plan with all that a reader needs to judge it. Costs are in dollars an hour.
type Report struct {
	HourlyCost      float64    `json:"hourlyCost"`
	FloorHourlyCost float64    `json:"floorHourlyCost"`
	SolveSeconds    float64    `json:"solveSeconds"`
	Nodes           []Node     `json:"nodes"`
	Unplaced        []Unplaced `json:"unplaced"`
	// Pods counts placed and unplaced pods, but not those of DaemonSets.
	Pods    int                `json:"pods"`
	Prices  Prices             `json:"prices"`
	Skipped []snapshot.Skipped `json:"skipped"`
	Notes   []string           `json:"notes"`

	// Bill is set if there are commitments. The plan's other costs are at list prices.
	Bill        *Bill        `json:"bill,omitempty"`
	Today       *Today       `json:"today,omitempty"`
	Karpenter   *Outcome     `json:"karpenter,omitempty"`
	WhatIf      []WhatIf     `json:"whatIf,omitempty"`
	Explanation *Explanation `json:"explanation,omitempty"`
}

// Node is one node of the plan.
type Node struct {
	InstanceType string  `json:"instanceType"`
	Zone         string  `json:"zone"`
	CapacityType string  `json:"capacityType"`
	HourlyCost   float64 `json:"hourlyCost"`
	// Workloads counts pods by "<namespace>/<Kind>/<name>", and leaves DaemonSets out.
	Workloads map[string]int `json:"workloads"`
	NodePool  string         `json:"nodePool"`
	// Requests includes DaemonSets.
	Requests    Room   `json:"requests"`
	Allocatable Room   `json:"allocatable"`
	Reason      string `json:"reason"`
}

// Room is an amount of the resources that most often fill a node.
type Room struct {
	CPU         float64 `json:"cpu"`
	MemoryBytes int64   `json:"memoryBytes"`
	Pods        int64   `json:"pods"`
}

// Unplaced is pods of one workload that fit nowhere.
type Unplaced struct {
	Workload string `json:"workload"`
	Count    int    `json:"count"`
	Reason   string `json:"reason"`
}

// Prices says where the prices come from.
type Prices struct {
	Region         string `json:"region"`
	OnDemandRegion string `json:"onDemandRegion"`
	SpotEstimated  bool   `json:"spotEstimated"`
}

// Outcome sums up another plan for the same pods.
type Outcome struct {
	HourlyCost   float64 `json:"hourlyCost"`
	NodeCount    int     `json:"nodeCount"`
	UnplacedPods int     `json:"unplacedPods"`
	SolveSeconds float64 `json:"solveSeconds"`
	Bill         *Bill   `json:"bill,omitempty"`
}

// WhatIf is the outcome with wider NodePools.
type WhatIf struct {
	Allow []snapshot.Change `json:"allow"`
	Outcome
}

// New describes a plan of the scenario that took the given time to make.
func New(scenario *snapshot.Scenario, c *catalog.Catalog, plan planner.Plan, took time.Duration) *Report {
	groups, static := scenario.Input.Groups, staticCost(scenario)
	r := &Report{
		HourlyCost: dollars(plan.HourlyCost + static), FloorHourlyCost: dollars(plan.FloorHourlyCost + static), SolveSeconds: took.Seconds(),
		Unplaced: []Unplaced{}, Bill: billOf(scenario, plan),
		Pods:    lo.SumBy(groups, func(g planner.Group) int { return g.Count }),
		Prices:  Prices{Region: c.Region, OnDemandRegion: c.OnDemandRegion, SpotEstimated: c.SpotEstimated},
		Skipped: lo.CoalesceSliceOrEmpty(scenario.Skipped), Notes: lo.CoalesceSliceOrEmpty(scenario.Notes),
	}
	r.Nodes = lo.Map(slices.Concat(plan.Claims, filled(scenario, plan)), func(claim planner.Claim, _ int) Node {
		node := Node{
			InstanceType: claim.InstanceType, Zone: claim.Zone, CapacityType: claim.CapacityType, HourlyCost: dollars(claim.HourlyCost),
			Workloads: map[string]int{}, NodePool: claim.NodePool, Requests: roomOf(claim.Requests), Allocatable: roomOf(claim.Allocatable), Reason: claim.Reason,
		}
		for _, share := range claim.Pods {
			node.Workloads[groups[share.Group].Workload] += share.Count
		}
		return node
	})
	slices.SortStableFunc(r.Nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.NodePool, b.NodePool), cmp.Compare(b.HourlyCost, a.HourlyCost), cmp.Compare(a.InstanceType, b.InstanceType), cmp.Compare(a.Zone, b.Zone))
	})
	for _, same := range lo.PartitionBy(plan.Unplaced, func(u planner.Unplaced) [2]string { return [2]string{groups[u.Group].Workload, u.Reason} }) {
		r.Unplaced = append(r.Unplaced, Unplaced{
			Workload: groups[same[0].Group].Workload, Count: lo.SumBy(same, func(u planner.Unplaced) int { return u.Count }), Reason: same[0].Reason})
	}
	return r
}

// OutcomeOf sums up a plan of the scenario, or of a variant with the same static nodes.
func OutcomeOf(scenario *snapshot.Scenario, plan planner.Plan, took time.Duration) Outcome {
	return Outcome{
		HourlyCost: dollars(plan.HourlyCost + staticCost(scenario)), NodeCount: len(plan.Claims) + len(scenario.Static), Bill: billOf(scenario, plan),
		UnplacedPods: lo.SumBy(plan.Unplaced, func(u planner.Unplaced) int { return u.Count }), SolveSeconds: took.Seconds(),
	}
}

// WriteJSON writes the public format.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// filled returns the static nodes with the pods that the plan puts on them.
func filled(scenario *snapshot.Scenario, plan planner.Plan) []planner.Claim {
	claims := slices.Clone(scenario.Static)
	for _, placement := range plan.Placements {
		claim := &claims[placement.Node]
		claim.Pods = slices.Concat(claim.Pods, placement.Pods)
		for _, share := range placement.Pods {
			claim.Requests = resources.Merge(claim.Requests, resources.RequestsForPods(slices.Repeat([]*corev1.Pod{scenario.Input.Groups[share.Group].Pod}, share.Count)...))
		}
	}
	return claims
}

func staticCost(scenario *snapshot.Scenario) float64 {
	return lo.SumBy(scenario.Static, func(claim planner.Claim) float64 { return claim.HourlyCost })
}

func roomOf(list corev1.ResourceList) Room {
	return Room{CPU: float64(list.Cpu().MilliValue()) / 1000, MemoryBytes: list.Memory().Value(), Pods: list.Pods().Value()}
}

// dollars drops the noise of summing floats. AWS publishes six decimals.
func dollars(amount float64) float64 { return math.Round(amount*1e6) / 1e6 }
