package e2e_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cli"
	"github.com/cluster-orch/cluster-orch/pkg/report"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

// A saving on a young node is expected to last only a minute. These two types are
// so far apart in price that a move between them pays even so.
const dear, cheap = "x2iedn.4xlarge", "c6a.xlarge"

const eager = `consolidateAfter: 1s, budgets: [{nodes: "100%"}]`

// overpay runs an app on one dear node, in a NodePool that does not consolidate.
func (c *cluster) overpay(ctx context.Context, a app, more ...string) {
	GinkgoHelper()
	c.apply(ctx, append(more, a.yaml(), pool{team: a.team, requirements: instanceTypes(dear)}.yaml())...)
	c.awaitRest(ctx)
	Expect(c.types(a.team)).To(ConsistOf(dear))
}

// allowCheap makes a move pay. Wider requirements drift no node.
func (c *cluster) allowCheap(ctx context.Context, team string) {
	GinkgoHelper()
	c.apply(ctx, pool{team: team, requirements: instanceTypes(dear + ", " + cheap), disruption: eager}.yaml())
}

func (c *cluster) taints(ctx context.Context, team string) []string {
	GinkgoHelper()
	return lo.FlatMap(c.nodes(ctx, team), func(node corev1.Node, _ int) []string {
		return lo.Map(node.Spec.Taints, func(t corev1.Taint, _ int) string { return t.Key })
	})
}

// awaitMoved waits until a team has just these instances, with no mark of a move left.
func (c *cluster) awaitMoved(ctx context.Context, team string, instanceTypes ...string) {
	GinkgoHelper()
	Eventually(c.types).WithArguments(team).Should(ConsistOf(instanceTypes))
	c.awaitRest(ctx)
	Eventually(c.taints).WithArguments(ctx, team).Should(BeEmpty())
	Eventually(c.claims).WithArguments(ctx, team).Should(HaveEach(HaveField("Annotations", Not(Or(HaveKey(v1alpha1.Move), HaveKey(v1alpha1.Replaces))))))
}

func (c *cluster) cordon(ctx context.Context, nodes []corev1.Node, on bool) {
	GinkgoHelper()
	for _, node := range nodes {
		Expect(c.Client.Patch(ctx, &node, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)))).To(Succeed())
	}
}

// forecast runs cluster-orch plan on the cluster, as if the manifest were applied.
func (c *cluster) forecast(ctx context.Context, manifest string) *report.Today {
	GinkgoHelper()
	var out bytes.Buffer
	cmd := cli.NewCommand()
	cmd.SetArgs([]string{"plan", "--kubeconfig", c.Kubeconfig(), "-f", "-", "-o", "json"})
	cmd.SetIn(strings.NewReader(manifest))
	cmd.SetOut(&out)
	Expect(cmd.ExecuteContext(ctx)).To(Succeed())
	var r report.Report
	Expect(json.Unmarshal(out.Bytes(), &r)).To(Succeed())
	return r.Today
}

