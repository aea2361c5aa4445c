package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
)

// The controllers' own pace.
const (
	batchIdle, batchMost = time.Second, 10 * time.Second
	passEvery            = 10 * time.Second
)

// autoscaler is the controllers' memory, all of which a restart loses.
type autoscaler struct {
	// back is when the controllers run again after a restart.
	back      time.Time
	prices    cost.History
	recall    fleet.Recall
	meter     fleet.ChurnMeter
	churn     fleet.Churn
	shortages *shortage.Ledger
	// batchOpened and batchCloses are zero while no pending pod is new.
	batchOpened, batchCloses   time.Time
	launched, searched, priced time.Time
	// repriced is set if offerings have changed since the last search.
	repriced bool
}

func newAutoscaler(seed uint64, back time.Time) autoscaler {
	return autoscaler{back: back, prices: cost.History{}, shortages: shortage.NewLedger(seed)}
}

func (a *autoscaler) trigger(now time.Time) {
	a.batchOpened = lo.CoalesceOrEmpty(a.batchOpened, now)
	a.batchCloses = lo.Earliest(now.Add(batchIdle), a.batchOpened.Add(batchMost))
}

// Restart stops the autoscaler at once, even between two writes, and starts a new one after a while.
func (s *Simulation) Restart(downtime time.Duration) {
	s.trace("the autoscaler restarts")
	s.Restarts++
	s.autoscaler = newAutoscaler(uint64(s.Restarts), s.now.Add(max(downtime, tick)))
}

func (s *Simulation) down() bool { return s.now.Before(s.autoscaler.back) }

// due is when a pass that last ran at some time runs again. The longer nothing has
// changed, the more passes are skipped, since only the clock can alter their answer.
func (s *Simulation) due(last time.Time, every time.Duration) time.Time {
	switch quiet := s.now.Sub(s.changed); {
	case s.autoscaler.repriced || quiet < 2*time.Minute:
		return last.Add(every)
	case quiet < 15*time.Minute:
		every = time.Minute
	default:
		every = 5 * time.Minute
	}
	return last.Truncate(every).Add(every)
}

// control runs each controller that is due, and returns when the next one is.
func (s *Simulation) control(ctx context.Context) time.Time {
	if s.stock != nil {
		return s.stock.control(ctx)
	}
	a := &s.autoscaler
	launchAt := func() time.Time { return lo.CoalesceOrEmpty(a.batchCloses, s.due(a.launched, passEvery)) }
	searchAt := func() time.Time { return s.due(a.searched, a.churn.SearchEvery()) }
	if !s.down() && !s.now.Before(launchAt()) {
		a.launched, a.batchOpened, a.batchCloses = s.now, time.Time{}, time.Time{}
		s.provision(ctx)
	}
	if !s.down() && s.steering() {
		s.apply(fleet.Steer(s.held(), nil))
	}
	doomed := s.notified() && fleet.Doomed(s.bare())
	if !s.down() && doomed {
		s.evacuate(ctx)
	}
	if !s.down() && s.notified() {
		s.interruptions = fleet.Remember(s.bare())
	}
	search := !s.now.Before(searchAt()) && (!doomed || s.now.Sub(a.searched) > fleet.WarningTime)
	if !s.down() && (search || fleet.InMove(s.bare())) {
		s.tend()
	}
	if !s.down() && search {
		s.search(ctx)
		a.searched, a.repriced = s.now, false
	}
	switch {
	case s.down():
		return a.back
	case doomed:
	case !s.steering() && !fleet.InMove(s.bare()):
		return lo.Earliest(launchAt(), searchAt())
	case s.now.Sub(s.changed) > 3*time.Second:
		// Only deadlines are left to wait for, and any event still ends the wait at once.
		return lo.Earliest(launchAt(), searchAt(), s.now.Add(5*time.Second))
	}
	return s.now.Add(tick)
}

func (s *Simulation) steering() bool {
	return slices.ContainsFunc(s.nodes, func(n *Node) bool {
		return (n.Claim != nil && !n.deleted() && fleet.HasPromise(n.Claim)) || (n.Object != nil && fleet.IsHeld(n.Object))
	})
}

func (s *Simulation) provision(ctx context.Context) {
	if s.PendingPods() == 0 && !slices.ContainsFunc(s.nodes, (*Node).deleted) && !slices.ContainsFunc(s.workloads, func(w *Workload) bool { return w.Kind == Buffer }) {
		return
	}
	c := s.withPools(s.whole())
	if len(c.Pending)+len(c.Leaving) == 0 {
		return
	}
	l, err := fleet.Launch(ctx, c)
	if err != nil {
		s.violate("Launch failed: %v", err)
		return
	}
	if s.apply(l.Changes); l.Probing {
		s.autoscaler.trigger(s.now)
	}
}

func (s *Simulation) evacuate(ctx context.Context) {
	e, err := fleet.Evacuate(ctx, s.withPools(s.forMoves()))
	if err != nil {
		s.violate("Evacuate failed: %v", err)
	}
	s.apply(e.Changes)
}

func (s *Simulation) tend() {
	t, err := fleet.Tend(s.forMoves())
	if err != nil {
		s.violate("Tend failed: %v", err)
		return
	}
	s.apply(t.Changes)
}

func (s *Simulation) search(ctx context.Context) {
	c := s.withPools(s.forMoves())
	if len(c.Claims) == 0 {
		return
	}
	a := &s.autoscaler
	if a.repriced || s.now.Sub(a.priced) >= 5*time.Minute {
		fleet.ObservePrices(a.prices, c)
		a.priced = s.now
	}
	a.churn = a.meter.Observe(c)
	c.Prices, c.Churn, c.LastSearch = a.prices, a.churn, a.recall
	began := time.Now()
	found, err := fleet.Consolidate(ctx, c)
	took := time.Since(began)
	s.Searches, s.SearchTime, s.LongestSearch = s.Searches+1, s.SearchTime+took, max(s.LongestSearch, took)
	if err != nil {
		s.violate("Consolidate failed: %v", err)
		return
	}
	s.LastSearch, s.autoscaler.recall = found, found.Recall
	s.apply(found.Changes)
}
