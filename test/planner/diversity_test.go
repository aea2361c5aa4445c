package planner_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

func expectSpread(in planner.Input, plan planner.Plan) {
	GinkgoHelper()
	cpus, replicas := map[cost.Offering]int64{}, map[string]map[cost.Offering]int{}
	for _, c := range plan.Claims {
		cpus[c.Offering()] += c.Alternatives[0].Capacity.Cpu().Value()
		for _, share := range c.Pods {
			name := in.Groups[share.Group].Workload
			replicas[name] = lo.CoalesceMapOrEmpty(replicas[name])
			replicas[name][c.Offering()] += share.Count
		}
	}
	Expect(cpus).To(HaveEach(BeNumerically("<=", max(planner.SmallPool, lo.Sum(lo.Values(cpus))/3))))
	for name, pools := range replicas {
		Expect(len(pools)).To(BeNumerically(">=", min(2, lo.Sum(lo.Values(pools)))), name)
	}
}

var _ = Describe("Spreading over spot pools", func() {
	limited := func(groups []planner.Group, requirements ...shape.Requirement) planner.Input {
		in := inputOf(savedTypes(GinkgoT()), groups, shape.NodePool("default", append(requirements, shape.In(shape.CapacityType, "spot", "on-demand"))...))
		in.Diversity = planner.DefaultDiversity()
		return in
	}

	DescribeTable("costs little", func(workload string, bound float64) {
		in := loadTrace(GinkgoT(), workload, "spot")
		plan := solveAll(in)
		expectSpread(in, plan)
		in.Diversity = planner.Diversity{}
		Expect(plan).To(And(costAtMost(bound), costAtMost(1.04*solveAll(in).HourlyCost)))
	},
		Entry(nil, "services-100", 2.45),
		Entry(nil, "services-1000", 26.6),
	)

	It("holds for generated workloads of any size", func() {
		for seed := range seeds(8) {
			By(fmt.Sprint("seed ", seed))
			in := shape.Generate("services", 60<<(seed%4), seed, savedTypes(GinkgoT()))
			in.Pools[0].NodePool, in.Diversity = shape.GeneralPool("default", "spot"), planner.DefaultDiversity()
			expectSpread(in, solveAll(in))
		}
	})

	It("leaves a small cluster on one node", func() {
		Expect(solveAll(limited(groups(shape.Group("web", 10, "1/1Gi")), shape.In(shape.Type, "c6i.4xlarge"))).Claims).To(HaveLen(1))
	})

	It("gives way rather than buy on-demand or leave a pod out", func() {
		plan := solveAll(limited(groups(shape.Group("web", 30, "3/6Gi")), shape.In(shape.Type, "m6i.xlarge"), shape.In(shape.Zone, "us-east-1a")))
		Expect(plan.Claims).To(And(HaveLen(30), HaveEach(HaveField("CapacityType", "spot"))))
	})

	It("gives way only for the pods that cannot be spread", func() {
		plan := solveAll(limited(groups(shape.Group("web", 24, "3/6Gi"), shape.Group("db", 2, "3/20Gi", shape.On(shape.Zone, "us-east-1a"))),
			shape.In(shape.Type, "m6i.xlarge", "m6a.xlarge", "r6i.xlarge")))
		Expect(lo.CountValuesBy(plan.Claims, planner.Claim.Offering)).To(HaveEach(BeNumerically("<=", 26/3)))
	})

	It("allows no stand-in that would undo it", func() {
		in := limited(groups(shape.Group("web", 12, "3/6Gi")), shape.In(shape.Type, "m6i.xlarge"))
		in.Pools[0].NodePool.Annotations["cluster-orch.io/price-margin"] = "50%"
		pools := func(c planner.Claim, _ int) int { return c.Requirements.Get(shape.Zone).Len() - len(c.Excluded) }
		Expect(lo.Map(solveAll(in).Claims, pools)).To(HaveEach(1))
		in.Diversity = planner.Diversity{}
		Expect(lo.Map(solveAll(in).Claims, pools)).To(HaveEach(3))
	})

	It("buys pools that are interrupted less, the more their risk weighs", func() {
		bands, err := catalog.ReadSpotAdvisor(corpus.Path(GinkgoT(), "aws/spot-advisor-data.json"), "us-east-1")
		Expect(err).NotTo(HaveOccurred())
		in := loadTrace(GinkgoT(), "services-1000", "spot")
		risk := func(weight float64) float64 {
			in.Premiums = fleet.Premiums(&fleet.Cluster{Pools: in.Pools, Advice: cost.Advice{Bands: bands}, Settings: fleet.Settings{RiskWeight: weight}})
			plan := solveAll(in)
			return lo.SumBy(plan.Claims, func(c planner.Claim) float64 { return c.HourlyCost * float64(bands[c.InstanceType]) }) / plan.HourlyCost
		}
		Expect(risk(5)).To(BeNumerically("<", risk(0)))
	})
})
