package commitment

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/costexplorer"
	cetypes "github.com/aws/aws-sdk-go-v2/service/costexplorer/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

const defaultPaidRequests = 20

// report is what Cost Explorer says of one day, for the whole organisation.
type report struct {
	// used is the fraction of each commitment, by ID.
	used map[string]float64
	// uncovered is the dollars an hour at on-demand prices that a Savings Plan could have covered, and
	// planRate what one such dollar took from the plans. They are asked for only if a Compute plan was full.
	uncovered, planRate float64
}

// explorer asks about one day.
type explorer struct {
	api    *costexplorer.Client
	period *cetypes.DateInterval
	// pay counts a request before it is made, or refuses it.
	pay func() error
}

func (t *Tracker) explore(ctx context.Context, in Input, day time.Time) (report, error) {
	e := explorer{
		// The SDK's own retries would pass the budget by.
		api:    costexplorer.NewFromConfig(t.as(in.Spec.PayerRoleARN), func(o *costexplorer.Options) { o.RetryMaxAttempts = 1 }),
		period: &cetypes.DateInterval{Start: new(dateOf(day)), End: new(dateOf(day.AddDate(0, 0, 1)))},
		pay: func() error {
			if most := int(lo.FromPtrOr(in.Spec.MaxPaidRequestsPerDay, defaultPaidRequests)); !t.book.pay(in.Now, most) {
				return fmt.Errorf("today's %d paid requests to Cost Explorer are spent; spec.commitments.maxPaidRequestsPerDay allows more", most)
			}
			return t.Store.Save(ctx, t.book)
		},
	}
	r := report{used: map[string]float64{}}
	if slices.ContainsFunc(t.found, func(c cost.Commitment) bool { return !c.Kind.IsPlan() }) {
		if err := e.reservations(ctx, &r); err != nil {
			return r, err
		}
	}
	if slices.ContainsFunc(t.found, func(c cost.Commitment) bool { return c.Kind.IsPlan() }) {
		dollars, err := e.plans(ctx, &r)
		if err == nil && slices.ContainsFunc(t.found, func(c cost.Commitment) bool { return c.Kind == cost.ComputePlan && r.used[c.ID] >= full }) {
			err = e.coverage(ctx, &r, dollars)
		}
		return r, err
	}
	return r, nil
}

// paidPages is like pages. Having no data is no error.
func paidPages[T any](e explorer, action string, read func(token *string) ([]T, *string, error)) ([]T, error) {
	return pages(func(token *string) ([]T, *string, error) {
		if err := e.pay(); err != nil {
			return nil, nil, err
		}
		items, next, err := read(token)
		if _, none := errors.AsType[*cetypes.DataUnavailableException](err); err != nil && !none {
			return nil, nil, refused("ce:"+action, err)
		}
		return items, next, nil
	})
}

// add notes a commitment's use, and returns that.
func (r *report) add(id string, used, total *string) (float64, error) {
	part, badPart := number("the use of "+id, used)
	whole, badWhole := number("the size of "+id, total)
	if whole > 0 {
		r.used[id] = part / whole
	}
	return part, errors.Join(badPart, badWhole)
}

func (e explorer) reservations(ctx context.Context, r *report) error {
	periods, err := paidPages(e, "GetReservationUtilization", func(token *string) ([]cetypes.UtilizationByTime, *string, error) {
		out, err := e.api.GetReservationUtilization(ctx, &costexplorer.GetReservationUtilizationInput{
			TimePeriod: e.period, NextPageToken: token, GroupBy: []cetypes.GroupDefinition{{Type: cetypes.GroupDefinitionTypeDimension, Key: new("SUBSCRIPTION_ID")}},
		})
		return lo.FromPtr(out).UtilizationsByTime, lo.FromPtr(out).NextPageToken, err
	})
	for _, period := range periods {
		for _, group := range period.Groups {
			// The lease is what EC2 calls the Reserved Instances' ID.
			attributes, use := lo.MapKeys(group.Attributes, func(_, key string) string { return strings.ToLower(key) }), lo.FromPtr(group.Utilization)
			_, bad := r.add(attributes["leaseid"], use.TotalActualHours, use.PurchasedHours)
			err = errors.Join(err, bad)
		}
	}
	return err
}

// plans returns the dollars that were used of all of them.
func (e explorer) plans(ctx context.Context, r *report) (dollars float64, err error) {
	details, err := paidPages(e, "GetSavingsPlansUtilizationDetails", func(token *string) ([]cetypes.SavingsPlansUtilizationDetail, *string, error) {
		out, err := e.api.GetSavingsPlansUtilizationDetails(ctx, &costexplorer.GetSavingsPlansUtilizationDetailsInput{TimePeriod: e.period, NextToken: token})
		return lo.FromPtr(out).SavingsPlansUtilizationDetails, lo.FromPtr(out).NextToken, err
	})
	for _, detail := range details {
		use := lo.FromPtr(detail.Utilization)
		used, bad := r.add(path.Base(lo.FromPtr(detail.SavingsPlanArn)), use.UsedCommitment, use.TotalCommitment)
		dollars, err = dollars+used, errors.Join(err, bad)
	}
	return dollars, err
}

func (e explorer) coverage(ctx context.Context, r *report, planDollars float64) error {
	rows, err := paidPages(e, "GetSavingsPlansCoverage", func(token *string) ([]cetypes.SavingsPlansCoverage, *string, error) {
		out, err := e.api.GetSavingsPlansCoverage(ctx, &costexplorer.GetSavingsPlansCoverageInput{TimePeriod: e.period, Granularity: cetypes.GranularityDaily, NextToken: token})
		return lo.FromPtr(out).SavingsPlansCoverages, lo.FromPtr(out).NextToken, err
	})
	var covered float64
	for _, row := range rows {
		in, badIn := number("SpendCoveredBySavingsPlans", lo.FromPtr(row.Coverage).SpendCoveredBySavingsPlans)
		out, badOut := number("OnDemandCost", lo.FromPtr(row.Coverage).OnDemandCost)
		covered, r.uncovered, err = covered+in, r.uncovered+out/24, errors.Join(err, badIn, badOut)
	}
	if covered > 0 {
		r.planRate = min(1, planDollars/covered)
	}
	return err
}
