package install_test

import (
	"context"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/crd"
	"github.com/cluster-orch/cluster-orch/pkg/doctor"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

type span struct{ from, to time.Time }

func (s span) holds(t time.Time) bool { return t.After(s.from) && t.Before(s.to) }

// removals are the times at which rights were being taken away.
var removals []span

func removing(do func()) {
	from := time.Now()
	do()
	removals = append(removals, span{from, time.Now()})
}

func putToSleep(ctx context.Context) {
	GinkgoHelper()
	apply(ctx, app("office", "wiki", 2, "cpu: 10m", "tolerations: [{key: CriticalAddonsOnly, operator: Exists}]\n      nodeSelector: {kubernetes.io/hostname: system-1}"), asleep)
	Eventually(func() *int32 { return get(ctx, &appsv1.Deployment{}, "office", "wiki").Spec.Replicas }).Should(HaveValue(BeZero()))
}

// holdNode buys a node for a GPU pod. With no device plugin, the node stays cordoned for it.
func holdNode(ctx context.Context) (held *corev1.Node) {
	GinkgoHelper()
	apply(ctx, gpuPool, gpuPod)
	Eventually(func() bool {
		held, _ = lo.Find(lo.ToSlicePtr(list(ctx, &corev1.NodeList{}).Items), fleet.IsHeld)
		return held != nil && held.Labels[karpv1.NodePoolLabelKey] == "gpu" && held.Labels[karpv1.NodeRegisteredLabelKey] != ""
	}).Should(BeTrue())
	return held
}

func expectRestored(ctx context.Context) {
	GinkgoHelper()
	Expect(get(ctx, &appsv1.Deployment{}, "office", "wiki").Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
	Expect(get(ctx, &v1alpha1.ClusterSchedule{}, "", "always").Finalizers).To(BeEmpty())
	Expect(get(ctx, &v1alpha1.ClusterOrchestratorConfig{}, "", "default").Spec.Disabled).To(BeFalse())
	Expect(names(ctx, &admissionv1.MutatingWebhookConfigurationList{})).To(BeEmpty())
	Expect(names(ctx, &appsv1.DeploymentList{}, doctor.PartOf)).To(BeEmpty())
	Expect(lo.ToSlicePtr(list(ctx, &corev1.NodeList{}).Items)).NotTo(ContainElement(Satisfy(fleet.IsHeld)))
	Expect(box.Client.DeleteAllOf(ctx, &v1alpha1.ClusterSchedule{})).To(Succeed())
}

func migrationSpecs() {
	var nodes, pods map[string]types.UID
	var launched, evicted int
	grow := func(ctx context.Context, n int) {
		GinkgoHelper()
		apply(ctx, app("shop", "web", n, "cpu: 1", ""))
		awaitRest(ctx, "web", n)
		nodes, pods = uids(ctx, &corev1.NodeList{}, client.HasLabels{karpv1.NodePoolLabelKey}), uids(ctx, &corev1.PodList{}, client.InNamespace("shop"))
		launched, evicted = len(box.Bill().Instances), box.Evictions()
		Expect(nodes).To(HaveLen(n))
	}
	unharmed := func(ctx context.Context) {
		GinkgoHelper()
		Expect(uids(ctx, &corev1.NodeList{}, client.HasLabels{karpv1.NodePoolLabelKey})).To(Equal(nodes))
		Expect(uids(ctx, &corev1.PodList{}, client.InNamespace("shop"))).To(Equal(pods))
		Expect([]int{len(box.Bill().Instances), len(box.AWS.Instances()), box.Evictions()}).To(Equal([]int{launched, len(nodes), evicted}))
		for _, claim := range list(ctx, &karpv1.NodeClaimList{}).Items {
			Expect(claim.DeletionTimestamp == nil && !claim.StatusConditions().IsTrue(karpv1.ConditionTypeDrifted)).To(BeTrue(), claim.Name)
		}
	}
	// launchesAnother shows who is in charge, and that nothing else has changed meanwhile.
	launchesAnother := func(ctx context.Context, ours bool) {
		GinkgoHelper()
		unharmed(ctx)
		nodesBefore, podsBefore, launchedBefore, evictedBefore := nodes, pods, launched, evicted
		grow(ctx, len(nodes)+1)
		Expect(lo.PickByKeys(nodes, lo.Keys(nodesBefore))).To(Equal(nodesBefore))
		Expect(lo.PickByKeys(pods, lo.Keys(podsBefore))).To(Equal(podsBefore))
		Expect([]int{launched, evicted}).To(Equal([]int{launchedBefore + 1, evictedBefore}))
		added := get(ctx, &corev1.Node{}, "", lo.Without(lo.Keys(nodes), lo.Keys(nodesBefore)...)[0])
		Expect(lo.HasKey(added.Annotations, v1alpha1.PlannedOffering)).To(Equal(ours))
	}
	karpenterReplicas := func(ctx context.Context) int32 {
		return *get(ctx, &appsv1.Deployment{}, "karpenter", "karpenter").Spec.Replicas
	}
	migrate := []string{"migrate", "--yes", "--controller-role-arn", controllerRole}

	It("enables coexist mode by itself, stores no token, and may be run again", func(ctx SpecContext) {
		Eventually(box.AWS.Instances).Should(BeEmpty())
		Eventually(func() []string { return names(ctx, &corev1.NodeList{}) }).Should(HaveLen(2))
		grow(ctx, 30)
		Expect(refusal(orch(ctx, slices.Concat([]string{"AUTOSCALER_ENABLED=true", "enable", "--yes"}, small, full)...))).To(mention("(TwoAutoscalers)", "cluster-orch migrate"))
		output, err := orch(ctx, slices.Concat([]string{"AUTO_APPROVE=true", "TOKEN=" + secretToken, "enable", "--set", "harness.ccm.secret.token=" + secretToken}, small)...)
		Expect(output, err).To(And(mention("in coexist mode", "It is healthy"), Not(mention(secretToken))))
		Expect(helm(ctx, "get", "all", "cluster-orchestrator", "-n", "kube-system")).To(And(mention("cluster-orch-coexist"), Not(mention(secretToken))))
		Expect(orch(ctx, "enable")).To(mention("There is nothing to change"))
		unharmed(ctx)
	})

	It("stops a migration before any change, and says why", func(ctx SpecContext) {
		definition := get(ctx, &crd.Definition{}, "", "nodepools.karpenter.sh")
		schema := definition.Spec.Versions[0].Schema.OpenAPIV3Schema
		schema.Properties["spec"].Properties["future"] = schema.Properties["kind"]
		Expect(box.Client.Update(ctx, definition)).To(Succeed())
		pool := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": map[string]any{"name": "fleet"}}}
		Eventually(func() any { patch(ctx, pool, `{"spec": {"future": "x"}}`); return pool.Object["spec"] }).Should(HaveKey("future"))
		node := get(ctx, &corev1.Node{}, "", lo.Keys(nodes)[0])
		patch(ctx, node, `{"spec": {"taints": [{"key": "ccm.harness.io/spot-ready", "value": "NotReady", "effect": "NoSchedule"}]}}`)
		apply(ctx, app("kube-system", "cluster-autoscaler", 1, "", "nodeName: system-1"))

		Expect(refusal(orch(ctx, append(migrate, "--cluster-name", "other")...))).To(mention(`NodePool "fleet": spec.future: no such field`,
			"Problem (HarnessTaints)", "Deployment shop/web", "Problem (ClusterAutoscaler)", "(WrongClusterName)", "(NoCluster)", "changed nothing"))
		Expect(karpenterReplicas(ctx)).To(BeEquivalentTo(1))
		Expect(names(ctx, &appsv1.DeploymentList{}, doctor.PartOf)).To(ConsistOf(addons))

		patch(ctx, pool, `{"spec": {"future": null}}`)
		patch(ctx, node, `{"spec": {"taints": null}}`)
		Expect(box.Client.Delete(ctx, get(ctx, &appsv1.Deployment{}, "kube-system", "cluster-autoscaler"))).To(Succeed())
	})

	It("leaves Karpenter running while the autoscaler does not start, however often it is tried", func(ctx SpecContext) {
		for range 2 {
			Expect(refusal(orch(ctx, append(migrate, "--timeout", "15s", "--set", "autoscaler.resources.requests.memory=900Gi,autoscaler.resources.limits.memory=900Gi")...))).To(mention("gave up waiting"))
			Expect(karpenterReplicas(ctx)).To(BeEquivalentTo(1))
		}
		migrate = append(migrate, "--set", "autoscaler.resources.requests.memory=1Gi,autoscaler.resources.limits.memory=1Gi")
	})

	It("migrates to full mode with Karpenter's settings, and adopts every node", func(ctx SpecContext) {
		removing(func() {
			Expect(orch(ctx, migrate...)).To(mention("karpenter/karpenter from 1 to 0", "in charge of 30 nodes"))
		})
		Expect(doctor.Settings(*get(ctx, &appsv1.Deployment{}, "kube-system", "cluster-orch-autoscaler"))).To(HaveKeyWithValue("BATCH_MAX_DURATION", "7s"))
		Expect(get(ctx, &crd.Definition{}, "", "nodepools.karpenter.sh").Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties).To(HaveKey("future"))
		Expect(names(ctx, &karpv1.NodePoolList{})).To(ConsistOf("fleet"))
		launchesAnother(ctx, true)
		Expect(refusal(orch(ctx, "enable", "--yes", "--autoscaler=false"))).To(mention("migrate --back --keep-addons"))
	})

	It("goes back to Karpenter with no node replaced and no pod restarted", func(ctx SpecContext) {
		putToSleep(ctx)
		removing(func() {
			Expect(orch(ctx, "migrate", "--back", "--yes")).To(mention("karpenter/karpenter from 0 to 1", "is removed"))
		})
		expectRestored(ctx)
		launchesAnother(ctx, false)
		Expect(orch(ctx, "uninstall", "--yes")).To(mention("is removed"))
		unharmed(ctx)
	})
}
