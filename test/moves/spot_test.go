package moves_test

import (
	"context"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

var (
	eitherType  = shape.In(shape.CapacityType, karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand)
	fourXlarges = only("m6i.xlarge", "m6a.xlarge", "m7i.xlarge", "r6a.xlarge")
)

func grace(seconds int64) shape.Option {
	return func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = &seconds }
}

func (c cluster) spotNode(instanceType, zone string, pods ...*simulation.Workload) *simulation.Node {
	GinkgoHelper()
	return c.given(simulation.Given{InstanceType: instanceType, Zone: "us-east-" + zone, CapacityType: karpv1.CapacityTypeSpot, Pods: pods})
}

// xlarges is spot nodes that are as cheap as can be, with one pod each.
func xlarges(count int) (cluster, []*simulation.Node) {
	c := newCluster(fourXlarges, spot)
	c.Settings.SpotToSpot = false
	w := c.deployment("web", "3/6Gi")
	return c, lo.Times(count, func(int) *simulation.Node { return c.spotNode("m6i.xlarge", "1d", w) })
}

func (c cluster) evictedAt(since time.Time) []time.Duration {
	return lo.Map(c.Evictions, func(e simulation.Eviction, _ int) time.Duration { return e.At.Sub(since) })
}

func (c cluster) requested() []cost.Offering {
	return lo.FlatMap(c.Fleets, func(f simulation.Fleet, _ int) []cost.Offering { return f.Offerings })
}

func offerings(nodes []*simulation.Node) []cost.Offering {
	return lo.Map(nodes, func(n *simulation.Node, _ int) cost.Offering { return n.Offering })
}

