package cli_test

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cli"
	"github.com/cluster-orch/cluster-orch/pkg/report"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

const shop, running = "../../examples/shop", "testdata/running.yaml"

func execute(ctx context.Context, stdin string, args ...string) (string, error) {
	var out strings.Builder
	cmd := cli.NewCommand()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	err := cmd.ExecuteContext(ctx)
	return out.String(), err
}

func planJSON(ctx context.Context, args ...string) (r report.Report) {
	GinkgoHelper()
	out, err := execute(ctx, "", append([]string{"plan", "-o", "json"}, args...)...)
	Expect(err).NotTo(HaveOccurred())
	Expect(json.Unmarshal([]byte(out), &r)).To(Succeed())
	return r
}

var _ = Describe("cluster-orch plan", func() {
	It("plans the example between the floor and Karpenter's cost, and prices wider NodePools", func(ctx context.Context) {
		r := planJSON(ctx, "-f", shop, "--compare", "--what-if", "spot,arm64", "--explain", "statefulset/search")
		Expect(r.Pods).To(Equal(39))
		Expect(r.HourlyCost).To(And(BeNumerically(">=", r.FloorHourlyCost), BeNumerically("<", r.Karpenter.HourlyCost)))
		Expect(r.WhatIf).To(And(HaveLen(3), HaveEach(HaveField("HourlyCost", BeNumerically("<", r.HourlyCost)))))
		Expect(r.Explanation.Options).To(ConsistOf(ContainSubstring("NodePool general")))
	})

	It("takes the files of a shell glob", func(ctx context.Context) {
		Expect(planJSON(ctx, "-f", shop+"/nodepool.yaml", shop+"/workloads.yaml").Nodes).To(Equal(planJSON(ctx, "-f", shop).Nodes))
	})

	It("prints the plan and exits with 2 when a pod fits nowhere", func(ctx context.Context) {
		huge := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "huge"}, "spec": {"containers": [{"resources": {"requests": {"cpu": 999}}}]}}`
		out, err := execute(ctx, huge, "plan", "-f", shop, "-f", "-", "-n", "lab")
		Expect(cli.ExitStatus(err)).To(Equal(2))
		Expect(out).To(And(ContainSubstring("39 pods on"), ContainSubstring("lab/Pod/huge, 1 pod")))
	})

	DescribeTable("prints nothing and exits with 1",
		func(ctx context.Context, message string, args ...string) {
			out, err := execute(ctx, "", append([]string{"plan"}, args...)...)
			Expect(err).To(MatchError(ContainSubstring(message)))
			Expect(cli.ExitStatus(err)).To(Equal(1))
			Expect(out).To(BeEmpty())
		},
		Entry("with no input", "-f FILE"),
		Entry("with empty input", "no workload", "-f", "-"),
		Entry("for a missing file", "absent.yaml", "-f", "absent.yaml"),
		Entry("for a missing catalogue", "catalog save", "-f", shop, "--catalog", "absent"),
		Entry("for an unknown format", "markdown", "-f", shop, "-o", "xml"),
		Entry("for an unknown change", "arm64", "-f", shop, "--what-if", "arm"),
		Entry("for a negative timeout", "--moves-timeout", "-f", running, "--moves-timeout", "-1s"),
		Entry("for an unknown workload", `try "search"`, "-f", shop, "--explain", "serach"),
	)

	It("plans a cluster as it plans the files that were applied to it", Label("sandbox"), func(ctx context.Context) {
		s := sandboxtest.Start(ctx, sandbox.Options{Dir: GinkgoT().TempDir()})
		Expect(s.Apply(ctx, "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}")).To(Succeed())
		Expect(s.ApplyFiles(ctx, shop+"/nodepool.yaml", shop+"/workloads.yaml")).To(Succeed())
		live, files := planJSON(ctx, "--kubeconfig", s.Kubeconfig()), planJSON(ctx, "-f", shop)
		Expect(live.Pods).To(Equal(files.Pods))
		Expect(live.FloorHourlyCost).To(BeNumerically("~", files.FloorHourlyCost, 1e-3))
	})
})

var _ = Describe("cluster-orch plan with running nodes", func() {
	It("shows their cost, the moves and why a node stays, and counts each pod once", func(ctx context.Context) {
		r := planJSON(ctx, "-f", running)
		Expect(r.Pods).To(Equal(3))
		Expect(*r.Today).To(And(HaveField("HourlyCost", 1.152), HaveField("ReachableHourlyCost", 0.576), HaveField("Complete", true)))
		Expect(r.Today.Moves).To(ConsistOf(And(HaveField("Sources", ConsistOf("node-a", "node-b")), HaveField("Pods", 2))))
		Expect(r.Today.Stays).To(ConsistOf(And(HaveField("Node", "node-c"), HaveField("Reason", "DoNotDisrupt"))))
		Expect(execute(ctx, "", "plan", "-f", running)).To(And(ContainSubstring("$0.576 an hour (-50.0%)"), ContainSubstring("node-c: DoNotDisrupt: pod default/db-0")))
	})

	It("takes a node's NodeClaim where there is one", func(ctx context.Context) {
		claim := `{"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "status": {"providerID": "node-a"}, "metadata": {"name": "general-1",
			"labels": {"karpenter.sh/nodepool": "general"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}}}`
		Expect(execute(ctx, claim, "plan", "-f", running, "-f", "-")).To(And(ContainSubstring("cost $1.152"), ContainSubstring("node-a: DoNotDisrupt: the node")))
	})

	It("leaves them out when there are none, or when asked to", func(ctx context.Context) {
		Expect(planJSON(ctx, "-f", shop).Today).To(BeNil())
		Expect(planJSON(ctx, "-f", running, "--moves-timeout", "0").Today).To(BeNil())
	})

	It("does not take nodes for empty when the dump has no pods", func(ctx context.Context) {
		Expect(execute(ctx, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}`, "plan", "-f", shop, "-f", "-")).
			To(And(ContainSubstring("no pod on any of them"), Not(ContainSubstring("Today"))))
	})

	DescribeTable("refuses a ClusterOrchestratorConfig",
		func(ctx context.Context, rest, message string) {
			config := "apiVersion: cluster-orch.io/v1alpha1\nkind: ClusterOrchestratorConfig\n" + rest
			Expect(execute(ctx, config, "plan", "-f", running, "-f", "-")).Error().To(MatchError(ContainSubstring(message)))
		},
		Entry("of another name", "metadata: {name: mine}", `name it "default"`),
		Entry("with a bad value", "metadata: {name: default}\nspec: {binpacking: {evictionCost: much}}", "spec.binpacking.evictionCost"),
		Entry("with a value in the wrong case", "metadata: {name: default}\nspec: {binpacking: {disruption: {criteria: whenEmpty}}}", "spec.binpacking.disruption.criteria"),
		Entry("with a value out of range", "metadata: {name: default}\nspec: {binpacking: {minSavingPercent: 200}}", "spec.binpacking.minSavingPercent"),
		Entry("that breaks a rule", "metadata: {name: default}\nspec: {nodePreferences: {ttl: 1m}}", "spec.nodePreferences.ttl"),
	)
})

