package e2e_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

const refusingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-tolerations}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {app: refused}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  validations: [{expression: "object.spec.tolerations.all(t, t.key.startsWith('node.kubernetes.io/'))", message: unknown toleration}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-tolerations}
spec: {policyName: no-tolerations, validationActions: [Deny]}
`

func beReleased() OmegaMatcher {
	return And(HaveField("Labels", HaveKey(karpv1.NodeRegisteredLabelKey)), Not(Satisfy(func(node corev1.Node) bool { return fleet.IsHeld(&node) })))
}

var _ = Describe("Steering", Ordered, ContinueOnFailure, func() {
	c := sharedCluster(defaults)

	It("keeps a node for a GPU pod that waits for its plugin", func(ctx SpecContext) {
		c.holdByCordon(ctx, "gpu", "")
		Consistently(c.claims, 12*time.Second).WithArguments(ctx, "gpu").Should(HaveLen(1))
		c.apply(ctx, devicePlugin("gpu"))
		c.awaitRest(ctx)
		Expect(c.types("gpu")).To(HaveLen(1))
	})

	It("keeps room for a DaemonSet that waits for a startup taint", func(ctx SpecContext) {
		c.apply(ctx, daemonSet("startup", "logs", "", "", "cpu: 900m"), app{team: "startup", replicas: 4, resources: "cpu: 900m"}.yaml(),
			pool{team: "startup", requirements: instanceTypes("m6i.large, m6i.xlarge"), templateSpec: startupTaint}.yaml())
		Eventually(c.nodes).WithArguments(ctx, "startup").Should(And(HaveLen(2), HaveEach(HaveField("Spec.Unschedulable", true))))
		c.apply(ctx, networkAgent("startup"))
		c.awaitRest(ctx)
		Expect(c.types("startup")).To(ConsistOf("m6i.xlarge", "m6i.large"))
	})

	It("releases the node when a policy refuses the pod's toleration", func(ctx SpecContext) {
		c.apply(ctx, refusingPolicy)
		Eventually(func() error {
			return c.Client.Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "probe", Labels: map[string]string{"app": "refused"}},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}, Tolerations: []corev1.Toleration{{Key: "any"}}},
			}, client.DryRunAll)
		}).Should(MatchError(ContainSubstring("unknown toleration")))

		c.apply(ctx, pool{team: "refused", requirements: instanceTypes("g5.xlarge")}.yaml(), app{team: "refused", resources: oneGPU}.yaml())
		Eventually(c.nodes).WithArguments(ctx, "refused").Should(ConsistOf(beReleased()))
		Eventually(c.events).WithArguments(ctx, "SteeringRefused").Should(ContainElement(ContainSubstring("unknown toleration")))
		c.apply(ctx, devicePlugin("refused"))
		c.awaitRest(ctx)
		Expect(c.types("refused")).To(HaveLen(1))
	})

	It("lets a pod of higher priority through a hold", func(ctx SpecContext) {
		c.apply(ctx, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}")
		c.holdByCordon(ctx, "ranked", "limits: {cpu: 4}")
		c.apply(ctx, app{team: "ranked", name: "urgent", resources: "cpu: 3", podSpec: "priorityClassName: urgent"}.yaml())
		c.awaitRunning(ctx, "urgent")
		Expect(c.Client.Delete(ctx, deploymentNamed("urgent"))).To(Succeed())
		c.apply(ctx, devicePlugin("ranked"))
	})

	It("never lifts someone else's cordon", func(ctx SpecContext) {
		node := c.holdByTaint(ctx, "cordoned")
		Expect(c.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`)))).To(Succeed())
		c.apply(ctx, devicePlugin("cordoned"))
		c.awaitRunning(ctx, "cordoned")

		Expect(c.Client.Get(ctx, client.ObjectKeyFromObject(node), node)).To(Succeed())
		Expect(*node).To(beReleased())
		Expect(node.Spec.Unschedulable).To(BeTrue())
		Expect(node.Annotations).NotTo(HaveKey(v1alpha1.HoldCordon))
		Expect(c.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":false}}`)))).To(Succeed())
	})
})
