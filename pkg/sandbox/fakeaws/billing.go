package fakeaws

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
)

// ExplorerLag is how long Cost Explorer takes to learn of an hour.
const ExplorerLag = 24 * time.Hour

const (
	// payerKey is the access key of every assumed role.
	payerKey                               = "ASIAPAYER"
	planPage, ratePage, explorerPage       = 20, 500, 20
	linux, dataUnavailable, planARNsPrefix = "Linux/UNIX", "DataUnavailableException", "arn:aws:savingsplans::" + account + ":savingsplan/"
)

func inPayer(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Authorization"), "Credential="+payerKey+"/")
}

func (c *Cloud) stsAction(action string, p *params) (any, error) {
	if action != "AssumeRole" || !strings.HasPrefix(p.text("RoleArn"), "arn:") {
		return nil, refuse("ValidationError", "the sandbox's STS only assumes roles, by their ARN")
	}
	type credentials struct {
		AccessKeyId, SecretAccessKey, SessionToken string
		Expiration                                 time.Time
	}
	return struct{ Credentials credentials }{credentials{payerKey, "dummy", "dummy", time.Now().Add(time.Hour)}}, nil
}

func (c *Cloud) stateOf(m *commitment) string {
	return lo.Ternary(m.End.After(c.now()), "active", "retired")
}

func (c *Cloud) owned(reserved, payer bool) []*commitment {
	return lo.Filter(c.commitments, func(m *commitment, _ int) bool { return (m.InstanceType != "") == reserved && m.InPayer == payer })
}

func (c *Cloud) describeReservedInstances(p *params, payer bool) (*ec2.DescribeReservedInstancesOutput, error) {
	all := c.owned(true, payer)
	found, _, err := describe(p, all, len(all), func(m *commitment) facts { return facts{"state": {c.stateOf(m)}} })
	return &ec2.DescribeReservedInstancesOutput{ReservedInstances: lo.Map(found, func(m *commitment, _ int) ec2types.ReservedInstances {
		zone, _ := lo.Find(c.opts.Catalog.Zones, func(z catalog.Zone) bool { return z.Name == m.Zone })
		if payer && m.Zone != "" { // each account has its own names for the zones
			zone.Name = c.opts.Catalog.Zones[(slices.Index(c.opts.Catalog.Zones, zone)+1)%len(c.opts.Catalog.Zones)].Name
		}
		// Half is paid up front.
		half, term := m.HourlyCost/float64(m.Count)/2, m.End.Sub(m.start)
		return ec2types.ReservedInstances{
			ReservedInstancesId: &m.id, InstanceType: ec2types.InstanceType(m.InstanceType), InstanceCount: new(int32(m.Count)),
			Scope:            lo.Ternary(m.Zone == "", ec2types.ScopeRegional, ec2types.ScopeAvailabilityZone),
			AvailabilityZone: lo.EmptyableToPtr(zone.Name), AvailabilityZoneId: lo.EmptyableToPtr(zone.ID),
			ProductDescription: linux, InstanceTenancy: ec2types.TenancyDefault, State: ec2types.ReservedInstanceState(c.stateOf(m)),
			Start: &m.start, End: &m.End, Duration: new(int64(term.Seconds())), FixedPrice: new(float32(half * term.Hours())),
			RecurringCharges: []ec2types.RecurringCharge{{Amount: &half, Frequency: ec2types.RecurringChargeFrequencyHourly}},
		}
	})}, err
}

// billingRequest has the fields of the Savings Plans and Cost Explorer actions that are served.
type billingRequest struct {
	SavingsPlanID            string
	States                   []string
	NextToken, NextPageToken string
	MaxResults               int
	TimePeriod               struct{ Start, End string }
	Granularity              string
	GroupBy                  []struct{ Key string }
	Filter                   struct{ And []dimension }
}

type dimension struct {
	Dimensions struct {
		Key    string
		Values []string
	}
}

