package moves_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

var _ = Describe("The pod evictor", func() {
	var c cluster
	BeforeEach(func() {
		c = newCluster(only("m6i.2xlarge", "m6i.large"))
		c.pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
		c.Settings.Evictor = &fleet.Evictor{CPU: 0.5, Memory: 0.5, MaxEvictions: 20}
	})
	// sparse is a node at 30%, beside one that has room for its pods.
	sparse := func(options ...shape.Option) *simulation.Node {
		c.nodes(1, "m6i.2xlarge", 2, c.deployment("busy", "2/2Gi"))
		return c.nodes(1, "m6i.2xlarge", 2, c.deployment("web", "1200m/1Gi", options...))[0]
	}

	It("EVICT-1: buys nothing, and evicts each pod once when there is room", func() {
		big := c.deployment("big", "3500m/2Gi")
		c.nodes(1, "m6i.2xlarge", 2, big)
		node := c.nodes(1, "m6i.2xlarge", 2, c.deployment("web", "1200m/1Gi"))[0]
		c.run(6 * time.Hour)
		c.expectUntouched()
		Expect(c.stay(node)).To(Equal(planner.NoPlace))

		c.nodes(1, "m6i.2xlarge", 1, c.deployment("roomy", "4500m/2Gi"))
		c.run(time.Hour)
		Expect(node.Gone()).To(BeTrue())
		Expect(c.Evictions).To(HaveLen(2))
		Expect(c.Launched).To(BeEmpty())
		Expect(c.Events).To(ContainElement(HaveField("Message", ContainSubstring("30% of its CPU and 7% of its memory"))))
		c.expectRest()
	})

	It("EVICT-3: keeps its limit and a PodDisruptionBudget across nodes, and moves no pod twice", func() {
		c.Settings.Evictor.MaxEvictions = 5
		w := c.deployment("web", "500m/1Gi")
		c.nodes(10, "m6i.2xlarge", 3, w)
		c.protect(w, maxUnavailable(2))
		c.run(2 * time.Hour)
		for _, run := range lo.GroupBy(c.Moves, func(m *simulation.Move) time.Time { return m.Started }) {
			Expect(lo.SumBy(run, func(m *simulation.Move) int { return m.Pods })).To(BeNumerically("<=", 5))
		}
		c.expectNoPodMovedTwice()
		c.expectCost(3 * 0.384)
	})

	DescribeTable("EVICT-2, 3: takes no pod from a node that it must not empty", func(reason string, change func(), options ...shape.Option) {
		node := sparse(options...)
		if change != nil {
			change()
		}
		c.run(24 * time.Hour)
		c.expectUntouched()
		Expect(c.stay(node)).To(Equal(reason))
	},
		Entry("with a pod that tolerates every taint", fleet.GaveUp, nil, shape.Option(func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		})),
		Entry("with a do-not-disrupt pod", fleet.DoNotDisrupt, nil, doNotDisrupt),
		Entry("with a system-critical pod", fleet.Spared, nil, shape.Option(func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" })),
		Entry("with an excluded namespace's pod", fleet.Spared, func() { c.Settings.Evictor.Excluded = []string{"default"} }),
		Entry("with more pods than the limit", fleet.EvictionLimit, func() { c.Settings.Evictor.MaxEvictions = 1 }),
		Entry("at the threshold of one resource", fleet.Policy, func() { c.Settings.Evictor.Memory = 0.05 }),
		Entry("while its window is closed", fleet.Window, func() { c.Settings.EvictorWindow = window.Schedule{Restricted: true} }),
		Entry("within consolidateAfter", fleet.Recent, func() { c.Settings.ConsolidateAfter = 1000 * time.Hour }),
		Entry("that would stay when empty", planner.NoSlot, func() {
			c.pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonEmpty}}}
		}),
	)

	It("moves a single replica only if allowed", func() {
		c.nodes(1, "m6i.2xlarge", 2, c.deployment("busy", "2/2Gi"))
		node := c.nodes(1, "m6i.2xlarge", 1, c.deployment("solo", "1/1Gi"))[0]
		c.run(time.Hour)
		Expect(c.stay(node)).To(Equal(fleet.Spared))
		c.Settings.Evictor.SingleReplicas = true
		c.until(time.Hour, node.Gone)
	})
})
