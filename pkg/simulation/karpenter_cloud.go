package simulation

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awscache "github.com/aws/karpenter-provider-aws/pkg/cache"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instance/filter"
	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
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
	// lean has each pool's types, for the market's list that begins at leanOf.
	lean   map[string][]*cloudprovider.InstanceType
	leanOf *planner.Pool
}

func (*cloud) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&awsv1.EC2NodeClass{}}
}

func (c *cloud) GetInstanceTypes(_ context.Context, pool *karpv1.NodePool) ([]*cloudprovider.InstanceType, error) {
	maps.DeleteFunc(c.unavailable, func(_ cost.Offering, until time.Time) bool { return !c.s.now.Before(until) })
	short := lo.SliceToMap(lo.Keys(c.unavailable), func(o cost.Offering) (string, bool) { return o.InstanceType, true })
	return lo.Map(c.types(pool.Name), func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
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

// types leaves out the offerings that a pool forbids, and the labels that no pool or pod
// asks about. That changes none of Karpenter's decisions, and spares it most of its work.
func (c *cloud) types(name string) []*cloudprovider.InstanceType {
	if pools := c.s.market.list(); c.leanOf != &pools[0] {
		c.leanOf, c.lean = &pools[0], map[string][]*cloudprovider.InstanceType{}
	}
	if c.lean[name] != nil {
		return c.lean[name]
	}
	asked := string(lo.Must(json.Marshal(lo.Map(c.s.workloads, func(w *Workload, _ int) corev1.PodSpec { return w.template.Spec }))))
	pool := c.s.market.pool(name)
	allowed := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.NodePool.Spec.Template.Spec.Requirements...)
	allowed.Add(scheduling.NewLabelRequirements(pool.NodePool.Spec.Template.Labels).Values()...)
	trim := func(all scheduling.Requirements) scheduling.Requirements {
		return lo.PickBy(all, func(key string, _ *scheduling.Requirement) bool {
			return slices.Contains([]string{corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey}, key) || allowed.Has(key) || strings.Contains(asked, `"`+key+`"`)
		})
	}
	c.lean[name] = lo.Map(pool.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
		lean := fleet.WithOfferings(it, lo.FilterMap(it.Offerings, func(o *cloudprovider.Offering, _ int) (*cloudprovider.Offering, bool) {
			trimmed := *o
			trimmed.Requirements = lo.Ternary(o.CapacityType() == karpv1.CapacityTypeReserved, o.Requirements, trim(o.Requirements))
			return &trimmed, o.Available && o.Requirements.Intersects(allowed) == nil
		}))
		lean.Requirements = trim(it.Requirements)
		return lean
	})
	return c.lean[name]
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
	return c.s.ask(choices, func(refused choice) { c.shun(refused.id()) })
}

// interrupt is Karpenter's answer to a notice on its queue.
func (c *cloud) interrupt(n *Node) {
	c.shun(n.Offering)
	c.s.deleteClaim(n)
}
