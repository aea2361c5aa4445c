package config_test

import (
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

const workload = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default, annotations: {cluster-orch.io/price-margin: lots, cluster-orch.io/max-node-cpus: "8"}}
spec:
  disruption: {consolidateAfter: 0s}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m6i.large]}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: pause}]}
`

func manifest(name, spec string) string {
	return "{apiVersion: cluster-orch.io/v1alpha1, kind: ClusterOrchestratorConfig, metadata: {name: " + name + "}, spec: {" + spec + "}}"
}

var _ = It("is checked by the API server, reports conditions, and applies without a restart", func(ctx SpecContext) {
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	sandboxtest.NeedControlPlane()
	sandboxtest.Build(sandbox.ClusterOrch)
	s := sandboxtest.Start(ctx, sandbox.Options{BootTime: time.Second})
	apply := func(name, spec string) error { return s.Apply(ctx, "---\n"+manifest(name, spec)) }
	read := func(g Gomega) *v1alpha1.ClusterOrchestratorConfig {
		c := &v1alpha1.ClusterOrchestratorConfig{}
		g.Expect(s.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.ConfigName}, c)).To(Succeed())
		return c
	}
	await := func(conditionType, reason string) (message string) {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			c := read(g)
			found := meta.FindStatusCondition(c.Status.Conditions, conditionType)
			g.Expect(found).To(And(Not(BeNil()), HaveField("Reason", reason), HaveField("ObservedGeneration", c.Generation)), "%v", found)
			message = found.Message
		}).Should(Succeed())
		return message
	}

	By("refusing what cannot be meant")
	Expect(apply("second", "")).To(MatchError(ContainSubstring("name it default")))
	for spec, complaint := range map[string]string{
		`binpacking: {minSavingPercent: 101}`:                                                                 "minSavingPercent",
		`binpacking: {disruption: {delay: "10"}}`:                                                             "delay",
		`binpacking: {disruption: {budgets: [{nodes: "1", schedule: "@daily"}]}}`:                             "together",
		`nodePreferences: {ttl: 0s}`:                                                                          "at least 10m",
		`replacementSchedule: {windowType: Custom}`:                                                           "at least one entry",
		`replacementSchedule: {windows: [{days: [MON], timeZone: UTC}]}`:                                      "set it to Custom",
		`replacementSchedule: {windowType: Custom, windows: [{days: [Monday], timeZone: UTC}]}`:               "days",
		`replacementSchedule: {windowType: Custom, windows: [{days: [MON], timeZone: UTC, endTime: "9:00"}]}`: "endTime",
	} {
		Expect(apply("default", spec)).To(And(Satisfy(apierrors.IsInvalid), MatchError(ContainSubstring(complaint))), spec)
	}

	By("filling in the same defaults that apply without it")
	Expect(apply("default", "")).To(Succeed())
	Expect(read(Default).Spec.Binpacking.MinSavingPercent).NotTo(BeNil())
	Expect(fleet.SettingsOf(read(Default).Spec)).To(Equal(fleet.DefaultSettings()))

	By("launching while the resource is not even defined")
	Expect(s.Client.Delete(ctx, v1alpha1.CRDs[0].DeepCopy())).To(Succeed())
	Expect(s.StartAutoscaler(ctx, sandbox.ClusterOrch)).To(Succeed())
	Expect(s.Apply(ctx, workload)).To(Succeed())
	Eventually(s.Progress).WithContext(ctx).Should(And(Satisfy(sandbox.Progress.AllRunning), HaveField("Nodes", 1)))
	Expect(s.Client.Create(ctx, v1alpha1.CRDs[0].DeepCopy())).To(Succeed())

	By("saying what is wrong and what is off")
	Eventually(apply).WithArguments("default", `replacementSchedule: {windowType: Custom, windows: [{days: [MON], timeZone: Europe/Berln}]}`).Should(Succeed())
	Expect(await(v1alpha1.ConditionValid, "InvalidSetting")).To(ContainSubstring("Europe/Berln"))
	Expect(await(v1alpha1.ConditionConsolidation, "InvalidSchedule")).To(ContainSubstring("Europe/Berln"))
	Expect(await(v1alpha1.ConditionNodePoolsValid, "InvalidAnnotation")).To(And(ContainSubstring(`"lots"`), ContainSubstring("max-node-cpus")))
	Expect(s.ApplyFiles(ctx, filepath.Join(sandboxtest.Root(), "examples", "config.yaml"))).To(Succeed())
	await(v1alpha1.ConditionValid, "Valid")
	Expect(read(Default).Status.NextOpening).NotTo(BeNil())

	By("reading commitments from AWS, and saying when that fails")
	id, err := s.AWS.Commit(fakeaws.Commitment{InstanceType: "m6i.xlarge", Count: 1, HourlyCost: 0.12})
	Expect(err).NotTo(HaveOccurred())
	Expect(s.AWS.Calls()).NotTo(HaveKey("DescribeReservedInstances"))
	Expect(apply("default", "commitments: {discover: true, costExplorer: true}")).To(Succeed())
	await(v1alpha1.ConditionCommitments, "Active")
	Expect(read(Default).Status.Commitments).To(ConsistOf(And(HaveField("Name", id), HaveField("UtilisationPercent", int32(50)), HaveField("IdleHourlyCost", "0.06"))))
	Expect(s.Metrics(ctx)).To(ContainSubstring(`cluster_orch_commitment_coverage_ratio{commitment="` + id + `",scope="RegionalReservedInstances/m6i"} 1`))
	s.AWS.FailNext("AssumeRole", "AccessDenied", 1)
	Expect(apply("default", `commitments: {discover: true, payerRoleARN: "arn:aws:iam::210987654321:role/billing"}`)).To(Succeed())
	Expect(await(v1alpha1.ConditionCommitments, "Stale")).To(ContainSubstring("sts:AssumeRole failed with AccessDenied"))

	By("keeping an empty node only while it is disabled")
	Expect(apply("default", "disabled: true")).To(Succeed())
	await(v1alpha1.ConditionEmptyNodeRemoval, "Disabled")
	Expect(s.Client.Delete(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}})).To(Succeed())
	Eventually(s.Metrics).WithContext(ctx).Should(ContainSubstring(`cluster_orch_nodes_staying{reason="Disabled"} 1`))
	Expect(apply("default", "disabled: false")).To(Succeed())
	Eventually(s.AWS.Instances).Should(BeEmpty())
})
