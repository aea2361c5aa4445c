package e2e_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

var _ = Describe("Faults", Ordered, ContinueOnFailure, func() {
	c := sharedCluster(func() sandbox.Options { return sandbox.Options{DisableLeaderElection: true} })

	It("buys the next cheapest when the planned offering is sold out", func(ctx SpecContext) {
		c.AWS.SellOut(fakeaws.Offering{InstanceType: "c6i.xlarge"})
		c.apply(ctx, pool{team: "sold-out", requirements: families("c6i, r6i")}.yaml(), app{team: "sold-out", resources: "cpu: 3"}.yaml())
		c.awaitRest(ctx)
		Expect(c.types("sold-out")).To(ConsistOf("r6i.xlarge"))
	})

	It("replaces a node that never registers", func(ctx SpecContext) {
		c.AWS.NeverRegister(1)
		before := c.launches()
		c.apply(ctx, pool{team: "silent", requirements: families("m5")}.yaml(), app{team: "silent", resources: "cpu: 1"}.yaml())
		Eventually(c.claims).WithArguments(ctx, "silent").Should(ConsistOf(HaveField("Status.ProviderID", Not(BeEmpty()))))
		Eventually(func() error {
			claim := c.claims(ctx, "silent")[0]
			for i, condition := range claim.Status.Conditions {
				if condition.Type == karpv1.ConditionTypeRegistered {
					claim.Status.Conditions[i].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
				}
			}
			return c.Client.Status().Update(ctx, &claim)
		}).Should(Succeed())
		c.awaitRest(ctx)
		Expect(c.types("silent")).To(HaveLen(1))
		Expect(c.launches() - before).To(Equal(2))
	})

	It("PACK-9: buys a type that is smaller than listed only once", func(ctx SpecContext) {
		c.SetAllocatable("m6i.large", corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("6700Mi")})
		before := c.launches()
		c.apply(ctx, pool{team: "smaller", requirements: families("m6i")}.yaml(), app{team: "smaller", resources: "cpu: 1, memory: 6800Mi"}.yaml())
		c.awaitRest(ctx)
		Expect(c.types("smaller")).To(ConsistOf("m6i.large", "m6i.xlarge"))
		Expect(c.launches() - before).To(Equal(2))
	})

	It("finishes the holds that a killed autoscaler left, at either step", func(ctx SpecContext) {
		before := c.launches()
		c.holdByCordon(ctx, "step-1", "")
		c.holdByTaint(ctx, "step-2")
		c.KillAutoscaler()
		c.apply(ctx, devicePlugin("step-1"), devicePlugin("step-2"))
		Expect(c.StartAutoscaler(ctx, sandbox.ClusterOrch)).To(Succeed())
		c.awaitRest(ctx)
		Expect(c.launches() - before).To(Equal(2))
	})

	It("SAFE-1: leaks nothing when killed after EC2 has acted", func(ctx SpecContext) {
		reply := c.AWS.HoldFleetReply()
		c.apply(ctx, app{team: "crash", replicas: 5, resources: "cpu: 1"}.yaml(), pool{team: "crash", requirements: instanceTypes("m5.large")}.yaml())
		Eventually(reply.Reached).Should(BeClosed())
		c.KillAutoscaler()
		Expect(c.StartAutoscaler(ctx, sandbox.ClusterOrch)).To(Succeed())
		c.awaitRest(ctx)
		Expect(c.types("crash")).To(HaveLen(5))
	})
})
