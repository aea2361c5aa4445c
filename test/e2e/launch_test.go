package e2e_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

func deploymentNamed(name string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
}

var _ = Describe("Launching", Ordered, ContinueOnFailure, func() {
	c := sharedCluster(defaults)

	It("buys once for a rollout that arrives over several batches", func(ctx SpecContext) {
		c.bootIn(12 * time.Second) // past the next pass over waiting pods
		before := c.launches()
		c.apply(ctx, pool{team: "rollout", requirements: families("m6i")}.yaml())
		for i, replicas := range []int{7, 10, 17} {
			c.apply(ctx, app{team: "rollout", replicas: replicas, resources: "cpu: 1, memory: 2Gi"}.yaml())
			c.awaitClaims(ctx, "rollout", i+1)
		}
		c.awaitRest(ctx)
		Expect(c.types("rollout")).To(ConsistOf("m6i.2xlarge", "m6i.xlarge", "m6i.2xlarge"))
		Expect(c.launches() - before).To(Equal(3))
	})

	It("gives a deleted pod's place to its successor, and releases a node whose pods are gone", func(ctx SpecContext) {
		c.bootIn(6 * time.Second)
		c.apply(ctx, pool{team: "deleted", requirements: instanceTypes("m6i.large")}.yaml(),
			app{team: "deleted", resources: "cpu: 1"}.yaml(), app{team: "deleted", name: "withdrawn", resources: "cpu: 1"}.yaml())
		c.awaitClaims(ctx, "deleted", 2)
		Expect(c.Client.Delete(ctx, &c.pods(ctx, "deleted")[0])).To(Succeed())
		Expect(c.Client.Delete(ctx, deploymentNamed("withdrawn"))).To(Succeed())
		c.awaitRest(ctx)
		Expect(c.types("deleted")).To(HaveLen(2))
	})

	It("names the cause for a pod that fits nowhere, and serves the others", func(ctx SpecContext) {
		c.apply(ctx, pool{team: "hopeless", requirements: families("m6i")}.yaml(),
			app{team: "hopeless", resources: "cpu: 500"}.yaml(), app{team: "hopeless", name: "modest", resources: "cpu: 1"}.yaml())
		c.awaitRunning(ctx, "modest")
		Eventually(c.events).WithArguments(ctx, "FailedScheduling").Should(ContainElement(MatchRegexp(`^hopeless-.*Failed to schedule pod.*500`)))
		Expect(c.types("hopeless")).To(ConsistOf("m6i.large"))
		Expect(c.Client.Delete(ctx, deploymentNamed("hopeless"))).To(Succeed())
	})

	It("hands a pod that it does not model to Karpenter's scheduler, and counts it", func(ctx SpecContext) {
		Expect(c.Metrics(ctx)).To(ContainSubstring("\ncluster_orch_unmodelled_pods_total 0\n"))
		c.apply(ctx, pool{team: "tied", requirements: families("m6i")}.yaml(), app{team: "tied", replicas: 2, resources: "cpu: 1",
			podSpec: `affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
        {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: tied}}},
        {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: tied}}}]}}`}.yaml())
		c.awaitRest(ctx)
		Expect(c.types("tied")).To(ConsistOf("m6i.xlarge"))
		Expect(c.Metrics(ctx)).To(MatchRegexp(`\ncluster_orch_unmodelled_pods_total [1-9]`))
	})

	It("writes claims with minValues that the API server accepts", func(ctx SpecContext) {
		c.apply(ctx, app{team: "varied", resources: "cpu: 1"}.yaml(), pool{team: "varied", capacityTypes: "spot",
			requirements: "{key: karpenter.k8s.aws/instance-family, operator: In, values: [c6i, m6i, r6i, m5], minValues: 3}"}.yaml())
		c.awaitRest(ctx)
		Expect(c.claims(ctx, "varied")).To(ConsistOf(HaveField("Spec.Requirements", ContainElement(And(
			HaveField("Key", "karpenter.k8s.aws/instance-family"), HaveField("MinValues", HaveValue(Equal(3))))))))
		fleets, offered := c.AWS.Fleets(), map[string]bool{}
		for _, o := range fleets[len(fleets)-1].Overrides {
			offered[o.InstanceType] = true
		}
		Expect(len(offered)).To(BeNumerically(">=", 3))
	})

	It("gives a NodePool's open label the values that pods need", func(ctx SpecContext) {
		c.apply(ctx,
			pool{team: "open", requirements: families("m6i") + ", {key: example.com/rack, operator: In, values: [a, b]}, {key: example.com/tenant, operator: Exists}"}.yaml(),
			app{team: "open", replicas: 2, resources: "cpu: 100m", podSpec: `affinity: {
        nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: example.com/tenant, operator: In, values: [blue]}]}]}},
        podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: example.com/rack, labelSelector: {matchLabels: {app: open}}}]}}`}.yaml())
		c.awaitRest(ctx)
		on := func(rack string) OmegaMatcher {
			return HaveField("Labels", And(HaveKeyWithValue("example.com/rack", rack), HaveKeyWithValue("example.com/tenant", "blue")))
		}
		Expect(c.nodes(ctx, "open")).To(ConsistOf(on("a"), on("b")))
	})

	It("SAFE-5: uses a foreign node's free room, and leaves the node as it is", func(ctx SpecContext) {
		room := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("20")}
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "foreign", Labels: map[string]string{"team": "foreign"}},
			Spec:       corev1.NodeSpec{ProviderID: "aws:///us-east-1a/i-0123456789abcdef0"},
			Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
		}
		Expect(c.AddNode(node)).To(Succeed())
		c.apply(ctx, app{team: "foreign", replicas: 3, resources: "cpu: 1"}.yaml())
		c.awaitRunning(ctx, "foreign")
		before := c.nodes(ctx, "foreign")[0]

		c.apply(ctx, pool{team: "foreign", requirements: families("m6i")}.yaml(), app{team: "foreign", replicas: 5, resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		Expect(c.types("foreign")).To(ConsistOf("m6i.large"))
		Expect(c.Client.Get(ctx, client.ObjectKeyFromObject(node), node)).To(Succeed())
		Expect(node.ResourceVersion).To(Equal(before.ResourceVersion))
	})

	It("PACK-8: keeps the plan whichever node turns Ready first", func(ctx SpecContext) {
		late := map[string]string{"large-first": "c6i.large", "small-first": "c6i.xlarge"}
		c.AWS.SetBootTime(func(i fakeaws.Instance) time.Duration {
			if late[i.Tags[karpv1.NodePoolLabelKey]] == i.InstanceType {
				return 21 * time.Second
			}
			return time.Second
		})
		before := c.launches()
		for team := range late {
			c.apply(ctx, app{team: team, name: team + "-3", resources: "cpu: 3, memory: 3Gi"}.yaml(),
				app{team: team, name: team + "-1", resources: "cpu: 1, memory: 1Gi"}.yaml(), pool{team: team, requirements: families("c6i")}.yaml())
		}
		c.awaitRest(ctx)
		for team := range late {
			Expect(c.types(team)).To(ConsistOf("c6i.xlarge", "c6i.large"))
		}
		Expect(c.launches() - before).To(Equal(4))
	})

	It("says on every NodeClaim what was bought, at what price and why", func(ctx SpecContext) {
		c.apply(ctx, pool{team: "told", requirements: families("m6i")}.yaml(), app{team: "told", resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		var claims karpv1.NodeClaimList
		Expect(c.Client.List(ctx, &claims)).To(Succeed())
		for _, claim := range claims.Items {
			Expect(claim.Annotations[v1alpha1.PlannedReason]).NotTo(BeEmpty())
			Eventually(c.events).WithArguments(ctx, "NodeProvisioned").Should(ContainElement(And(
				HavePrefix(claim.Name+": Launched "+claim.Labels[corev1.LabelInstanceTypeStable]),
				MatchRegexp(`at \$0\.\d*[1-9]`), HaveSuffix(claim.Annotations[v1alpha1.PlannedReason]))))
		}
	})
})

var _ = Describe("Launching at saved prices", Ordered, ContinueOnFailure, func() {
	c := sharedCluster(func() sandbox.Options { return sandbox.Options{Catalog: sandboxtest.Catalog()} })

	It("binds services-100 within 3% of the plan", func(ctx SpecContext) {
		Expect(c.ApplyFiles(ctx, sandboxtest.Data("workloads/pool-on-demand.yaml"), sandboxtest.Data("workloads/services-100.yaml"))).To(Succeed())
		c.awaitRest(ctx)
		Expect(c.Bill().HourlyCost).To(BeNumerically("<=", 1.03*c.plannedCost(ctx, "default")))
		// The claims' own sum would grow with each node bought for a stranded pod, so the offline plan is the yardstick too.
		Expect(c.Bill().HourlyCost).To(BeNumerically("<=", 1.03*offlineCost(ctx, "workloads/pool-on-demand.yaml", "workloads/services-100.yaml")))
	})

	It("PACK-7: stays cheap when EC2 picks the dearest option", func(ctx SpecContext) {
		c.AWS.PickDearest(true)
		before := c.Bill().HourlyCost
		c.apply(ctx, pool{team: "dearest", requirements: families("m6i, r6i"), capacityTypes: "spot", annotations: v1alpha1.PriceMargin + ": 100%"}.yaml(),
			app{team: "dearest", replicas: 4, resources: "cpu: 10, memory: 53Gi", podSpec: `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
        {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: dearest}}}]}}`}.yaml())
		c.awaitRest(ctx)
		Expect(c.types("dearest")).To(And(HaveLen(4), HaveEach(HaveSuffix(".4xlarge"))))
		Expect(c.Bill().HourlyCost - before).To(BeNumerically("<=", 2.00))
	})
})

func offlineCost(ctx SpecContext, pool, workload string) float64 {
	GinkgoHelper()
	in, err := snapshot.Load(ctx, sandboxtest.Catalog(), sandboxtest.Data(pool), sandboxtest.Data(workload))
	Expect(err).NotTo(HaveOccurred())
	plan, err := planner.Solve(in)
	Expect(err).NotTo(HaveOccurred())
	return plan.HourlyCost
}
