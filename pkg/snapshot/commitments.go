package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	sptypes "github.com/aws/aws-sdk-go-v2/service/savingsplans/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/commitment"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

const commitmentFormats = "give a ClusterOrchestratorConfig with spec.commitments, or the JSON of " +
	"aws ec2 describe-reserved-instances, aws savingsplans describe-savings-plans or describe-savings-plan-rates"

// commitmentReply is any of the AWS CLI's three replies.
type commitmentReply struct {
	ReservedInstances []ec2types.ReservedInstances
	SavingsPlans      []sptypes.SavingsPlan
	SavingsPlanID     string
	SearchResults     []sptypes.SavingsPlanRate
}

// commitmentFiles collects what the files say.
type commitmentFiles struct {
	catalog *catalog.Catalog
	// found is from replies.
	found, declared []cost.Commitment
	rates           map[string]map[string]float64
	// unrated gives the source of each plan that needs its rates.
	unrated map[string]string
}

// ReadCommitments adds those in some files or folders to the ones that the snapshot's ClusterOrchestratorConfig declares.
func (s *Snapshot) ReadCommitments(ctx context.Context, c *catalog.Catalog, stdin io.Reader, paths ...string) error {
	objects, err := (&manifest.Reader{Stdin: stdin}).Read(ctx, paths...)
	if err != nil {
		return err
	}
	if len(objects) == 0 {
		return &manifest.Error{Source: strings.Join(paths, ", "), Problem: "there is nothing in it", Fix: commitmentFormats}
	}
	f := &commitmentFiles{catalog: c, rates: map[string]map[string]float64{}, unrated: map[string]string{}}
	errs := lo.Map(objects, func(o manifest.Object, _ int) error { return lo.Ternary(o.Kind == "", f.addReply, f.addConfig)(&o) })
	for i, plan := range f.found {
		if source, ok := f.unrated[plan.ID]; ok && plan.Rates == nil {
			if f.found[i].Rates = f.rates[plan.ID]; len(f.rates[plan.ID]) == 0 {
				errs = append(errs, &manifest.Error{
					Source: source, Object: fmt.Sprintf("Savings Plan %q", plan.ID), Problem: "no file has its rates for Linux in " + c.Region,
					Fix: fmt.Sprintf("add the output of aws savingsplans describe-savings-plan-rates --savings-plan-id %s --filters name=region,values=%s", plan.ID, c.Region),
				})
			}
		}
	}
	s.commitments = slices.Concat(f.declared, f.found)
	if len(s.commitments) == 0 {
		s.remarks.note("The files of --commitments have none that is active and covers EC2 in %s.", c.Region)
	}
	return manifest.Join(errs)
}

func (f *commitmentFiles) addConfig(o *manifest.Object) error {
	if o.Kind != "ClusterOrchestratorConfig" {
		return o.Error("kind", "it holds no commitments", commitmentFormats)
	}
	var config v1alpha1.ClusterOrchestratorConfig
	if err := o.Decode(&config); err != nil {
		return err
	}
	declared, share, err := fleet.DeclaredCommitments(config.Spec.Commitments)
	if err != nil {
		return o.Error("", strings.ReplaceAll(err.Error(), "\n", ". "), "")
	}
	f.declared = append(f.declared, lo.Map(declared, func(c cost.Commitment, _ int) cost.Commitment { return c.LimitedTo(share) })...)
	return nil
}

