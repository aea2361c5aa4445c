package install_test

import (
	"os"
	"path/filepath"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/crd"
	"github.com/cluster-orch/cluster-orch/pkg/doctor"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

var (
	addons = []string{"cluster-orch-operator", "cluster-orch-distributor", "cluster-telemetry-collector"}
	// small spares the machine a second replica of each program.
	small = []string{"--set", "image.registry=" + sandbox.Registry + ",autoscaler.replicas=1,distributor.replicas=1"}
	full  = []string{"--set", "eksCluster.name=sandbox,eksCluster.region=us-east-1,eksCluster.controllerRoleARN=" + controllerRole + ",eksCluster.nodeRole.arn=" + nodeRole}
)

// One cluster goes through all of it, in order.
var _ = Describe("A new cluster", Ordered, Label("sandbox"), func() {
	BeforeAll(func(ctx SpecContext) {
		for _, program := range []string{"cluster-orch-autoscaler", "cluster-orch-coexist", "cluster-orch-interrupt-listener", "karpenter"} {
			sandboxtest.Program(program)
		}
		box = sandboxtest.Start(ctx, sandbox.Options{Bare: true})
		DeferCleanup(func() { box = nil })
	})
	Describe("before any install", preflightSpecs)
	Describe("with Helm, in full mode", fullSpecs)
	Describe("with Helm, in coexist mode", coexistSpecs)
	Describe("with 30 of Karpenter's nodes", migrationSpecs)

	It("has refused no request of the chart's accounts", func() {
		events, err := box.Audit()
		Expect(err).NotTo(HaveOccurred())
		account := func(e auditv1.Event, _ int) string { return e.User.Username }
		Expect(lo.UniqMap(events, account)).To(ContainElements(lo.Map([]string{"autoscaler", "operator", "distributor", "metrics", "interruption", "setup", "cleanup"},
			func(role string, _ int) string { return "system:serviceaccount:orch:" + sandbox.AccountPrefix + role })))
		// A pod that is being removed outlives its rights by a moment, so those moments do not count.
		request := func(e auditv1.Event, _ int) string {
			return e.User.Username + " " + e.Verb + " " + lo.FromPtr(e.ObjectRef).Resource + "/" + lo.FromPtr(e.ObjectRef).Subresource
		}
		refused, allowed := lo.FilterReject(events, func(e auditv1.Event, _ int) bool {
			return e.Annotations["authorization.k8s.io/decision"] == "forbid" && !slices.ContainsFunc(removals, func(r span) bool { return r.holds(e.RequestReceivedTimestamp.Time) })
		})
		Expect(allowed).NotTo(BeEmpty())
		Expect(lo.UniqMap(refused, request)).To(BeEmpty())
	})
})

func preflightSpecs() {
	It("has every pod but the listener's admitted as restricted, on OpenShift too", func(ctx SpecContext) {
		apply(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
		for _, openshift := range []string{"false", "true"} {
			objects := render(ctx, slices.Concat(full, []string{"-n", "strict", "--set", "vpa.enabled=true,openshift=" + openshift})...)
			pods := podsOf(objects)
			Expect(pods).To(HaveLen(10))
			for name, spec := range lo.OmitByKeys(pods, []string{"cluster-orch-interrupt-listener"}) {
				spec.PriorityClassName = "" // the chart's class is not there yet
				Expect(box.Client.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "strict", Name: name}, Spec: spec}, client.DryRunAll)).To(Succeed())
			}
			for _, o := range lo.Ternary(openshift == "true", objects, []*unstructured.Unstructured{}) {
				Expect(box.Client.Create(ctx, o, client.DryRunAll, client.FieldValidation("Strict"))).To(Succeed(), o.GetName())
			}
		}
	})

	It("is told by doctor and enable what the account lacks", func(ctx SpecContext) {
		Expect(refusal(orch(ctx, "doctor"))).To(mention("(NoClusterName)", "(NoRegistry)", "(NoNodeRole)"))
		box.AWS.Withhold("node", fakeaws.Issuer, "AWSServiceRoleForEC2Spot", "ec2:DescribeInstanceStatus")
		defer box.AWS.Withhold()
		Expect(refusal(orch(ctx, slices.Concat([]string{"enable", "--yes", "-n", "orch"}, small, full)...))).To(mention(
			"(MissingRole): The IAM role "+nodeRole, "eksctl utils associate-iam-oidc-provider --cluster sandbox", "(NotTrusted)",
			"(NoSpotRole)", "may not call ec2:DescribeInstanceStatus", "changed nothing"))
	})

	It("is shown what enable would do, and is left alone without a yes", func(ctx SpecContext) {
		output := refusal(orch(ctx, "CLUSTER_NAME=sandbox", "AWS_NODE_ROLE_ARN="+nodeRole, "TOKEN="+secretToken, "IMAGE_REGISTRY="+sandbox.Registry, "enable"))
		Expect(output).To(mention("in full mode", "create CRD nodepools.karpenter.sh", "harness-default-spot", "Go ahead?", "Unused and not stored, since there is no SaaS: TOKEN"))
		Expect(output).NotTo(ContainSubstring(secretToken))
		Expect(names(ctx, &corev1.SecretList{})).To(BeEmpty())
	})
}