// selects applies a filter, which may have only the dimensions that the action documents.
func (c *Cloud) selects(action string, filter []dimension, ch *charge) bool {
	about := map[string]string{"REGION": c.opts.Catalog.Region, "INSTANCE_FAMILY": familyOf(ch.instanceType)}
	if action == "GetReservationCoverage" {
		about = map[string]string{"REGION": c.opts.Catalog.Region, "AZ": ch.zone, "PLATFORM": linux, "TENANCY": "Shared"}
	}
	return lo.EveryBy(filter, func(d dimension) bool { return slices.Contains(d.Dimensions.Values, about[d.Dimensions.Key]) })
}

// document is a JSON object of a reply.
type document = map[string]any

// serveBilling serves Savings Plans, which has the action in the path, and Cost Explorer, which has it in a header.
func (c *Cloud) serveBilling(w http.ResponseWriter, r *http.Request) {
	var in billingRequest
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		writeJSON(w, nil, err)
		return
	}
	action := strings.TrimPrefix(r.URL.Path, "/") + strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSInsightsIndexService.")
	reply, err := c.call(action, func() (any, error) {
		switch action {
		case "DescribeSavingsPlans":
			return c.describePlans(in, inPayer(r))
		case "DescribeSavingsPlanRates":
			return c.describePlanRates(in, inPayer(r))
		case "GetSavingsPlansUtilizationDetails", "GetSavingsPlansCoverage", "GetReservationUtilization", "GetReservationCoverage":
			return c.explore(action, in)
		}
		return nil, refuse("UnknownOperationException", "the sandbox has no action %q", action)
	})
	writeJSON(w, reply, err)
}

func decimal(v float64) string { return strconv.FormatFloat(v, 'f', 8, 64) }

func (c *Cloud) describePlans(in billingRequest, payer bool) (document, error) {
	plans, next, err := page(lo.Filter(c.owned(false, payer), func(m *commitment, _ int) bool {
		return len(in.States) == 0 || slices.Contains(in.States, c.stateOf(m))
	}), in.NextToken, in.MaxResults, planPage)
	return document{"nextToken": next, "savingsPlans": lo.Map(plans, func(m *commitment, _ int) document {
		plan := document{
			"savingsPlanId": m.id, "savingsPlanArn": planARNsPrefix + m.id, "savingsPlanType": "Compute", "state": c.stateOf(m), "currency": "USD",
			"commitment": decimal(m.HourlyCost), "start": m.start.Format(timeLayout), "end": m.End.UTC().Format(timeLayout),
		}
		if m.Family != "" {
			plan["savingsPlanType"], plan["ec2InstanceFamily"], plan["region"] = "EC2Instance", m.Family, c.opts.Catalog.Region
		}
		return plan
	})}, err
}

// describePlanRates has only the rates for Linux on shared hosts in this region, so it needs no filters.
func (c *Cloud) describePlanRates(in billingRequest, payer bool) (document, error) {
	m, ok := lo.Find(c.owned(false, payer), func(m *commitment) bool { return m.id == in.SavingsPlanID })
	if !ok {
		return nil, refuse("ResourceNotFoundException", "there is no Savings Plan %q", in.SavingsPlanID)
	}
	types, next, err := page(lo.Filter(slices.Sorted(maps.Keys(c.onDemand)), func(name string, _ int) bool {
		return m.Family == "" || m.Family == familyOf(name)
	}), in.NextToken, in.MaxResults, ratePage)
	return document{"savingsPlanId": m.id, "nextToken": next, "searchResults": lo.Map(types, func(name string, _ int) document {
		return document{
			"rate": decimal(c.planRate(m, name)), "currency": "USD", "unit": "Hrs", "productType": "EC2", "serviceCode": "AmazonEC2",
			"usageType": "BoxUsage:" + name, "operation": "RunInstances", "properties": []document{
				{"name": "instanceType", "value": name}, {"name": "region", "value": c.opts.Catalog.Region},
				{"name": "productDescription", "value": linux}, {"name": "tenancy", "value": "shared"},
			},
		}
	})}, err
}