var _ = Describe("An interruption notice", func() {
	fullNode := func() (cluster, *simulation.Node) {
		c := newCluster(family("m6i"), spot)
		return c, c.spotNode("m6i.2xlarge", "1a", slices.Repeat([]*simulation.Workload{c.deployment("web", "1/2Gi")}, 7)...)
	}

	It("SPOT-1 buys room at once, in another pool, and evicts only when it is Ready", func() {
		c, n := fullNode()
		c.Interrupt(n)
		c.run(5 * time.Second)
		Expect(n.Tainted(karpv1.DisruptedTaintKey)).To(BeTrue())
		Expect(c.requested()).To(And(Not(BeEmpty()), Not(ContainElement(n.Offering))))
		c.run(2 * time.Minute)
		Expect(c.Evictions).To(And(HaveLen(7), HaveEach(HaveField("At", BeTemporally(">=", c.Launched[0].ReadyAt)))))
		Expect(c.Unavailable).To(BeZero(), "each successor is Ready before its pod goes")
		Expect(c.Killed).To(BeZero())
		c.expectRest()
	})

	DescribeTable("evicts first where a surge is not wanted or could not work", func(options ...shape.Option) {
		c := newCluster(family("m6i"), spot)
		c.Settings.SurgeReplicas = len(options) > 0
		w := c.deployment("web", "1/2Gi", options...)
		c.spotNode("m6i.large", "1b", w)
		c.spotNode("m6i.large", "1d", w)
		c.Interrupt(c.spotNode("m6i.large", "1a", w))
		c.run(100 * time.Second)
		Expect(c.Unavailable).To(BeNumerically("~", 12*time.Second, 2*time.Second), "the pod is away only for as long as it takes to stop and start")
		Expect(c.Launched).To(HaveLen(1))
	},
		Entry("with the setting off"),
		Entry("with the pod's annotation", annotated("cluster-orch.io/surge", "false")),
		Entry("with one pod in each zone", shape.Apart(shape.Zone, "web", 0)),
	)

	It("SPOT-1 leaves each pod its grace period when the replacement never comes", func() {
		c, n := fullNode()
		c.Boot = func(*simulation.Node) simulation.Boot { return simulation.Boot{NeverRegisters: true} }
		start := c.Now()
		c.Interrupt(n)
		c.run(2 * time.Minute)
		Expect(c.evictedAt(start)).To(And(HaveLen(7), HaveEach(BeNumerically("~", 85*time.Second, 5*time.Second))))
		Expect(c.Launched).To(HaveLen(1), "the pending pods wait for the node that was bought for them")
	})

	Describe("on pods that may not be evicted", func() {
		var c cluster
		var start time.Time
		BeforeEach(func() {
			c = newCluster(family("m6i"), spot)
			quick, slow, pinned := c.deployment("quick", "1/2Gi", grace(60)), c.deployment("slow", "1/2Gi", grace(150)), c.deployment("pinned", "1/2Gi", doNotDisrupt)
			c.protect(quick, maxUnavailable(0))
			c.protect(slow, maxUnavailable(0))
			start = c.Now()
			c.Interrupt(c.spotNode("m6i.xlarge", "1a", quick, slow, pinned))
		})

		It("SPOT-2 stops each at its last moment, if that is switched on", func() {
			c.Settings.DeleteBlocked = true
			c.run(3 * time.Minute)
			Expect(c.evictedAt(start)).To(HaveExactElements(
				BeNumerically("<=", 5*time.Second), BeNumerically("~", 53*time.Second, 7*time.Second), BeNumerically("~", 85*time.Second, 5*time.Second)))
			Expect(c.Killed).To(BeZero())
			c.expectRest()
		})

		It("leaves them alone by default, with room ready for their successors", func() {
			c.pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("0s")
			c.run(3 * time.Minute)
			Expect(c.Evictions).To(BeEmpty())
			Expect(c.Launched).To(HaveLen(1))
			c.expectRest()
		})
	})

	It("does not end a do-not-disrupt pod early that tolerates the taint", func() {
		c := newCluster(family("m6i"), spot)
		n := c.spotNode("m6i.large", "1a", c.deployment("pinned", "1/2Gi", doNotDisrupt, shape.Tolerating("")))
		c.Interrupt(n)
		c.run(119 * time.Second)
		Expect(n.TerminatedAt).To(BeZero())
	})

	It("does not count on a node that has been starting for minutes", func() {
		c := newCluster(only("m6i.2xlarge"), spot)
		n := c.spotNode("m6i.2xlarge", "1a", c.deployment("web", "1/2Gi"))
		c.Boot = func(*simulation.Node) simulation.Boot { return simulation.Boot{NeverRegisters: true} }
		c.Scale(c.deployment("cache", "1/2Gi", shape.On(shape.Zone, "us-east-1b")), 1)
		c.run(8 * time.Minute)
		Expect(c.Launched).To(HaveLen(1))
		c.Boot = nil
		c.Interrupt(n)
		c.until(time.Minute, c.evicting)
	})

	It("moves the pods of a PodDisruptionBudget one after another", func() {
		c := newCluster(family("m6i"), spot)
		w := c.Add(simulation.StatefulSet, shape.Pod("db", "1/2Gi"), 0)
		c.protect(w, maxUnavailable(1))
		c.Interrupt(c.spotNode("m6i.xlarge", "1a", w, w, w))
		c.run(3 * time.Minute)
		Expect(w.LeastReady).To(Equal(2))
		Expect(c.Killed + c.Refusals).To(BeZero())
		c.expectRest()
	})

	It("lets a Deployment go whose PodDisruptionBudget wants every replica, without breaking it", func() {
		c := newCluster(family("m6i"), spot)
		w := c.deployment("web", "1/2Gi")
		c.protect(w, maxUnavailable(0))
		c.Interrupt(c.spotNode("m6i.xlarge", "1a", w, w, w))
		c.run(90 * time.Second)
		Expect(c.Evictions).To(HaveLen(3))
		Expect(w.LeastReady).To(Equal(3))
		c.expectRest()
	})

	It("starts a single replica's successor first, where that is on", func() {
		c := newCluster(family("m6i"), spot)
		c.Settings.Surge = true
		c.Interrupt(c.spotNode("m6i.large", "1a", c.deployment("only", "1/2Gi")))
		c.run(3 * time.Minute)
		Expect(c.Evictions).To(HaveLen(1))
		Expect(c.Unavailable).To(BeZero())
		c.expectRest()
	})

	It("uses free room without waiting, and buys only for the rest", func() {
		c := newCluster(family("m6i"), spot)
		small, large := c.deployment("small", "1/2Gi"), c.deployment("large", "3/6Gi")
		c.spotNode("m6i.large", "1b", c.deployment("resident", "100m/1Gi", doNotDisrupt))
		start := c.Now()
		c.Interrupt(c.spotNode("m6i.2xlarge", "1a", small, large))
		c.run(3 * time.Minute)
		Expect(c.evictedAt(start)).To(HaveExactElements(BeNumerically("<", 2*time.Second), BeNumerically(">", 45*time.Second)))
		Expect(offerings(c.Launched)).To(ConsistOf(HaveField("InstanceType", "m6i.xlarge")))
	})

	It("falls back to on-demand in time when spot is sold out", func() {
		c := newCluster(family("m6i"), eitherType)
		c.SoldOut = isSpot
		w := c.deployment("web", "1/2Gi")
		c.Interrupt(c.spotNode("m6i.xlarge", "1a", w, w, w))
		c.run(3 * time.Minute)
		Expect(c.Unavailable).To(BeNumerically("<=", 3*11*time.Second))
		Expect(c.Launched).To(HaveEach(Satisfy(isFallback)))
		c.expectRest()
	})

	It("WINDOW-4 is served while the window is closed, the budget is zero and the autoscaler is paused", func() {
		c, n := fullNode()
		c.budget(0)
		c.Settings.Disabled, c.Settings.ConsolidationWindow, c.Settings.DriftWindow = true, window.Schedule{Restricted: true}, window.Schedule{Restricted: true}
		c.Interrupt(n)
		c.run(3 * time.Minute)
		Expect(c.Evictions).To(HaveLen(7))
		Expect(c.Killed).To(BeZero())
		c.expectRest()
	})

	It("SPOT-6 plans a wave together, whatever the budget", func() {
		c, nodes := xlarges(20)
		c.budget(1)
		for _, n := range slices.Concat(nodes[:10], nodes[:10]) {
			c.Interrupt(n)
		}
		c.run(10 * time.Second)
		Expect(c.Launched).To(HaveLen(10))
		c.run(110 * time.Second)
		Expect(c.Launched).To(HaveLen(10))
		Expect(c.Killed).To(BeZero())
		Expect(c.AllReady()).To(BeTrue())
	})

	It("loses no pod and leaves nothing behind among moves, further notices and restarts", func() {
		for seed := range uint64(6) {
			s := newSimulation(seed, monday)
			in := shape.Generate("services", 120, seed, savedTypes(GinkgoT()))
			in.Pools = []planner.Pool{{NodePool: shape.GeneralPool("default", "spot"), InstanceTypes: savedTypes(GinkgoT())}}
			in.Pools[0].NodePool.Annotations["cluster-orch.io/max-node-cpu"] = "16"
			workloads := s.Load(in)
			s.Run(context.Background(), 3*time.Minute)
			for _, w := range workloads[:len(workloads)/2] {
				s.Scale(w, w.Replicas()/2)
			}
			for round := range 6 {
				nodes := lo.Filter(s.Nodes(), func(n *simulation.Node, _ int) bool { return !n.LaunchedAt.IsZero() })
				s.Interrupt(nodes[(int(seed)+7*round)%len(nodes)])
				s.Interrupt(nodes[len(nodes)-1-round%2*(len(nodes)-1)])
				if round%3 == 2 {
					s.Restart(5 * time.Second)
				}
				s.Run(context.Background(), 35*time.Second)
			}
			Expect(s.Settle(context.Background(), 5*time.Minute, 3*time.Hour)).To(BeTrue())
			Expect(slices.Concat(s.Violations, s.Leftovers())).To(BeEmpty(), "seed %d", seed)
			Expect(s.Killed).To(BeZero(), "seed %d", seed)
			Expect(s.AllReady()).To(BeTrue())
		}
	})

	It("SPOT-5 bars a pool that is hit three times for half an hour, across a restart", func() {
		c, nodes := xlarges(3)
		for _, n := range nodes {
			c.Interrupt(n)
			c.run(4 * time.Minute)
		}
		c.Restart(time.Second)
		c.Settings.RiskWeight = 0
		late := c.deployment("late", "3/6Gi", shape.On(shape.Type, "m6i.xlarge"))
		c.Fleets = nil
		c.watch(25*time.Minute, func() { c.Scale(late, int(c.Now().Sub(monday).Minutes())/5) })
		Expect(c.requested()).To(And(Not(BeEmpty()), Not(ContainElement(nodes[0].Offering))))
	})

	DescribeTable("SPOT-5 when every spot pool is barred", func(allowed shape.Requirement, want string) {
		c := newCluster(only("m6i.xlarge"), shape.In(shape.Zone, "us-east-1d"), allowed)
		c.Interrupt(c.spotNode("m6i.xlarge", "1d", c.deployment("web", "3/6Gi")))
		c.run(2 * time.Minute)
		Expect(offerings(c.Launched)).To(ConsistOf(HaveField("CapacityType", want)))
		Expect(c.Killed).To(BeZero())
	},
		Entry("buys on-demand", eitherType, karpv1.CapacityTypeOnDemand),
		Entry("buys from the barred pool rather than leave the pod pending", spot, karpv1.CapacityTypeSpot),
	)
})

