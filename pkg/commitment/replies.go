package commitment

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	sptypes "github.com/aws/aws-sdk-go-v2/service/savingsplans/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

const linux = "Linux/UNIX"

// FromReserved converts EC2's description. ok is false for those that are not active.
// Zones have other names in each account, so one whose ID is in zones gets the name from there.
func FromReserved(ri ec2types.ReservedInstances, zones map[string]string) (c cost.Commitment, ok bool) {
	fee := float64(lo.FromPtr(ri.UsagePrice)) + lo.SumBy(ri.RecurringCharges, func(r ec2types.RecurringCharge) float64 { return lo.FromPtr(r.Amount) })
	if seconds := lo.FromPtr(ri.Duration); seconds > 0 {
		fee += float64(lo.FromPtr(ri.FixedPrice)) * time.Hour.Seconds() / float64(seconds)
	}
	os := strings.TrimSuffix(string(ri.ProductDescription), " (Amazon VPC)")
	c = cost.Commitment{
		ID: lo.FromPtr(ri.ReservedInstancesId), Kind: cost.RegionalReserved, Start: lo.FromPtr(ri.Start), End: lo.FromPtr(ri.End),
		InstanceType: string(ri.InstanceType), Count: int(lo.FromPtr(ri.InstanceCount)),
		Platform: cost.PlatformOf(lo.Ternary(os == linux, "", os), string(ri.InstanceTenancy)),
	}
	c.HourlyFee = fee * float64(c.Count)
	if ri.Scope == ec2types.ScopeAvailabilityZone {
		c.Kind, c.Zone = cost.ZonalReserved, lo.ValueOr(zones, lo.FromPtr(ri.AvailabilityZoneId), lo.FromPtr(ri.AvailabilityZone))
	}
	return c, ri.State == ec2types.ReservedInstanceStateActive && c.Count > 0
}

// FromPlan converts a Savings Plan, without its rates. ok is false unless it is active and covers EC2 in the region.
func FromPlan(plan sptypes.SavingsPlan, region string) (c cost.Commitment, ok bool, err error) {
	c = cost.Commitment{ID: lo.FromPtr(plan.SavingsPlanId), Kind: cost.ComputePlan}
	switch {
	case plan.State != sptypes.SavingsPlanStateActive:
		return c, false, nil
	case plan.SavingsPlanType == sptypes.SavingsPlanTypeEc2Instance && lo.FromPtr(plan.Region) == region:
		c.Kind, c.Family = cost.InstancePlan, lo.FromPtr(plan.Ec2InstanceFamily)
	case plan.SavingsPlanType != sptypes.SavingsPlanTypeCompute:
		return c, false, nil
	}
	var errs [3]error
	c.HourlyFee, errs[0] = number("commitment", plan.Commitment)
	c.Start, errs[1] = moment("start", plan.Start)
	c.End, errs[2] = moment("end", plan.End)
	if err := errors.Join(errs[:]...); err != nil {
		return c, false, fmt.Errorf("the Savings Plan %q: %w", c.ID, err)
	}
	return c, c.HourlyFee > 0, nil
}

// RatesOf picks a plan's rates for Linux instances on shared hosts in a region, by instance type.
func RatesOf(rates []sptypes.SavingsPlanRate, region string) (map[string]float64, error) {
	byType := map[string]float64{}
	for _, rate := range rates {
		about := lo.SliceToMap(rate.Properties, func(p sptypes.SavingsPlanRateProperty) (sptypes.SavingsPlanRatePropertyKey, string) {
			return p.Name, lo.FromPtr(p.Value)
		})
		if about[sptypes.SavingsPlanRatePropertyKeyRegion] != region || about[sptypes.SavingsPlanRatePropertyKeyProductDescription] != linux ||
			about[sptypes.SavingsPlanRatePropertyKeyTenancy] != "shared" {
			continue
		}
		var err error
		if byType[about[sptypes.SavingsPlanRatePropertyKeyInstanceType]], err = number("rate", rate.Rate); err != nil {
			return nil, err
		}
	}
	return byType, nil
}

// number reads one of the amounts that AWS sends as text.
func number(field string, text *string) (float64, error) {
	v, err := strconv.ParseFloat(lo.FromPtr(text), 64)
	if err != nil || math.IsNaN(v) || math.IsInf(v, 0) || v < 0 {
		return 0, fmt.Errorf("%s: %q is not an amount", field, lo.FromPtr(text))
	}
	return v, nil
}

func moment(field string, text *string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, lo.FromPtr(text))
	if err != nil {
		return t, fmt.Errorf("%s: %q is not a time", field, lo.FromPtr(text))
	}
	return t, nil
}
