package simulation

import (
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// Report is what has happened so far.
type Report struct {
	// Bill is in dollars, for the instances of NodePools.
	Bill float64
	// Launched holds every instance that was launched, gone or not. Given nodes are not among them.
	Launched []*Node
	// Fleets holds the requests to EC2.
	Fleets []Fleet
	// Claims counts the NodeClaims created, and PeakInstances the most instances that ran at once.
	Claims, PeakInstances int
	// Killed counts the pods, DaemonSets aside, that were still running or stopping when EC2 took their instance.
	Killed int
	// Unavailable adds up the time that each wanted replica was not Ready, and Pending the time that each pod had no node.
	Unavailable, Pending time.Duration
	Evictions            []Eviction
	// Refusals counts the autoscaler's evictions that a PodDisruptionBudget refused.
	Refusals int
	// Expired counts the claims that Karpenter deleted at expireAfter.
	Expired int
	// Writes counts the autoscaler's requests that changed an object, or tried to.
	Writes, Restarts int
	Moves            []*Move
	Events           []events.Event
	// LastSearch is the latest result of fleet.Consolidate.
	LastSearch fleet.Consolidation
	// Searches counts those results. SearchTime and LongestSearch are real time, and affect nothing.
	Searches                  int
	SearchTime, LongestSearch time.Duration
	// Violations describes each rule that the autoscaler broke, and each error that a decision returned.
	Violations []string
}

// Fleet is one request to EC2.
type Fleet struct {
	At        time.Time
	Offerings []cost.Offering
	Refused   bool
}

// Eviction is one pod that was evicted.
type Eviction struct {
	At       time.Time
	Workload *Workload
	Node     *Node
	// Move is nil if Karpenter drained the node, or it was doomed.
	Move *Move
	// Earlier counts the evictions of the pods that this one succeeded.
	Earlier int
}

// Move is a move that was started, and what the cluster saw come of it.
type Move struct {
	fleet.Move
	Started time.Time
	// Emptied and Abandoned count sources.
	Emptied, Abandoned int
	// ExtraLaunch is set if a node was bought for the successor of a pod that the move evicted.
	ExtraLaunch bool
}

// AsPlanned reports whether all the move's sources went, with no launch beyond its replacements.
func (m *Move) AsPlanned() bool { return m.Emptied == len(m.Sources) && !m.ExtraLaunch }

// Nodes returns the claims and nodes that exist, oldest first.
func (s *Simulation) Nodes() []*Node { return append([]*Node(nil), s.nodes...) }

// HourlyCost is what the running instances of NodePools cost now, in dollars.
func (s *Simulation) HourlyCost() float64 {
	return lo.SumBy(s.nodes, func(n *Node) float64 { return lo.Ternary(n.running(), s.market.prices[n.Offering], 0) })
}

// Draining counts the nodes that have Karpenter's disrupted taint and still run.
func (s *Simulation) Draining() int { return lo.CountBy(s.nodes, (*Node).draining) }

// AllReady reports whether every workload has its replicas Ready.
func (s *Simulation) AllReady() bool {
	return lo.EveryBy(s.workloads, func(w *Workload) bool { return w.Kind == Buffer || w.Ready() >= w.replicas })
}

// PendingPods counts the pods that have no node, DaemonSets aside.
func (s *Simulation) PendingPods() int {
	return lo.CountBy(s.queue, func(p *pod) bool { return p.pinned == nil })
}
