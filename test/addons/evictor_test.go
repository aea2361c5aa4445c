package addons_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

func nodesOf(team string) func(context.Context) ([]*corev1.Node, error) {
	return func(ctx context.Context) ([]*corev1.Node, error) {
		var nodes corev1.NodeList
		err := box.Client.List(ctx, &nodes, client.MatchingLabels{"team": team})
		return lo.ToSlicePtr(nodes.Items), err
	}
}

// The evictor mostly waits for Karpenter, so other specs run between its start and its end.
var (
	sparse          = app{team: "sparse", name: "web", replicas: 12, requests: "cpu: 500m, memory: 100Mi"}
	evictionsBefore int
)

func evictorStartSpecs() {
	It("EVICT-3 starts on a fragmented WhenEmpty NodePool", func(ctx SpecContext) {
		configure(ctx, `{"binpacking": {"podEviction": {"threshold": {"cpu": 0, "memory": 0}}}}`)
		Eventually(ctx, condition(v1alpha1.ConditionPodEviction)).Should(HaveField("Reason", "NoNodePool"))
		// Each node has three pods, and a scale-down takes them evenly.
		apply(ctx, team{name: "sparse", instanceTypes: "m6i.large", capacityTypes: "on-demand",
			disruption: `consolidationPolicy: WhenEmpty, consolidateAfter: 0s, budgets: [{nodes: "2"}]`}.yaml(), sparse.yaml())
		Eventually(ctx, sparse.running).Should(Equal(12))
		for _, pods := range lo.GroupBy(lo.Must(sparse.pods(ctx)), func(pod corev1.Pod) string { return pod.Spec.NodeName }) {
			patch(ctx, &pods[0], `{"metadata": {"annotations": {"`+corev1.PodDeletionCost+`": "1"}}}`)
		}
		sparse.scale(ctx, "4")
		apply(ctx, sparse.budget("maxUnavailable: 1"))
		Eventually(ctx, sparse.pods).Should(HaveLen(4))
		Expect(nodesOf("sparse")(ctx)).To(HaveLen(4))

		evictionsBefore = box.Evictions()
		configure(ctx, `{"binpacking": {"podEviction": {"threshold": {"cpu": 50, "memory": 50}}}}`)
		Eventually(ctx, condition(v1alpha1.ConditionPodEviction)).Should(HaveField("Reason", "Active"))
	})
}

func evictorEndSpecs() {
	It("EVICT-3 has emptied the nodes that it could, each pod once, and Karpenter removes them", func(ctx SpecContext) {
		Eventually(ctx, nodesOf("sparse")).Should(And(HaveLen(2), HaveEach(Not(Satisfy(fleet.Marked)))))
		Expect(sparse.running(ctx)).To(Equal(4))
		Expect(box.Evictions() - evictionsBefore).To(Equal(2))
		var events corev1.EventList
		Expect(box.Client.List(ctx, &events, client.MatchingFields{"reason": "EvictPodsFromCandidateNode"})).To(Succeed())
		Expect(events.Items).To(And(HaveLen(2), HaveEach(HaveField("Message", ContainSubstring("26% of its CPU")))))
	})
}
