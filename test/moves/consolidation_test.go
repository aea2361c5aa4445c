package moves_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

var _ = Describe("Consolidation", func() {
	It("CONS-1 splits one node", func() {
		c := oversized()
		c.run(15 * time.Minute)
		c.expectCost(0.864)
		c.expectNoPodMovedTwice()
		for _, n := range c.Launched {
			Expect(n.ReadyAt).To(BeTemporally("<=", c.Evictions[0].At))
		}
	})

	It("CONS-2 turns three nodes into two", func() {
		c := threeForTwo()
		c.run(15 * time.Minute)
		c.expectCost(9.6768)
	})

	It("CONS-3 finds the pair in a crowd", func() {
		c, crowd, pair := pairInCrowd()
		c.run(15 * time.Minute)
		c.expectCost(20*0.3264 + 0.4284)
		Expect(allGone(pair)).To(BeTrue())
		Expect(lo.SomeBy(crowd, (*simulation.Node).Gone)).To(BeFalse())
		Expect(c.Evictions).To(HaveLen(4))
	})

	It("CONS-4 keeps a quiet cluster quiet", func() {
		c := newCluster(only("m6i.xlarge", "m6a.xlarge", "m7i.xlarge", "r6a.xlarge"), spot)
		c.Settings.MinSaving, c.Settings.MinSpotSaving = 0.1, 0.1
		c.Scale(c.deployment("app", "3/6Gi"), 20)
		c.until(5*time.Minute, c.AllReady)
		c.Every(5*time.Minute, func() { c.Jitter(0.03) })
		c.run(24 * time.Hour)
		Expect(c.Launched).To(HaveLen(20))
		Expect(c.Evictions).To(BeEmpty())
	})

	It("CONS-5 leaves a node whose replacement saves less than the minimum", func() {
		c, _, n := tenPercentDearer()
		c.Settings.MinSaving = 0.15
		c.run(24 * time.Hour)
		c.expectUntouched()
		Expect(c.stay(n)).To(Equal(planner.SavesTooLittle))
	})

	It("CONS-5 replaces it under a lower minimum", func() {
		c, _, _ := tenPercentDearer()
		c.run(15 * time.Minute)
		c.expectCost(0.3456)
	})

	Describe("a spot node with two cheaper types", func() {
		var c cluster
		BeforeEach(func() {
			c = newCluster(family("g5"), spot, shape.Requirement{Key: shape.Type, Operator: corev1.NodeSelectorOpExists, MinValues: new(2)})
			c.given(simulation.Given{
				InstanceType: "g5.4xlarge", Zone: "us-east-1a", CapacityType: karpv1.CapacityTypeSpot,
				Pods: []*simulation.Workload{c.deployment("model", "2/8Gi", shape.Requesting(shape.GPU, 1))},
			})
		})

		It("CONS-6 is replaced once", func() {
			c.run(15 * time.Minute)
			c.expectCost(0.5783)
			c.run(6 * time.Hour)
			Expect(c.Launched).To(HaveLen(1))
		})

		It("stays when spot-to-spot is off", func() {
			c.Settings.SpotToSpot = false
			c.run(time.Hour)
			c.expectUntouched()
		})
	})

	It("CONS-7 does not shake services for hourly jobs", func() {
		c := newCluster(family("m6i"))
		c.nodes(1, "m6i.2xlarge", 7, c.deployment("service", "1/2Gi"))
		batch := c.Add(simulation.Job, shape.Pod("batch", "2/4Gi"), 0)
		batch.RunTime = 5 * time.Minute
		for range 24 {
			began := c.Now()
			c.Scale(batch, 10)
			c.until(15*time.Minute, func() bool { return batch.Replicas() == 0 })
			c.run(10 * time.Minute)
			c.expectCost(0.384)
			c.run(began.Add(time.Hour).Sub(c.Now()))
		}
		Expect(c.Evictions).To(BeEmpty())
	})

	It("CONS-8 evicts nothing when the cheaper type is sold out", func() {
		c, _, _ := tenPercentDearer()
		c.SoldOut = func(o cost.Offering) bool { return strings.HasPrefix(o.InstanceType, "m6a") }
		c.run(time.Hour)
		Expect(c.Evictions).To(BeEmpty())
		Expect(c.Launched).To(BeEmpty())
		Expect(len(c.Fleets)).To(And(BeNumerically(">", 0), atMost(20)))
	})

	It("CONS-9 moves a single replica without a gap", func() {
		c, w, _ := tenPercentDearer(annotated(v1alpha1.Surge, "true"))
		c.protect(w, minAvailable(1))
		labels := w.Pods()[0].Labels
		c.watch(15*time.Minute, func() { Expect(w.Ready()).To(BeNumerically(">=", 1)) })
		c.expectCost(0.3456)
		Expect(w.Pods()).To(ConsistOf(HaveField("Labels", labels)))
	})

	It("gives a surging pod back to its ReplicaSet when the move is called off", func() {
		c, w, n := tenPercentDearer(annotated(v1alpha1.Surge, "true"))
		c.until(15*time.Minute, func() bool { return len(w.Pods()) == 2 })
		c.Settings.Disabled = true
		c.watch(time.Minute, func() { Expect(w.Ready()).To(BeNumerically(">=", 1)) })
		Expect(w.Pods()).To(ConsistOf(HaveField("Spec.NodeName", n.Name)))
		c.expectRest()
	})

	It("moves a StatefulSet's pods, which come back only once they have stopped", func() {
		c := newCluster(family("m6i"))
		w := c.Add(simulation.StatefulSet, shape.Pod("db", "1/2Gi"), 0)
		c.protect(w, maxUnavailable(1))
		c.nodes(1, "m6i.8xlarge", 16, w)
		c.run(20 * time.Minute)
		c.expectCost(0.864)
		c.expectNoPodMovedTwice()
		Expect(w.LeastReady).To(Equal(15))
	})

	It("is not held up by a pod that can never run", func() {
		c := oversized()
		c.Scale(c.deployment("hopeless", "500/1Gi"), 1)
		c.run(15 * time.Minute)
		Expect(c.HourlyCost()).To(atMost(0.864))
	})

	It("makes no move in an hour of 5% price noise, once settled", func(ctx SpecContext) {
		c := newCluster(shape.In(shape.Family, "c6a", "c6i", "m6a", "m6i", "r6a", "r6i"), spot)
		workloads := lo.Map(shape.Generate("services", 200, 1, nil).Groups, func(g planner.Group, _ int) *simulation.Workload {
			return c.Add(simulation.Deployment, g.Pod, g.Count)
		})
		c.until(10*time.Minute, c.AllReady)
		for _, w := range workloads {
			c.Scale(w, (w.Replicas()+1)/2)
		}
		Expect(c.Settle(ctx, 12*time.Minute, 2*time.Hour)).To(BeTrue())
		moves := len(c.Moves)
		Expect(moves).To(BeNumerically(">", 0))
		c.Every(5*time.Minute, func() { c.Jitter(0.05) })
		c.run(time.Hour)
		Expect(c.Moves[moves:]).To(BeEmpty())
	})

	It("does not chase a workload that swings every five minutes", func() {
		c := newCluster(family("m6i"))
		steady, swinging := c.deployment("steady", "1/2Gi"), c.deployment("swinging", "1/2Gi")
		c.Scale(steady, 20)
		c.Scale(swinging, 10)
		c.Every(5*time.Minute, func() { c.Scale(swinging, 40-swinging.Replicas()) })
		c.run(3 * time.Hour)
		// Packing tightly after each of the 18 falls would evict about ten pods each time.
		AddReportEntry("evictions", len(c.Evictions))
		Expect(len(c.Evictions)).To(atMost(90))
	})
})

