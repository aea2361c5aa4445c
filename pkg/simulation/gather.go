package simulation

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// Each decision is shown only what its controller reads for it.

func (s *Simulation) bare() *fleet.Cluster {
	c := &fleet.Cluster{Now: s.now, Settings: s.Settings, Interruptions: s.interruptions, Discovered: s.Discovered, Churn: s.autoscaler.churn}
	for _, n := range s.nodes {
		if n.Claim != nil {
			c.Claims = append(c.Claims, n.Claim)
		}
		if n.Object != nil {
			c.Nodes = append(c.Nodes, n.Object)
		}
	}
	for _, w := range s.workloads {
		if w.Kind == DaemonSet {
			c.Daemons = append(c.Daemons, w.template)
		}
	}
	return c
}

func objects(pods []*pod, keep func(*pod) bool) []*corev1.Pod {
	return lo.FilterMap(pods, func(p *pod, _ int) (*corev1.Pod, bool) { return p.Pod, keep(p) })
}

func (s *Simulation) held() *fleet.Cluster {
	c := s.bare()
	c.Pending, c.PendingDaemons = objects(s.queue, func(p *pod) bool { return p.pinned == nil }), objects(s.queue, func(p *pod) bool { return p.pinned != nil })
	for _, n := range s.nodes {
		if n.Object != nil && fleet.IsHeld(n.Object) {
			c.Bound = append(c.Bound, objects(n.pods, func(*pod) bool { return true })...)
		}
	}
	return c
}

func (s *Simulation) whole() *fleet.Cluster {
	c := s.bare()
	c.Namespaces, c.Pending = s.namespaces, objects(s.queue, func(p *pod) bool { return p.pinned == nil })
	for _, w := range s.workloads {
		if w.Kind == Buffer {
			c.Pending = append(c.Pending, w.Pods()...)
		}
	}
	for _, n := range s.nodes {
		for _, p := range n.pods {
			c.Bound = append(c.Bound, p.Pod)
			if kind := p.workload.Kind; n.deleted() && kind != DaemonSet && (p.active() || kind == StatefulSet) && !s.doNotDisrupt(p) && s.mayEvict(p) {
				c.Leaving = append(c.Leaving, p.Pod)
			}
		}
	}
	return c
}

func (s *Simulation) withPools(c *fleet.Cluster) *fleet.Cluster {
	if s.Settings.ReturnAfter > 0 {
		s.autoscaler.shortages.Hasten(s.Settings.ReturnAfter, s.now)
	}
	c.Pools, c.Shortages = s.market.list(), s.autoscaler.shortages.At(s.now)
	return c
}

func (s *Simulation) forMoves() *fleet.Cluster {
	c := s.whole()
	for _, pool := range s.market.pools {
		c.NodePools = append(c.NodePools, pool.NodePool)
	}
	for _, pdb := range s.budgets {
		s.updateStatus(pdb)
	}
	c.DisruptionBudgets = s.budgets
	notified := s.notified()
	for _, w := range s.workloads {
		if w.Kind == Deployment && (notified || fleet.WantsSurge(w.template, s.Settings)) {
			c.Deployments = append(c.Deployments, w.deployment())
		}
	}
	return c
}
