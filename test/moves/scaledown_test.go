package moves_test

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/cleanup"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

var _ = Describe("A ReplicaSet that grows and shrinks", func() {
	const a, b = "us-east-1a", "us-east-1b"
	var c cluster
	var web *simulation.Workload
	var large, small []*simulation.Node
	overZones := shape.Spread(corev1.LabelTopologyZone, shape.Anyway)
	// begin has 15 pods on each large node, both in one zone, and 7 on each small one, in another. No eviction pays.
	begin := func(options ...shape.Option) {
		c = newCluster(only("m6i.2xlarge", "m6i.4xlarge"))
		c.Settings.EvictionCost, web = 100, c.deployment("web", "1/2Gi", options...)
		two := func(instanceType, zone string, pods int) []*simulation.Node {
			return lo.Times(2, func(int) *simulation.Node {
				return c.given(simulation.Given{InstanceType: instanceType, Zone: zone, Pods: slices.Repeat([]*simulation.Workload{web}, pods)})
			})
		}
		large, small = two("m6i.4xlarge", a, 15), two("m6i.2xlarge", b, 7)
	}
	swing := func() {
		stop := c.swing(web, 40, 44)
		c.run(42 * time.Minute)
		stop()
	}
	shrink := func(replicas int) {
		c.Scale(web, replicas)
		c.run(12 * time.Minute)
	}
	on := func(nodes []*simulation.Node) int {
		return lo.CountBy(web.Pods(), func(pod *corev1.Pod) bool {
			return lo.SomeBy(nodes, func(n *simulation.Node) bool { return n.Name == pod.Spec.NodeName })
		})
	}
	costs := func(pods []*corev1.Pod) []string {
		return lo.Compact(lo.FlatMap(pods, func(pod *corev1.Pod, _ int) []string {
			return []string{pod.Annotations[corev1.PodDeletionCost], pod.Annotations[v1alpha1.DeletionCost]}
		}))
	}

	It("empties a small node with no eviction, and keeps a replica in a second zone to the last", func() {
		begin()
		swing()
		shrink(31)
		Expect(lo.CountBy(small, (*simulation.Node).Gone)).To(Equal(1))
		Expect([]int{on(large), on(small)}).To(Equal([]int{30, 1}))
		shrink(2)
		Expect([]int{on(large), on(small)}).To(Equal([]int{1, 1}))
		Expect(c.Evictions).To(BeEmpty())
	})

	It("gives up the pods of an interrupted node first, however large", func() {
		begin()
		swing()
		c.Interrupt(large[0])
		c.run(5 * time.Second)
		c.Scale(web, 29)
		c.run(time.Second)
		Expect([]int{on(large[:1]), on(large[1:]), on(small)}).To(Equal([]int{0, 15, 14}))
	})

	It("evens out the zones that it spreads over", func() {
		begin(overZones)
		swing()
		shrink(14)
		Expect([]int{on(large), on(small)}).To(Equal([]int{7, 7}))
		Expect(lo.CountBy(slices.Concat(large, small), (*simulation.Node).Gone)).To(Equal(2))
	})

	It("is not written to again while it stays as it is, or after a restart", func() {
		begin(overZones)
		swing()
		writes := c.Writes
		c.Restart(time.Minute)
		c.run(time.Hour)
		Expect(costs(web.Pods())).To(HaveLen(2 * 44))
		Expect(c.Writes).To(Equal(writes))
	})

	It("gets no costs while its size is steady", func() {
		begin()
		c.swing(c.deployment("busy", "7/8Gi"), 1, 3)
		c.run(time.Hour)
		Expect(costs(web.Pods())).To(BeEmpty())
	})

	DescribeTable("gets no costs", func(prepare func()) {
		prepare()
		swing()
		Expect(costs(web.Pods())).To(BeEmpty())
	},
		Entry("if it spreads in two ways", func() { begin(overZones, shape.Spread(corev1.LabelHostname, shape.Anyway)) }),
		Entry("in a dry run", func() { begin(); c.Settings.DryRun = true }),
		Entry("while the autoscaler is disabled", func() { begin(); c.Settings.Disabled = true }),
	)

	It("loses ours once a pod has one of the user's own, which stays", func() {
		begin()
		swing()
		web.Pods()[0].Annotations[corev1.PodDeletionCost] = "7"
		c.run(time.Minute)
		Expect(costs(web.Pods())).To(Equal([]string{"7"}))
		delete(web.Pods()[0].Annotations, corev1.PodDeletionCost)
		swing()
		Expect(costs(web.Pods())).To(BeEmpty(), "an app that sets costs only while it is busy is left alone")
	})

	It("loses them when the setting is switched off, or at an uninstall", func() {
		begin()
		swing()
		undone := lo.Map(cleanup.Undo(nil, nil, web.Pods()), func(edit lo.Tuple2[client.Object, client.Object], _ int) *corev1.Pod { return edit.B.(*corev1.Pod) })
		Expect(undone).To(HaveLen(44))
		Expect(costs(undone)).To(BeEmpty())
		c.Settings.OrderScaleDowns = false
		c.run(time.Minute)
		Expect(costs(web.Pods())).To(BeEmpty())
	})
})