var _ = Describe("Moves", Ordered, ContinueOnFailure, func() {
	c := sharedCluster(func() sandbox.Options { return sandbox.Options{DisableLeaderElection: true, PodStartTime: time.Second} })
	var launches, evictions int
	BeforeEach(func() { launches, evictions = c.launches(), c.Evictions() })
	expectSpent := func(launched, evicted int) {
		GinkgoHelper()
		Expect(c.launches()-launches).To(Equal(launched), "launches")
		Expect(c.Evictions()-evictions).To(Equal(evicted), "evictions")
	}

	// The two nodes that stay have 12 and 9 CPUs free, for pods of 9, 6 and 6. Left to prefer
	// the emptier node, kube-scheduler would strand a pod in whichever order they came.
	It("steers pods into the only packing that frees a node", func(ctx SpecContext) {
		const size = "m6i.8xlarge"
		tight := pool{team: "tight", requirements: instanceTypes(size)}
		c.apply(ctx, app{team: "tight", name: "tight-19", resources: "cpu: 19500m"}.yaml(), app{team: "tight", name: "tight-22", resources: "cpu: 22500m"}.yaml(), tight.yaml())
		c.awaitRest(ctx)
		keepers := c.nodes(ctx, "tight")
		c.cordon(ctx, keepers, true)
		c.apply(ctx, app{team: "tight", name: "tight-9", resources: "cpu: 9"}.yaml(), app{team: "tight", name: "tight-6", replicas: 2, resources: "cpu: 6"}.yaml())
		Eventually(c.Progress).WithArguments(ctx).Should(Satisfy(sandbox.Progress.AllRunning))
		c.cordon(ctx, keepers, false)
		expectSpent(3, 0)

		tight.disruption = eager
		c.apply(ctx, tight.yaml())
		c.awaitMoved(ctx, "tight", size, size)
		expectSpent(3, 3)
		Expect(c.Metrics(ctx)).To(ContainSubstring(`cluster_orch_moves_total{outcome="done",reason="Underutilized"} 1`))
	})

	// By itself, a ReplicaSet would take its pods from the most crowded node.
	It("has a ReplicaSet that shrinks keep one node full and one replica elsewhere, and empty the third", func(ctx SpecContext) {
		const large, small = "m6i.4xlarge", "m6i.xlarge"
		scale := func(replicas int) {
			c.apply(ctx, app{team: "ebb", replicas: replicas, resources: "cpu: 3"}.yaml(), pool{team: "ebb", requirements: instanceTypes(large + ", " + small)}.yaml())
			Eventually(c.pods).WithArguments(ctx, "ebb").Should(HaveLen(replicas))
			c.awaitRest(ctx)
		}
		for _, replicas := range []int{5, 10, 11} {
			scale(replicas)
		}
		Expect(c.types("ebb")).To(ConsistOf(large, large, small))
		// Churn takes a quarter of an hour to show, but one cost that an earlier leader wrote is enough.
		mark := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"1",%q:"1"}}}`, v1alpha1.DeletionCost, corev1.PodDeletionCost)
		Expect(c.Client.Patch(ctx, &c.pods(ctx, "ebb")[0], client.RawPatch(types.MergePatchType, mark))).To(Succeed())
		Eventually(c.pods).WithArguments(ctx, "ebb").Should(HaveEach(HaveField("Annotations", HaveKeyWithValue(corev1.PodDeletionCost, Not(Equal("1"))))))

		scale(6)
		Expect(lo.Values(lo.CountValuesBy(c.pods(ctx, "ebb"), func(pod corev1.Pod) string { return pod.Spec.NodeName }))).To(ConsistOf(5, 1))
		expectSpent(3, 0)
	})

	It("turns four nodes into two in one move, as plan foresees, and keeps a zone spread", func(ctx SpecContext) {
		const zones, large = ", {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b]}", "c6a.8xlarge"
		c.apply(ctx, app{team: "spread", replicas: 4, resources: "cpu: 9", podSpec: `topologySpreadConstraints: [
        {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: spread}}}]`}.yaml(),
			pool{team: "spread", requirements: instanceTypes(dear) + zones}.yaml())
		c.awaitRest(ctx)
		expectSpent(4, 0)

		wider := pool{team: "spread", requirements: instanceTypes(dear+", "+large) + zones, disruption: eager}.yaml()
		Expect(c.forecast(ctx, wider).Moves).To(ContainElement(And(
			HaveField("Sources", HaveLen(4)), HaveField("Replacements", And(HaveLen(2), HaveEach(HaveField("InstanceType", large)))))))
		c.apply(ctx, wider)
		c.awaitMoved(ctx, "spread", large, large)
		expectSpent(6, 4)
		Expect(c.events(ctx, "MoveStarted")).To(ContainElement(MatchRegexp(`^spread-.*move 4 pod.* 2 x ` + large)))
		zoneOf := lo.SliceToMap(c.nodes(ctx, "spread"), func(node corev1.Node) (string, string) { return node.Name, node.Labels[corev1.LabelTopologyZone] })
		Expect(lo.CountValuesBy(c.pods(ctx, "spread"), func(pod corev1.Pod) string { return zoneOf[pod.Spec.NodeName] })).
			To(Equal(map[string]int{"us-east-1a": 2, "us-east-1b": 2}))
	})

	It("names a PodDisruptionBudget that allows nothing, and keeps to one that allows one pod", func(ctx SpecContext) {
		c.overpay(ctx, app{team: "guarded", replicas: 3, resources: "cpu: 1"}, disruptionBudget("guarded", "maxUnavailable: 0"))
		fewestReady := c.watchReady(ctx, "guarded")
		c.allowCheap(ctx, "guarded")
		Eventually(c.events).WithArguments(ctx, "Stays").Should(ContainElement(MatchRegexp(`^guarded-.*PodDisruptionBudget default/guarded`)))
		Expect(c.claims(ctx, "guarded")).To(HaveLen(1))
		expectSpent(1, 0)

		c.apply(ctx, disruptionBudget("guarded", "maxUnavailable: 1"))
		c.awaitMoved(ctx, "guarded", cheap)
		expectSpent(2, 3)
		Expect(fewestReady()).To(Equal(2))
	})

	It("SAFE-4: gives a node back when a do-not-disrupt pod appears on it", func(ctx SpecContext) {
		c.overpay(ctx, app{team: "late", resources: "cpu: 1"})
		node := c.nodes(ctx, "late")[0].Name
		c.bootIn(time.Hour)
		c.allowCheap(ctx, "late")
		Eventually(c.types).WithArguments("late").Should(ConsistOf(dear, cheap))
		Expect(c.taints(ctx, "late")).To(ContainElement(karpv1.DisruptedTaintKey))

		c.apply(ctx, app{team: "late", name: "precious", resources: "cpu: 1", annotations: karpv1.DoNotDisruptAnnotationKey + `: "true"`, podSpec: "nodeName: " + node}.yaml())
		c.awaitMoved(ctx, "late", dear)
		expectSpent(2, 0)
		Eventually(c.events).WithArguments(ctx, "MoveAbandoned").Should(ContainElement(MatchRegexp(`^late-.*precious.*do-not-disrupt`)))
		// Otherwise the node could be moved again as the spec's pods go, which would count in the next spec.
		c.apply(ctx, pool{team: "late", requirements: instanceTypes(dear)}.yaml())
	})

	It("SAFE-2: finishes a move though it is killed after the launch and after the first eviction", func(ctx SpecContext) {
		crash := func() {
			GinkgoHelper()
			c.KillAutoscaler()
			Expect(c.StartAutoscaler(ctx, sandbox.ClusterOrch)).To(Succeed())
		}
		// The budget spreads the evictions over several waves.
		c.overpay(ctx, app{team: "killed", replicas: 3, resources: "cpu: 1"}, disruptionBudget("killed", "maxUnavailable: 1"))
		c.allowCheap(ctx, "killed")
		// A crash before the launch is recorded is SAFE-1.
		Eventually(c.claims).WithArguments(ctx, "killed").Should(ContainElement(And(
			HaveField("Labels", HaveKeyWithValue(corev1.LabelInstanceTypeStable, cheap)), HaveField("Status.ProviderID", Not(BeEmpty())))))
		crash()
		Eventually(c.Evictions).Should(BeNumerically(">", evictions))
		crash()
		c.awaitMoved(ctx, "killed", cheap)
		expectSpent(2, 3)
	})

	It("CONS-9: moves a single replica without a gap, and leaves its Deployment as it was", func(ctx SpecContext) {
		c.overpay(ctx, app{team: "single", resources: "cpu: 1", annotations: v1alpha1.Surge + `: "true"`}, disruptionBudget("single", "minAvailable: 1"))
		fewestReady := c.watchReady(ctx, "single")
		c.allowCheap(ctx, "single")
		c.awaitMoved(ctx, "single", cheap)
		expectSpent(2, 1)
		Expect(fewestReady()).To(Equal(1))
		Expect(c.pods(ctx, "single")).To(ConsistOf(HaveField("Annotations", Not(HaveKey(v1alpha1.Detached)))))
		deployment := deploymentNamed("single")
		Expect(c.Client.Get(ctx, client.ObjectKeyFromObject(deployment), deployment)).To(Succeed())
		Expect(deployment.Generation).To(BeEquivalentTo(1))
	})
})
