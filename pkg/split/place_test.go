package split_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

func poolOf(capacityTypes ...string) *karpv1.NodePool {
	return shape.NodePool("default", shape.In(shape.CapacityType, capacityTypes...))
}

var both = split.Supply{NodePools: []*karpv1.NodePool{poolOf("spot", "on-demand")}}

func podOf(kind string, options ...shape.Option) *corev1.Pod {
	pod := shape.Pod("web", "1/1Gi", options...)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: lo.Ternary(kind == split.Job, "batch/v1", "apps/v1"), Kind: kind, Name: "web", UID: "web", Controller: new(true)}}
	return pod
}

func zoned(policy corev1.NodeInclusionPolicy) shape.Option {
	return func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: shape.Zone, WhenUnsatisfiable: corev1.DoNotSchedule, NodeAffinityPolicy: lo.EmptyableToPtr(policy)},
		}
	}
}

var _ = Describe("Placing a pod", func() {
	nodes := map[string]map[string]string{
		"spot": {shape.CapacityType: "spot"}, "on-demand": {shape.CapacityType: "on-demand"}, "reserved": {shape.CapacityType: "reserved"},
		"group spot": {"eks.amazonaws.com/capacityType": "SPOT"}, "group on-demand": {"eks.amazonaws.com/capacityType": "ON_DEMAND"}, "unlabelled": {},
	}
	node := func(labels map[string]string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	}
	fits := func(pod *corev1.Pod, labels map[string]string) bool {
		return lo.Must(nodeaffinity.GetRequiredNodeAffinity(pod).Match(node(labels)))
	}
	place := func(pod *corev1.Pod, side split.Side, s split.Supply) *corev1.Pod {
		return split.Place(pod, split.Member{Side: side, Slot: 3}, s, false)
	}

	DescribeTable("pins it to exactly the nodes that count as its side", func(side split.Side, want ...string) {
		pod := place(podOf(split.ReplicaSet), side, split.Supply{NodePools: both.NodePools, NodeGroupSpot: true})
		Expect(lo.Filter(lo.Keys(nodes), func(name string, _ int) bool { return fits(pod, nodes[name]) })).To(ConsistOf(want))
		for _, name := range want {
			Expect(split.SideOf(node(nodes[name]))).To(Equal(side), name)
		}
	},
		Entry("spot", split.Spot, "spot", "group spot"),
		Entry("on-demand", split.OnDemand, "on-demand", "reserved", "group on-demand", "unlabelled"),
	)

	It("keeps each of its own alternatives, and its own deletion cost", func() {
		own := podOf(split.ReplicaSet, shape.NodeTerm(0, shape.Zone, corev1.NodeSelectorOpIn, "a"), shape.NodeTerm(0, shape.Zone, corev1.NodeSelectorOpIn, "b"), shape.Tolerating("kyverno"))
		own.Annotations = map[string]string{corev1.PodDeletionCost: "5"}
		pod := place(own, split.Spot, both)
		for zone, want := range map[string]bool{"a": true, "b": true, "c": false} {
			Expect(fits(pod, map[string]string{shape.Zone: zone, shape.CapacityType: "spot"})).To(Equal(want), zone)
			Expect(fits(pod, map[string]string{shape.Zone: zone, shape.CapacityType: "on-demand"})).To(BeFalse())
		}
		Expect(pod.Annotations).To(HaveKeyWithValue(corev1.PodDeletionCost, "5"))
		Expect(pod.Spec.Tolerations).To(Equal(own.Spec.Tolerations))
	})

	DescribeTable("pins it, with a spread that counts both sides", func(pod *corev1.Pod) {
		pod = place(pod, split.Spot, both)
		Expect(pod.Annotations).To(HaveKeyWithValue(v1alpha1.Placement, split.Pinned))
		Expect(pod.Spec.TopologySpreadConstraints[0].NodeAffinityPolicy).To(HaveValue(Equal(corev1.NodeInclusionPolicyIgnore)))
	},
		Entry("if it selects no nodes", podOf(split.ReplicaSet, zoned(""))),
		Entry("if it says Ignore", podOf(split.ReplicaSet, zoned(corev1.NodeInclusionPolicyIgnore), shape.On(corev1.LabelArchStable, "amd64"))),
	)

	tainted := poolOf("spot")
	tainted.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	DescribeTable("only prefers a side", func(pod *corev1.Pod, side split.Side, s split.Supply) {
		pod = place(pod, side, s)
		Expect(pod.Annotations).To(HaveKeyWithValue(v1alpha1.Placement, split.Preferred))
		Expect(pod.Spec.Affinity.NodeAffinity).To(And(
			HaveField("RequiredDuringSchedulingIgnoredDuringExecution", BeNil()), HaveField("PreferredDuringSchedulingIgnoredDuringExecution", HaveLen(1))))
	},
		Entry("if no NodePool offers spot", podOf(split.ReplicaSet), split.Spot, split.Supply{NodePools: []*karpv1.NodePool{poolOf("on-demand")}}),
		Entry("if no NodePool offers on-demand", podOf(split.ReplicaSet), split.OnDemand, split.Supply{NodePools: []*karpv1.NodePool{poolOf("spot")}}),
		Entry("if the pod does not tolerate the one that does", podOf(split.ReplicaSet), split.Spot, split.Supply{NodePools: []*karpv1.NodePool{tainted}}),
		Entry("if the pod selects another NodePool", podOf(split.ReplicaSet, shape.On(karpv1.NodePoolLabelKey, "other")), split.Spot, both),
		Entry("for a Job's pod on spot", podOf(split.Job), split.Spot, both),
		Entry("for a Job's pod on on-demand", podOf(split.Job), split.OnDemand, both),
		Entry("if a hard spread honours its own selector", podOf(split.ReplicaSet, zoned(""), shape.On(corev1.LabelArchStable, "amd64")), split.Spot, both),
		Entry("if a hard spread says Honor", podOf(split.ReplicaSet, zoned(corev1.NodeInclusionPolicyHonor)), split.OnDemand, both),
		Entry("if the user says so", podOf(split.ReplicaSet), split.Spot, split.Supply{NodePools: both.NodePools, PreferSpot: true}),
	)

	DescribeTable("leaves alone", func(pod *corev1.Pod) { Expect(split.OwnerOf(pod)).To(BeNil()) },
		Entry("a bare pod", shape.Pod("web", "1/1Gi")),
		Entry("a DaemonSet's", podOf("DaemonSet")),
		Entry("one that selects a side", podOf(split.ReplicaSet, shape.On(shape.CapacityType, "spot"))),
		Entry("one that prefers a side", podOf(split.ReplicaSet, shape.NodeTerm(10, "eks.amazonaws.com/capacityType", corev1.NodeSelectorOpIn, "SPOT"))),
		Entry("one that spreads over the sides", podOf(split.ReplicaSet, shape.Spread(shape.CapacityType))),
		Entry("one that opts out", podOf(split.ReplicaSet, func(pod *corev1.Pod) { pod.Annotations = map[string]string{v1alpha1.Distribute: "false"} })),
	)
})