func (f *commitmentFiles) addReply(o *manifest.Object) error {
	var reply commitmentReply
	fail := func(problem, fix string) error { return &manifest.Error{Source: o.Source, Problem: problem, Fix: fix} }
	if err := json.Unmarshal(o.JSON, &reply); err != nil && bytes.HasPrefix(o.JSON, []byte("{")) {
		return fail(err.Error(), commitmentFormats)
	}
	if reply.ReservedInstances == nil && reply.SavingsPlans == nil && reply.SearchResults == nil ||
		slices.ContainsFunc(reply.ReservedInstances, func(ri ec2types.ReservedInstances) bool { return ri.ReservedInstancesId == nil || ri.State == "" }) ||
		slices.ContainsFunc(reply.SavingsPlans, func(p sptypes.SavingsPlan) bool { return p.SavingsPlanId == nil || p.State == "" }) {
		return fail("it is neither a Kubernetes object nor a whole reply of the AWS CLI", commitmentFormats)
	}
	zones := lo.SliceToMap(f.catalog.Zones, func(z catalog.Zone) (string, string) { return z.ID, z.Name })
	delete(zones, "")
	for _, ri := range reply.ReservedInstances {
		if c, ok := commitment.FromReserved(ri, lo.Ternary(ri.AvailabilityZone == nil, zones, nil)); ok {
			f.found = append(f.found, c)
		}
	}
	for _, plan := range reply.SavingsPlans {
		c, ok, err := commitment.FromPlan(plan, f.catalog.Region)
		if err != nil {
			return fail(err.Error(), "save the reply again")
		} else if ok {
			f.found, f.unrated[c.ID] = append(f.found, c), o.Source
		}
	}
	rates, err := commitment.RatesOf(reply.SearchResults, f.catalog.Region)
	if err != nil {
		return fail(fmt.Sprintf("the Savings Plan %q: %v", reply.SavingsPlanID, err), "save the reply again")
	}
	f.rates[reply.SavingsPlanID] = lo.Assign(f.rates[reply.SavingsPlanID], rates)
	return nil
}

// commitmentsHere leaves out those of other regions, and notes each that can have no effect or a wrong one.
func (s *Snapshot) commitmentsHere(all []cost.Commitment, pools []planner.Pool, c *catalog.Catalog, now time.Time, r *remarks) []cost.Commitment {
	if len(s.commitments) == 0 && slices.ContainsFunc(s.configs, func(c *v1alpha1.ClusterOrchestratorConfig) bool { return c.Spec.Commitments.Discover }) {
		r.note("spec.commitments.discover is not followed here. Give saved replies with --commitments.")
	}
	kept, unusable := lo.KeyBy(cost.AsBilled(all), func(m cost.Commitment) string { return m.ID }), fleet.Unusable(pools, all)
	for _, m := range cost.AsBilled(s.commitments) {
		if !reflect.DeepEqual(m, kept[m.ID]) {
			r.note("Two different commitments are named %s. Only one counts: a declared one, or else the first. Rename one to count both.", m.ID)
		}
	}
	return lo.Filter(all, func(m cost.Commitment, _ int) bool {
		switch {
		case m.Kind == cost.ZonalReserved && !strings.HasPrefix(m.Zone, c.Region):
			r.note("The commitment %s is left out, since its zone is not in %s.", m.ID, c.Region)
			return false
		case len(cost.InForce([]cost.Commitment{m}, now, 1)) == 0:
			r.note("The commitment %s is left out, since its term does not include today.", m.ID)
			return true
		case m.InstanceType != "" && c.OnDemand[m.InstanceType] == 0:
			r.note("The commitment %s is for %s, which the catalogue does not have.", m.ID, m.InstanceType)
		case m.Zone != "" && !slices.ContainsFunc(c.Zones, func(z catalog.Zone) bool { return z.Name == m.Zone }):
			r.note("The commitment %s is for %s, which the catalogue does not have.", m.ID, m.Zone)
		case m.Family != "" && !lo.SomeBy(lo.Keys(c.OnDemand), func(name string) bool { return strings.HasPrefix(name, m.Family+".") }):
			r.note("The commitment %s is for %s, which the catalogue does not have.", m.ID, m.Family)
		case slices.Contains(unusable, m.ID):
			r.note("The commitment %s covers nothing that a NodePool can launch on-demand.", m.ID)
		}
		if m.HourlyFee == 0 {
			r.note("The commitment %s has no hourlyFee, so the bill leaves out what it costs.", m.ID)
		}
		return true
	})
}
