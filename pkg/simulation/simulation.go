// Package simulation runs the decisions of package fleet, or stock Karpenter's, against a cluster on virtual time.
//
// It has its own small models of kube-scheduler, the workload controllers, the
// eviction API, EC2 and Karpenter's lifecycle controllers. They share no code with
// the planner, and they watch for broken rules as they run. Equal seeds give equal
// runs. Preemption, volumes and caches that lag are not modelled. Start at [New].
package simulation

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// tick is the time between steps while anything is under way.
const tick = 500 * time.Millisecond

// Simulation is one cluster and its autoscaler. Its exported settings may change between runs.
type Simulation struct {
	Settings fleet.Settings
	// Discovered is what the autoscaler has read of the account's commitments. Bills here stay at list prices.
	Discovered fleet.Discovered
	// Boot, if set, says how each new instance differs from a healthy one.
	Boot func(*Node) Boot
	// SoldOut, if set, says which offerings EC2 refuses.
	SoldOut func(cost.Offering) bool
	// Plentiful says that few offerings are ever sold out at once, so that Karpenter need not be shown types that others outdo.
	Plentiful bool
	// BeforeWrite, if set, runs between a decision and each of its writes. It may call [Simulation.Restart].
	BeforeWrite func(Write)
	// Trace, if set, gets a line for all that happens.
	Trace io.Writer

	Report

	now    time.Time
	random *rand.Rand
	timers []timer
	serial int
	// changed is when an object last did. stirred is set until the controllers and the scheduler have seen that.
	changed time.Time
	stirred bool
	changes int

	market     market
	nodes      []*Node
	workloads  []*Workload
	budgets    []*policyv1.PodDisruptionBudget
	namespaces map[string]map[string]string
	pods       map[types.UID]*pod
	// queue holds the unbound pods, in the order of their last change. nextNode is where the scheduler's search begins.
	queue    []*pod
	nextNode int

	autoscaler autoscaler
	// stock, if set, takes its place.
	stock *karpenter
	// interruptions is the part of its memory that is kept in the cluster.
	interruptions cost.Interruptions
}

type timer struct {
	at time.Time
	do func()
}

// New returns an empty cluster with the default settings.
func New(seed uint64, start time.Time) *Simulation {
	return &Simulation{
		Settings: fleet.DefaultSettings(), now: start, changed: start, random: rand.New(rand.NewPCG(seed, 1)),
		market: market{prices: map[cost.Offering]float64{}},
		pods:   map[types.UID]*pod{}, autoscaler: newAutoscaler(seed, start),
	}
}

// Load adds an input's NodePools and DaemonSets, and returns a Deployment or StatefulSet for each group.
func (s *Simulation) Load(in planner.Input) []*Workload {
	s.namespaces = in.Namespaces
	for _, pool := range in.Pools {
		s.AddPool(pool)
	}
	for _, daemon := range in.Daemons {
		s.Add(DaemonSet, daemon, 0)
	}
	var deployments []*Workload
	for _, g := range in.Groups {
		deployments = append(deployments, s.Add(lo.Ternary(strings.Contains(g.Workload, "/StatefulSet/"), StatefulSet, Deployment), g.Pod, g.Count))
	}
	return deployments
}

// Now is the virtual time.
func (s *Simulation) Now() time.Time { return s.now }

// After runs do once, after a delay.
func (s *Simulation) After(delay time.Duration, do func()) {
	at := s.now.Add(delay)
	i := sort.Search(len(s.timers), func(i int) bool { return s.timers[i].at.After(at) })
	s.timers = slices.Insert(s.timers, i, timer{at, do})
}

// Every runs do after each interval, for ever.
func (s *Simulation) Every(interval time.Duration, do func()) {
	s.After(interval, func() {
		do()
		s.Every(interval, do)
	})
}

// Run lets time pass.
func (s *Simulation) Run(ctx context.Context, d time.Duration) {
	s.RunUntil(ctx, d, func() bool { return false })
}

// RunUntil lets time pass until done is true after a step, or for at most limit. It reports whether done came true.
func (s *Simulation) RunUntil(ctx context.Context, limit time.Duration, done func() bool) bool {
	for end := s.now.Add(limit); ctx.Err() == nil; {
		for len(s.timers) > 0 && !s.timers[0].at.After(s.now) {
			due := s.timers[0]
			s.timers = s.timers[1:]
			due.do()
		}
		s.react()
		next := s.control(ctx)
		if done() {
			return true
		}
		if !s.now.Before(end) {
			break
		}
		if len(s.timers) > 0 && s.timers[0].at.Before(next) {
			next = s.timers[0].at
		}
		s.advance(min(max(next.Sub(s.now), tick), end.Sub(s.now)))
	}
	return false
}

// Settle runs until no object has changed for a quiet spell, or for at most limit. It reports whether the spell came.
func (s *Simulation) Settle(ctx context.Context, quiet, limit time.Duration) bool {
	s.stir()
	return s.RunUntil(ctx, limit, func() bool { return s.now.Sub(s.changed) >= quiet })
}

func (s *Simulation) advance(d time.Duration) {
	s.Bill += s.HourlyCost() * d.Hours()
	for _, w := range s.workloads {
		if w.Kind == Deployment || w.Kind == StatefulSet {
			s.Unavailable += time.Duration(max(0, w.replicas-w.Ready())) * d
		}
	}
	s.Pending += time.Duration(s.PendingPods()) * d
	s.now = s.now.Add(d)
}

// stir notes that an object changed.
func (s *Simulation) stir() { s.changed, s.stirred, s.changes = s.now, true, s.changes+1 }

// react lets Kubernetes and Karpenter answer what changed. They take no time.
func (s *Simulation) react() {
	for s.stirred {
		s.stirred = false
		s.drain()
		for _, w := range s.workloads {
			s.reconcile(w)
		}
		s.schedule()
	}
}

func (s *Simulation) name(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s-%05d", prefix, s.serial)
}

func (s *Simulation) uid() types.UID { return types.UID(fmt.Sprintf("%016x", s.random.Uint64())) }

func (s *Simulation) trace(format string, args ...any) {
	if s.Trace != nil {
		fmt.Fprintf(s.Trace, "%s %s\n", s.now.UTC().Format("Mon 15:04:05.0"), fmt.Sprintf(format, args...))
	}
}
