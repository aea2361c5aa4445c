package planner

import (
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// subtractDaemons takes the DaemonSets' requests out of each offering's room.
func (m *model) subtractDaemons() {
	dims := len(m.resources)
	rooms := make(pack.Vector, len(m.offerings)*dims)
	for i := range m.offerings {
		o := &m.offerings[i]
		o.room = rooms[i*dims : (i+1)*dims]
		copy(o.room, o.empty)
	}
	for _, d := range m.daemons {
		sites := m.withLaterLabels(m.required(d.Group)).Keep(m.tolerated(d.Pod, true))
		m.daemonSites = append(m.daemonSites, sites)
		for i := range sites.Between(0, len(m.offerings)) {
			m.offerings[i].room.Add(d.size, -1)
		}
	}
}

// withLaterLabels widens the sites that a DaemonSet selects. If it selects none of a
// NodePool's offerings but does select its nodes, something labels those after they start,
// as Node Feature Discovery does. It is then expected on the NodePool's next nodes too,
// going separately by those with accelerators and those without.
func (m *model) withLaterLabels(selected pack.Set) pack.Set {
	if selected.Covers(m.all) || !selected.Any(len(m.offerings), m.siteCount()) {
		return selected
	}
	type breed struct {
		pool        string
		accelerated bool
	}
	breedOf := func(site int) breed {
		if node := site - len(m.offerings); node >= 0 {
			return breed{m.in.Nodes[node].Labels[karpv1.NodePoolLabelKey], accelerated(m.in.Nodes[node].Capacity)}
		}
		return breed{m.offerings[site].pool.name, accelerated(m.offerings[site].it.Capacity)}
	}
	// One node that somebody labelled by hand says nothing about the next, so those without the label vote against.
	votes, foreseen, launches := map[breed]int{}, map[string]bool{}, map[string]bool{}
	for site := range m.offerings {
		pool := m.offerings[site].pool.name
		foreseen[pool], launches[pool] = foreseen[pool] || selected.Has(site), true
	}
	for node, n := range m.in.Nodes {
		switch b := breedOf(m.nodeSite(node)); {
		case foreseen[b.pool] || !launches[b.pool]:
		case selected.Has(m.nodeSite(node)):
			votes[b]++
		case !n.Starting:
			votes[b]--
		}
	}
	for site := 0; site < m.siteCount() && len(votes) > 0; site++ {
		if node := site - len(m.offerings); (node < 0 || m.in.Nodes[node].Starting) && votes[breedOf(site)] > 0 {
			selected.Add(site)
		}
	}
	return selected
}
