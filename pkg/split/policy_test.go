package split_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

var _ = DescribeTable("The on-demand count",
	func(rule split.Rule, replicas, want int) { Expect(rule.OnDemand(replicas)).To(Equal(want)) },
	Entry("takes the base, then a share of the rest", split.Rule{Base: 2, Percent: 50}, 10, 6),
	Entry("rounds up", split.Rule{Base: 1, Percent: 30}, 7, 3),
	Entry("is zero at zero percent", split.Rule{}, 5, 0),
	Entry("never exceeds the replicas", split.Rule{Base: 4, Min: 9}, 3, 3),
	Entry("counts the floor towards the share", split.Rule{Min: 2, Percent: 30}, 10, 3),
	Entry("keeps the floor", split.Rule{Min: 2, Percent: 30}, 3, 2),
)

var _ = Describe("A policy", func() {
	// A rule is named by its place, unless it is for no namespace.
	policy := func(config string, rules ...string) split.Policy {
		var spec v1alpha1.ConfigSpec
		Expect(yaml.UnmarshalStrict([]byte(config), &spec)).To(Succeed())
		return split.PolicyOf(&spec, lo.Map(rules, func(text string, i int) *harness.WorkloadDistributionRule {
			r := &harness.WorkloadDistributionRule{}
			Expect(yaml.UnmarshalStrict([]byte(text), &r.Spec)).To(Succeed())
			r.Name = lo.Ternary(r.Spec.Namespace == "", harness.ClusterRuleName, fmt.Sprint(i))
			return r
		}), "home")
	}
	const cluster = "distribution: {onDemandReplicaPercentage: 30, selector: ALL, excludedNamespaces: [legacy]}"

	It("is idle with no split, and while paused", func() {
		Expect(policy("").Idle()).To(BeTrue())
		Expect(policy("distribution: {onDemandReplicaPercentage: 30, selector: None}").Idle()).To(BeTrue())
		Expect(policy("{dryRun: true, "+cluster+"}", "{namespace: shop, distribution: {spot: 60}}").Idle()).To(BeTrue())
	})

	It("lets a namespace's rule override the cluster's, or opt out of it", func() {
		p := policy(cluster, "{namespace: shop, selector: SpotReady, distribution: {spot: 60, ondemand: 40}}", "{namespace: db, selector: None}")
		Expect(p.For("shop")).To(Equal(&split.Rule{Percent: 40, SpotReady: true}))
		Expect(p.For("other")).To(Equal(&split.Rule{Percent: 30}))
		for _, namespace := range []string{"db", "legacy", "home", "kube-system", "openshift-dns"} {
			Expect(p.For(namespace)).To(BeNil(), namespace)
		}
	})

	It("keeps what is no name out of the webhook's selector", func() {
		Expect(policy("distribution: {excludedNamespaces: [prod*, legacy]}").Excluded).To(ConsistOf("home", "legacy"))
	})

	It("takes cluster-master for the cluster, and zero percent at its word", func() {
		Expect(policy("", "{selector: All, distribution: {spot: 100, ondemand: 0}}").For("any")).To(Equal(&split.Rule{}))
	})

	DescribeTable("says why a rule is ignored", func(rule, name, complaint string) {
		Expect(policy(cluster, "{namespace: shop, distribution: {spot: 60}}", rule).Ignored).To(And(HaveLen(1), HaveKeyWithValue(name, HaveField("Message", ContainSubstring(complaint)))))
	},
		Entry("a wrong sum", "{namespace: a, distribution: {spot: 60, ondemand: 60}}", "1", "add up to 120"),
		Entry("a pattern", "{namespace: prod*, distribution: {spot: 10}}", "1", "without wildcards"),
		Entry("no shares", "{namespace: a}", "1", "spec.distribution is empty"),
		Entry("a second for one namespace", "{namespace: shop, distribution: {spot: 10}}", "1", `older rule "0"`),
		Entry("a system namespace", "{namespace: kube-system, distribution: {spot: 10}}", "1", "never split"),
		Entry("a second for the cluster", "{distribution: {spot: 10}}", harness.ClusterRuleName, "ClusterOrchestratorConfig"),
	)
})
