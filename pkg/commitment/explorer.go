package commitment

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/costexplorer"
	cetypes "github.com/aws/aws-sdk-go-v2/service/costexplorer/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

const defaultPaidRequests = 20

var errSpent = errors.New("paid requests to Cost Explorer are spent; spec.commitments.maxPaidRequestsPerDay allows more")

// report is what Cost Explorer says of one day, for the whole organisation.
type report struct {
	// used is the fraction of each commitment, by ID.
	used map[string]float64
	// beyond is by scope, for those that were full.
	beyond map[string]excess
}

// explorer asks about one day.
type explorer struct {
	api    *costexplorer.Client
	period *cetypes.DateInterval
	region string
	// pay counts a request before it is made, or refuses it.
	pay func() error
}

func (t *Tracker) explore(ctx context.Context, in Input, found []cost.Commitment, day time.Time) (report, error) {
	e := explorer{
		// The SDK's own retries would pass the budget by.
		api:    costexplorer.NewFromConfig(t.as(in.Spec.PayerRoleARN), func(o *costexplorer.Options) { o.RetryMaxAttempts = 1 }),
		period: &cetypes.DateInterval{Start: new(dateOf(day)), End: new(dateOf(day.AddDate(0, 0, 1)))},
		region: t.AWS.Region,
		pay: func() error {
			if most := int(lo.FromPtrOr(in.Spec.MaxPaidRequestsPerDay, defaultPaidRequests)); !t.book.pay(in.Now, most) {
				return fmt.Errorf("today's %d %w", most, errSpent)
			}
			return t.Store.Save(ctx, t.book)
		},
	}
	r := report{used: map[string]float64{}, beyond: map[string]excess{}}
	plans, reserved := lo.FilterReject(found, func(c cost.Commitment, _ int) bool { return c.Kind.IsPlan() })
	var dollars float64
	var err error
	if len(reserved) > 0 {
		err = e.reservations(ctx, &r, reserved)
	}
	if err == nil && len(plans) > 0 {
		dollars, err = e.plans(ctx, &r)
	}
	if err == nil {
		err = e.coverage(ctx, &r, found, dollars)
	}
	return r, err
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

func (e explorer) reservations(ctx context.Context, r *report, reserved []cost.Commitment) error {
	periods, err := paidPages(e, "GetReservationUtilization", func(token *string) ([]cetypes.UtilizationByTime, *string, error) {
		out, err := e.api.GetReservationUtilization(ctx, &costexplorer.GetReservationUtilizationInput{
			TimePeriod: e.period, NextPageToken: token, GroupBy: []cetypes.GroupDefinition{{Type: cetypes.GroupDefinitionTypeDimension, Key: new("SUBSCRIPTION_ID")}},
		})
		return lo.FromPtr(out).UtilizationsByTime, lo.FromPtr(out).NextPageToken, err
	})
	for _, period := range periods {
		for _, group := range period.Groups {
			about, use := lowerKeys(group.Attributes), lo.FromPtr(group.Utilization)
			// The lease is what EC2 calls the Reserved Instances' ID.
			id := about["leaseid"]
			if id == "" && about["region"] == e.region {
				match, _ := lo.Find(reserved, func(c cost.Commitment) bool { return !lo.HasKey(r.used, c.ID) && describes(about, c) })
				id = match.ID
			}
			_, bad := r.add(id, use.TotalActualHours, use.PurchasedHours)
			err = errors.Join(err, bad)
		}
	}
	return err
}

func lowerKeys(attributes map[string]string) map[string]string {
	return lo.MapKeys(attributes, func(_, key string) string { return strings.ToLower(key) })
}

// describes does not compare the names of zones, which differ between accounts.
func describes(about map[string]string, c cost.Commitment) bool {
	start, err := time.Parse(time.RFC3339, about["startdatetime"])
	return err == nil && start.Sub(c.Start).Abs() < time.Minute && about["instancetype"] == c.InstanceType && about["numberofinstances"] == strconv.Itoa(c.Count) &&
		(about["scope"] == "Region") == (c.Zone == "") && (about["platform"] == linux && strings.EqualFold(about["tenancy"], "shared")) == (c.Platform == "")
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