func fullSpecs() {
	var release []string
	BeforeAll(func() { release = []string{"orch", chart("cluster-orchestrator"), "-n", "orch", "--wait=legacy"} })
	history := func() os.FileInfo {
		info, err := os.Stat(filepath.Join(filepath.Dir(box.Kubeconfig()), ".control-plane", "volumes", "orch", "cluster-telemetry-collector", "history.db"))
		Expect(err).NotTo(HaveOccurred())
		return info
	}

	It("installs five workloads, the CRDs and default pools that launch nodes", func(ctx SpecContext) {
		apply(ctx, storage)
		Expect(helm(ctx, slices.Concat([]string{"install", "--create-namespace", "--set", "clusterOrchestrator.operator.protectedNamespaces={vault}"}, release, small, full)...)).To(And(mention("in full mode"), Not(mention("no volume"))))
		Expect(names(ctx, &appsv1.DeploymentList{}, doctor.PartOf)).To(ConsistOf(append(addons, "cluster-orch-autoscaler")))
		Expect(names(ctx, &appsv1.DaemonSetList{}, doctor.PartOf)).To(ConsistOf("cluster-orch-interrupt-listener"))
		Expect(names(ctx, &karpv1.NodePoolList{})).To(ConsistOf("harness-default-spot", "harness-default-ondemand"))
		class := get(ctx, &awsv1.EC2NodeClass{}, "", "harness-default")
		Expect([]string{class.AMIFamily(), class.Spec.Role}).To(Equal([]string{"AL2023", "node"}))

		patch(ctx, get(ctx, &v1alpha1.ClusterOrchestratorConfig{}, "", "default"), `{"spec": {"distribution": {"onDemandReplicaPercentage": 50}}}`)
		Eventually(func() []admissionv1.MutatingWebhook {
			return get(ctx, &admissionv1.MutatingWebhookConfiguration{}, "", "cluster-orch-distributor").Webhooks
		}).Should(ConsistOf(HaveField("NamespaceSelector.MatchExpressions", ConsistOf(HaveField("Values", ContainElements("vault", "orch"))))))
		apply(ctx, app("shop", "web", 4, "cpu: 1", ""))
		awaitRest(ctx, "web", 4)
		Expect(lo.UniqMap(box.AWS.Instances(), func(i fakeaws.Instance, _ int) string { return i.CapacityType })).To(ConsistOf("spot", "on-demand"))
		Eventually(box.AWS.MetadataRequests).WithArguments(box.AWS.Instances()[0].ID).Should(BeNumerically(">", 0))
	})

	It("upgrades, and keeps the history, the webhook and the user's pools", func(ctx SpecContext) {
		before, keys := history(), get(ctx, &corev1.Secret{}, "orch", "cluster-orch-distributor").Data
		patch(ctx, get(ctx, &karpv1.NodePool{}, "", "harness-default-spot"), `{"spec": {"weight": 50}}`)
		old := get(ctx, &crd.Definition{}, "", "nodepools.karpenter.sh")
		spec := old.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
		spec.XValidations = nil
		delete(spec.Properties, "replicas")
		old.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"] = spec
		Expect(box.Client.Update(ctx, old)).To(Succeed())
		Expect(refusal(orch(ctx, "doctor", "--no-aws"))).To(mention("(OldCRD): The CRD nodepools.karpenter.sh lacks spec.replicas"))

		Expect(helm(ctx, slices.Concat([]string{"upgrade", "--reuse-values", "--set", "telemetry.retention=30d"}, release)...)).To(mention("REVISION: 2"))
		Eventually(orch).WithArguments(ctx, "doctor", "--no-aws").Should(mention("No problem was found"))
		Expect(os.SameFile(before, history())).To(BeTrue())
		Expect(get(ctx, &corev1.Secret{}, "orch", "cluster-orch-distributor").Data).To(Equal(keys))
		Expect(get(ctx, &karpv1.NodePool{}, "", "harness-default-spot").Spec.Weight).To(HaveValue(BeEquivalentTo(50)))
	})

	It("uninstalls, wakes what slept and lifts a hold, and keeps nodes, pools, CRDs and history", func(ctx SpecContext) {
		putToSleep(ctx)
		held := holdNode(ctx)
		nodes := uids(ctx, &corev1.NodeList{})
		removing(func() { Expect(helm(ctx, "uninstall", "orch", "-n", "orch")).To(mention("uninstalled")) })
		expectRestored(ctx)
		Expect(get(ctx, held, "", held.Name).Spec.Unschedulable).To(BeFalse())
		Expect(uids(ctx, &corev1.NodeList{})).To(Equal(nodes))
		Expect(names(ctx, &karpv1.NodePoolList{})).To(HaveLen(3))
		Expect(names(ctx, &corev1.PersistentVolumeClaimList{})).To(ConsistOf("cluster-telemetry-collector"))
		Expect(names(ctx, &rbacv1.ClusterRoleList{}, doctor.PartOf)).To(BeEmpty())
	})
}

