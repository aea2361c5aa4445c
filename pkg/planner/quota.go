package planner

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// quota is something that new nodes use up: a NodePool's limit, a capacity
// reservation, or a zone's free addresses.
type quota struct {
	// spent says, for people, that there is none left.
	spent string
	left  int64
	// limit names the NodePool and the resource, if the quota is a limit.
	pool  string
	limit corev1.ResourceName
}

// quotaBook numbers the quotas as offerings name them.
type quotaBook struct {
	*model
	index map[string]int
}

func (b quotaBook) use(spent string, left func() int64, perNode, perPod int64) pack.Use {
	i, ok := b.index[spent]
	if !ok {
		i, b.index[spent] = len(b.quotas), len(b.quotas)
		b.quotas = append(b.quotas, quota{spent: spent, left: left()})
	}
	return pack.Use{Quota: i, PerNode: perNode, PerPod: perPod}
}

func (m *model) setQuotas() {
	book := quotaBook{m, map[string]int{}}
	limits := make([][]pack.Use, m.machines)
	type place struct {
		pool *pool
		zone string
	}
	addresses := map[place][]pack.Use{}
	for i := range m.offerings {
		o := &m.offerings[i]
		if limits[o.index] == nil {
			limits[o.index] = book.limits(o.machine)
		}
		o.uses = limits[o.index]
		if id := o.reservation(); id != "" {
			o.uses = append(slices.Clip(o.uses), book.use("capacity reservation "+id+" is full", func() int64 {
				return int64(o.source.ReservationCapacity - lo.CountBy(m.in.Nodes, func(n Node) bool {
					return n.Unlaunched && n.Labels[cloudprovider.ReservationIDLabel] == id
				}))
			}, 1, 0))
		}
		if len(o.pool.Subnets) > 0 {
			uses, ok := addresses[place{o.pool, o.zone}]
			if !ok {
				uses = book.addresses(o.pool, o.zone)
				addresses[place{o.pool, o.zone}] = uses
			}
			if len(uses) > 0 {
				o.uses = slices.Concat(o.uses, uses)
			}
		}
	}
}

func (b quotaBook) limits(mach *machine) []pack.Use {
	uses, limits := []pack.Use{}, mach.pool.NodePool.Spec.Limits
	if len(limits) == 0 {
		return uses
	}
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		limit := limits[name]
		uses = append(uses, b.use("NodePool "+mach.pool.name+" has reached its "+string(name)+" limit of "+limit.String(), func() int64 {
			return amount(name, limit) - lo.SumBy(b.in.Nodes, func(n Node) int64 {
				return lo.Ternary(n.Labels[karpv1.NodePoolLabelKey] == mach.pool.name, taken(name, n.Capacity), 0)
			})
		}, taken(name, mach.it.Capacity), 0))
		q := &b.quotas[uses[len(uses)-1].Quota]
		q.pool, q.limit = mach.pool.name, name
	}
	return uses
}

// taken is how much of a NodePool's limit a node takes.
func taken(limit corev1.ResourceName, capacity corev1.ResourceList) int64 {
	return lo.Ternary(limit == resources.Node, 1, amount(limit, capacity[limit]))
}

// addresses counts one for the node and, as a rule, one for each pod. It returns no use if the zone cannot run out.
func (b quotaBook) addresses(p *pool, zone string) []pack.Use {
	subnets := lo.Filter(p.Subnets, func(s Subnet, _ int) bool { return s.Zone == zone })
	perPod := lo.Ternary[int64](b.podsTakeAddresses(p), 1, 0)
	perNode := 1 + perPod*int64(lo.CountBy(b.daemons, func(d *class) bool { return !d.Pod.Spec.HostNetwork }))
	free := int64(lo.SumBy(subnets, func(s Subnet) int { return s.FreeAddresses }))
	for _, n := range b.in.Nodes {
		if n.Unlaunched && n.Labels[corev1.LabelTopologyZone] == zone {
			free -= perNode + perPod*int64(lo.SumBy(n.Pods, func(g Group) int { return g.Count }))
		}
	}
	pods := lo.SumBy(b.pending, func(c *class) int { return c.count })
	if b.moving {
		pods += MaxSources * lo.Max(lo.Map(b.in.Nodes, func(n Node, _ int) int { return lo.SumBy(n.Pods, func(g Group) int { return g.Count }) }))
	}
	if free >= (perNode+perPod)*int64(pods) {
		return nil
	}
	ids := lo.Map(subnets, func(s Subnet, _ int) string { return s.ID })
	slices.Sort(ids)
	return []pack.Use{b.use(fmt.Sprintf("the subnets in %s (%s) have too few free addresses", zone, strings.Join(ids, ", ")), func() int64 { return free }, perNode, perPod)}
}

// podsTakeAddresses goes by the first pod that runs in a pool's subnets with an address of its own. With none, they are taken to.
func (m *model) podsTakeAddresses(p *pool) bool {
	within := func(ip string) bool {
		address, _ := netip.ParseAddr(ip)
		return slices.ContainsFunc(p.Subnets, func(s Subnet) bool { return s.Range.Contains(address) })
	}
	for _, n := range m.in.Nodes {
		for _, g := range n.Pods {
			if status := &g.Pod.Status; status.PodIP != "" && status.PodIP != status.HostIP && within(status.HostIP) {
				return within(status.PodIP)
			}
		}
	}
	return true
}

// shortOf returns a quota that has too little left for a node of the offering with so many pods, or -1.
func (o *offering) shortOf(left []int64, pods int64) int {
	for _, u := range o.uses {
		if u.PerNode+u.PerPod*pods > left[u.Quota] {
			return u.Quota
		}
	}
	return -1
}
