package sandbox_test

import (
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

var _ = Describe("A sandbox with no autoscaler", Ordered, func() {
	var s *sandbox.Sandbox
	var dir string
	BeforeAll(func(ctx SpecContext) {
		dir = GinkgoT().TempDir()
		s = sandboxtest.Start(ctx, sandbox.Options{Dir: dir, PodStopTime: time.Hour})
	})

	It("keeps a second sandbox out of its folder", func(ctx SpecContext) {
		_, err := sandbox.Start(ctx, sandbox.Options{Dir: dir})
		Expect(err).To(MatchError(ContainSubstring("another sandbox is running")))
		Expect(s.Kubeconfig()).To(BeARegularFile())
	})

	It("wants pods as soon as their Deployment is applied", func(ctx SpecContext) {
		Expect(s.Apply(ctx, deployment("web", 2, "cpu: 1"))).To(Succeed())
		Expect(s.Progress(ctx)).To(HaveField("Workloads", sandbox.Count{Wanted: 2}))
	})

	It("runs them on a foreign node, at no cost", func(ctx SpecContext) {
		Expect(s.AddNode(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "foreign", Labels: map[string]string{"team": "web"}},
			Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{"cpu": resource.MustParse("8"), "pods": resource.MustParse("10")}},
		})).To(Succeed())
		Expect(awaitRunning(ctx, s).HourlyCost).To(BeZero())
		Eventually(func() []corev1.PodCondition { return podsOf(ctx, s, "web")[0].Status.Conditions }).Should(
			ContainElement(And(HaveField("Type", corev1.PodReady), HaveField("Status", corev1.ConditionTrue))))
	})

	It("counts an eviction but not a deletion, and ends a pod with its grace period", func(ctx SpecContext) {
		pods := podsOf(ctx, s, "web")
		Expect(s.Client.Delete(ctx, &pods[0], client.GracePeriodSeconds(3600))).To(Succeed())
		eviction := &policyv1.Eviction{DeleteOptions: metav1.NewDeleteOptions(1)}
		Expect(s.Client.SubResource("eviction").Create(ctx, &pods[1], eviction)).To(Succeed())
		Eventually(podsOf).WithArguments(ctx, s, "web").ShouldNot(ContainElement(HaveField("Name", pods[1].Name)))
		Expect(podsOf(ctx, s, "web")).To(ContainElement(HaveField("Name", pods[0].Name)))
		Expect(s.Evictions()).To(Equal(1))
	})

	It("names the object that it cannot apply", func(ctx SpecContext) {
		Expect(s.Apply(ctx, pool("odd", "default", "{key: a, operator: Near}", ""))).To(MatchError(ContainSubstring(`NodePool "odd"`)))
	})

	It("leaves its bill but no kubeconfig", func(ctx SpecContext) {
		_, err := s.AWS.Reserve("m5.large", "us-east-1a", 1)
		Expect(err).NotTo(HaveOccurred())
		Expect(sandbox.ReadBill(ctx, dir)).To(HaveField("HourlyCost", 0.096))
		s.Stop()
		Expect(sandbox.ReadBill(ctx, dir)).To(HaveField("HourlyCost", 0.096))
		Expect(filepath.Join(dir, "kubeconfig")).NotTo(BeAnExistingFile())
	})
})

var _ = DescribeTable("Start refuses", func(ctx SpecContext, kind sandbox.Autoscaler, message string) {
	dir := GinkgoT().TempDir()
	_, err := sandbox.Start(ctx, sandbox.Options{Dir: dir, BinDir: dir, Autoscaler: kind})
	Expect(err).To(MatchError(ContainSubstring(message)))
},
	Entry("an unknown autoscaler", sandbox.Autoscaler("other"), "choose cluster-orch, karpenter or none"),
	Entry("an autoscaler that is not built", sandbox.Karpenter, "make build"),
)
