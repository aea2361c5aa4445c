package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Check returns an error if the plan is not valid for the input.
//
// It counts each pod once and holds every offering that a claim allows, not just
// the planned one, to Karpenter's predicates: requirements, taints, resources with
// DaemonSets, host ports and volumes. It checks prices, minValues, reservations and
// NodePool limits, where a claim counts as its largest alternative. Hard spread and
// required affinity are judged on the final state. Preferences and subnet
// addresses are not checked.
func Check(ctx context.Context, in planner.Input, plan planner.Plan) error {
	if err := checkCounts(in, plan); err != nil {
		return err
	}
	c := &checker{in: in, namespaces: namespacesOf(in), reservations: unlaunchedReservations(in.Nodes),
		needs: map[*corev1.Pod]*needs{}, launchable: map[string][]string{}}
	if err := c.addNodes(plan.Placements); err != nil {
		return err
	}
	for i, claim := range plan.Claims {
		if err := errors.Join(ctx.Err(), c.addClaim(fmt.Sprintf("claim-%d", i), claim)); err != nil {
			return fmt.Errorf("claim %d (%s, %s, %s): %w", i, claim.InstanceType, claim.Zone, claim.CapacityType, err)
		}
	}
	if sum := lo.SumBy(plan.Claims, func(claim planner.Claim) float64 { return claim.HourlyCost }); !samePrice(sum, plan.HourlyCost) {
		return fmt.Errorf("the plan costs %v, but its claims sum to %v", plan.HourlyCost, sum)
	}
	return errors.Join(checkLimits(in, plan), c.checkTopology())
}

type checker struct {
	in         planner.Input
	hosts      []*host
	namespaces map[string]map[string]string
	// reservations counts the instances taken from each reservation.
	reservations map[string]int
	needs        map[*corev1.Pod]*needs
	// launchable caches launchableDomains.
	launchable map[string][]string
}

func samePrice(a, b float64) bool { return math.Abs(a-b) <= 1e-6*max(1, a) }

func checkCounts(in planner.Input, plan planner.Plan) error {
	counts := make([]int, len(in.Groups))
	for _, share := range slices.Concat(
		lo.FlatMap(plan.Claims, func(c planner.Claim, _ int) []planner.Share { return c.Pods }),
		lo.FlatMap(plan.Placements, func(p planner.Placement, _ int) []planner.Share { return p.Pods }),
		lo.Map(plan.Unplaced, func(u planner.Unplaced, _ int) planner.Share { return u.Share }),
	) {
		if share.Group < 0 || share.Group >= len(counts) || share.Count <= 0 {
			return fmt.Errorf("the plan has %d pods of group %d, and the input has %d groups", share.Count, share.Group, len(counts))
		}
		counts[share.Group] += share.Count
	}
	for i, group := range in.Groups {
		if counts[i] != group.Count {
			return fmt.Errorf("%s has %d pods, but the plan counts %d", group.Workload, group.Count, counts[i])
		}
	}
	return nil
}

func (c *checker) addNodes(placements []planner.Placement) error {
	for _, node := range c.in.Nodes {
		labels := lo.Assign(map[string]string{corev1.LabelHostname: node.Name}, node.Labels)
		c.hosts = append(c.hosts, &host{name: node.Name, labels: labels, variants: []map[string]string{labels}, taints: node.Taints, bound: node.Pods})
	}
	for _, placement := range placements {
		if placement.Node < 0 || placement.Node >= len(c.in.Nodes) || c.in.Nodes[placement.Node].Closed {
			return fmt.Errorf("pods are placed on node %d, which is closed or absent", placement.Node)
		}
		h := c.hosts[placement.Node]
		h.added = append(h.added, groupsOf(placement.Pods, c.in.Groups)...)
	}
	for i, node := range c.in.Nodes {
		if h := c.hosts[i]; len(h.added) > 0 {
			if err := c.checkFit(h, h.labels, node.Allocatable, node.AttachLimits); err != nil {
				return fmt.Errorf("node %s: %w", node.Name, err)
			}
		}
	}
	return nil
}