var _ = Describe("cluster-orch catalog save", func() {
	It("saves prices that plan then uses", func(ctx context.Context) {
		doubled := catalog.BuiltIn()
		for name := range doubled.OnDemand {
			doubled.OnDemand[name] *= 2
		}
		server := httptest.NewServer(fakeaws.New(fakeaws.Options{Catalog: doubled}))
		DeferCleanup(server.Close)
		dir := GinkgoT().TempDir()
		for name, value := range map[string]string{
			"AWS_ENDPOINT_URL": server.URL, "AWS_ENDPOINT_URL_EC2": server.URL, "AWS_ENDPOINT_URL_PRICING": server.URL, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
			"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PROFILE": "",
			"AWS_CONFIG_FILE": filepath.Join(dir, "none"), "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(dir, "none"),
		} {
			GinkgoT().Setenv(name, value)
		}
		Expect(execute(ctx, "", "catalog", "save", "--region", "us-east-1", dir)).To(ContainSubstring("3 zones of us-east-1"))
		Expect(planJSON(ctx, "-f", shop, "--catalog", dir).FloorHourlyCost).To(BeNumerically("~", 2*planJSON(ctx, "-f", shop).FloorHourlyCost, 1e-3))
	})
})

// BenchmarkPlanCommand times the whole command but for the start of the process.
func BenchmarkPlanCommand(b *testing.B) {
	for _, workload := range []string{"services-100", "services-20000"} {
		for _, prices := range [][2]string{{"built-in", ""}, {"saved", corpus.Path(b, "aws")}} {
			b.Run(workload+"/"+prices[0], func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := execute(b.Context(), "", "plan", "-o", "json", "--catalog", prices[1],
						"-f", corpus.Path(b, "workloads/pool-on-demand.yaml"), "-f", corpus.Path(b, "workloads/"+workload+".yaml")); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
