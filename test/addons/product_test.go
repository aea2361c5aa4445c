package addons_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/coexist"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/rival"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/controlplane"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

func isWrite(e auditv1.Event) bool { return !slices.Contains([]string{"get", "list", "watch"}, e.Verb) }

func writesKarpenter(e auditv1.Event, _ int) bool {
	return isWrite(e) && strings.HasPrefix(lo.FromPtr(e.ObjectRef).APIGroup, "karpenter.")
}

func isForbidden(e auditv1.Event, _ int) bool {
	return e.Annotations["authorization.k8s.io/decision"] == "forbid"
}

func productSpecs() {
	It("accepts the examples", func(ctx SpecContext) {
		kubectl := filepath.Join(filepath.Dir(lo.Must(controlplane.Find()).APIServer), "kubectl")
		output, err := exec.CommandContext(ctx, kubectl, "--kubeconfig", box.Kubeconfig(), "--cache-dir", GinkgoT().TempDir(), "apply", "--dry-run=server",
			"-f", filepath.Join(sandboxtest.Root(), "examples", "addons.yaml")).CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), "%s", output)
	})

	It("says which features need the autoscaler, and what that would save", func(ctx SpecContext) {
		apply(ctx, team{name: "split", instanceTypes: "m6i.4xlarge, m6i.large"}.yaml())
		configure(ctx, `{"binpacking": {"minSavingPercent": 2}}`)
		for _, feature := range []string{v1alpha1.ConditionConsolidation, v1alpha1.ConditionSpotToSpot, v1alpha1.ConditionSpotOrchestration, v1alpha1.ConditionFallback, v1alpha1.ConditionReverseFallback, v1alpha1.ConditionCommitments} {
			Eventually(ctx, condition(feature)).Should(HaveField("Message", coexist.Inactive), feature)
		}
		Eventually(ctx, func(g Gomega) {
			g.Expect(condition(v1alpha1.ConditionShadowPlan)(ctx)).To(HaveField("Reason", "Active"))
			plan := lo.Must(read(theConfig)(ctx)).Status.ShadowPlan
			g.Expect(strconv.ParseFloat(plan.HourlyCost, 64)).To(BeNumerically("~", box.Bill().HourlyCost, 0.001))
			g.Expect(strconv.ParseFloat(plan.UnconstrainedHourlyCost, 64)).To(BeNumerically("<", 0.8*box.Bill().HourlyCost))
		}).Should(Succeed())
	})

	It("restores every workload when it is removed, and leaves them scaling", func(ctx SpecContext) {
		apply(ctx, asleepNow("nights", "namespaces: [night]"))
		Eventually(ctx, nightWeb.pods).Should(BeEmpty())
		box.KillAddon(sandbox.Operator)
		box.KillAddon(sandbox.Distributor)
		Expect(box.Cleanup(ctx)).To(Succeed())

		Expect(read(nightWeb.object())(ctx)).To(HaveField("Annotations", Not(HaveKey(v1alpha1.Asleep))))
		Eventually(ctx, nightWeb.running).Should(Equal(7))
		Expect(read(named[v1alpha1.ClusterSchedule]("", "nights"))(ctx)).To(HaveField("Finalizers", BeEmpty()))
		Expect(read(theWebhook)(ctx)).To(HaveField("Webhooks", BeEmpty()))
		var vpas vpav1.VerticalPodAutoscalerList
		Expect(box.Client.List(ctx, &vpas)).To(Succeed())
		Expect(vpas.Items).To(ConsistOf(HaveField("Name", "mine")))
		web := app{team: "split", name: "web"}
		web.scale(ctx, "30")
		Eventually(ctx, web.running).Should(Equal(30))
	})

	It("has asked nothing of AWS, written no Karpenter resource, been refused nothing and logged no error", func() {
		Expect(box.AddonAWSRequests()).To(BeZero())
		requests, err := box.Audit()
		Expect(err).NotTo(HaveOccurred())
		Expect(requests).To(ContainElement(And(HaveField("Verb", "patch"), HaveField("User.Username", HaveSuffix("operator")))))
		Expect(lo.Filter(requests, writesKarpenter)).To(BeEmpty())
		Expect(lo.Filter(requests, isForbidden)).To(BeEmpty())
		Expect(loggedErrors(box)).To(BeEmpty())
	})

	It("has no autoscaler in the coexist build", func(ctx SpecContext) {
		output, err := exec.CommandContext(ctx, sandboxtest.Program(sandbox.Coexist.Program()), "autoscaler").CombinedOutput()
		Expect(err).To(HaveOccurred())
		Expect(string(output)).To(ContainSubstring("coexist build"))
		imports, err := goOutput("list", "-deps", "-tags", "coexist", filepath.Join(sandboxtest.Root(), "cmd", "cluster-orch-autoscaler"))
		Expect(err).NotTo(HaveOccurred())
		Expect(strings.Fields(imports)).To(And(ContainElement(HaveSuffix("/pkg/controllers/coexist")),
			Not(ContainElement(HaveSuffix("/pkg/controllers/apply"))), Not(ContainElement("sigs.k8s.io/karpenter/pkg/controllers"))))
	})

	It("has an autoscaler that stands by while Karpenter holds a lease, and refuses to run on ROSA", func(ctx SpecContext) {
		start := func() *gexec.Session {
			ports := lo.Must(process.FreePorts(ctx, 2))
			command := exec.Command(sandboxtest.Program(sandbox.Full.Program()), "autoscaler", "--leader-election-namespace", "default")
			command.Env = box.AutoscalerEnv(box.Kubeconfig(), ports[0], ports[1])
			session := lo.Must(gexec.Start(command, GinkgoWriter, GinkgoWriter))
			DeferCleanup(func() { session.Kill().Wait(time.Minute) })
			return session
		}
		standby := start()
		Eventually(ctx, condition(v1alpha1.ConditionSoleAutoscaler)).Should(And(
			HaveField("Reason", rival.AnotherKarpenter), HaveField("Message", ContainSubstring("kube-system/karpenter-leader-election"))))
		Eventually(ctx, standby).Should(gbytes.Say(`creating lease.*The autoscaler does nothing`))
		Expect(box.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "karpenter-leader-election"}, &coordinationv1.Lease{})).To(Satisfy(apierrors.IsNotFound))
		standby.Kill().Wait(time.Minute)

		apply(ctx, sandboxtest.StandIn("karpenter.hypershift.openshift.io", "v1", "OpenshiftEC2NodeClass", "openshiftec2nodeclasses", "Cluster"))
		Eventually(box.Apply).WithArguments(ctx, "apiVersion: karpenter.hypershift.openshift.io/v1\nkind: OpenshiftEC2NodeClass\nmetadata: {name: default}").Should(Succeed())
		refused := start()
		Eventually(ctx, refused).Should(gexec.Exit(1))
		Expect(refused.Err).To(gbytes.Say("ROSA runs a Karpenter"))
		Expect(condition(v1alpha1.ConditionSoleAutoscaler)(ctx)).To(HaveField("Reason", rival.HostedKarpenter))
	})
}
