package cloudprovider

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instance"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// instances narrows each launch to the claim's price, and says what was bought.
type instances struct {
	instance.Provider
	launcher *launcher
	recorder events.Recorder
}

func (p *instances) Create(ctx context.Context, class *awsv1.EC2NodeClass, claim *karpv1.NodeClaim, tags map[string]string,
	instanceTypes []*cloudprovider.InstanceType,
) (*instance.Instance, error) {
	launched, err := lo.Ternary(p.launcher.handles(class, claim), p.launcher.Create, p.Provider.Create)(ctx, class, claim, tags, withinPrice(claim, instanceTypes))
	if err != nil {
		return nil, err
	}
	var price float64
	if it, ok := lo.Find(instanceTypes, func(it *cloudprovider.InstanceType) bool { return it.Name == string(launched.Type) }); ok {
		price, _ = it.OfferingPrice(launched.Zone, launched.CapacityType)
	}
	p.recorder.Publish(events.Event{
		InvolvedObject: claim, Type: corev1.EventTypeNormal, Reason: "NodeProvisioned",
		Message: fmt.Sprintf("Launched %s (%s, %s) at $%.4f/h. Plan: %s", launched.Type, launched.CapacityType, launched.Zone, price,
			cmp.Or(claim.Annotations[v1alpha1.PlannedReason], "none; EC2 chose among all that the NodeClaim allows")),
	})
	return launched, nil
}

// withinPrice drops the offerings above a claim's maximum price, and those that it excludes. A claim allows
// every pair of its types and zones, and spot prices differ by zone. A type that
// minValues may need keeps its cheapest offering.
func withinPrice(claim *karpv1.NodeClaim, instanceTypes []*cloudprovider.InstanceType) []*cloudprovider.InstanceType {
	limit, err := strconv.ParseFloat(claim.Annotations[v1alpha1.MaxPrice], 64)
	if err != nil {
		return instanceTypes
	}
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	named := requirements.Get(corev1.LabelInstanceTypeStable)
	return lo.FilterMap(instanceTypes, func(it *cloudprovider.InstanceType, _ int) (*cloudprovider.InstanceType, bool) {
		if !named.Has(it.Name) {
			return nil, false
		}
		allowed := slices.DeleteFunc(it.Offerings.Available().Compatible(requirements), func(o *cloudprovider.Offering) bool {
			return fleet.Excludes(claim, fleet.OfferingOf(it, o))
		})
		kept := lo.Filter(allowed, func(o *cloudprovider.Offering, _ int) bool { return o.Price <= limit })
		if len(kept) == 0 && len(allowed) > 0 && requirements.HasMinValues() {
			kept = cloudprovider.Offerings{allowed.Cheapest()}
		}
		return fleet.WithOfferings(it, kept), len(kept) > 0
	})
}
