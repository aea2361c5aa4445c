package commitment

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/savingsplans"
	sptypes "github.com/aws/aws-sdk-go-v2/service/savingsplans/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// ratesLife is long, since a plan's rates are fixed. Only new instance types add to them.
const ratesLife = 24 * time.Hour

type rates struct {
	byType map[string]float64
	read   time.Time
}

// as returns the configuration for a role, or with none the cluster's own.
func (t *Tracker) as(role string) aws.Config {
	config := t.AWS.Copy()
	if role != "" {
		config.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(t.AWS), role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = "cluster-orch"
		}))
	}
	return config
}

// refused names an IAM action and AWS's code. The request's ID is left out, so that the text stays the same.
func refused(action string, err error) error {
	code := "no answer"
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		code = e.ErrorCode()
	}
	if outer, ok := errors.AsType[*smithy.OperationError](err); ok {
		if inner, ok := errors.AsType[*smithy.OperationError](outer.Err); ok && inner.Operation() == "AssumeRole" {
			action = "sts:AssumeRole"
		}
	}
	return fmt.Errorf("%s failed with %s", action, code)
}

// discover reads the commitments of the cluster's account, and of the roles' accounts.
func (t *Tracker) discover(ctx context.Context, in Input) ([]cost.Commitment, error) {
	var all []cost.Commitment
	for _, role := range lo.Uniq(append([]string{"", in.Spec.PayerRoleARN}, in.Spec.OwnerRoleARNs...)) {
		config := t.as(role)
		reserved, err := readReserved(ctx, ec2.NewFromConfig(config), in.Zones, role != "")
		var plans []cost.Commitment
		if err == nil {
			plans, err = t.readPlans(ctx, savingsplans.NewFromConfig(config), in.Now)
		}
		if err != nil {
			return nil, lo.Ternary(role == "", err, fmt.Errorf("as %s, %w", role, err))
		}
		all = append(append(all, reserved...), plans...)
	}
	return lo.UniqBy(all, func(c cost.Commitment) string { return c.ID }), nil
}

func readReserved(ctx context.Context, api *ec2.Client, zones map[string]string, foreign bool) ([]cost.Commitment, error) {
	out, err := api.DescribeReservedInstances(ctx, &ec2.DescribeReservedInstancesInput{Filters: []ec2types.Filter{{Name: new("state"), Values: []string{"active"}}}})
	if err != nil {
		return nil, refused("ec2:DescribeReservedInstances", err)
	}
	return lo.FilterMap(out.ReservedInstances, func(ri ec2types.ReservedInstances, _ int) (cost.Commitment, bool) {
		if foreign { // that account's name for the zone could be ours for another
			ri.AvailabilityZone = ri.AvailabilityZoneId
		}
		return FromReserved(ri, zones)
	}), nil
}

// pages collects the items of every page. Neither Savings Plans nor most of Cost Explorer has paginators.
func pages[T any](read func(token *string) (items []T, next *string, err error)) (all []T, err error) {
	for token := (*string)(nil); ; {
		items, next, err := read(token)
		if all = append(all, items...); err != nil || lo.FromPtr(next) == "" {
			return all, err
		}
		token = next
	}
}

func (t *Tracker) readPlans(ctx context.Context, api *savingsplans.Client, now time.Time) (commitments []cost.Commitment, err error) {
	plans, err := pages(func(token *string) ([]sptypes.SavingsPlan, *string, error) {
		out, err := api.DescribeSavingsPlans(ctx, &savingsplans.DescribeSavingsPlansInput{States: []sptypes.SavingsPlanState{sptypes.SavingsPlanStateActive}, NextToken: token})
		return lo.FromPtr(out).SavingsPlans, lo.FromPtr(out).NextToken, err
	})
	if err != nil {
		return nil, refused("savingsplans:DescribeSavingsPlans", err)
	}
	for _, plan := range plans {
		c, ok, err := FromPlan(plan, t.AWS.Region)
		if ok {
			c.Rates, err = t.readRates(ctx, api, c.ID, now)
			commitments = append(commitments, c)
		}
		if err != nil {
			return nil, err
		}
	}
	return commitments, nil
}

func (t *Tracker) readRates(ctx context.Context, api *savingsplans.Client, id string, now time.Time) (map[string]float64, error) {
	t.rates = lo.OmitBy(t.rates, func(_ string, r rates) bool { return now.Sub(r.read) >= ratesLife })
	if known, ok := t.rates[id]; ok {
		return known.byType, nil
	}
	found, err := pages(func(token *string) ([]sptypes.SavingsPlanRate, *string, error) {
		out, err := api.DescribeSavingsPlanRates(ctx, &savingsplans.DescribeSavingsPlanRatesInput{
			SavingsPlanId: &id, NextToken: token, MaxResults: new(int32(1000)), Filters: []sptypes.SavingsPlanRateFilter{
				{Name: sptypes.SavingsPlanRateFilterNameRegion, Values: []string{t.AWS.Region}},
				{Name: sptypes.SavingsPlanRateFilterNameProductDescription, Values: []string{linux}},
				{Name: sptypes.SavingsPlanRateFilterNameTenancy, Values: []string{"shared"}},
			},
		})
		return lo.FromPtr(out).SearchResults, lo.FromPtr(out).NextToken, err
	})
	if err != nil {
		return nil, refused("savingsplans:DescribeSavingsPlanRates", err)
	}
	byType, err := RatesOf(found, t.AWS.Region)
	if err != nil {
		return nil, fmt.Errorf("the Savings Plan %q: %w", id, err)
	}
	t.rates[id] = rates{byType, now}
	return byType, nil
}
