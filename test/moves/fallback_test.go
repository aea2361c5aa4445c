package moves_test

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

func isSpot(o cost.Offering) bool        { return o.CapacityType == karpv1.CapacityTypeSpot }
func isFallback(n *simulation.Node) bool { return n.Claim.Labels[v1alpha1.Fallback] != "" }

func (c cluster) addPool(np *karpv1.NodePool) {
	c.AddPool(planner.Pool{NodePool: np, InstanceTypes: savedTypes(GinkgoT())})
}

func (c cluster) refused() int {
	return lo.CountBy(c.Fleets, func(f simulation.Fleet) bool { return f.Refused })
}

var _ = Describe("Fallback", func() {
	general := shape.In(shape.Category, "c", "m", "r")

	It("FALL-1 reaches a lighter on-demand NodePool in seconds, and says why", func() {
		c := newCluster(general, spot)
		c.pool.Spec.Weight, c.SoldOut = new(int32(10)), isSpot
		c.addPool(shape.NodePool("on-demand", general))
		c.Scale(c.deployment("web", "1/2Gi"), 50)
		c.run(30 * time.Second)
		launched := len(c.Launched)
		c.run(time.Minute)
		Expect(c.Launched).To(And(HaveLen(launched), HaveEach(Satisfy(isFallback))))
		Expect(c.refused()).To(atMost(3))
		Expect(c.Events).To(ContainElement(And(HaveField("Reason", "Fallback"), HaveField("Message", ContainSubstring("InsufficientInstanceCapacity")))))
		c.expectRest()
	})

	It("does not keep a pod that prefers spot waiting", func() {
		c := newCluster(general, eitherType)
		c.SoldOut = isSpot
		c.Scale(c.deployment("web", "500m/512Mi", shape.NodeTerm(100, shape.CapacityType, "In", karpv1.CapacityTypeSpot)), 20)
		c.until(90*time.Second, c.AllReady)
	})

	It("marks no node that its pods asked to be on-demand", func() {
		c := newCluster(general, eitherType)
		c.SoldOut = isSpot
		c.Scale(c.deployment("web", "1/2Gi"), 1)
		c.run(20 * time.Second)
		c.Scale(c.deployment("db", "8/16Gi", shape.On(shape.CapacityType, karpv1.CapacityTypeOnDemand)), 1)
		c.until(2*time.Minute, c.AllReady)
		Expect(lo.Map(c.Launched, func(n *simulation.Node, _ int) bool { return isFallback(n) })).To(Equal([]bool{true, false}))
	})

	It("goes on looking for spot where there is no on-demand", func() {
		c := newCluster(general, spot)
		c.SoldOut = func(o cost.Offering) bool { return o.InstanceType[0] != 'r' }
		c.Scale(c.deployment("web", "1/1Gi"), 30)
		c.until(3*time.Minute, c.AllReady)
	})

	DescribeTable("serves others while one pod can never launch", func(stuck, healthy shape.Option, soldOut func(cost.Offering) bool) {
		c := newCluster(general)
		c.SoldOut = soldOut
		c.Scale(c.deployment("stuck", "4/8Gi", stuck), 1)
		for k := range 2 {
			c.run(3 * time.Minute)
			w := c.deployment("web-"+string(rune('a'+k)), "1500m/2Gi", healthy)
			c.Scale(w, 1)
			c.until(70*time.Second, func() bool { return w.Ready() == 1 })
		}
	},
		Entry("in its zone", shape.On(shape.Zone, "us-east-1a"), shape.On(shape.Zone, "us-east-1b"), func(o cost.Offering) bool { return o.Zone == "us-east-1a" }),
		Entry("in its category", shape.On(shape.Category, "r"), shape.On(shape.Category, "c"), func(o cost.Offering) bool { return o.InstanceType[0] == 'r' }),
	)

	DescribeTable("FALL-4 makes no storm of retries", func(capacityTypes shape.Requirement) {
		c := newCluster(family("g5"), capacityTypes)
		c.addPool(shape.NodePool("cpu", family("m6i")))
		c.SoldOut = func(o cost.Offering) bool { return o.InstanceType[0] == 'g' }
		c.Scale(c.deployment("train", "2/8Gi", shape.Requesting(shape.GPU, 1), shape.Apart(shape.Host, "train", 0)), 600)
		c.run(time.Minute)
		first := c.Claims
		c.run(10 * time.Minute)
		web := c.deployment("web", "1/2Gi", shape.On(karpv1.NodePoolLabelKey, "cpu"))
		c.Scale(web, 1)
		c.until(90*time.Second, func() bool { return web.Ready() == 1 })
		c.run(19 * time.Minute)
		Expect(c.Claims - first).To(atMost(60))
		c.SoldOut = nil
		c.until(10*time.Minute, func() bool { return len(c.Launched) > 600 })
	},
		Entry("on on-demand", shape.In(shape.CapacityType, karpv1.CapacityTypeOnDemand)),
		Entry("on both capacity types", eitherType),
	)
})

