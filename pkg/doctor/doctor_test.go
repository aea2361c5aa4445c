package doctor_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/crd"
	"github.com/cluster-orch/cluster-orch/pkg/doctor"
)

func TestDoctor(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Doctor")
}

// diagnose lays some facts over a cluster that is ready for a migration. A problem's code ends in "!".
func diagnose(text string, crds ...crd.State) []string {
	facts := doctor.Facts{Minor: 34, KarpenterCRDs: crds}
	Expect(yaml.UnmarshalStrict([]byte("{nodes: [{}], nodePools: [{}]}"), &facts)).To(Succeed())
	Expect(yaml.UnmarshalStrict([]byte(text), &facts)).To(Succeed())
	values := lo.Must(charts.Resolve(charts.Tree{
		"image":      charts.Tree{"registry": "r"},
		"eksCluster": charts.Tree{"name": "c", "region": "us-east-1", "controllerRoleARN": "arn:aws:iam::123456789012:role/r"},
	}))
	return lo.Map(doctor.Diagnose(doctor.Intent{Values: values, Stage: doctor.Migrating, Namespace: "kube-system"}, facts), func(f doctor.Finding, _ int) string {
		return f.Code + lo.Ternary(f.Problem, "!", "")
	})
}

func tainted(tolerations string) string {
	return `
nodes: [{metadata: {name: a}, spec: {taints: [{key: ccm.harness.io/spot-ready, value: Ready, effect: NoSchedule}]}}]
pods: [{metadata: {labels: {app: a}, ownerReferences: [{kind: DaemonSet, controller: true}]}, spec: {nodeName: a}}]
daemonSets: [{spec: {selector: {matchLabels: {app: a}}, template: {spec: {tolerations: [` + tolerations + `]}}}}]`
}

var _ = DescribeTable("A diagnosis", func(facts string, codes ...string) { Expect(diagnose(facts)).To(ConsistOf(codes)) },
	Entry("finds nothing in a sound cluster", "nodeClasses: [{spec: {amiFamily: AL2023}, status: {amis: [{name: amazon-eks-node-al2023-x86_64-standard-1.34-v1}]}}]"),
	Entry("finds an AL2023 image under AL2", "{minor: 33, nodeClasses: [{spec: {amiFamily: AL2}, status: {amis: [{name: amazon-eks-node-al2023-x86_64-standard-1.33-v1}]}}]}", "AMIFamily"),
	Entry("leaves a custom family alone", "nodeClasses: [{spec: {amiFamily: Custom, amiSelectorTerms: [{name: bottlerocket-aws-k8s}]}}]"),
	Entry("finds AL2 after its end", "nodeClasses: [{spec: {amiSelectorTerms: [{alias: al2@latest}]}}]", "AMIFamily"),
	Entry("passes on a class's conditions", `nodeClasses: [{status: {conditions: [{type: SubnetsReady, status: "False", reason: SubnetsNotFound}]}}]`, "SubnetsNotFound"),
	Entry("finds untagged subnets before it makes the default class", "{nodePools: [], account: {noSubnets: true}}", "NoNodeRole!", "MissingTags!"),
	Entry("finds a role that any account may assume", `account: {trust: "{}"}`, "LooseTrust"),
	Entry("refuses full mode on ROSA", "groups: [{name: karpenter.hypershift.openshift.io}]", "TwoAutoscalers!"),
	Entry("needs a node that the autoscaler does not manage", "nodes: [{metadata: {labels: {karpenter.sh/nodepool: a}}}]", "NoSystemNode!"),
	Entry("stops for Harness's workloads", "deployments: [{metadata: {name: cluster-orch-operator}}]", "HarnessInstalled!"),
	Entry("stops for a taint that a template does not tolerate", tainted("{key: ccm.harness.io/spot-ready, value: NotReady}"), "HarnessTaints!"),
	Entry("only warns of one that it does", tainted("{key: ccm.harness.io/spot-ready, operator: Exists}"), "HarnessTaints"),
	Entry("ignores a stopped Cluster Autoscaler", "deployments: [{metadata: {labels: {app.kubernetes.io/name: aws-cluster-autoscaler}}, spec: {replicas: 0}}]"),
	Entry("warns of GitOps", "deployments: [{metadata: {labels: {app.kubernetes.io/name: karpenter, helm.toolkit.fluxcd.io/name: k}}}]", "GitOps"),
	Entry("stops for v1alpha5", "strangeCRDs: [Provisioner]", "UnknownAPI!"),
)

var _ = Describe("A NodePool definition", func() {
	var s crd.State
	BeforeEach(func() {
		want, _ := lo.Find(crd.Karpenter, func(d *crd.Definition) bool { return d.Spec.Names.Kind == "NodePool" })
		s = crd.State{Want: want, Have: want.DeepCopy()}
	})

	It("stops a migration if it stores v1beta1", func() {
		Expect(diagnose("{}", s)).To(BeEmpty())
		s.Have.Status.StoredVersions = []string{"v1beta1", "v1"}
		Expect(diagnose("{}", s)).To(ConsistOf("UnknownAPI!"))
	})

	It("stops it if its scope differs", func() {
		s.Have.Spec.Scope = "Namespaced"
		Expect(diagnose("{}", s)).To(ConsistOf("CRDScope!"))
	})

	It("names a value from the future", func() {
		Expect(yaml.Unmarshal([]byte("[{kind: NodePool, metadata: {name: a}, spec: {disruption: {consolidationPolicy: Psychic}}}]"), &s.Objects)).To(Succeed())
		Expect(s.Unknown()).To(ConsistOf(HavePrefix(`NodePool "a": spec.disruption.consolidationPolicy: Unsupported value: "Psychic"`)))
	})
})
