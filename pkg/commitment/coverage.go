package commitment

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/costexplorer"
	cetypes "github.com/aws/aws-sdk-go-v2/service/costexplorer/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// excess is the usage that a full scope turned away, as in cost.Statement.Uncovered, and what each unit of it would have taken.
type excess struct{ amount, rate float64 }

// coverage asks about the scopes that were full, the widest first. Only that of Compute plans must fit in the budget.
func (e explorer) coverage(ctx context.Context, r *report, found []cost.Commitment, planDollars float64) error {
	listed := lo.GroupBy(lo.Filter(found, func(c cost.Commitment, _ int) bool { return lo.HasKey(r.used, c.ID) }), func(c cost.Commitment) cost.Scope { return c.Scope() })
	scopes, byZone := lo.Keys(listed), map[string]map[cost.Scope]float64{}
	slices.SortFunc(scopes, func(a, b cost.Scope) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.String(), b.String()))
	})
	for _, scope := range scopes {
		used := lo.SumBy(listed[scope], func(c cost.Commitment) float64 { return r.used[c.ID] * c.Amount() })
		if used < full*amountOf(listed[scope]) || scope.Platform != "" {
			continue
		}
		var beyond excess
		var err error
		switch scope.Kind {
		case cost.ComputePlan:
			beyond, err = e.beyondPlans(ctx, nil, planDollars)
		case cost.InstancePlan:
			beyond, err = e.beyondPlans(ctx, e.inRegion(is("INSTANCE_FAMILY", scope.Of)), used*day.Hours())
		default:
			if byZone[scope.Zone] == nil {
				byZone[scope.Zone], err = e.beyondReserved(ctx, scope.Kind, scope.Zone)
			}
			beyond = excess{byZone[scope.Zone][scope], 1}
		}
		if err != nil {
			return lo.Ternary(errors.Is(err, errSpent) && scope.Kind != cost.ComputePlan, nil, err)
		}
		r.beyond[scope.String()] = beyond
	}
	return nil
}

func is(key cetypes.Dimension, value string) cetypes.Expression {
	return cetypes.Expression{Dimensions: &cetypes.DimensionValues{Key: key, Values: []string{value}}}
}

func (e explorer) inRegion(terms ...cetypes.Expression) *cetypes.Expression {
	return &cetypes.Expression{And: append(terms, is(cetypes.DimensionRegion, e.region))}
}

func (e explorer) beyondPlans(ctx context.Context, filter *cetypes.Expression, planDollars float64) (beyond excess, err error) {
	rows, err := paidPages(e, "GetSavingsPlansCoverage", func(token *string) ([]cetypes.SavingsPlansCoverage, *string, error) {
		out, err := e.api.GetSavingsPlansCoverage(ctx, &costexplorer.GetSavingsPlansCoverageInput{
			TimePeriod: e.period, Granularity: cetypes.GranularityDaily, Filter: filter, NextToken: token,
		})
		return lo.FromPtr(out).SavingsPlansCoverages, lo.FromPtr(out).NextToken, err
	})
	var covered float64
	for _, row := range rows {
		in, badIn := number("SpendCoveredBySavingsPlans", lo.FromPtr(row.Coverage).SpendCoveredBySavingsPlans)
		out, badOut := number("OnDemandCost", lo.FromPtr(row.Coverage).OnDemandCost)
		covered, beyond.amount, err = covered+in, beyond.amount+out/day.Hours(), errors.Join(err, badIn, badOut)
	}
	if covered > 0 {
		beyond.rate = min(1, planDollars/covered)
	}
	return beyond, err
}

// beyondReserved answers for all scopes of the region or of one zone, since this API cannot filter by family.
func (e explorer) beyondReserved(ctx context.Context, kind cost.Kind, zone string) (map[cost.Scope]float64, error) {
	filter := e.inRegion(is(cetypes.DimensionPlatform, linux), is(cetypes.DimensionTenancy, "Shared"))
	if zone != "" {
		filter.And = append(filter.And, is(cetypes.DimensionAz, zone))
	}
	periods, err := paidPages(e, "GetReservationCoverage", func(token *string) ([]cetypes.CoverageByTime, *string, error) {
		out, err := e.api.GetReservationCoverage(ctx, &costexplorer.GetReservationCoverageInput{
			TimePeriod: e.period, Filter: filter, NextPageToken: token,
			GroupBy: []cetypes.GroupDefinition{{Type: cetypes.GroupDefinitionTypeDimension, Key: new(string(cetypes.DimensionInstanceType))}},
		})
		return lo.FromPtr(out).CoveragesByTime, lo.FromPtr(out).NextPageToken, err
	})
	units := map[cost.Scope]float64{}
	for _, period := range periods {
		for _, group := range period.Groups {
			hours, bad := number("OnDemandHours", lo.FromPtr(lo.FromPtr(group.Coverage).CoverageHours).OnDemandHours)
			one := cost.Commitment{Kind: kind, InstanceType: lowerKeys(group.Attributes)["instancetype"], Zone: zone, Count: 1}
			units[one.Scope()], err = units[one.Scope()]+one.Amount()*hours/day.Hours(), errors.Join(err, bad)
		}
	}
	return units, err
}
