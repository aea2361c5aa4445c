package moves_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

var _ = Describe("Commitments", func() {
	const big, small, onDemand = "m6i.2xlarge", "m6i.xlarge", karpv1.CapacityTypeOnDemand
	either := shape.In(shape.CapacityType, karpv1.CapacityTypeSpot, onDemand)
	// market sells spot at a price for each 2xlarge.
	market := func(spotPrice float64, requirements ...shape.Requirement) cluster {
		c := newCluster(append(requirements, either)...)
		c.Reprice(func(o cost.Offering, start float64) float64 {
			return lo.Ternary(o.CapacityType == onDemand, start, lo.Ternary(o.InstanceType == big, spotPrice, spotPrice/2))
		})
		return c
	}
	bought := func(c cluster, capacityType string) []*simulation.Node {
		return lo.Filter(c.Nodes(), func(n *simulation.Node, _ int) bool { return n.Offering.CapacityType == capacityType })
	}
	expectNodes := func(c cluster, covered, spot int) {
		GinkgoHelper()
		Expect([]int{len(bought(c, onDemand)), len(bought(c, karpv1.CapacityTypeSpot))}).To(Equal([]int{covered, spot}), "the last search left %v", c.LastSearch.Stays)
		c.expectRest()
	}
	plan := func(elsewhere float64) fleet.Discovered {
		return fleet.Discovered{Commitments: []cost.Commitment{{ID: "plan", Kind: cost.ComputePlan, HourlyFee: 10, Elsewhere: elsewhere / 10, Rates: map[string]float64{big: 0.28}}}}
	}
	reserved := func(count int, instanceType, zone string) []cost.Commitment {
		return []cost.Commitment{{ID: "ri", Kind: lo.Ternary(zone == "", cost.RegionalReserved, cost.ZonalReserved), InstanceType: instanceType, Zone: zone, Count: count}}
	}
	filled := func() (cluster, *simulation.Workload) {
		c := market(0.15, only(big))
		c.Discovered = plan(6)
		w := c.deployment("app", "7/16Gi")
		c.Scale(w, 30)
		c.run(10 * time.Minute)
		return c, w
	}

	It("COMMIT-1 fills the Savings Plan, then buys spot", func() {
		c, _ := filled()
		expectNodes(c, 14, 16)
		Expect(c.Launched).To(HaveLen(30))
		Expect(c.stay(bought(c, onDemand)[0])).To(Equal(fleet.Committed))
	})

	It("COMMIT-2 gives way to use elsewhere, and ignores its wobble", func() {
		c, _ := filled()
		c.Discovered = plan(8)
		c.run(time.Hour)
		expectNodes(c, 7, 23)
		evictions := len(c.Evictions)
		for hour := range 24 {
			c.Discovered = plan([]float64{7.95, 8.03, 8}[hour%3])
			c.run(time.Hour)
		}
		Expect(c.Evictions).To(HaveLen(evictions))
	})

	It("COMMIT-3 keeps one ledger for all NodePools", func() {
		c := market(0.15, only(big))
		c.AddPool(planner.Pool{NodePool: shape.NodePool("small", only(small), either), InstanceTypes: savedTypes(GinkgoT())})
		c.Reprice(func(o cost.Offering, start float64) float64 {
			return lo.Ternary(o.CapacityType == onDemand, start, start*0.4)
		})
		c.Settings.Commitments = reserved(10, small, "")
		c.Scale(c.deployment("large", "7/16Gi"), 1)
		c.Scale(c.deployment("many", "3/6Gi", shape.On(karpv1.NodePoolLabelKey, "small")), 10)
		c.run(10 * time.Minute)
		units := func(n *simulation.Node) int { return lo.Ternary(n.Offering.InstanceType == big, 16, 8) }
		Expect(lo.SumBy(bought(c, onDemand), units)).To(Equal(80))
		c.expectCost(10*0.192 + 0.155)
	})

	It("COMMIT-4 keeps paid nodes until the term ends", func() {
		c := market(0.1499, only(big))
		c.Settings.Commitments = reserved(4, big, "us-east-1a")
		c.Settings.Commitments[0].End = c.Now().Add(24*time.Hour + time.Minute)
		c.nodes(4, big, 1, c.deployment("app", "7/16Gi"))
		c.run(24 * time.Hour)
		c.expectUntouched()
		c.run(time.Hour)
		c.expectCost(0.5996)
	})

	It("COMMIT-5 buys spot and replaces nothing while the figures are stale", func() {
		c, w := filled()
		c.Discovered = plan(0)
		c.Discovered.Stale = true
		c.Scale(w, 32)
		c.until(90*time.Second, c.AllReady)
		c.run(6 * time.Hour)
		expectNodes(c, 14, 18)
		Expect(c.Evictions).To(BeEmpty())
		Expect(c.stay(bought(c, onDemand)[0])).To(Equal(fleet.StaleCommitments))
	})

	It("does not spend one commitment twice on nodes that are still launching", func() {
		c := market(0.15, only(big))
		c.Settings.Commitments = reserved(3, big, "")
		for _, name := range []string{"first", "second", "third"} {
			c.Scale(c.deployment(name, "7/16Gi"), 2)
			c.run(3 * time.Second)
		}
		c.run(10 * time.Minute)
		expectNodes(c, 3, 3)
		Expect(c.Launched).To(HaveLen(6))
	})

	It("moves spot onto a new commitment once, within its share, but not the pods that require spot", func() {
		c := market(0.15, only(big))
		c.Scale(c.deployment("app", "7/16Gi"), 6)
		c.Scale(c.deployment("batch", "7/16Gi", shape.On(shape.CapacityType, karpv1.CapacityTypeSpot)), 2)
		c.run(time.Hour)
		c.Settings.Commitments, c.Settings.CommitmentShare = reserved(20, small, ""), 0.4
		c.run(time.Hour)
		expectNodes(c, 4, 4)
		c.Settings.CommitmentShare = 1
		c.run(time.Hour)
		expectNodes(c, 6, 2)
		c.expectNoPodMovedTwice()
	})

	It("waits for the window, and moves nothing onto a commitment that is about to end", func() {
		c := market(0.15, only(big))
		c.Scale(c.deployment("app", "7/16Gi"), 2)
		c.Settings.ConsolidationWindow.Restricted = true
		c.run(time.Hour)
		c.Settings.Commitments = reserved(2, big, "")
		c.Settings.Commitments[0].End = c.Now().Add(2 * time.Hour)
		c.run(70 * time.Minute)
		c.Settings.ConsolidationWindow.Restricted = false
		c.run(time.Hour)
		Expect(c.Evictions).To(BeEmpty())
	})

	It("labels only the uncovered node as a fallback, and keeps that too once it is covered", func() {
		c := market(0.15, only(big))
		c.Settings.Commitments, c.Settings.ReturnAfter = reserved(1, big, ""), 10*time.Minute
		c.SoldOut = func(o cost.Offering) bool { return o.CapacityType != onDemand }
		c.Scale(c.deployment("app", "7/16Gi"), 2)
		c.until(10*time.Minute, c.AllReady)
		Expect(lo.Map(c.Nodes(), func(n *simulation.Node, _ int) string { return n.Claim.Labels[v1alpha1.Fallback] })).To(ConsistOf("", "true"))
		c.SoldOut, c.Settings.Commitments = nil, reserved(2, big, "")
		c.run(3 * time.Hour)
		expectNodes(c, 2, 0)
		Expect(c.Evictions).To(BeEmpty())
	})

	It("moves services-100 onto mixed commitments, comes to rest, and leaves them when they end", func(ctx SpecContext) {
		in := lo.Must(snapshot.Load(ctx, corpus.Catalog(GinkgoT()), corpus.Path(GinkgoT(), "workloads/services-100.yaml")))
		in.Pools = nil
		c := newCluster(either, shape.In(shape.Family, "c6a", "m6a", "r6a", "m5"))
		c.Load(in)
		settle := func() *cost.Statement {
			Expect(c.Settle(ctx, time.Hour, 4*time.Hour)).To(BeTrue())
			c.expectRest()
			return cost.NewLedger(cost.InForce(c.Settings.Commitments, c.Now(), 1)).Settle(lo.Map(bought(c, onDemand), func(n *simulation.Node, _ int) cost.Usage {
				return cost.Usage{InstanceType: n.Offering.InstanceType, Zone: n.Offering.Zone, Price: corpus.Catalog(GinkgoT()).OnDemand[n.Offering.InstanceType], Hours: 1}
			}))
		}
		settle()
		spotOnly, end := c.HourlyCost(), c.Now().Add(6*time.Hour)
		c.Settings.Commitments = []cost.Commitment{
			{ID: "ri", Kind: cost.RegionalReserved, InstanceType: "m6a.xlarge", Count: 6, HourlyFee: 0.65, End: end},
			{ID: "plan", Kind: cost.ComputePlan, HourlyFee: 1, Discount: 0.27, End: end},
		}
		s := settle()
		Expect(lo.SumBy(s.Lines, cost.Line.Idle)).To(atMost(0.1 * s.Fees))
		Expect(c.HourlyCost() - s.Covered).To(atMost(0.8 * spotOnly))
		c.run(end.Sub(c.Now()))
		Expect(settle().List).To(BeZero())
	})

	It("evacuates an interrupted node onto an idle commitment", func() {
		c := market(0.15, only(big))
		c.Settings.ConsolidationWindow.Restricted = true
		c.Scale(c.deployment("app", "7/16Gi"), 2)
		c.run(10 * time.Minute)
		c.Settings.Commitments = reserved(1, big, "")
		c.Interrupt(c.Nodes()[0])
		c.run(10 * time.Minute)
		expectNodes(c, 1, 1)
		Expect(bought(c, onDemand)[0].Claim.Labels).NotTo(HaveKey(v1alpha1.Fallback))
	})
})
