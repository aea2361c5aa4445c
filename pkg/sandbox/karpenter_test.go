package sandbox_test

import (
	"fmt"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/notice"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/kubelet"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

func only(types, capacityTypes string) string {
	return fmt.Sprintf(`{key: node.kubernetes.io/instance-type, operator: In, values: [%s]},
        {key: karpenter.sh/capacity-type, operator: In, values: [%s]}`, types, capacityTypes)
}

func nodeClass(name, alias, more string) string {
	return fmt.Sprintf(`
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: %s}
spec:
  role: node
  amiSelectorTerms: [{alias: %s}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  securityGroupSelectorTerms: [{name: sandbox}]
  %s
`, name, alias, more)
}

var _ = Describe("Stock Karpenter on the benchmark data", func() {
	It("runs every pod, on nodes that are what it expected, and logs no error from AWS", func(ctx SpecContext) {
		s := sandboxtest.Start(ctx, sandbox.Options{Autoscaler: sandbox.Karpenter, Catalog: sandboxtest.Catalog()})
		Expect(s.ApplyFiles(ctx, sandboxtest.Data("workloads/pool-on-demand.yaml"), sandboxtest.Data("workloads/services-100.yaml"))).To(Succeed())
		p, err := s.Await(ctx, func(p sandbox.Progress) bool { return p.Workloads.Running == p.Workloads.Wanted })
		Expect(err).NotTo(HaveOccurred())
		Expect(p.Workloads.Running).To(BeNumerically(">=", 100))
		Expect(p.HourlyCost).To(BeNumerically(">", 5))
		GinkgoWriter.Println(p)

		Expect(os.ReadFile(s.AutoscalerLog())).NotTo(ContainSubstring("operation error"))
		Expect(s.Metrics(ctx)).To(ContainSubstring("karpenter_nodeclaims_created_total"))
	}, NodeTimeout(10*patience))
})

var _ = Describe("Stock Karpenter", Ordered, func() {
	var s *sandbox.Sandbox
	BeforeAll(func(ctx SpecContext) {
		s = sandboxtest.Start(ctx, sandbox.Options{Autoscaler: sandbox.Karpenter, InterruptionQueue: true, Listener: new(true)})
	})

	// settled waits for Karpenter to accept the team's only node as what it asked for.
	settled := func(ctx SpecContext, team string) (corev1.Node, karpv1.NodeClaim) {
		GinkgoHelper()
		awaitRunning(ctx, s)
		var claims karpv1.NodeClaimList
		Eventually(func(g Gomega) {
			g.Expect(s.Client.List(ctx, &claims, client.MatchingLabels{"team": team})).To(Succeed())
			g.Expect(claims.Items).To(HaveLen(1))
			g.Expect(claims.Items[0].StatusConditions().IsTrue(karpv1.ConditionTypeInitialized)).To(BeTrue())
		}).Should(Succeed())
		node, claim := nodesOf(ctx, s, team)[0], claims.Items[0]
		Expect(claim.StatusConditions().IsTrue(karpv1.ConditionTypeDrifted)).To(BeFalse())
		for _, name := range []corev1.ResourceName{"cpu", "memory", "pods", "ephemeral-storage"} {
			Expect(node.Status.Allocatable.Name(name, "").MilliValue()).To(Equal(claim.Status.Allocatable.Name(name, "").MilliValue()), string(name))
		}
		return node, claim
	}

	DescribeTable("gets a node with the pool's taints and the class's kubelet settings", func(ctx SpecContext, team string) {
		Expect(s.Apply(ctx,
			nodeClass(team, team+"@latest", "kubelet: {maxPods: 17, systemReserved: {memory: 300Mi}}"),
			pool(team, team, only("m6g.large", "spot"), "taints: [{key: dedicated, value: x, effect: NoSchedule}]"),
			deployment(team, 1, "cpu: 1"))).To(Succeed())
		node, _ := settled(ctx, team)
		Expect(node.Spec.Taints).To(ConsistOf(corev1.Taint{Key: "dedicated", Value: "x", Effect: corev1.TaintEffectNoSchedule}))
		Expect(node.Status.Allocatable.Pods().Value()).To(BeEquivalentTo(17))
		Expect(node.Labels).To(HaveKeyWithValue(corev1.LabelArchStable, "arm64"))
		Expect(node.Labels).To(HaveKeyWithValue(karpv1.CapacityTypeLabelKey, "spot"))
		Expect(s.Client.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: node.Name}, &coordinationv1.Lease{})).To(Succeed())
	}, Entry("on AL2023", "al2023"), Entry("on Bottlerocket", "bottlerocket"))

	It("sees GPUs only once a device plugin runs", func(ctx SpecContext) {
		Expect(s.Apply(ctx, pool("gpu", "default", only("g5.xlarge", "on-demand"), ""), deployment("gpu", 1, "nvidia.com/gpu: 1"))).To(Succeed())
		Eventually(nodesOf).WithArguments(ctx, s, "gpu").Should(HaveLen(1))
		Expect(nodesOf(ctx, s, "gpu")[0].Status.Allocatable).NotTo(HaveKey(corev1.ResourceName("nvidia.com/gpu")))
		Expect(s.Apply(ctx, sandbox.DevicePlugin)).To(Succeed())
		settled(ctx, "gpu")
	})

	It("has a startup taint lifted by an agent", func(ctx SpecContext) {
		Expect(s.Apply(ctx, fmt.Sprintf(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}, annotations: {%s: example.com/starting}}
    spec:
      nodeSelector: {team: late}
      tolerations: [{key: example.com/starting, operator: Exists}]
      containers: [{name: agent, image: agent}]`, kubelet.RemovesTaint),
			pool("late", "default", only("m5.large", "on-demand"), "startupTaints: [{key: example.com/starting, effect: NoSchedule}]"),
			deployment("late", 1, "cpu: 1"))).To(Succeed())
		settled(ctx, "late")
	})

	It("launches into a capacity reservation", func(ctx SpecContext) {
		id, err := s.AWS.Reserve("c5.large", "us-east-1a", 1)
		Expect(err).NotTo(HaveOccurred())
		Expect(s.Apply(ctx,
			nodeClass("reserved", "al2023@latest", "capacityReservationSelectorTerms: [{id: "+id+"}]"),
			pool("reserved", "reserved", only("c5.large", "reserved, on-demand"), ""),
			deployment("reserved", 1, "cpu: 1"))).To(Succeed())
		node, _ := settled(ctx, "reserved")
		Expect(node.Labels).To(HaveKeyWithValue(karpv1.CapacityTypeLabelKey, "reserved"))
	})

	It("falls back when spot is sold out", func(ctx SpecContext) {
		s.AWS.SellOut(fakeaws.Offering{InstanceType: "r5.large", CapacityType: fakeaws.Spot})
		Expect(s.Apply(ctx, pool("fallback", "default", only("r5.large", "spot, on-demand"), ""), deployment("fallback", 1, "cpu: 1"))).To(Succeed())
		node, _ := settled(ctx, "fallback")
		Expect(node.Labels).To(HaveKeyWithValue(karpv1.CapacityTypeLabelKey, "on-demand"))
	})

	It("meets a node that is smaller than listed", func(ctx SpecContext) {
		s.SetAllocatable("m5.xlarge", corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("10Gi")})
		Expect(s.Apply(ctx, pool("small", "default", only("m5.xlarge", "on-demand"), ""), deployment("small", 1, "cpu: 1"))).To(Succeed())
		awaitRunning(ctx, s)
		Expect(nodesOf(ctx, s, "small")[0].Status.Allocatable.Memory().String()).To(Equal("10Gi"))
	})

	It("drains and terminates a node after a restart, and only the workload's eviction counts", func(ctx SpecContext) {
		Expect(s.StartAutoscaler(ctx, sandbox.Karpenter)).To(Succeed())
		node := nodesOf(ctx, s, "late")[0]
		Expect(s.Client.Delete(ctx, &node)).To(Succeed())
		Eventually(s.AWS.Instances).ShouldNot(ContainElement(HaveField("Hostname", node.Name)))
		awaitRunning(ctx, s)
		Expect(s.Evictions()).To(Equal(1))
	})

	It("hears of an interruption on the queue, as the listener does, and loses a pod that it may not evict", func(ctx SpecContext) {
		Expect(s.Apply(ctx, pool("hit", "default", only("m5.large", "spot"), ""), deployment("hit", 1, "cpu: 1"), `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: hit}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: hit}}}`)).To(Succeed())
		node, _ := settled(ctx, "hit")
		meter, err := s.MeterAvailability(ctx)
		Expect(err).NotTo(HaveOccurred())
		id, err := s.InstanceID(ctx, node.Name)
		Expect(err).NotTo(HaveOccurred())

		Expect(s.AWS.Interrupt(id)).To(Succeed())
		Eventually(nodesOf).WithArguments(ctx, s, "hit").Should(ContainElement(And(
			HaveField("DeletionTimestamp", Not(BeNil())), HaveField("Annotations", HaveKeyWithValue(notice.Annotation, HavePrefix("Interruption "))))))
		Eventually(s.AWS.QueueLength).Should(BeZero())
		Expect(meter.Read().Workloads).To(HaveKeyWithValue("default/Deployment/hit", sandbox.WorkloadAvailability{Wanted: 1, Ready: 1, LowestReady: 1}))

		Expect(s.AWS.Terminate(id)).To(Succeed())
		Eventually(meter.Read).Should(HaveField("Workloads", HaveKeyWithValue("default/Deployment/hit",
			And(HaveField("LowestReady", 0), HaveField("Unavailable", BeNumerically(">", 0))))))
	})

	It("loses the node of an instance that is terminated from outside", func(ctx SpecContext) {
		instance := s.AWS.Instances()[0]
		Expect(s.AWS.Terminate(instance.ID)).To(Succeed())
		Eventually(s.Client.Get).WithArguments(ctx, client.ObjectKey{Name: instance.Hostname}, &corev1.Node{}).Should(MatchError(ContainSubstring("not found")))
	})
})
