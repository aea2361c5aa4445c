package moves_test

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

// swing scales a workload between two sizes every five minutes, until stop is called.
func (c cluster) swing(w *simulation.Workload, low, high int) (stop func()) {
	stopped := false
	c.Every(5*time.Minute, func() {
		if !stopped {
			c.Scale(w, lo.Ternary(w.Replicas() == high, low, high))
		}
	})
	return func() { stopped = true }
}

var _ = Describe("Under demand that keeps changing", func() {
	// swinging has four full nodes, whose pods would fit on three half of the time.
	swinging := func(types ...string) (c cluster, nodes []*simulation.Node, stop func()) {
		c = newCluster(only(types...))
		web := c.deployment("web", "1/2Gi")
		nodes = c.nodes(4, "m6i.2xlarge", 7, web)
		stop = c.swing(web, 21, 28)
		c.Settings.EvictionCost, c.Settings.DryRun = 0.06, true
		c.run(29 * time.Minute)
		c.Settings.DryRun = false
		return c, nodes, stop
	}

	It("keeps room that is wanted again in minutes, and gives it up once demand is steady", func() {
		c, _, stop := swinging("m6i.2xlarge")
		c.run(2 * time.Hour)
		Expect(len(c.Evictions) + len(c.Launched)).To(BeZero())
		Expect(c.LastSearch.Stays).To(HaveEach(HaveField("Reason", BeElementOf(planner.NoSaving, planner.SavesTooLittle, fleet.Recent))))
		stop()
		c.run(2 * time.Hour)
		c.expectCost(3 * 0.384)
	})

	It("still acts on a price that is much lower", func() {
		c, nodes, _ := swinging("m6i.2xlarge", "m6a.2xlarge")
		c.Reprice(func(o cost.Offering, start float64) float64 {
			return lo.Ternary(o.InstanceType == "m6a.2xlarge", start/4, start)
		})
		c.until(2*time.Hour, func() bool { return allGone(nodes) })
	})

	DescribeTable("takes a saving to outlast a packing only if the new node is better value", func(size, otherType string, evictionCost float64, replaced bool) {
		c := newCluster(only("m6i.4xlarge", "c6a.32xlarge", otherType))
		c.Settings.DryRun, c.Settings.EvictionCost = true, evictionCost
		c.swing(c.deployment("busy", "126/8Gi", doNotDisrupt), 1, 2)
		node := c.nodes(1, "m6i.4xlarge", 1, c.deployment("app", size))[0]
		c.run(time.Hour)
		Expect(c.RunUntil(GinkgoT().Context(), 20*time.Minute, func() bool {
			return lo.SomeBy(c.LastSearch.Moves, func(m fleet.Move) bool { return slices.Contains(m.Sources, node.Name) })
		})).To(Equal(replaced))
	},
		Entry("as large, for a tenth less", "15/40Gi", "m6a.4xlarge", 0.04, true),
		Entry("half as large, for half as much", "7/24Gi", "m6i.2xlarge", 0.25, false),
	)

	It("still moves to a NodePool that is much cheaper", func() {
		c, nodes, _ := swinging("m6i.2xlarge")
		c.Settings.EvictionCost = 0.04
		c.AddPool(planner.Pool{NodePool: shape.NodePool("spot", only("m6i.2xlarge"), spot), InstanceTypes: savedTypes(GinkgoT())})
		c.until(time.Hour, func() bool { return allGone(nodes) })
	})

	It("still packs nodes that stay half empty", func() {
		c := newCluster(only("m6i.2xlarge"))
		c.Settings.EvictionCost = 0.02
		steady := c.deployment("steady", "250m/512Mi")
		nodes := c.nodes(4, "m6i.2xlarge", 30, steady)
		c.swing(c.deployment("busy", "7/8Gi"), 1, 3)
		c.run(time.Hour)
		c.Scale(steady, 60)
		c.run(10 * time.Minute)
		Expect(c.evicting()).To(BeFalse(), "the saving of half an hour does not pay")
		c.until(2*time.Hour, func() bool { return lo.CountBy(nodes, (*simulation.Node).Gone) == 2 })
	})

	It("does not trade a small node for a smaller one", func() {
		replaced := func(churn bool) bool {
			c := newCluster(only("m6i.large", "m6i.xlarge", "m6i.8xlarge"))
			busy := c.deployment("busy", "15/8Gi")
			c.nodes(4, "m6i.8xlarge", 2, busy)
			c.Settings.DryRun = true
			if churn {
				c.swing(busy, 7, 8)
			}
			node := c.given(simulation.Given{InstanceType: "m6i.xlarge", Zone: "us-east-1b", Pods: []*simulation.Workload{c.deployment("lone", "1500m/2Gi", shape.On(corev1.LabelTopologyZone, "us-east-1b"))}})
			c.run(time.Hour)
			return lo.SomeBy(c.LastSearch.Moves, func(m fleet.Move) bool { return slices.Contains(m.Sources, node.Name) })
		}
		Expect([]bool{replaced(false), replaced(true)}).To(Equal([]bool{true, false}))
	})

	It("buys no node that would be most of the cluster", func() {
		largest := func(churn bool) string {
			c := newCluster(only("m6i.8xlarge", "m6a.32xlarge"))
			if churn {
				c.swing(c.deployment("busy", "1/2Gi"), 5, 20)
			}
			c.run(time.Hour)
			c.Scale(c.deployment("batch", "15/30Gi"), 8)
			c.until(5*time.Minute, c.AllReady)
			return lo.MaxBy(c.Launched, func(a, b *simulation.Node) bool { return a.Price > b.Price }).Offering.InstanceType
		}
		Expect([]string{largest(false), largest(true)}).To(Equal([]string{"m6a.32xlarge", "m6i.8xlarge"}))
	})

	It("takes neither one rise and one fall nor a move's evictions for churn", func() {
		c := newCluster(only("m6i.2xlarge"))
		c.Settings.EvictionCost = 0.06
		web := c.deployment("web", "1/2Gi")
		nodes := c.nodes(3, "m6i.2xlarge", 7, web)
		c.run(10 * time.Minute)
		c.Scale(web, 28)
		for _, n := range nodes {
			c.Drift(n)
			c.run(10 * time.Minute)
		}
		c.Scale(web, 21)
		c.run(5 * time.Minute)
		c.expectCost(3 * 0.384)
	})
})
