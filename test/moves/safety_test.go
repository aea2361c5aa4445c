package moves_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

var _ = Describe("Safety", func() {
	DescribeTable("SAFE-2 finishes the job after a crash",
		func(kind simulation.Write, count int) {
			c := threeForTwo()
			c.BeforeWrite = func(next simulation.Write) {
				if count == 0 && c.Restarts == 0 {
					c.Restart(30 * time.Second)
				} else if next == kind {
					count--
				}
			}
			c.run(20 * time.Minute)
			Expect(c.Restarts).To(Equal(1))
			c.expectCost(9.6768)
			Expect(c.PeakInstances).To(atMost(7))
		},
		Entry("after the first record", simulation.PatchClaim, 1),
		Entry("after the first taint", simulation.PatchNode, 1),
		Entry("after the last taint", simulation.PatchNode, 3),
		Entry("after the first launch", simulation.CreateClaim, 1),
		Entry("after the last launch", simulation.CreateClaim, 2),
		Entry("after the first eviction", simulation.Evict, 1),
		Entry("after the first deletion", simulation.DeleteClaim, 1),
	)

	Describe("six replicas on nodes that are wanted for their price, drift and age", func() {
		var c cluster
		var w *simulation.Workload
		var nodes []*simulation.Node
		BeforeEach(func() {
			c = newCluster(family("m6i"))
			c.budget(1)
			c.Settings.MaxAge = 24 * time.Hour
			w = c.deployment("app", "1/2Gi", shape.Apart(shape.Host, "app", 0))
			nodes = lo.Times(6, func(i int) *simulation.Node {
				return c.given(simulation.Given{InstanceType: "m6i.2xlarge", Age: time.Duration(i) * 7 * time.Hour, Pods: []*simulation.Workload{w}})
			})
			c.Drift(nodes[0])
			c.Drift(nodes[1])
		})

		It("SAFE-3 go one at a time", func() {
			c.protect(w, maxUnavailable(1))
			Expect(c.mostDraining(time.Hour)).To(Equal(1))
			Expect(w.LeastReady).To(Equal(5))
			Expect(lo.Uniq(lo.Map(c.Moves, func(m *simulation.Move, _ int) fleet.Reason { return m.Reason }))).To(ConsistOf(fleet.Drifted, fleet.Aged, fleet.Underutilized))
			c.expectCost(6 * 0.096)
		})

		It("SAFE-3 get no replacement while their PodDisruptionBudget allows nothing", func() {
			c.protect(w, maxUnavailable(0))
			c.run(time.Hour)
			c.expectUntouched()
			Expect(c.LastSearch.Stays).To(And(HaveLen(6), HaveEach(HaveField("Message", ContainSubstring("PodDisruptionBudget default/app-pdb")))))
		})
	})

	DescribeTable("SAFE-4 gives way to a do-not-disrupt pod that binds just before the taint",
		func(replicas int, consolidateAfter string) {
			c := newCluster(family("m6i"))
			c.pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration(consolidateAfter)
			n := c.nodes(1, "m6i.8xlarge", replicas, c.deployment("web", "1/2Gi"))[0]
			if consolidateAfter == "Never" {
				c.Drift(n)
			}
			job := c.Add(simulation.Job, shape.Pod("job", "1/1Gi", doNotDisrupt), 0)
			job.RunTime = 30 * time.Minute
			c.BeforeWrite = func(next simulation.Write) {
				if next == simulation.PatchNode {
					c.AddPod(job, n)
					c.BeforeWrite = nil
				}
			}
			c.until(15*time.Minute, c.moving)
			c.run(time.Minute)
			Expect(n.Tainted(karpv1.DisruptedTaintKey)).To(BeFalse())
			c.run(9 * time.Minute)
			Expect(c.Nodes()).To(HaveLen(1))
			c.until(time.Hour, func() bool { return job.Replicas() == 0 })
			Expect(c.Evictions).To(BeEmpty())
		},
		Entry("on an empty node", 0, "1m"),
		Entry("on a node with pods", 16, "1m"),
		Entry("on a drifted node", 16, "Never"),
	)

	It("removes replacements that are Ready but no longer needed, even where empty nodes are kept", func() {
		c := newCluster(family("m6i"))
		c.pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("Never")
		n := c.nodes(1, "m6i.8xlarge", 16, c.deployment("web", "1/2Gi"))[0]
		c.Drift(n)
		c.until(time.Minute, c.moving)
		c.Restart(2 * time.Minute)
		c.AddPod(c.deployment("late", "1/1Gi", doNotDisrupt), n)
		c.run(10 * time.Minute)
		Expect(c.Launched).To(HaveEach(HaveField("Gone()", true)))
		c.expectRest()
	})

	It("SAFE-5 leaves foreign nodes alone, and uses their room", func() {
		c := newCluster(family("m6i"))
		c.Settings.MaxAge = 6 * time.Hour
		w := c.deployment("app", "1/2Gi")
		foreign := lo.Times(3, func(int) *simulation.Node {
			return c.given(simulation.Given{InstanceType: "m6i.2xlarge", Foreign: true, Pods: []*simulation.Workload{w}})
		})
		c.Scale(w, 12)
		c.run(10 * time.Minute)
		Expect(c.Launched).To(BeEmpty())
		c.nodes(3, "m6i.4xlarge", 8, w)
		c.run(25 * time.Hour)
		Expect(c.Evictions).To(HaveEach(HaveField("Node.Claim", Not(BeNil()))))
		Expect(foreign).To(HaveEach(And(HaveField("Gone()", false), HaveField("Object.Spec.Taints", BeEmpty()))))
		c.expectRest()
	})

	DescribeTable("SAFE-6 evicts nothing for a replacement that never works",
		func(boot simulation.Boot) {
			c := oversized()
			c.pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "example.com/starting", Effect: corev1.TaintEffectNoSchedule}}
			c.Boot = func(*simulation.Node) simulation.Boot { return boot }
			c.run(2 * time.Hour)
			Expect(c.Evictions).To(BeEmpty())
			Expect(len(c.Launched)).To(And(BeNumerically(">", 0), atMost(12)))
			for _, n := range c.Launched {
				Expect(lo.CoalesceOrEmpty(n.TerminatedAt, c.Now())).To(BeTemporally("<=", n.LaunchedAt.Add(20*time.Minute)))
			}
		},
		Entry("because it never registers", simulation.Boot{NeverRegisters: true}),
		Entry("because it keeps a startup taint", simulation.Boot{KeepsStartupTaints: true}),
	)

	It("SAFE-7 reports a move in a dry run, and makes the same one afterwards", func() {
		c, crowd, pair := pairInCrowd()
		c.Settings.DryRun = true
		metav1.SetMetaDataAnnotation(&crowd[0].Object.ObjectMeta, karpv1.DoNotDisruptAnnotationKey, "true")
		c.run(time.Hour)
		c.expectUntouched()
		Expect(c.LastSearch.Moves).To(HaveLen(1))
		proposed := c.LastSearch.Moves[0]
		Expect(proposed.Sources).To(ConsistOf(pair[0].Name, pair[1].Name))
		Expect(c.Events).To(ContainElement(And(HaveField("Reason", "MoveProposed"), HaveField("Message", ContainSubstring("saving $0.2244/h")))))
		Expect(c.LastSearch.Stays).To(And(HaveLen(20), HaveEach(HaveField("Message", Not(BeEmpty())))))
		Expect(c.stay(crowd[0])).To(Equal(fleet.DoNotDisrupt))

		c.Settings.DryRun = false
		c.run(15 * time.Minute)
		Expect(c.Moves).To(HaveLen(1))
		Expect(c.Moves[0].String()).To(Equal(proposed.String()))
		Expect(c.Moves[0].AsPlanned()).To(BeTrue())
	})

	It("stops a move whose pods have lost their room", func() {
		c := newCluster(only("m6i.2xlarge"))
		w := c.deployment("app", "1/2Gi")
		c.protect(w, maxUnavailable(1))
		c.nodes(2, "m6i.2xlarge", 3, w)
		c.until(15*time.Minute, c.evicting)
		c.run(time.Second)
		c.Scale(c.deployment("newcomer", "3/2Gi"), 1)
		c.run(15 * time.Minute)
		Expect(c.Launched).To(BeEmpty())
		Expect(c.Evictions).To(HaveLen(1))
		c.expectRest()
	})
})
