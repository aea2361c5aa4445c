package install_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

const autoNodePool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 1000}
  disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 30s}
  template:
    metadata: {labels: {autonode: "true"}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["5"]}
`

// rosaApp is a workload of Red Hat's guide to Karpenter on ROSA.
func rosaApp(name string, replicas int) string {
	spread := "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: " + name + "}}}]"
	shape := map[string][2]string{
		"karpenter-scaleup": {"cpu: 1, memory: 1Gi"},
		"memory-intensive":  {"cpu: 500m, memory: 12Gi", spread},
		"cpu-intensive":     {"cpu: 6, memory: 1Gi", spread},
		"spot-workload": {"cpu: 500m, memory: 512Mi", "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: " +
			"[{weight: 100, preference: {matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}}]}}"},
		"karpenter-only": {"cpu: 500m, memory: 512Mi", `nodeSelector: {autonode: "true"}`},
		"machinepool-only": {"cpu: 2, memory: 1Gi", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
			"{nodeSelectorTerms: [{matchExpressions: [{key: autonode, operator: DoesNotExist}]}]}}}"},
	}[name]
	return app("karpenter-test", name, replicas, shape[0], shape[1])
}

// Both autoscalers go through the cases side by side, each on its own cluster.
var _ = Describe("The ROSA use cases", Ordered, ContinueOnFailure, Label("rosa"), func() {
	var ours, stock *sandbox.Sandbox
	both := func(ctx context.Context, manifests ...string) {
		GinkgoHelper()
		Expect(ours.Apply(ctx, manifests...)).To(Succeed())
		Expect(stock.Apply(ctx, manifests...)).To(Succeed())
	}
	// settle waits until all pods but some run, and neither fleet has changed for a while. It then reports their cost.
	settle := func(ctx context.Context, pending int, quiet time.Duration) {
		GinkgoHelper()
		var last string
		var since time.Time
		Eventually(func(g Gomega) {
			if now := describe(ours) + describe(stock); now != last {
				last, since = now, time.Now()
			}
			for _, s := range []*sandbox.Sandbox{ours, stock} {
				p, err := s.Progress(ctx)
				g.Expect(p.Workloads.Wanted-p.Workloads.Running, err).To(Equal(pending))
			}
			g.Expect(time.Since(since)).To(BeNumerically(">", quiet))
		}).WithTimeout(10 * time.Minute).WithPolling(time.Second).Should(Succeed())
		AddReportEntry("Cluster Orchestrator", describe(ours))
		AddReportEntry("Karpenter", describe(stock))
	}
	nodesOf := func(ctx context.Context, name string) []map[string]string {
		var pods corev1.PodList
		Expect(ours.Client.List(ctx, &pods, client.MatchingLabels{"app": name})).To(Succeed())
		return lo.FilterMap(pods.Items, func(pod corev1.Pod, _ int) (map[string]string, bool) {
			var node corev1.Node
			err := ours.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node)
			return node.Labels, err == nil
		})
	}
	BeforeAll(func(ctx SpecContext) {
		ours = sandboxtest.Start(ctx, sandbox.Options{Autoscaler: sandbox.ClusterOrch, Catalog: sandboxtest.Catalog(), BootTime: time.Second, DisableLeaderElection: true})
		stock = sandboxtest.Start(ctx, sandbox.Options{Autoscaler: sandbox.Karpenter, Catalog: sandboxtest.Catalog(), BootTime: time.Second, DisableLeaderElection: true})
		both(ctx, autoNodePool)
	})
	JustAfterEach(func() {
		if !CurrentSpecReport().Failed() && stock != nil {
			Expect(ours.Bill().HourlyCost).To(BeNumerically("<=", stock.Bill().HourlyCost+1e-9), "the case works, but costs more than under Karpenter")
		}
	})

	It("1: scales up", func(ctx SpecContext) {
		both(ctx, rosaApp("karpenter-scaleup", 10))
		settle(ctx, 0, 3*time.Second)
		Expect(len(ours.AWS.Instances())).To(BeElementOf(1, 2))
	})

	It("2: sizes nodes to the workloads", func(ctx SpecContext) {
		both(ctx, rosaApp("memory-intensive", 5), rosaApp("cpu-intensive", 5))
		settle(ctx, 0, 3*time.Second)
	})

	It("3: uses spot", func(ctx SpecContext) {
		both(ctx, rosaApp("spot-workload", 20))
		settle(ctx, 0, 3*time.Second)
		Expect(nodesOf(ctx, "spot-workload")).To(And(HaveLen(20), HaveEach(HaveKeyWithValue("karpenter.sh/capacity-type", "spot"))))
	})

	It("4: consolidates", func(ctx SpecContext) {
		before := stock.Bill().HourlyCost
		both(ctx, rosaApp("karpenter-scaleup", 2), rosaApp("memory-intensive", 1), rosaApp("cpu-intensive", 1), rosaApp("spot-workload", 2))
		Eventually(func() float64 { return max(ours.Bill().HourlyCost, stock.Bill().HourlyCost) }).WithTimeout(10 * time.Minute).Should(BeNumerically("<", before/2))
		settle(ctx, 0, 75*time.Second)
	})

	It("5: leaves machine pools and their pods alone", func(ctx SpecContext) {
		// The machine pool is at its largest, and nine of its pods still have no place.
		for i := range 3 {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("machine-pool-", i)}}
			node.Status.Capacity = corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("250")}
			Expect(ours.AddNode(node)).To(Succeed())
			Expect(stock.AddNode(node)).To(Succeed())
		}
		launched := len(ours.Bill().Instances)
		both(ctx, rosaApp("machinepool-only", 15))
		Eventually(func() ([]corev1.Event, error) {
			var events corev1.EventList
			err := ours.Client.List(ctx, &events, client.MatchingFields{"reason": "FailedScheduling", "source": "karpenter"})
			return events.Items, err
		}).Should(ContainElement(HaveField("InvolvedObject.Name", HavePrefix("machinepool-only"))))
		Expect(ours.Bill().Instances).To(HaveLen(launched))

		both(ctx, rosaApp("karpenter-only", 5))
		settle(ctx, 9, 15*time.Second)
		Expect(nodesOf(ctx, "karpenter-only")).To(And(HaveLen(5), HaveEach(HaveKey("autonode"))))
		Expect(nodesOf(ctx, "machinepool-only")).To(And(HaveLen(6), HaveEach(Not(HaveKey("autonode")))))
		events, err := ours.Audit()
		Expect(events, err).NotTo(BeEmpty())
		Expect(events).NotTo(ContainElement(Satisfy(func(e auditv1.Event) bool {
			o := lo.FromPtr(e.ObjectRef)
			return e.Verb != "get" && o.Resource != "events" && strings.HasPrefix(o.Name, "machine")
		})))
	})
})

func describe(s *sandbox.Sandbox) string {
	return fmt.Sprintf("$%.4f/h: %s", s.Bill().HourlyCost, lo.Map(s.AWS.Instances(), func(i fakeaws.Instance, _ int) string { return i.InstanceType + "/" + i.CapacityType }))
}