var _ = Describe("A rebalance recommendation", func() {
	var c cluster
	var warned []*simulation.Node
	BeforeEach(func() {
		var nodes []*simulation.Node
		c, nodes = xlarges(10)
		c.budget(2)
		for warned = nodes[:6]; len(nodes) > 4; nodes = nodes[1:] {
			c.Rebalance(nodes[0])
		}
	})

	It("SPOT-3 replaces the nodes from other pools, within the budget, and does not loop", func() {
		c.until(20*time.Minute, func() bool { Expect(c.Draining()).To(atMost(2)); return allGone(warned) })
		Expect(offerings(c.Launched)).To(And(HaveLen(6), Not(ContainElement(warned[0].Offering))))
		c.watch(time.Hour, func() { lo.ForEach(c.Launched, func(n *simulation.Node, _ int) { c.Rebalance(n) }) })
		Expect(len(c.Launched)).To(atMost(12))
		c.expectRest()
	})

	It("SPOT-3 does nothing when handling is off", func() {
		c.Settings.Rebalance = false
		c.run(time.Hour)
		c.expectUntouched()
	})

	It("does nothing when there is no safer spot pool", func() {
		c.pool.Spec.Template.Spec.Requirements = []shape.Requirement{only("m6i.xlarge"), shape.In(shape.Zone, "us-east-1d"), eitherType}
		c.run(30 * time.Minute)
		c.expectUntouched()
		Expect(c.stay(warned[0])).To(Equal(planner.NoSpot))
	})
})

