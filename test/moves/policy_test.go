package moves_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

const (
	whenEmpty     = karpv1.ConsolidationPolicyWhenEmpty
	balanced      = karpv1.ConsolidationPolicyBalanced
	underutilized = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized
)

var _ = Describe("A NodePool's policy", func() {
	DescribeTable("removes only empty nodes when the stricter of its own and the cluster's is WhenEmpty",
		func(own, clusterWide karpv1.ConsolidationPolicy) {
			c := oversized()
			c.pool.Spec.Disruption.ConsolidationPolicy, c.Settings.Policy = own, clusterWide
			c.given(simulation.Given{InstanceType: "m6i.large"})
			c.run(time.Hour)
			Expect(c.Evictions).To(BeEmpty())
			Expect(lo.Map(c.Nodes(), func(n *simulation.Node, _ int) string { return c.stay(n) })).To(ConsistOf(fleet.Policy))
			Expect(c.pool.Spec.Disruption.ConsolidationPolicy).To(Equal(own))
		},
		Entry("its own", whenEmpty, karpv1.ConsolidationPolicy("")),
		Entry("its own, against a looser one", whenEmpty, underutilized),
		Entry("its own, against Balanced", whenEmpty, balanced),
		Entry("the cluster's", underutilized, whenEmpty),
	)

	It("refuses under Balanced a move that disturbs much and saves little", func() {
		c, _, n := tenPercentDearer()
		c.pool.Spec.Disruption.ConsolidationPolicy = balanced
		c.run(time.Hour)
		c.expectUntouched()
		Expect(c.LastSearch.Stays[n.Name].Message).To(ContainSubstring("Balanced"))
	})

	It("makes under Balanced a move that saves much", func() {
		c := newCluster(family("m6i"))
		c.pool.Spec.Disruption.ConsolidationPolicy = balanced
		c.nodes(1, "m6i.8xlarge", 3, c.deployment("web", "1/2Gi"))
		c.run(15 * time.Minute)
		c.expectCost(0.192)
	})

	DescribeTable("waits for the longer consolidateAfter, from the last change of a node's pods",
		func(own string, clusterWide time.Duration) {
			c := newCluster(family("m6i"))
			c.pool.Spec.Disruption.ConsolidateAfter, c.Settings.ConsolidateAfter = karpv1.MustParseNillableDuration(own), clusterWide
			w := c.deployment("web", "1/2Gi")
			n := c.nodes(1, "m6i.8xlarge", 16, w)[0]
			c.run(20 * time.Minute)
			c.Scale(w, 15)
			c.run(30*time.Minute - time.Second)
			c.expectUntouched()
			Expect(c.stay(n)).To(Equal(fleet.Recent))
			c.until(10*time.Minute, n.Gone)
		},
		Entry("its own", "30m", time.Minute),
		Entry("the cluster's", "1m", 30*time.Minute),
	)

	It("keeps even an empty node under consolidateAfter Never, whatever the cluster says", func() {
		c := newCluster(family("m6i"))
		c.pool.Spec.Disruption.ConsolidateAfter, c.Settings.ConsolidateAfter = karpv1.MustParseNillableDuration("Never"), time.Minute
		c.given(simulation.Given{InstanceType: "m6i.large"})
		c.run(time.Hour)
		c.expectUntouched()
	})

	DescribeTable("drains as many nodes at once as the smaller budget allows",
		func(own, clusterWide, want int) {
			c, nodes := full(monday, 6)
			c.budget(own)
			c.Settings.Budgets = budgetOf(clusterWide)
			lo.ForEach(nodes, func(n *simulation.Node, _ int) { c.Drift(n) })
			Expect(c.mostDraining(time.Hour)).To(Equal(want))
			Expect(allGone(nodes)).To(Equal(want > 0))
		},
		Entry("its own", 2, 5, 2),
		Entry("the cluster's", 5, 3, 3),
		Entry("none", 0, 5, 0),
	)

	It("follows a budget's schedule and reasons", func() {
		c := oversized()
		c.pool.Spec.Disruption.Budgets = []karpv1.Budget{{
			Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonUnderutilized}, Schedule: new("0 12 * * *"), Duration: &metav1.Duration{Duration: 2 * time.Hour},
		}}
		empty := c.given(simulation.Given{InstanceType: "m6i.large"})
		c.run(2*time.Hour - time.Second)
		Expect(empty.Gone()).To(BeTrue())
		Expect(c.Evictions).To(BeEmpty())
		Expect(c.stay(c.Nodes()[0])).To(Equal(planner.NoSlot))
		c.run(15 * time.Minute)
		c.expectCost(0.864)
	})

	DescribeTable("launches up to the limit that applies",
		func(own, clusterWide string, want int) {
			cpus := func(limit string) karpv1.Limits {
				return lo.Ternary(limit == "", nil, karpv1.Limits{corev1.ResourceCPU: resource.MustParse("0" + limit)})
			}
			c := newCluster(only("m6i.2xlarge"))
			c.pool.Spec.Limits, c.Settings.Limits = cpus(own), cpus(clusterWide)
			c.Scale(c.deployment("app", "7/16Gi"), 6)
			c.run(3 * time.Minute)
			Expect(c.Launched).To(HaveLen(want))
		},
		Entry("the cluster's, if it has none", "", "24", 3),
		Entry("its own, against a looser one", "16", "32", 2),
	)
})

