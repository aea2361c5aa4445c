package planner_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

var eitherCapacity = shape.In(shape.CapacityType, karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand)

// onEitherCapacity loads a trace with a NodePool that allows spot and on-demand.
func onEitherCapacity(t corpus.T, workload string) planner.Input {
	in := loadTrace(t, workload, "spot")
	requirements := in.Pools[0].NodePool.Spec.Template.Spec.Requirements
	requirements[slices.IndexFunc(requirements, func(r shape.Requirement) bool { return r.Key == shape.CapacityType })] = eitherCapacity
	return in
}

// randomCommitments are of every kind, and cover about so many dollars an hour at on-demand prices.
func randomCommitments(t corpus.T, seed uint64, count int, dollars float64) []cost.Commitment {
	random, prices, zones := rand.New(rand.NewPCG(seed, 6)), corpus.Catalog(t).OnDemand, corpus.Catalog(t).Zones
	families := strings.Fields("c5 c5a c5d c6a c6i c7a c7i m5 m5a m5d m6a m6i m7a m7i r5 r5a r5d r6a r6i r7a r7i")
	return lo.Times(count, func(i int) cost.Commitment {
		c, family, worth := cost.Commitment{ID: fmt.Sprint(i), Kind: cost.Kind(i % 4)}, families[random.IntN(len(families))], dollars/float64(count)
		if c.Kind.IsPlan() {
			c.Discount, c.Family = 0.2+0.3*random.Float64(), lo.Ternary(c.Kind == cost.InstancePlan, family, "")
			c.HourlyFee = worth * (1 - c.Discount)
			return c
		}
		c.InstanceType = family + []string{".large", ".xlarge", ".2xlarge"}[random.IntN(3)]
		c.Count, c.Zone = max(1, int(worth/prices[c.InstanceType])), lo.Ternary(c.Kind == cost.ZonalReserved, zones[random.IntN(len(zones))].Name, "")
		c.HourlyFee = 0.6 * float64(c.Count) * prices[c.InstanceType]
		return c
	})
}

func settle(in planner.Input, plan planner.Plan) *cost.Statement {
	in.Nodes = lo.Map(plan.Claims, func(c planner.Claim, _ int) planner.Node { return c.AsNode("", in.Groups) })
	return cost.NewLedger(in.Commitments).Settle(planner.Usage(in))
}

func utilisation(s *cost.Statement) float64 { return 1 - lo.SumBy(s.Lines, cost.Line.Idle)/s.Fees }

