// Package replay plays days of demand against an autoscaler on virtual time, and adds up the bill. Start at [New].
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

// Setup is what every autoscaler faces. The cluster starts with no node.
type Setup struct {
	// Input's groups have the replicas that a share of 1 stands for.
	Input             planner.Input
	DisruptionBudgets []*policyv1.PodDisruptionBudget
	// Settings are Cluster Orchestrator's. Their commitments lower every autoscaler's bill.
	Settings fleet.Settings
	Demand   Demand
	// Spot is nil for a market in which each pool is reclaimed once in ten days, on average.
	Spot SpotTrace
	Seed uint64
	// Start is on the hour. It matters to windows, and to the terms of commitments.
	Start time.Time
}

// Side is an autoscaler and its tuning.
type Side struct {
	Name      string `json:"name"`
	Karpenter bool   `json:"-"`
	// SpotToSpot is Karpenter's feature gate. SizeCap, if not zero, is the most vCPUs that a node may have.
	SpotToSpot bool  `json:"-"`
	SizeCap    int64 `json:"sizeCap,omitempty"`
}

// The sides with default settings. See [Replay.Tune] for the third.
var (
	ClusterOrch = Side{Name: "cluster-orch"}
	Karpenter   = Side{Name: "karpenter", Karpenter: true}
)

// Run is how a side fared. Costs are dollars.
type Run struct {
	Side
	Cost float64 `json:"cost"`
	// FloorCost is that of the wanted replicas on fractional nodes, at list prices, with no boot time and no shortage.
	FloorCost                 float64 `json:"floorCost"`
	Evictions                 int     `json:"evictions"`
	PendingPodSeconds         float64 `json:"pendingPodSeconds"`
	UnavailableReplicaSeconds float64 `json:"unavailableReplicaSeconds"`
	Launches                  int     `json:"launches"`
	Interruptions             int     `json:"interruptions"`
	// PendingAtEnd counts the pods that had no node when the demand ended.
	PendingAtEnd int    `json:"pendingPodsAtEnd"`
	Hours        []Hour `json:"hours"`
	// Faults describes each broken rule, and each error of a decision.
	Faults []string `json:"faults,omitempty"`
}

// Replay is a setup that is ready to run. Its methods are safe for concurrent use.
type Replay struct {
	Setup
	// Notes says how the demand was matched with the workloads, and the spot trace with the NodePools.
	Notes []string
	// Floor is the floor's cost in each hour.
	Floor []float64
	// Replicas has, for each step of the demand, a count for each of the Input's groups.
	Replicas [][]int
}

// New matches the demand with the workloads, and finds the floor.
func New(setup Setup) (r *Replay, err error) {
	if len(setup.Input.Groups) == 0 || len(setup.Demand.Steps) == 0 {
		return nil, errors.New("there is nothing to replay; give a Deployment or StatefulSet, and some demand")
	}
	r = &Replay{Setup: setup, Floor: make([]float64, (setup.Demand.Length+time.Hour-1)/time.Hour)}
	if r.Replicas, r.Notes, err = setup.Demand.replicas(setup.Input.Groups); err != nil {
		return nil, err
	}
	r.Notes = append(r.Notes, setup.Spot.notes(setup.Input.Pools)...)
	rates, err := planner.Floors(setup.Input, r.Replicas)
	for i, rate := range rates {
		for from, to := r.Demand.Steps[i].At, r.Demand.End(i); from < to; {
			end := min(to, from.Truncate(time.Hour)+time.Hour)
			r.Floor[from/time.Hour], from = r.Floor[from/time.Hour]+rate*(end-from).Hours(), end
		}
	}
	return r, err
}

// Run replays the demand. progress, if not nil, is told of the virtual time that each step took.
func (r *Replay) Run(ctx context.Context, side Side, progress func(time.Duration)) (Run, error) {
	s, run := simulation.New(r.Seed, r.Start), Run{Side: side, FloorCost: lo.Sum(r.Floor)}
	if s.Settings, s.Plentiful = r.Settings, r.Spot == nil; side.Karpenter {
		s.UseKarpenter(side.SpotToSpot)
	}
	workloads := s.Load(capped(r.Input, side.SizeCap))
	for _, pdb := range r.DisruptionBudgets {
		s.AddDisruptionBudget(pdb.DeepCopy())
	}
	market := &spotMarket{r.Spot, r.Seed, r.Demand.Length, map[cost.Offering]*spotPool{}}
	s.SoldOut = func(o cost.Offering) bool { return market.soldOut(o, s.Now().Sub(r.Start)) }
	s.Boot = func(n *simulation.Node) simulation.Boot {
		if at, ok := market.interruption(n.Offering, s.Now().Sub(r.Start)); ok {
			s.After(r.Start.Add(at).Sub(s.Now()), func() {
				run.Interruptions += lo.Ternary(n.TerminatedAt.IsZero(), 1, 0)
				s.Interrupt(n)
			})
		}
		return simulation.Boot{}
	}
	// Karpenter may be waiting on the clock when a step ends, so timers keep the pace.
	var last simulation.Report
	var play func(step int)
	play = func(step int) {
		if step == len(r.Replicas) {
			last, run.PendingAtEnd = s.Report, s.PendingPods()
			return
		}
		for i, w := range workloads {
			s.Scale(w, r.Replicas[step][i])
		}
		length := r.Demand.End(step) - r.Demand.Steps[step].At
		s.After(r.Start.Add(r.Demand.End(step)).Sub(s.Now()), func() {
			if play(step + 1); progress != nil {
				progress(length)
			}
		})
	}
	play(0)
	if s.Run(ctx, r.Demand.Length); ctx.Err() != nil {
		return run, fmt.Errorf("replaying %s: %w", side.Name, context.Cause(ctx))
	}
	run.Hours = bill(last.Launched, r.Start, r.Demand.Length, r.Settings.Commitments)
	run.Cost, run.Evictions, run.Launches = lo.SumBy(run.Hours, func(h Hour) float64 { return h.Cost }), len(last.Evictions), len(last.Launched)
	run.PendingPodSeconds, run.UnavailableReplicaSeconds, run.Faults = last.Pending.Seconds(), last.Unavailable.Seconds(), slices.Clone(lo.Subset(last.Violations, 0, 20))
	return run, nil
}