var _ = Describe("A node", func() {
	DescribeTable("stays for one of its pods",
		func(kind simulation.Kind, reason string, options ...shape.Option) {
			c := oversized()
			w := c.Add(kind, shape.Pod("odd", "100m/1Gi", options...), 0)
			w.RunTime = 24 * time.Hour
			c.AddPod(w, c.Nodes()[0])
			c.run(time.Hour)
			c.expectUntouched()
			Expect(c.LastSearch.Stays).To(HaveEach(And(HaveField("Reason", reason), HaveField("Message", ContainSubstring("default/odd")))))
		},
		Entry("with no controller", simulation.Bare, fleet.Unreplaceable),
		Entry("of a Job", simulation.Job, fleet.Unreplaceable),
		Entry("marked do-not-disrupt", simulation.Deployment, fleet.DoNotDisrupt, doNotDisrupt),
	)

	It("goes once a do-not-disrupt with a duration has run out", func() {
		c, _, n := tenPercentDearer(annotated(karpv1.DoNotDisruptAnnotationKey, "1h"))
		c.run(time.Hour - time.Second)
		c.expectUntouched()
		c.until(15*time.Minute, n.Gone)
	})

	It("is kept empty for a capacity buffer, until the buffer goes", func() {
		c := newCluster(family("m6i"))
		buffer := c.Add(simulation.Buffer, shape.Pod("spare", "7/16Gi"), 2)
		c.run(time.Hour)
		Expect(c.Launched).To(HaveEach(HaveField("Gone()", false)))
		c.expectCost(0.768)
		c.Scale(buffer, 0)
		c.run(10 * time.Minute)
		c.expectCost(0)
	})

	It("is shrunk no further than its capacity buffer allows, and only once", func() {
		c := oversized()
		c.Add(simulation.Buffer, shape.Pod("spare", "1/2Gi"), 4)
		c.run(3 * time.Hour)
		Expect(lo.SumBy(c.Nodes(), func(n *simulation.Node) int64 { return n.Object.Status.Allocatable.Cpu().MilliValue() / 1000 })).To(BeNumerically(">=", 20))
		c.expectCost(1.152)
		c.expectNoPodMovedTwice()
	})
})

var _ = Describe("A disabled autoscaler", func() {
	It("launches for pending pods, and removes nothing", func() {
		c := oversized()
		c.Settings.Disabled, c.Settings.MaxAge = true, time.Minute
		c.Drift(c.Nodes()[0])
		empty := c.given(simulation.Given{InstanceType: "m6i.large"})
		c.Scale(c.deployment("new", "30/16Gi"), 1)
		c.run(time.Hour)
		Expect(c.Launched).To(HaveLen(1))
		Expect(c.Moves).To(BeEmpty())
		Expect(c.stay(empty)).To(Equal(fleet.Disabled))
		c.expectRest()
	})

	It("calls off a move that is under way, and takes it up again when enabled", func() {
		c := oversized()
		c.until(15*time.Minute, c.moving)
		c.Settings.Disabled = true
		c.run(10 * time.Minute)
		Expect(c.Evictions).To(BeEmpty())
		c.expectCost(1.536)
		c.Settings.Disabled = false
		c.run(15 * time.Minute)
		c.expectCost(0.864)
	})
})
