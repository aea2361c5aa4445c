package planner

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// SmallPool is the vCPUs that one spot pool may always hold. A cluster with no more spot than that is too small to spread.
const SmallPool = 16

// Diversity limits what one spot pool, an instance type in a zone, can take with it. The limits give way
// before a pod is left out or put on on-demand. The zero value sets none.
type Diversity struct {
	// MaxShare is the largest fraction of the spot vCPUs that one pool may hold.
	MaxShare float64
	// SplitWorkloads keeps a workload's spot replicas from all being in one pool.
	SplitWorkloads bool
}

// DefaultDiversity is the autoscaler's.
func DefaultDiversity() Diversity { return Diversity{MaxShare: 1.0 / 3, SplitWorkloads: true} }

// spotPools numbers the spot pools from one. It is empty unless the input has limits and could buy spot.
type spotPools struct {
	limited bool
	// poolOf is by site, and zero for those that are not spot.
	poolOf []int32
	// held is the input's vCPUs by pool, and homes its spot nodes by workload.
	held  []int64
	homes map[string][]int
	// usefulSpot is to a diverse attempt what model.useful is to others.
	usefulSpot pack.Set
}

func (m *model) needsDiversity() bool {
	d := m.in.Diversity
	return (d.SplitWorkloads || (d.MaxShare > 0 && d.MaxShare < 1)) && slices.ContainsFunc(m.pools, func(p *pool) bool {
		return p.requirements.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeSpot)
	})
}

// workloadOf names the pods that are kept from sharing one pool, or is empty.
func (m *model) workloadOf(g *Group) string {
	if !m.limited || !m.in.Diversity.SplitWorkloads || g.Fixed {
		return ""
	}
	if owner := metav1.GetControllerOfNoCopy(g.Pod); owner != nil && owner.UID != "" {
		return string(owner.UID)
	}
	return g.Workload
}

func (m *model) numberSpotPools() {
	if !m.limited {
		return
	}
	m.poolOf, m.held, m.homes = make([]int32, m.siteCount()), []int64{0}, map[string][]int{}
	numbers := map[cost.Offering]int32{}
	number := func(site int, o cost.Offering) {
		if o.CapacityType == karpv1.CapacityTypeSpot && numbers[o] == 0 {
			numbers[o], m.held = int32(len(m.held)), append(m.held, 0)
		}
		m.poolOf[site] = numbers[o]
	}
	for i := range m.offerings {
		number(i, m.offerings[i].id())
	}
	for n, node := range m.in.Nodes {
		number(m.nodeSite(n), cost.OfferingOf(node.Labels))
		if pool := m.poolOf[m.nodeSite(n)]; pool != 0 {
			m.held[pool] += vCPUs(node.Capacity)
			for _, t := range m.residents[n] {
				if t.class.workload != "" && !t.class.daemon {
					m.homes[t.class.workload] = append(m.homes[t.class.workload], n)
				}
			}
		}
	}
}

func vCPUs(capacity corev1.ResourceList) int64 { return capacity.Cpu().Value() }

// limits describes the spot pools as they are in a state.
func (s *state) limits() *pack.Diversity {
	return &pack.Diversity{Held: s.poolCPUs, Share: lo.CoalesceOrEmpty(s.in.Diversity.MaxShare, 1), Least: SmallPool}
}

// addCPUs counts a node that comes or goes at a site.
func (s *state) addCPUs(site int, cpus int64) {
	if s.limited && s.poolOf[site] != 0 {
		s.poolCPUs[s.poolOf[site]] += cpus
	}
}

// whereabouts returns up to three of the spot pools that a workload is in, with the attempt's seats and nodes.
func (a *attempt) whereabouts() func(workload string) []int32 {
	pools := map[string][]int32{}
	add := func(workload string, site int) {
		if known := pools[workload]; a.poolOf[site] != 0 && workload != "" && len(known) < 3 && !slices.Contains(known, a.poolOf[site]) {
			pools[workload] = append(known, a.poolOf[site])
		}
	}
	for _, seat := range a.seats {
		add(seat.workload, a.nodeSite(seat.node))
	}
	for _, n := range a.nodes {
		for _, c := range n.contents {
			add(c.lot.unit[0].workload, n.offering)
		}
	}
	looked := map[string]bool{}
	return func(workload string) []int32 {
		for _, node := range lo.Ternary(looked[workload], nil, a.homes[workload]) {
			if !a.vacated.Has(node) {
				add(workload, a.nodeSite(node))
			}
		}
		looked[workload] = true
		return pools[workload]
	}
}

// kin is by workload, for those that the packing must split. One with a spread of its own is left to that.
func (a *attempt) kin() map[string]*pack.Kin {
	if !a.diverse {
		return nil
	}
	units, spread := map[string]int{}, map[string]bool{"": true}
	for _, l := range a.lots {
		units[l.unit[0].workload] += l.count
		spread[l.unit[0].workload] = spread[l.unit[0].workload] || l.spread != nil
	}
	kin, whereabouts := map[string]*pack.Kin{}, a.whereabouts()
	for workload, n := range units {
		if pools := whereabouts(workload); !spread[workload] && len(pools) < 2 && n+len(pools) > 1 {
			kin[workload] = &pack.Kin{Beside: lo.FirstOrEmpty(pools)}
		}
	}
	return kin
}

// crowding keeps EC2's choice among a claim's stand-ins from undoing the limits.
type crowding struct {
	*attempt
	whereabouts func(workload string) []int32
	// promised is the vCPUs that each pool would have if it got every claim that allows it.
	promised []int64
	limit    int64
}

// crowding is nil if no limit applies.
func (a *attempt) crowding() *crowding {
	if !a.diverse || lo.Sum(a.poolCPUs) <= SmallPool {
		return nil
	}
	return &crowding{a, a.whereabouts(), slices.Clone(a.poolCPUs), a.limits().Limit(lo.Sum(a.poolCPUs))}
}

// bars returns the test of whether an offering must not stand in for a bought node.
func (c *crowding) bars(n bought) func(offering int) bool {
	if c == nil || c.poolOf[n.offering] == 0 {
		return func(int) bool { return false }
	}
	taken := map[int32]bool{}
	for _, content := range n.contents {
		if pools := c.whereabouts(content.lot.unit[0].workload); len(pools) == 2 {
			taken[pools[0]], taken[pools[1]] = true, true
		}
	}
	return func(offering int) bool {
		pool := c.poolOf[offering]
		return pool != c.poolOf[n.offering] && (taken[pool] || c.promised[pool]+c.offerings[offering].vCPUs > c.limit)
	}
}

// promise counts the stand-ins that a claim allows.
func (c *crowding) promise(n bought, standIns []int) {
	for _, i := range lo.Ternary(c == nil, nil, standIns) {
		if c.poolOf[i] != c.poolOf[n.offering] {
			c.promised[c.poolOf[i]] += c.offerings[i].vCPUs
		}
	}
}
