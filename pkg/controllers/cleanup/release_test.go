package cleanup_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/cleanup"
)

func TestCleanup(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Cleanup")
}

func parse[T any](text string) (objects []*T) {
	Expect(yaml.UnmarshalStrict([]byte(text), &objects)).To(Succeed())
	return objects
}

var _ = Describe("Undoing holds and moves", func() {
	It("lifts what is ours, and leaves a user's cordon and Karpenter's own disruptions", func() {
		const disrupted = "{key: karpenter.sh/disrupted, effect: NoSchedule}"
		edits := cleanup.Undo(parse[corev1.Node](`
- {metadata: {name: cordoned, annotations: {cluster-orch.io/hold-cordon: "true", cluster-orch.io/hold-deadline: x}}, spec: {unschedulable: true}}
- {metadata: {name: tainted}, spec: {unschedulable: true, taints: [{key: cluster-orch.io/hold}, {key: cluster-orch.io/avoid}, {key: mine}]}}
- {metadata: {name: moving}, spec: {taints: [`+disrupted+`]}}
- {metadata: {name: ending}, spec: {taints: [`+disrupted+`]}}
- {metadata: {name: karpenters}, spec: {taints: [`+disrupted+`]}}`), parse[karpv1.NodeClaim](`
- {metadata: {name: a, annotations: {cluster-orch.io/move: "{}"}}, status: {nodeName: moving}}
- {metadata: {name: b, annotations: {cluster-orch.io/move: "{}"}, deletionTimestamp: "2030-01-01T00:00:00Z"}, status: {nodeName: ending}}
- {metadata: {name: c}, status: {nodeName: karpenters}}`), parse[corev1.Pod](`
- {metadata: {name: detached, annotations: {cluster-orch.io/detached: "uid abc time 1"}}}
- {metadata: {name: plain}}`))

		after := lo.Map(edits, func(e lo.Tuple2[client.Object, client.Object], _ int) client.Object { return e.B })
		Expect(after).To(HaveExactElements(
			And(HaveField("Name", "cordoned"), HaveField("Spec.Unschedulable", false)),
			And(HaveField("Spec.Unschedulable", true), HaveField("Spec.Taints", ConsistOf(HaveField("Key", "mine")))),
			And(HaveField("Name", "moving"), HaveField("Spec.Taints", BeEmpty())),
			HaveField("Labels", HaveKeyWithValue("pod-template-hash", "abc")),
			HaveField("Name", "a"), HaveField("Name", "b")))
		Expect(after).To(HaveEach(HaveField("Annotations", BeEmpty())))
	})
})
