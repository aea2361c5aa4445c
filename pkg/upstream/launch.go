package upstream

import (
	"cmp"
	"fmt"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instance/filter"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// StaticClaims returns the nodes that Karpenter keeps for a NodePool with replicas,
// each on the cheapest offering that the NodePool allows.
func StaticClaims(pool planner.Pool, daemons []*corev1.Pod) ([]planner.Claim, error) {
	policy, err := policyOf(pool.NodePool)
	if err != nil {
		return nil, err
	}
	count := lo.FromPtr(pool.NodePool.Spec.Replicas)
	if limit, ok := pool.NodePool.Spec.Limits[resources.Node]; ok {
		count = min(count, limit.Value())
	}
	template := scheduler.NewNodeClaimTemplate(pool.NodePool)
	template.InstanceTypeOptions = lo.Filter(pool.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) bool {
		return it.Requirements.Intersects(template.Requirements) == nil && it.Offerings.Available().HasCompatible(template.Requirements)
	})
	template.InstanceTypeOptions.OrderByPrice(template.Requirements)
	var claims []planner.Claim
	var claim planner.Claim
	reserved := map[string]int{}
	for range count {
		// The choice changes only when a reservation fills.
		if claim.InstanceType == "" || claim.CapacityType == karpv1.CapacityTypeReserved {
			if claim, err = launch(template, reserved); err != nil {
				return nil, err
			}
			claim.HourlyCost = policy.Hourly(claim.HourlyCost)
			claim.Requests = resources.RequestsForPods(lo.Filter(daemons, func(pod *corev1.Pod, _ int) bool {
				return tolerates(pod, claim.Taints) && meetsOne(scheduling.NewLabelRequirements(claim.Labels), nodeTerms(pod))
			})...)
			claim.Reason = "the NodePool is static, and this is the cheapest offering that it allows"
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

// choice is an offering with its instance type.
type choice struct {
	*cloudprovider.Offering
	instanceType *cloudprovider.InstanceType
}

// launch credits a claim with its cheapest offering, and counts it in reserved if it is one.
func launch(template *scheduler.NodeClaimTemplate, reserved map[string]int) (planner.Claim, error) {
	usual, _ := filter.ExoticInstanceTypeFilter(template.Requirements).FilterReject(template.InstanceTypeOptions)
	// The provider tries reservations before it sets metal and accelerator types aside.
	best := cheapest(template.InstanceTypeOptions, template.Requirements, karpv1.CapacityTypeReserved, reserved)
	if best != nil {
		reserved[best.ReservationID()]++
	} else {
		spot := cheapest(usual, template.Requirements, karpv1.CapacityTypeSpot, nil)
		best = cheapest(usual, template.Requirements, karpv1.CapacityTypeOnDemand, nil)
		// It drops spot offerings that cost more than on-demand, unless minValues forbids dropping any.
		if spot != nil && (best == nil || spot.Price <= best.Price || template.Requirements.HasMinValues()) {
			best = spot
		}
	}
	if best == nil {
		return planner.Claim{}, fmt.Errorf("no available offering meets the requirements of NodePool %q", template.NodePoolName)
	}
	requirements := scheduling.NewRequirements(template.Requirements.Values()...)
	delete(requirements, karpv1.NodeRegisteredLabelKey)
	delete(requirements, karpv1.NodeInitializedLabelKey)
	requirements.Add(scheduling.NewRequirement(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn,
		lo.Map(template.InstanceTypeOptions, func(it *cloudprovider.InstanceType, _ int) string { return it.Name })...))
	return planner.Claim{
		NodePool: template.NodePoolName, InstanceType: best.instanceType.Name, Zone: best.Zone(), CapacityType: best.CapacityType(),
		HourlyCost:   best.Price,
		Labels:       labelsOf(template.Requirements, *best, nil),
		Taints:       template.Spec.Taints,
		Requests:     template.Spec.Resources.Requests,
		Allocatable:  best.allocatable(),
		Requirements: requirements, Alternatives: template.InstanceTypeOptions,
		MinValuesRelaxed: template.Annotations[karpv1.NodeClaimMinValuesRelaxedAnnotationKey] == "true",
	}, nil
}

func cheapest(instanceTypes []*cloudprovider.InstanceType, requirements scheduling.Requirements, capacityType string, reserved map[string]int) *choice {
	var best *choice
	for _, c := range choices(instanceTypes, requirements) {
		if c.CapacityType() != capacityType || capacityType == karpv1.CapacityTypeReserved && reserved[c.ReservationID()] >= c.ReservationCapacity {
			continue
		}
		if best == nil || cmp.Or(cmp.Compare(c.Price, best.Price), cmp.Compare(c.instanceType.Name, best.instanceType.Name)) < 0 {
			best = &c
		}
	}
	return best
}

// choices lists the available offerings that the requirements allow.
func choices(instanceTypes []*cloudprovider.InstanceType, requirements scheduling.Requirements) []choice {
	var list []choice
	for _, it := range instanceTypes {
		if it.Requirements.Intersects(requirements) != nil {
			continue
		}
		for _, offering := range it.Offerings {
			if offering.Available && requirements.IsCompatible(offering.Requirements, scheduling.AllowUndefinedWellKnownLabels) {
				list = append(list, choice{offering, it})
			}
		}
	}
	return list
}

func (c choice) allocatable() corev1.ResourceList {
	for _, group := range c.instanceType.AllocatableOfferingsList() {
		if slices.Contains(group.Offerings, c.Offering) {
			return group.Allocatable
		}
	}
	return c.instanceType.Allocatable()
}

// labelsOf gives the labels of a node launched on c under the requirements. Where
// they leave a label open, it has its value in preferred, or else the first allowed.
func labelsOf(requirements scheduling.Requirements, c choice, preferred map[string]string) map[string]string {
	all := scheduling.NewRequirements(c.instanceType.Requirements.Values()...)
	all.Add(c.Requirements.Values()...)
	for key, requirement := range requirements {
		// Only the provider sets well-known labels, but for the NodePool's name.
		if all.Has(key) || !karpv1.WellKnownLabels.Has(key) || key == karpv1.NodePoolLabelKey {
			all.Add(requirement)
		}
	}
	labels := map[string]string{}
	for key, requirement := range all {
		value, ok := preferred[key]
		switch {
		case requirement.Len() == 0:
		case ok && requirement.Has(value):
			labels[key] = value
		case key == awsv1.LabelInstanceTenancy && requirement.Has("default"):
			labels[key] = "default"
		case requirement.Operator() == corev1.NodeSelectorOpIn:
			labels[key] = slices.Min(requirement.Values())
		default:
			labels[key] = requirement.Any()
		}
	}
	return labels
}

func policyOf(nodePool *karpv1.NodePool) (cost.Policy, error) {
	policy, err := cost.PolicyOf(nodePool.Annotations)
	if err != nil {
		return policy, fmt.Errorf("NodePool %q: %w", nodePool.Name, err)
	}
	return policy, nil
}