var _ = Describe("Reverse fallback", func() {
	var c cluster
	var fallbacks []*simulation.Node
	// fallBack leaves a cluster whose spot has been sold out for some time.
	fallBack := func(pods int, size string, requirements ...shape.Requirement) *simulation.Workload {
		c = newCluster(append(requirements, eitherType)...)
		c.Settings.Diversity, c.Settings.ReturnAfter, c.SoldOut = planner.Diversity{}, 10*time.Minute, isSpot
		c.pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
		c.budget(1)
		w := c.deployment("app", size)
		c.Scale(w, pods)
		c.run(45 * time.Minute)
		fallbacks = slices.Clone(c.Launched)
		Expect(fallbacks).To(HaveEach(Satisfy(isFallback)))
		Expect(c.Evictions).To(BeEmpty(), "a refused launch costs no eviction")
		return w
	}
	expectReturn := func(bound float64) {
		GinkgoHelper()
		c.SoldOut = nil
		c.until(20*time.Minute, func() bool { Expect(c.Draining()).To(atMost(1)); return allGone(fallbacks) })
		Expect(c.HourlyCost()).To(atMost(bound))
	}

	It("FALL-5 returns under WhenEmpty, within two intervals, and leaves a node that its pod asked for", func() {
		fallBack(3, "7/16Gi", only("m6i.2xlarge"))
		wanted := c.nodes(1, "m6i.2xlarge", 1, c.deployment("db", "7/16Gi", shape.On(shape.CapacityType, karpv1.CapacityTypeOnDemand)))
		expectReturn(0.4497 + 0.384)
		Expect(wanted[0].Gone()).To(BeFalse())
		Expect(c.Moves).To(HaveEach(HaveField("Reason", fleet.ReverseFallback)))
	})

	It("FALL-6 finds the sizes that are on sale", func() {
		fallBack(8, "3500m/6Gi", family("m6i"))
		small := []string{"m6i.large", "m6i.xlarge", "m6i.2xlarge"}
		c.SoldOut = func(o cost.Offering) bool { return isSpot(o) && !slices.Contains(small, o.InstanceType) }
		c.run(30 * time.Minute)
		Expect(offerings(c.Nodes())).To(HaveEach(Satisfy(isSpot)))
		c.expectCost(0.5996)
	})

	It("FALL-7 is not held up by a dear zone or a hopeless pod", func() {
		fallBack(3, "7/16Gi", only("m6i.2xlarge"))
		c.Reprice(func(o cost.Offering, start float64) float64 {
			return lo.Ternary(isSpot(o) && o.Zone == "us-east-1b", 0.45, start)
		})
		c.Scale(c.deployment("hopeless", "500/1Gi"), 1)
		c.Fleets = nil
		expectReturn(0.4497)
		Expect(c.requested()).NotTo(ContainElement(HaveField("Zone", "us-east-1b")))
	})

	It("FALL-8 holds each fallback node for the interval while spot comes and goes", func() {
		fallBack(3, "7/16Gi", only("m6i.2xlarge"))
		c.Settings.ReturnAfter = 30 * time.Minute
		for range 18 {
			c.SoldOut = nil
			c.run(5 * time.Minute)
			c.SoldOut = isSpot
			for _, n := range c.Nodes() {
				if isSpot(n.Offering) {
					c.Interrupt(n)
				}
			}
			c.run(5 * time.Minute)
		}
		returns := lo.Filter(c.Evictions, func(e simulation.Eviction, _ int) bool { return e.Move != nil })
		Expect(returns).To(And(Not(BeEmpty()), HaveEach(HaveField("Earlier", BeNumerically("<", 2*6)))))
		for _, e := range returns {
			Expect(e.At.Sub(e.Node.LaunchedAt)).To(BeNumerically(">=", 30*time.Minute))
		}
	})

	It("is ordinary consolidation without an interval", func() {
		fallBack(3, "7/16Gi", only("m6i.2xlarge"))
		c.Settings.ReturnAfter, c.SoldOut = 0, nil
		c.run(time.Hour)
		Expect(c.Evictions).To(BeEmpty(), "the NodePool is WhenEmpty")
		c.pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized
		expectReturn(0.4497)
	})

	It("waits for its window, and for a PodDisruptionBudget", func() {
		w := fallBack(3, "7/16Gi", only("m6i.2xlarge"))
		pdb := c.protect(w, maxUnavailable(0))
		c.SoldOut = nil
		c.run(time.Hour)
		Expect(c.stay(fallbacks[0])).To(Equal(fleet.PodDisruptionBudget))
		pdb.Spec.MaxUnavailable.IntVal, c.Settings.ReturnWindow = 1, window.Schedule{Restricted: true}
		c.run(time.Hour)
		Expect(c.Launched).To(HaveLen(3))
		c.Settings.ReturnWindow = window.Schedule{}
		expectReturn(0.4497)
	})
})