var _ = Describe("Scheduled maintenance", func() {
	It("replaces nodes within the budget while there is time, and whatever the budget once there is none", func() {
		c := newCluster(only("m6i.xlarge"))
		c.budget(0)
		nodes := c.nodes(3, "m6i.xlarge", 1, c.deployment("web", "3/6Gi"))
		c.Maintain(nodes[0], time.Hour)
		c.Maintain(nodes[1], 48*time.Hour)
		c.run(40 * time.Minute)
		c.expectUntouched()
		c.until(10*time.Minute, nodes[0].Gone)
		c.budget(1)
		c.until(10*time.Minute, nodes[1].Gone)
		Expect(c.Moves).To(ConsistOf(HaveField("Reason", fleet.Maintenance)))
		Expect(c.Killed).To(BeZero())
	})
})

var _ = DescribeTable("SPOT-4 No pool holds more than a third", func(apart time.Duration) {
	c := newCluster(fourXlarges, spot, shape.In(shape.Zone, "us-east-1a"))
	w := c.deployment("web", "3/6Gi")
	for n := range 12 {
		if c.Scale(w, n+1); apart > 0 {
			c.run(apart)
		}
	}
	for _, d := range []time.Duration{2 * time.Minute, 6 * time.Hour} {
		c.run(d)
		Expect(lo.CountValues(offerings(c.Nodes()))).To(HaveEach(atMost(4)))
		c.expectCost(1.0848)
	}
},
	Entry("when pods arrive together", time.Duration(0)),
	Entry("when they arrive a minute apart", time.Minute),
)
