package snapshot

import (
	"fmt"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Change is a way to widen NodePools.
type Change string

const (
	// Spot also allows spot capacity.
	Spot Change = "spot"
	// ARM64 also allows arm64, which presumes that the images are built for it.
	ARM64 Change = "arm64"
	// Families also allows every c, m and r family from the third generation on.
	Families Change = "families"
)

// ParseChange checks the name of a change.
func ParseChange(name string) (Change, error) {
	if change := Change(name); change == Spot || change == ARM64 || change == Families {
		return change, nil
	}
	return "", fmt.Errorf("%q is not a change that can be priced; use %s, %s or %s", name, Spot, ARM64, Families)
}

// WhatIf returns the input with every NodePool widened. The pods' own constraints stay.
func WhatIf(input planner.Input, changes ...Change) planner.Input {
	input.Pools = lo.Map(input.Pools, func(pool planner.Pool, _ int) planner.Pool {
		pool.NodePool = pool.NodePool.DeepCopy()
		template := &pool.NodePool.Spec.Template
		for _, change := range changes {
			switch change {
			case Spot:
				allow(template, karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeReserved)
			case ARM64:
				allow(template, corev1.LabelArchStable, karpv1.ArchitectureArm64, karpv1.ArchitectureAmd64)
			case Families:
				allowFamilies(template, pool.InstanceTypes)
			}
		}
		return pool
	})
	return input
}

// allow adds one value to those of the others that a template allows for a label.
func allow(template *karpv1.NodeClaimTemplate, key, value string, others ...string) {
	before := release(template, key).Get(key)
	values := lo.Filter(others, func(other string, _ int) bool { return before.Has(other) })
	template.Spec.Requirements = append(template.Spec.Requirements, in(key, append(values, value)...))
}

func allowFamilies(template *karpv1.NodeClaimTemplate, instanceTypes []*cloudprovider.InstanceType) {
	before := release(template, corev1.LabelInstanceTypeStable, awsv1.LabelInstanceFamily, awsv1.LabelInstanceCategory,
		awsv1.LabelInstanceGeneration, awsv1.LabelInstanceCPUManufacturer)
	general := scheduling.NewRequirements(
		scheduling.NewRequirement(awsv1.LabelInstanceCategory, corev1.NodeSelectorOpIn, "c", "m", "r"),
		scheduling.NewRequirement(awsv1.LabelInstanceGeneration, corev1.NodeSelectorOpGt, "2"))
	names := lo.FilterMap(instanceTypes, func(it *cloudprovider.InstanceType, _ int) (string, bool) {
		return it.Name, it.Requirements.Intersects(before) == nil || it.Requirements.Intersects(general) == nil
	})
	template.Spec.Requirements = append(template.Spec.Requirements, in(corev1.LabelInstanceTypeStable, names...))
}

// release lifts a template's constraints on some labels, but for minValues, and returns them.
func release(template *karpv1.NodeClaimTemplate, keys ...string) scheduling.Requirements {
	before := scheduling.NewLabelRequirements(lo.PickByKeys(template.Labels, keys))
	template.Labels = lo.OmitByKeys(template.Labels, keys)
	template.Spec.Requirements = lo.FilterMap(template.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues, _ int) (karpv1.NodeSelectorRequirementWithMinValues, bool) {
		requirement := scheduling.NewRequirement(r.Key, r.Operator, r.Values...)
		if !slices.Contains(keys, requirement.Key) {
			return r, true
		}
		before.Add(requirement)
		return karpv1.NodeSelectorRequirementWithMinValues{Key: r.Key, Operator: corev1.NodeSelectorOpExists, MinValues: r.MinValues}, r.MinValues != nil
	})
	return before
}