func coexistSpecs() {
	It("installs four workloads, upgrades and uninstalls, and never touches Karpenter's CRDs or pools", func(ctx SpecContext) {
		Expect(box.Client.DeleteAllOf(ctx, &appsv1.Deployment{}, client.InNamespace("shop"))).To(Succeed())
		Expect(box.Client.DeleteAllOf(ctx, &appsv1.Deployment{}, client.InNamespace("office"))).To(Succeed())
		Expect(box.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace("shop"))).To(Succeed())
		Expect(box.Client.DeleteAllOf(ctx, &karpv1.NodePool{})).To(Succeed())
		patch(ctx, get(ctx, &v1alpha1.ClusterOrchestratorConfig{}, "", "default"), `{"spec": {"distribution": null}}`)
		apply(ctx, karpenter, pausedPool)
		overlays := get(ctx, &crd.Definition{}, "", "nodeoverlays.karpenter.sh")
		overlays.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = "Another release's."
		Expect(box.Client.Update(ctx, overlays)).To(Succeed())

		release := slices.Concat([]string{"beside", chart("cluster-orchestrator"), "-n", "kube-system", "--wait=legacy", "--set", "autoscaler.enabled=false"}, small)
		Expect(helm(ctx, slices.Concat([]string{"install", "--set", "telemetry.persistence.enabled=false,harness.accountID=a,clusterOrchestrator.image.tag=0.9.0"}, release)...)).
			To(mention("in coexist mode", "unused: harness.accountID clusterOrchestrator.image.tag", "Cost history has no volume"))
		Expect(names(ctx, &appsv1.DeploymentList{}, doctor.PartOf)).To(ConsistOf(addons))
		Expect(names(ctx, &appsv1.DaemonSetList{}, doctor.PartOf)).To(HaveLen(1))

		Expect(box.Client.DeleteAllOf(ctx, &storagev1.StorageClass{})).To(Succeed())
		Expect(helm(ctx, append([]string{"upgrade"}, release...)...)).To(mention("since the cluster has no default StorageClass"))
		removing(func() { Expect(helm(ctx, "uninstall", "beside", "-n", "kube-system")).To(mention("uninstalled")) })
		Expect(get(ctx, &crd.Definition{}, "", overlays.Name).Generation).To(Equal(overlays.Generation))
		Expect(names(ctx, &karpv1.NodePoolList{})).To(ConsistOf("fleet"))
		Expect(names(ctx, &appsv1.DeploymentList{})).To(ConsistOf("karpenter"))
	})
}