var _ = Describe("With commitments", func() {
	given := func(groups []planner.Group, types []string, commitments ...cost.Commitment) planner.Input {
		in := inputOf(builtInTypes(), groups, shape.NodePool("default", eitherCapacity, shape.In(shape.Type, types...)))
		in.Commitments = commitments
		return in
	}
	whole := func(count int, options ...shape.Option) planner.Group {
		return shape.Group(fmt.Sprint("app", len(options)), count, "3/6Gi", options...)
	}
	compute := func(dollars float64, rates map[string]float64) cost.Commitment {
		return cost.Commitment{Kind: cost.ComputePlan, HourlyFee: dollars, Rates: rates}
	}

	DescribeTable("plans with rates for different types are each filled", func(second map[string]float64) {
		in := given([]planner.Group{whole(60)}, []string{"m6i.xlarge", "r6i.xlarge"}, compute(1.4, map[string]float64{"m6i.xlarge": 0.14}), compute(1.8, second))
		s := settle(in, solveAll(in))
		Expect(utilisation(s)).To(BeNumerically(">", 0.97))
		Expect(s.List - s.Covered).To(BeNumerically("<", 0.25))
	},
		Entry("with none in common", map[string]float64{"r6i.xlarge": 0.18}),
		Entry("with one in common", map[string]float64{"r6i.xlarge": 0.18, "m6i.xlarge": 0.15}),
	)

	DescribeTable("a last node is partly covered only if the rest of its price beats spot",
		func(dollars float64, want int) {
			plan := solveAll(given([]planner.Group{whole(5)}, []string{"m5.xlarge"}, compute(dollars, map[string]float64{"m5.xlarge": 0.15})))
			Expect(podsBy(plan, shape.CapacityType)).To(HaveKeyWithValue(karpv1.CapacityTypeOnDemand, want))
		},
		Entry("with nothing left over", 0.30, 2),
		Entry("with a fifth of a node left over", 0.33, 2),
		Entry("with four fifths", 0.42, 3),
		Entry("with only that", 0.12, 1),
	)

	It("buys the type that gets the most pods out of a plan, and lets no other stand in", func() {
		plan := solveAll(given([]planner.Group{whole(8)}, []string{"m5.xlarge", "c5.xlarge"}, compute(0.60, map[string]float64{"m5.xlarge": 0.10, "c5.xlarge": 0.15})))
		Expect(lo.Filter(plan.Claims, func(c planner.Claim, _ int) bool { return c.Committed })).To(And(HaveLen(6),
			HaveEach(HaveField("Alternatives", ConsistOf(HaveField("Name", "m5.xlarge"))))))
	})

	It("keeps a zonal Reserved Instance's claim to its zone, and a regional one's to none", func() {
		plan := solveAll(given([]planner.Group{whole(2)}, []string{"m5.xlarge", "c5.xlarge"},
			cost.Commitment{Kind: cost.ZonalReserved, InstanceType: "m5.xlarge", Zone: "us-east-1b", Count: 1}, cost.Commitment{Kind: cost.RegionalReserved, InstanceType: "c5.large", Count: 2}))
		Expect(lo.SliceToMap(plan.Claims, func(c planner.Claim) (string, []string) {
			return c.InstanceType, c.Requirements.Get(corev1.LabelTopologyZone).Values()
		})).To(And(HaveKeyWithValue("m5.xlarge", ConsistOf("us-east-1b")), HaveKeyWithValue("c5.xlarge", ContainElements("us-east-1a", "us-east-1b"))))
	})

	It("gives them first to the pods that require on-demand", func() {
		groups := []planner.Group{whole(20), whole(10, shape.On(shape.CapacityType, karpv1.CapacityTypeOnDemand))}
		plan := solveAll(given(groups, []string{"m5.xlarge"}, cost.Commitment{Kind: cost.RegionalReserved, InstanceType: "m5.xlarge", Count: 10}))
		Expect(podsBy(plan, shape.CapacityType)).To(Equal(map[string]int{karpv1.CapacityTypeOnDemand: 10, karpv1.CapacityTypeSpot: 20}))
	})

	It("meets minValues with types that EC2 would not pick first", func() {
		in := given([]planner.Group{whole(1)}, []string{"c5.xlarge", "m5.xlarge", "r5.xlarge"}, cost.Commitment{Kind: cost.RegionalReserved, InstanceType: "m5.xlarge", Count: 1})
		requirements := in.Pools[0].NodePool.Spec.Template.Spec.Requirements
		requirements[slices.IndexFunc(requirements, func(r shape.Requirement) bool { return r.Key == shape.Type })].MinValues = new(2)
		Expect(solveAll(in).Claims).To(ConsistOf(HaveField("Alternatives", HaveExactElements(HaveField("Name", "m5.xlarge"), HaveField("Name", "r5.xlarge")))))
	})

	It("counts those that a capacity reservation uses, full or empty", func() {
		in := given([]planner.Group{whole(5)}, []string{"m5.xlarge"}, cost.Commitment{Kind: cost.RegionalReserved, InstanceType: "m5.xlarge", Count: 3})
		it, _ := lo.Find(in.Pools[0].InstanceTypes, func(it *cloudprovider.InstanceType) bool { return it.Name == "m5.xlarge" })
		slots := &cloudprovider.Offering{Available: true, Price: 1e-8, ReservationCapacity: 2, Requirements: scheduling.NewLabelRequirements(map[string]string{
			shape.CapacityType: karpv1.CapacityTypeReserved, corev1.LabelTopologyZone: "us-east-1a", cloudprovider.ReservationIDLabel: "cr-1",
		})}
		requirements := maps.Clone(it.Requirements)
		delete(requirements, shape.CapacityType)
		delete(requirements, cloudprovider.ReservationIDLabel)
		in.Pools[0] = planner.Pool{
			NodePool:      shape.NodePool("default", shape.In(shape.CapacityType, karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeReserved)),
			InstanceTypes: []*cloudprovider.InstanceType{{Name: it.Name, Requirements: requirements, Capacity: it.Capacity, Overhead: it.Overhead, Offerings: append(slices.Clip(it.Offerings), slots)}},
		}
		Expect(podsBy(lo.Must(planner.Solve(in)), shape.CapacityType)).To(Equal(map[string]int{karpv1.CapacityTypeReserved: 2, karpv1.CapacityTypeOnDemand: 1, karpv1.CapacityTypeSpot: 2}))
	})

	It("uses nearly all of random ones on services-1000, and buys little on-demand beyond them", func() {
		in := onEitherCapacity(GinkgoT(), "services-1000")
		in.Diversity = planner.DefaultDiversity()
		for seed := range seeds(3) {
			in.Commitments = randomCommitments(GinkgoT(), seed, 4+4*int(seed%3), 25)
			plan := solveAll(in)
			s := settle(in, plan)
			Expect(plan.Covered).To(BeNumerically("~", s.Covered, 1e-6), "seed %d", seed)
			Expect(utilisation(s)).To(BeNumerically(">=", 0.98), "seed %d", seed)
			Expect(s.List-s.Covered).To(BeNumerically("<", 0.02*s.List), "seed %d", seed)
		}
	})
})

func BenchmarkCommitments(b *testing.B) {
	for _, count := range []int{0, 5, 500} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			in := onEitherCapacity(b, "services-5000")
			in.Diversity, in.Commitments = planner.DefaultDiversity(), randomCommitments(b, 1, count, 170)
			benchOurs(b, in)
			if plan := lo.Must(planner.Solve(in)); count > 0 {
				s := settle(in, plan)
				b.ReportMetric(100*utilisation(s), "%used")
				b.ReportMetric(plan.HourlyCost-s.Covered, "uncovered-$/h")
				b.ReportMetric(s.Covered, "covered-$/h")
			}
		})
	}
}