// explore answers for the whole organisation, from the hours that are at least ExplorerLag old.
func (c *Cloud) explore(action string, in billingRequest) (document, error) {
	from, badStart := time.Parse(time.DateOnly, in.TimePeriod.Start)
	to, badEnd := time.Parse(time.DateOnly, in.TimePeriod.End)
	if badStart != nil || badEnd != nil || !from.Before(to) || len(in.GroupBy) > 0 && in.Granularity != "" {
		return nil, refuse("ValidationException", "%+v is not a period of days, or both GroupBy and Granularity are set", in.TimePeriod)
	}
	hours := c.settleHours(from, lo.Earliest(to, c.now().Add(-ExplorerLag)))
	sum := func(of func(settlement) float64) float64 { return lo.SumBy(hours, of) }
	owed := func(m *commitment) float64 { return sum(func(s settlement) float64 { return s.owed[m] }) }
	used := func(m *commitment) float64 { return sum(func(s settlement) float64 { return s.used[m] }) }
	known := lo.Filter(c.commitments, func(m *commitment, _ int) bool {
		return (m.InstanceType != "") == strings.HasPrefix(action, "GetReservation") && owed(m) > 0
	})
	if len(known) == 0 {
		return nil, refuse(dataUnavailable, "there is no data from %s to %s", in.TimePeriod.Start, in.TimePeriod.End)
	}
	known, next, err := page(known, in.NextToken+in.NextPageToken, in.MaxResults, explorerPage)
	charges := lo.Filter(lo.FlatMap(hours, func(s settlement, _ int) []*charge { return s.charges }), func(ch *charge, _ int) bool { return c.selects(action, in.Filter.And, ch) })
	switch action {
	case "GetReservationCoverage":
		byType := lo.GroupBy(charges, func(ch *charge) string { return ch.instanceType })
		return document{"CoveragesByTime": []document{{"TimePeriod": in.TimePeriod, "Groups": lo.MapToSlice(byType, func(name string, same []*charge) document {
			return document{"Attributes": document{"instanceType": name}, "Coverage": document{"CoverageHours": document{
				"OnDemandHours": decimal(lo.SumBy(same, func(ch *charge) float64 { return max(0, ch.open+ch.planned) })),
			}}}
		})}}}, nil
	case "GetSavingsPlansCoverage":
		return document{"SavingsPlansCoverages": []document{{"TimePeriod": in.TimePeriod, "Coverage": document{
			"SpendCoveredBySavingsPlans": decimal(lo.SumBy(charges, func(ch *charge) float64 { return ch.planned * c.onDemand[ch.instanceType] })),
			"OnDemandCost":               decimal(lo.SumBy(charges, func(ch *charge) float64 { return ch.open * c.onDemand[ch.instanceType] })),
		}}}}, nil
	case "GetReservationUtilization":
		return document{"NextPageToken": next, "UtilizationsByTime": []document{{"TimePeriod": in.TimePeriod, "Groups": lo.Map(known, func(m *commitment, i int) document {
			return document{"Key": "SUBSCRIPTION_ID", "Value": fmt.Sprint(i), "Attributes": document{
				"leaseId": lo.Ternary(m.NoLease, nil, &m.id), "instanceType": m.InstanceType, "numberOfInstances": strconv.Itoa(m.Count), "platform": linux, "tenancy": "Shared",
				"region": c.opts.Catalog.Region, "scope": lo.Ternary(m.Zone == "", "Region", "Availability Zone"), "startDateTime": m.start.UTC().Format(timeLayout),
			}, "Utilization": document{
				"PurchasedHours": decimal(owed(m) * float64(m.Count)), "TotalActualHours": decimal(used(m) * float64(m.Count)),
			}}
		})}}}, err
	}
	return document{"NextToken": next, "TimePeriod": in.TimePeriod, "SavingsPlansUtilizationDetails": lo.Map(known, func(m *commitment, _ int) document {
		return document{"SavingsPlanArn": planARNsPrefix + m.id, "Utilization": document{
			"TotalCommitment": decimal(owed(m) * m.HourlyCost), "UsedCommitment": decimal(used(m) * m.HourlyCost),
		}}
	})}, err
}
