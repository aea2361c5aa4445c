package fleet

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

var (
	familyName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	typeName   = regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z0-9-]+$`)
	zoneName   = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+[a-z-][a-z0-9-]*$`)
)

// DeclaredCommitments converts those of a ClusterOrchestratorConfig, and returns the share of each that the cluster
// may count on. The error names each field that cannot be used. A commitment that has one is left out.
func DeclaredCommitments(spec v1alpha1.Commitments) (commitments []cost.Commitment, share float64, err error) {
	r, names := &specReader{}, map[string]bool{}
	add := func(field string, term v1alpha1.Term, read func(field string) cost.Commitment) {
		known := len(r.errs)
		c := read(field)
		c.ID, c.Start, c.End = term.Name, r.moment(field+".start", term.Start), r.moment(field+".end", term.End)
		r.expect(term.Name != "" && !names[term.Name], field+".name", term.Name, "give each commitment a name of its own")
		r.expect(c.End.IsZero() || c.End.After(c.Start), field+".end", term.End, "write a time after the start")
		if names[term.Name] = true; len(r.errs) == known {
			commitments = append(commitments, c)
		}
	}
	for i, ri := range spec.ReservedInstances {
		add(fmt.Sprintf("commitments.reservedInstances[%d]", i), ri.Term, func(field string) cost.Commitment { return r.reserved(field, ri) })
	}
	for i, plan := range spec.SavingsPlans {
		add(fmt.Sprintf("commitments.savingsPlans[%d]", i), plan.Term, func(field string) cost.Commitment { return r.plan(field, plan) })
	}
	percent := lo.FromPtrOr(spec.SharePercent, 100)
	r.expect(percent >= 0 && percent <= 100, "commitments.sharePercent", fmt.Sprint(percent), "write a number from 0 to 100")
	const needsDiscovery = "it has no effect unless spec.commitments.discover is true"
	roles := strings.Join(lo.Compact(append([]string{spec.PayerRoleARN}, spec.OwnerRoleARNs...)), ", ")
	r.expect(spec.Discover || !spec.CostExplorer, "commitments.costExplorer", "true", needsDiscovery)
	r.expect(spec.Discover || roles == "", "commitments."+lo.Ternary(spec.PayerRoleARN != "", "payerRoleARN", "ownerRoleARNs"), roles, needsDiscovery)
	return commitments, float64(lo.Clamp(percent, 0, 100)) / 100, errors.Join(r.errs...)
}

func (r *specReader) expect(holds bool, field, value, fix string) {
	if !holds {
		r.fail(field, value, fix)
	}
}

func (r *specReader) reserved(field string, ri v1alpha1.ReservedInstances) cost.Commitment {
	r.expect(typeName.MatchString(ri.InstanceType), field+".instanceType", ri.InstanceType, `write an instance type, such as "m6i.xlarge"`)
	r.expect(ri.Count > 0, field+".count", fmt.Sprint(ri.Count), "write 1 or more")
	r.expect(ri.Zone == "" || zoneName.MatchString(ri.Zone), field+".zone", ri.Zone, `write a zone, such as "us-east-1a", or leave it out for regional ones`)
	r.expect(slices.Contains([]string{"", "Linux", "Windows"}, ri.Platform), field+".platform", ri.Platform, "write Linux or Windows")
	return cost.Commitment{
		Kind: lo.Ternary(ri.Zone == "", cost.RegionalReserved, cost.ZonalReserved), InstanceType: ri.InstanceType, Zone: ri.Zone,
		Platform: cost.PlatformOf(ri.Platform, ""), Count: int(ri.Count), HourlyFee: float64(ri.Count) * r.number(field+".hourlyFee", ri.HourlyFee, 0, maxDollars),
		Elsewhere: min(1, r.number(field+".usedElsewhere", ri.UsedElsewhere, 0, maxDollars)/float64(ri.Count)),
	}
}

const maxDollars = 1e6

func (r *specReader) plan(field string, plan v1alpha1.SavingsPlan) cost.Commitment {
	c := cost.Commitment{
		Kind: cost.ComputePlan, Family: plan.Family, HourlyFee: r.number(field+".hourlyCommitment", &plan.HourlyCommitment, 0.001, maxDollars),
		Discount: r.number(field+".discountPercent", plan.DiscountPercent, 1, 99) / 100, Rates: map[string]float64{},
	}
	c.Elsewhere = min(1, r.number(field+".usedElsewhere", plan.UsedElsewhere, 0, maxDollars)/c.HourlyFee)
	switch plan.Type {
	case v1alpha1.ComputePlan:
		r.expect(plan.Family == "", field+".family", plan.Family, "a Compute plan covers every family, so leave it out")
	case v1alpha1.EC2InstancePlan:
		c.Kind = cost.InstancePlan
		r.expect(familyName.MatchString(plan.Family), field+".family", plan.Family, `write an instance family, such as "m6i"`)
	default:
		r.fail(field+".type", plan.Type, "write Compute or EC2Instance")
	}
	r.expect(plan.DiscountPercent != nil || len(plan.Rates) > 0, field+".discountPercent", "", "give it, or rates by instance type")
	for _, name := range slices.Sorted(maps.Keys(plan.Rates)) {
		r.expect(typeName.MatchString(name), field+".rates", name, `write an instance type, such as "m6i.xlarge"`)
		r.expect(plan.Family == "" || strings.HasPrefix(name, plan.Family+"."), field+".rates", name, "the plan covers only the family "+plan.Family)
		c.Rates[name] = r.number(field+".rates["+name+"]", new(plan.Rates[name]), 0.0001, maxDollars)
	}
	return c
}

// number is zero for a field that is not set.
func (r *specReader) number(field string, q *resource.Quantity, least, most float64) float64 {
	if q == nil {
		return 0
	}
	v := q.AsApproximateFloat64()
	r.expect(v >= least && v <= most, field, fmt.Sprint(v), fmt.Sprintf("write a number from %g to %.0f", least, most))
	return v
}

func (r *specReader) moment(field, text string) time.Time {
	t, err := time.Parse(lo.Ternary(len(text) == len(time.DateOnly), time.DateOnly, time.RFC3339), text)
	r.expect(err == nil || text == "", field, text, `write a date or a time, such as "2028-03-01" or "2028-03-01T14:00:00Z"`)
	return t
}