var _ = Describe("A launch", func() {
	DescribeTable("PACK-8 survives the scheduler",
		func(late string) {
			c := newCluster(family("c6i"))
			c.Boot = func(n *simulation.Node) simulation.Boot {
				return simulation.Boot{Delay: lo.Ternary(n.Offering.InstanceType == late, 20*time.Second, 0)}
			}
			c.Scale(c.deployment("large", "3/3Gi"), 1)
			c.Scale(c.deployment("small", "1/1Gi"), 1)
			c.until(3*time.Minute, c.AllReady)
			c.run(monday.Add(15 * time.Minute).Sub(c.Now()))
			c.watch(3*time.Hour, func() { c.expectCost(0.255) })
			Expect(len(c.Launched)).To(atMost(3))
		},
		Entry("when the small node is late", "c6i.large"),
		Entry("when the large node is late", "c6i.xlarge"),
	)

	DescribeTable("PACK-9 buys a type that is smaller than predicted only once", func(running int) {
		c := newCluster(family("m6i"))
		small := func(n *simulation.Node) bool { return n.Offering.InstanceType == "m6i.large" }
		c.Boot = func(n *simulation.Node) simulation.Boot {
			return simulation.Boot{Allocatable: lo.Ternary(small(n), corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("6700Mi")}, nil)}
		}
		w := c.deployment("app", "1/6800Mi")
		c.nodes(running, "m6i.2xlarge", 1, w)
		c.Scale(w, 1)
		c.until(5*time.Minute, c.AllReady)
		c.Every(time.Hour, func() { c.Restart(time.Minute) })
		c.run(6 * time.Hour)
		Expect(lo.CountBy(c.Launched, small)).To(atMost(1))
		c.expectCost(0.192)
	},
		Entry("for a pending pod", 0),
		Entry("for a move", 1),
	)
})
