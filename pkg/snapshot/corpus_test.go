package snapshot_test

import (
	"context"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

// expectRightPlan holds a plan to Karpenter's predicates, and to its count of pods and its cost.
func expectRightPlan(ctx context.Context, in planner.Input) {
	GinkgoHelper()
	ours, err := upstream.Complete(ctx, in)
	Expect(err).NotTo(HaveOccurred())
	Expect(upstream.Check(ctx, in, ours)).To(Succeed())
	theirs, err := upstream.Solve(ctx, in)
	Expect(err).NotTo(HaveOccurred())
	unplaced := func(plan planner.Plan) int {
		return lo.SumBy(plan.Unplaced, func(u planner.Unplaced) int { return u.Count })
	}
	Expect(unplaced(ours)).To(BeNumerically("<=", unplaced(theirs)))
	if unplaced(ours) == unplaced(theirs) {
		Expect(ours.HourlyCost).To(BeNumerically("<=", theirs.HourlyCost+1e-9))
	}
}

func filesOf(folder string) []string {
	return lo.Map(lo.Must(os.ReadDir(corpus.Path(GinkgoT(), folder))), func(entry os.DirEntry, _ int) string { return entry.Name() })
}

var _ = Describe("Other people's files", func() {
	It("give a right plan for each set of manifests, with no pod left to Karpenter", func(ctx context.Context) {
		t := GinkgoT()
		pods := map[string]int{"online-boutique.yaml": 12, "sock-shop.yaml": 14, "opentelemetry-demo.yaml": 25,
			"kube-prometheus.yaml": 6, "argocd-ha.yaml": 14, "cassandra.yaml": 3, "jobs-cronjobs.yaml": 1}
		for _, name := range filesOf("manifests") {
			By(name)
			in, err := snapshot.Load(ctx, corpus.Catalog(t), corpus.Path(t, "manifests/"+name))
			Expect(err).NotTo(HaveOccurred())
			Expect(lo.SumBy(in.Groups, func(g planner.Group) int { return g.Count })).To(Equal(pods[name]))
			Expect(planner.Unmodelled(in)).To(BeEmpty())
			expectRightPlan(ctx, in)
		}
	})

	It("give a right plan or a clear message for each set of NodePools", func(ctx context.Context) {
		t := GinkgoT()
		refused := map[string]string{
			"aws-docs-kubelet.yaml":             "spec.template.spec.requirements: it is missing",
			"blueprints-neuron-auto-mode.yaml":  "EKS Auto Mode",
			"blueprints-reserved-capacity.yaml": "fill in the placeholder",
			"data-on-eks.yaml":                  "move it to the EC2NodeClass",
			"kubernetes-prow-build.yaml":        "catalog save",
			"old-v1alpha5.yaml":                 "no longer reads",
			"old-v1beta1.yaml":                  "no longer reads",
		}
		tolerant := "# pods for any NodePool\n" + deployment("replicas: 7", "tolerations: [{operator: Exists}], containers: [{resources: {requests: {cpu: 700m, memory: 1Gi}}}]")
		for _, name := range filesOf("nodepools") {
			By(name)
			var scenario *snapshot.Scenario
			s, err := snapshot.Read(ctx, snapshot.Sources{Paths: []string{corpus.Path(t, "nodepools/"+name), "-"}, Stdin: strings.NewReader(tolerant)})
			if err == nil {
				scenario, err = s.Scenario(ctx, corpus.Catalog(t))
			}
			if message, ok := refused[name]; ok {
				Expect(err).To(MatchError(And(ContainSubstring(name), ContainSubstring(message))))
				continue
			}
			Expect(err).NotTo(HaveOccurred())
			expectRightPlan(ctx, scenario.Input)
		}
	})
})
