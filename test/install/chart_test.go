package install_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/crd"
)

func template(ctx context.Context, args ...string) (string, error) {
	return helm(ctx, slices.Concat([]string{"template", "orch", chart("cluster-orchestrator")}, small, args)...)
}

func render(ctx context.Context, args ...string) []*unstructured.Unstructured {
	GinkgoHelper()
	text, err := template(ctx, args...)
	Expect(err).NotTo(HaveOccurred())
	return lo.FilterMap(strings.Split(text, "\n---\n"), func(document string, _ int) (*unstructured.Unstructured, bool) {
		o := &unstructured.Unstructured{}
		Expect(yaml.UnmarshalStrict([]byte(document), &o.Object)).To(Succeed())
		return o, o.Object != nil
	})
}

// podsOf is by workload.
func podsOf(objects []*unstructured.Unstructured) map[string]corev1.PodSpec {
	return lo.FilterSliceToMap(objects, func(o *unstructured.Unstructured) (string, corev1.PodSpec, bool) {
		var workload appsv1.Deployment
		err := json.Unmarshal(lo.Must(o.MarshalJSON()), &workload)
		return o.GetName(), workload.Spec.Template.Spec, err == nil && len(workload.Spec.Template.Spec.Containers) > 0
	})
}

var _ = Describe("The chart", func() {
	It("is the same on disk and embedded, and passes Helm's lint", func(ctx SpecContext) {
		files := func(c *helmchart.Chart) map[string]string {
			return lo.OmitByKeys(lo.SliceToMap(c.Raw, func(f *common.File) (string, string) { return f.Name, string(f.Data) }), []string{".helmignore"})
		}
		Expect(files(charts.Orchestrator())).To(Equal(files(lo.Must(loader.Load(chart("cluster-orchestrator"))))))
		Expect(helm(ctx, slices.Concat([]string{"lint", "--strict", chart("cluster-orchestrator")}, small, full)...)).To(mention("0 chart(s) failed"))
	})

	It("keeps the autoscaler off its own nodes, and gives only the listener the host network", func(ctx SpecContext) {
		pods := podsOf(render(ctx, full...))
		Expect(pods["cluster-orch-autoscaler"].Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms).To(ConsistOf(
			HaveField("MatchExpressions", ConsistOf(corev1.NodeSelectorRequirement{Key: "karpenter.sh/nodepool", Operator: corev1.NodeSelectorOpDoesNotExist}))))
		Expect(lo.PickBy(pods, func(_ string, p corev1.PodSpec) bool { return p.HostNetwork })).To(And(HaveLen(1), HaveKey("cluster-orch-interrupt-listener")))
		Expect(template(ctx, append(full, "--set", "listener.enabled=false")...)).NotTo(mention("hostNetwork"))
	})

	It("lets only the autoscaler preempt a pod", func(ctx SpecContext) {
		pods := podsOf(render(ctx, full...))
		Expect(lo.Keys(lo.OmitBy(pods, func(_ string, p corev1.PodSpec) bool {
			return p.PriorityClassName == "" || p.PriorityClassName == "cluster-orch"
		}))).To(ConsistOf("cluster-orch-autoscaler"))
		Expect(template(ctx, full...)).To(mention("preemptionPolicy: Never"))
	})

	It("leaves user ids to OpenShift, where that gives them", func(ctx SpecContext) {
		openshift := slices.Concat(full, []string{"--api-versions", "security.openshift.io/v1", "--namespace"})
		Expect(template(ctx, append(openshift, "orch")...)).To(And(mention("hostnetwork-v2"), Not(MatchRegexp("runAsUser|runAsGroup|fsGroup"))))
		Expect(template(ctx, append(openshift, "kube-system")...)).To(mention("fsGroup"))
	})

	It("may define each embedded CRD, and in coexist mode none of Karpenter's", func(ctx SpecContext) {
		name := func(d *crd.Definition, _ int) string { return d.Name }
		Expect(template(ctx, full...)).To(mention(lo.Map(slices.Concat(crd.Own, crd.Karpenter), name)...))
		Expect(template(ctx, "--set", "autoscaler.enabled=false")).NotTo(MatchRegexp(strings.Join(lo.Map(crd.Karpenter, name), "|")))
		Expect(template(ctx, append(full, "--set", "clusterOrchestrator.installCRDs=false")...)).To(mention("--crds=false", "--karpenter-crds=false"))
	})

	It("puts a token nowhere, and keeps a user's text as text", func(ctx SpecContext) {
		const text = "a\n- {name: B}: \"$(C)\" #"
		objects := render(ctx, append(full, "--set", "harness.ccm.secret.token="+secretToken+",serviceMonitor.enabled=true,serviceMonitor.account=m/p", "--set-literal", "autoscaler.env.A="+text)...)
		Expect(json.Marshal(objects)).To(And(Not(mention(secretToken)), mention("ServiceMonitor", "cluster-orch-prometheus")))
		Expect(podsOf(objects)["cluster-orch-autoscaler"].Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "A", Value: strings.ReplaceAll(text, "$", "$$")}))
	})

	DescribeTable("refuses", func(ctx SpecContext, set, message string) {
		Expect(refusal(template(ctx, append(full, "--set", set)...))).To(mention(message))
	},
		Entry("no registry", "image.registry=", "image.registry is required"),
		Entry("full mode without a name", "eksCluster.name=", "eksCluster.name is required"),
		Entry("a misspelt switch", "autoscaler.enable=false", "enable"),
		Entry("memory in thousandths", "operator.resources.limits.memory=512m", "/operator/resources/limits/memory"),
		Entry("a role that is no ARN", "eksCluster.controllerRoleARN=controller", "/eksCluster/controllerRoleARN"),
		Entry("two leaders", "autoscaler.env.DISABLE_LEADER_ELECTION=true", "autoscaler.env.DISABLE_LEADER_ELECTION"),
	)
})
