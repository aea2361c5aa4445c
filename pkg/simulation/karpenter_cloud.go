package simulation

import (
	"context"
	"maps"
	"slices"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awscache "github.com/aws/karpenter-provider-aws/pkg/cache"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instance/filter"
	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// fleetTypes is how many instance types the AWS provider puts in one request.
const fleetTypes = 60

// cloud is the stock AWS provider, on the simulation's market.
type cloud struct {
	cloudprovider.CloudProvider
	s *Simulation
	// unavailable says until when the provider leaves an offering out.
	unavailable map[cost.Offering]time.Time
	// menus has each pool's, for the market's list that begins at menusOf.
	menus   map[string]menu
	menusOf *planner.Pool
}

func (*cloud) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&awsv1.EC2NodeClass{}}
}

func (c *cloud) GetInstanceTypes(_ context.Context, pool *karpv1.NodePool) ([]*cloudprovider.InstanceType, error) {
	maps.DeleteFunc(c.unavailable, func(_ cost.Offering, until time.Time) bool { return !c.s.now.Before(until) })
	short := lo.SliceToMap(lo.Keys(c.unavailable), func(o cost.Offering) (string, bool) { return o.InstanceType, true })
	running := lo.SliceToMap(c.s.nodes, func(n *Node) (string, bool) { return n.Offering.InstanceType, true })
	m := c.menu(pool.Name)
	types := lo.Filter(m.types, func(it *cloudprovider.InstanceType, _ int) bool {
		return !c.s.Plentiful || len(short) > 0 || running[it.Name] || !m.outdone[it.Name]
	})
	return lo.Map(types, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
		if !short[it.Name] {
			return it
		}
		return fleet.WithOfferings(it, lo.Map(it.Offerings, func(o *cloudprovider.Offering, _ int) *cloudprovider.Offering {
			now := *o
			now.Available = o.Available && !c.shuns(fleet.OfferingOf(it, o))
			return &now
		}))
	}), nil
}

func (c *cloud) menu(name string) menu {
	if pools := c.s.market.list(); c.menusOf != &pools[0] {
		c.menusOf, c.menus = &pools[0], map[string]menu{}
	}
	if !lo.HasKey(c.menus, name) {
		c.menus[name] = newMenu(c.s.market.pool(name), c.s.workloads, c.s.stock.options.FeatureGates.SpotToSpotConsolidation)
	}
	return c.menus[name]
}

func (c *cloud) shuns(o cost.Offering) bool { return c.s.now.Before(c.unavailable[o]) }

func (c *cloud) shun(o cost.Offering) {
	c.unavailable[o] = c.s.now.Add(awscache.UnavailableOfferingsTTL)
}

func (c *cloud) buy(claim *karpv1.NodeClaim) (choice, bool) {
	choices := c.s.market.choices(claim, c.shuns)
	types := lo.Uniq(lo.Map(choices, func(o choice, _ int) *cloudprovider.InstanceType { return o.instanceType }))
	types, _ = filter.ExoticInstanceTypeFilter(scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)).FilterReject(types)
	choices = lo.Filter(choices, func(o choice, _ int) bool { return slices.Contains(lo.Subset(types, 0, fleetTypes), o.instanceType) })
	bought, ok := c.s.ask(choices, func(refused choice) { c.shun(refused.id()) })
	if ok {
		bought = c.menu(claim.Labels[karpv1.NodePoolLabelKey]).lean(bought)
	}
	return bought, ok
}

// interrupt is Karpenter's answer to a notice on its queue.
func (c *cloud) interrupt(n *Node) {
	c.shun(n.Offering)
	c.s.deleteClaim(n)
}
