package telemetry_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

var _ = Describe("Beside stock Karpenter", Ordered, ContinueOnFailure, func() {
	BeforeAll(func(ctx SpecContext) {
		sandboxtest.Program("cluster-orch")
		box = sandboxtest.Start(ctx, sandbox.Options{Autoscaler: sandbox.Karpenter, Mode: sandbox.Coexist, BootTime: time.Second})
		apply(ctx, pool)
		apply(ctx, services...)
		awaitPods(ctx)
		Expect(box.ApplyFiles(ctx, example("addons.yaml"))).To(Succeed())
	})

	It("counts a node that no NodePool manages, and logs Karpenter's launches", func(ctx SpecContext) {
		Expect(box.AddNode(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "system", Labels: map[string]string{corev1.LabelInstanceTypeStable: "m5.large", corev1.LabelTopologyZone: "us-east-1a"}},
			Spec:       corev1.NodeSpec{Unschedulable: true},
			Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("29")}},
		})).To(Succeed())
		Eventually(ctx, cluster).Should(HaveField("Nodes", ContainElement(And(HaveField("Name", "system"), HaveField("HourlyCost", 0.096)))))
		Expect(box.Client.Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "resized"}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: "checkout-1"},
			Reason: "EvictedByVPA", Source: corev1.EventSource{Component: "vpa-updater"},
		})).To(Succeed())
		Eventually(ctx, decisionTypes).Should(ContainElements(telemetry.ScaleUpPlan, telemetry.NodeProvisioned, telemetry.Resize))
	})

	It("shows ROSA's node classes", func(ctx SpecContext) {
		apply(ctx, sandboxtest.StandIn("karpenter.hypershift.openshift.io", "v1", "OpenshiftEC2NodeClass", "openshiftec2nodeclasses", "Cluster"))
		Eventually(box.Apply).WithArguments(ctx, "apiVersion: karpenter.hypershift.openshift.io/v1\nkind: OpenshiftEC2NodeClass\nmetadata: {name: default}\nstatus: {version: 4.22.0}").Should(Succeed())
		Eventually(ctx, cluster).Should(HaveField("NodeClasses", ConsistOf(And(HaveField("Kind", "OpenshiftEC2NodeClass"), HaveField("Zones", Not(BeEmpty()))))))
	})

	It("opens every page, marks estimated prices, and asks nothing of AWS", func() {
		texts := openDashboard().tour("coexist")
		Expect(texts["overview"]).To(ContainSubstring("estimate"))
		Expect(texts["nodes"]).To(And(ContainSubstring("system"), ContainSubstring("metrics API")))
		Expect(texts["workloads"]).To(ContainSubstring("storefront"))
		Expect(texts["nodepools"]).To(And(ContainSubstring("OpenshiftEC2NodeClass"), ContainSubstring("/ 200")))
		Expect(texts["schedules"]).To(ContainSubstring("office-hours"))
		Expect(texts["settings"]).To(And(ContainSubstring("needs the autoscaler"), ContainSubstring("checkout-split")))
		Expect(box.AddonAWSRequests()).To(BeZero())
	})
})
