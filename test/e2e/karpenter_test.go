package e2e_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	autoscalingv1beta1 "sigs.k8s.io/karpenter/pkg/apis/autoscaling/v1beta1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

var _ = Describe("Karpenter's features", Ordered, ContinueOnFailure, func() {
	// The gates are off by default, so these specs also show that flags after the role's name are read.
	c := sharedCluster(func() sandbox.Options {
		return sandbox.Options{AutoscalerFlags: []string{"--feature-gates", "StaticCapacity=true,NodeOverlay=true,CapacityBuffer=true"}}
	})

	It("keeps a static NodePool at its size, and plans nothing into it", func(ctx SpecContext) {
		c.apply(ctx, pool{team: "static", requirements: instanceTypes("m5.large"), spec: "replicas: 2"}.yaml(),
			app{team: "static", replicas: 3, resources: "cpu: 1"}.yaml())
		Eventually(c.nodes).WithArguments(ctx, "static").Should(HaveLen(2))
		Eventually(c.events).WithArguments(ctx, "FailedScheduling").Should(ContainElement(MatchRegexp(`^static-.*Failed to schedule pod`)))
		Expect(c.claims(ctx, "static")).To(HaveLen(2))
		c.apply(ctx, pool{team: "static", requirements: instanceTypes("m5.large"), spec: "replicas: 3"}.yaml())
		c.awaitRest(ctx)
		Expect(c.types("static")).To(HaveLen(3))
	})

	It("plans at a NodeOverlay's prices", func(ctx SpecContext) {
		c.apply(ctx, `{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: discount},
			spec: {priceAdjustment: "-80%", requirements: [`+families("r6i")+`]}}`,
			pool{team: "overlay", requirements: families("c6i, r6i")}.yaml(), app{team: "overlay", resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		Expect(c.types("overlay")).To(ConsistOf("r6i.large"))
	})

	It("fills a capacity reservation before it buys on demand", func(ctx SpecContext) {
		id, err := c.AWS.Reserve("c5.large", "us-east-1a", 2)
		Expect(err).NotTo(HaveOccurred())
		c.apply(ctx, `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: reserved}
spec:
  role: node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  securityGroupSelectorTerms: [{name: sandbox}]
  capacityReservationSelectorTerms: [{id: `+id+`}]`,
			pool{team: "reserved", class: "reserved", requirements: instanceTypes("c5.large"), capacityTypes: "reserved, on-demand"}.yaml(),
			app{team: "reserved", replicas: 3, resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		bought := func(as string) OmegaMatcher {
			return HaveField("Labels", HaveKeyWithValue(karpv1.CapacityTypeLabelKey, as))
		}
		Expect(c.nodes(ctx, "reserved")).To(ConsistOf(bought("reserved"), bought("reserved"), bought("on-demand")))
	})

	It("keeps room for a CapacityBuffer, and buys more when a pod takes it", func(ctx SpecContext) {
		c.apply(ctx, pool{team: "buffer", requirements: instanceTypes("m5.large")}.yaml(), `
apiVersion: v1
kind: PodTemplate
metadata: {name: spare}
template:
  spec:
    nodeSelector: {team: buffer}
    containers: [{name: app, image: app, resources: {requests: {cpu: 1}}}]
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata: {name: spare}
spec: {podTemplateRef: {name: spare}, replicas: 2}`)
		Eventually(c.nodes).WithArguments(ctx, "buffer").Should(HaveLen(2))
		Eventually(func(g Gomega) {
			var buffer autoscalingv1beta1.CapacityBuffer
			g.Expect(c.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "spare"}, &buffer)).To(Succeed())
			g.Expect(buffer.Status.Conditions).To(ContainElement(HaveField("Reason", "FitsExistingCapacity")))
		}).Should(Succeed())
		c.apply(ctx, app{team: "buffer", resources: "cpu: 1"}.yaml())
		c.awaitClaims(ctx, "buffer", 3)
		c.awaitRest(ctx)
		Expect(c.types("buffer")).To(HaveLen(3))
	})

	It("replaces a node that has drifted", func(ctx SpecContext) {
		c.apply(ctx, pool{team: "drift", requirements: families("m5")}.yaml(), app{team: "drift", replicas: 3, resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		c.apply(ctx, pool{team: "drift", requirements: families("m6i")}.yaml())
		Eventually(c.types).WithArguments("drift").Should(ConsistOf("m6i.xlarge"))
	})

	It("serves health, and Karpenter's metrics beside its own", func(ctx SpecContext) {
		Expect(c.Health(ctx)).To(Equal("ok"))
		c.apply(ctx, pool{team: "metrics", requirements: families("m5")}.yaml(), app{team: "metrics", resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		Expect(c.Metrics(ctx)).To(And(
			MatchRegexp(`karpenter_nodeclaims_created_total\{.*nodepool="metrics".*reason="provisioned"\} 1`),
			ContainSubstring(`karpenter_scheduler_scheduling_duration_seconds_count{controller="provisioner"}`),
			ContainSubstring("cluster_orch_unmodelled_pods_total")))
	})
})
