package simulation

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

// noticingTime runs from the loss of an instance until its node and pods are removed.
const noticingTime = 45 * time.Second

// Interrupt gives a running instance its two minutes' notice, and then takes it.
func (s *Simulation) Interrupt(n *Node) {
	if n.doomed || !n.running() {
		return
	}
	if n.doomed = true; s.stock != nil {
		s.stock.cloud.interrupt(n)
	} else {
		s.notify(n, notice.Interruption, fleet.WarningTime)
	}
	s.After(fleet.WarningTime, func() { s.reclaim(n) })
}

// Rebalance gives an instance a rebalance recommendation.
func (s *Simulation) Rebalance(n *Node) { s.notify(n, notice.Rebalance, 0) }

// Maintain schedules the end of an instance.
func (s *Simulation) Maintain(n *Node, after time.Duration) {
	s.notify(n, notice.Maintenance, after)
	s.After(max(0, after-15*time.Minute), func() { n.doomed = true; s.stir() })
	s.After(after, func() { s.reclaim(n) })
}

// notify is the listener or, before the node has joined, the queue.
func (s *Simulation) notify(n *Node, kind notice.Kind, after time.Duration) {
	object, news := &n.Claim.ObjectMeta, notice.Notice{Kind: kind, Time: s.stamp().Add(after)}
	if n.Object != nil {
		object = &n.Object.ObjectMeta
	}
	if news.Supersedes(fleet.NoticeOn(object)) {
		s.trace("%s gets the notice %s", n.Name, news)
		object.Annotations = lo.Assign(object.Annotations, map[string]string{notice.Annotation: news.String()})
		s.stir()
	}
}

func (s *Simulation) notified() bool {
	return slices.ContainsFunc(s.nodes, func(n *Node) bool {
		return n.Claim != nil && lo.HasKey(n.Claim.Annotations, notice.Annotation) || n.Object != nil && lo.HasKey(n.Object.Annotations, notice.Annotation)
	})
}

// reclaim ends an instance with whatever is on it.
func (s *Simulation) reclaim(n *Node) {
	if !n.running() {
		return
	}
	s.trace("EC2 takes %s", n.Name)
	for _, p := range n.pods {
		if p.readyAt = (time.Time{}); p.workload.Kind == Bare && p.active() {
			p.workload.replicas--
		}
		s.Killed += lo.Ternary(p.workload.Kind == DaemonSet, 0, 1)
	}
	n.TerminatedAt, n.Reclaimed = s.now, true
	s.stir()
	s.After(noticingTime, func() { s.removeNode(n) })
}