func (c *checker) addClaim(name string, claim planner.Claim) error {
	pool, ok := lo.Find(c.in.Pools, func(p planner.Pool) bool { return p.NodePool.Name == claim.NodePool })
	if !ok {
		return fmt.Errorf("NodePool %q is not in the input", claim.NodePool)
	}
	requirements := scheduler.NewNodeClaimTemplate(pool.NodePool).Requirements
	requirements.Add(claim.Requirements.Values()...)
	allowed, err := allowedChoices(pool, claim, requirements)
	if err != nil {
		return err
	}
	planned, err := c.plannedChoice(pool, claim, allowed)
	if err != nil {
		return err
	}
	hostname := map[string]string{corev1.LabelHostname: name}
	h := &host{name: name, taints: pool.NodePool.Spec.Template.Spec.Taints, added: groupsOf(claim.Pods, c.in.Groups)}
	h.labels = lo.Assign(labelsOf(requirements, planned, claim.Labels), hostname)
	for key, value := range claim.Labels {
		if h.labels[key] != value {
			return fmt.Errorf("label %s is planned as %q, but the node would have %q", key, value, h.labels[key])
		}
	}
	for _, option := range allowed {
		limits := map[string]int{}
		if limit, ok := pool.AttachLimits[option.instanceType.Name]; ok {
			limits[planner.EBSDriver] = limit
		}
		for _, labels := range withOpenLabels(lo.Assign(labelsOf(requirements, option, claim.Labels), hostname), requirements) {
			if err := c.checkFit(h, labels, option.allocatable(), limits); err != nil {
				return fmt.Errorf("if launched as %s in %s (%s): %w", option.instanceType.Name, option.Zone(), option.CapacityType(), err)
			}
			h.variants = append(h.variants, labels)
		}
	}
	c.hosts = append(c.hosts, h)
	return nil
}

// allowedChoices lists what a claim may launch, and checks that this is enough for minValues.
func allowedChoices(pool planner.Pool, claim planner.Claim, requirements scheduling.Requirements) ([]choice, error) {
	names := lo.Keyify(lo.Map(claim.Alternatives, func(it *cloudprovider.InstanceType, _ int) string { return it.Name }))
	allowed := choices(lo.Filter(pool.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) bool { return lo.HasKey(names, it.Name) }), requirements)
	usable := cloudprovider.InstanceTypes(lo.Uniq(lo.Map(allowed, func(c choice, _ int) *cloudprovider.InstanceType { return c.instanceType })))
	if _, _, err := usable.SatisfiesMinValues(requirements); err != nil && !claim.MinValuesRelaxed {
		return nil, err
	}
	return allowed, nil
}

func (c *checker) plannedChoice(pool planner.Pool, claim planner.Claim, allowed []choice) (choice, error) {
	id := claim.Labels[cloudprovider.ReservationIDLabel]
	planned, ok := lo.Find(allowed, func(o choice) bool {
		return o.instanceType.Name == claim.InstanceType && o.Zone() == claim.Zone && o.CapacityType() == claim.CapacityType &&
			(claim.CapacityType != karpv1.CapacityTypeReserved || o.ReservationID() == id)
	})
	if !ok {
		return choice{}, errors.New("the planned offering is unavailable, or the NodePool or the claim's own requirements rule it out")
	}
	if claim.MinValuesRelaxed && !c.in.RelaxMinValues {
		return choice{}, errors.New("minValues was relaxed under the strict policy")
	}
	if claim.CapacityType == karpv1.CapacityTypeReserved {
		if c.reservations[id]++; c.reservations[id] > planned.ReservationCapacity {
			return choice{}, fmt.Errorf("reservation %s has only %d instances", id, planned.ReservationCapacity)
		}
	}
	policy, err := policyOf(pool.NodePool)
	if err == nil && !samePrice(claim.HourlyCost, policy.Hourly(planned.Price)) {
		err = fmt.Errorf("it is priced at %v, but costs %v", claim.HourlyCost, policy.Hourly(planned.Price))
	}
	return planned, err
}

// withOpenLabels adds a label set for each other value that Karpenter may pick for a custom label.
func withOpenLabels(labels map[string]string, requirements scheduling.Requirements) []map[string]string {
	variants := []map[string]string{labels}
	for key, requirement := range requirements {
		if karpv1.WellKnownLabels.Has(key) || requirement.Operator() != corev1.NodeSelectorOpIn {
			continue
		}
		for _, value := range lo.Without(requirement.Values(), labels[key]) {
			variants = append(variants, lo.Assign(labels, map[string]string{key: value}))
		}
	}
	return variants
}

func checkLimits(in planner.Input, plan planner.Plan) error {
	oneNode := corev1.ResourceList{resources.Node: *resource.NewQuantity(1, resource.DecimalSI)}
	used := map[string]corev1.ResourceList{}
	for _, claim := range plan.Claims {
		largest := resources.MaxResources(lo.Map(claim.Alternatives, func(it *cloudprovider.InstanceType, _ int) corev1.ResourceList { return it.Capacity })...)
		used[claim.NodePool] = resources.Merge(used[claim.NodePool], largest, oneNode)
	}
	for _, node := range in.Nodes {
		if name := node.Labels[karpv1.NodePoolLabelKey]; used[name] != nil {
			used[name] = resources.Merge(used[name], lo.Assign(node.Capacity, oneNode))
		}
	}
	for _, pool := range in.Pools {
		limits := pool.NodePool.Spec.Limits
		for _, name := range slices.Sorted(maps.Keys(limits)) {
			if total, ok := used[pool.NodePool.Name][name]; ok && total.Cmp(limits[name]) > 0 {
				return fmt.Errorf("NodePool %q may reach %s %s, past its limit of %s", pool.NodePool.Name, &total, name, new(limits[name]))
			}
		}
	}
	return nil
}
