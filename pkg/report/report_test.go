package report_test

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/report"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

func cpus(amount string) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(amount)}
}

// reportOf has one bought and one static node, and two unplaced pods of the named workload.
func reportOf(unplaced string) *report.Report {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus("1")}}}}}
	claim := planner.Claim{NodePool: "pool", InstanceType: "m6i.xlarge", Zone: "us-east-1a", CapacityType: "spot", HourlyCost: 0.2, Allocatable: cpus("4")}
	scenario := &snapshot.Scenario{Static: []planner.Claim{claim}, Input: planner.Input{Groups: []planner.Group{
		{Workload: "shop/Deployment/web", Pod: pod, Count: 4}, {Workload: unplaced, Pod: pod, Count: 1}, {Workload: unplaced, Pod: pod, Count: 1}}}}
	claim.HourlyCost, claim.Requests, claim.Pods = 0.1, cpus("3"), []planner.Share{{Count: 3}}
	return report.New(scenario, &catalog.Catalog{Region: "us-east-1", OnDemandRegion: "us-east-1", SpotEstimated: true}, planner.Plan{
		Claims: []planner.Claim{claim}, Placements: []planner.Placement{{Pods: []planner.Share{{Count: 1}}}}, HourlyCost: 0.1, FloorHourlyCost: 0.05,
		Unplaced: []planner.Unplaced{{Share: planner.Share{Group: 1, Count: 1}, Reason: "too big"}, {Share: planner.Share{Group: 2, Count: 1}, Reason: "too big"}},
	}, 0)
}

var _ = Describe("A report", func() {
	var out strings.Builder
	BeforeEach(out.Reset)

	It("keeps the names of the public format", func() {
		Expect(reportOf("shop/Job/big").WriteJSON(&out)).To(Succeed())
		var fields map[string]json.RawMessage
		Expect(json.Unmarshal([]byte(out.String()), &fields)).To(Succeed())
		Expect(fields["hourlyCost"]).To(MatchJSON("0.3"))
		Expect(fields["floorHourlyCost"]).To(MatchJSON("0.25"))
		Expect(fields["solveSeconds"]).To(MatchJSON("0"))
		Expect(fields["unplaced"]).To(MatchJSON(`[{"workload": "shop/Job/big", "count": 2, "reason": "too big"}]`))
		var nodes []json.RawMessage
		Expect(json.Unmarshal(fields["nodes"], &nodes)).To(Succeed())
		Expect(nodes[0]).To(MatchJSON(`{"instanceType": "m6i.xlarge", "zone": "us-east-1a", "capacityType": "spot", "hourlyCost": 0.2,
			"workloads": {"shop/Deployment/web": 1}, "nodePool": "pool", "reason": "",
			"requests": {"cpu": 1, "memoryBytes": 0, "pods": 1}, "allocatable": {"cpu": 4, "memoryBytes": 0, "pods": 0}}`))
	})

	It("keeps the names of a forecast's fields, and its nodes' names as text", func() {
		r := reportOf("shop/Job/big")
		r.Today = report.TodayOf(fleet.Outlook{
			HourlyCost: 1, ReachableHourlyCost: 0.6, Unpriced: []string{"*c"}, Stays: map[string]fleet.Stay{"*c": {Reason: "Policy", Message: "<b>"}},
			Moves: []fleet.Move{{Reason: fleet.Underutilized, NodePool: "pool", Sources: []string{"a|b"}, Pods: 2, Before: 0.5, After: 0.1,
				Replacements: []planner.Claim{{NodePool: "pool", InstanceType: "m6i.large", Zone: "us-east-1a", CapacityType: "spot", HourlyCost: 0.1}}}},
		})
		Expect(json.Marshal(r.Today)).To(MatchJSON(`{"hourlyCost": 1, "reachableHourlyCost": 0.6, "complete": false, "unpricedNodes": ["*c"],
			"stays": [{"node": "*c", "reason": "Policy", "message": "<b>"}],
			"moves": [{"reason": "Underutilized", "nodePool": "pool", "sources": ["a|b"], "pods": 2, "hourlySaving": 0.4, "replacements": [
				{"name": "new:1", "nodePool": "pool", "instanceType": "m6i.large", "zone": "us-east-1a", "capacityType": "spot", "hourlyCost": 0.1}]}]}`))
		Expect(r.WriteMarkdown(&out)).To(Succeed())
		Expect(out.String()).To(And(ContainSubstring(`| a\|b | new:1 (spot m6i.large) |`), ContainSubstring(`- \*c: Policy: \<b\>`), ContainSubstring("stopped early")))
	})

	It("has empty lists, not nulls", func() {
		r := report.New(&snapshot.Scenario{}, &catalog.Catalog{}, planner.Plan{}, 0)
		r.Today = report.TodayOf(fleet.Outlook{})
		Expect(r.WriteJSON(&out)).To(Succeed())
		Expect(out.String()).NotTo(ContainSubstring("null"))
	})

	It("sums equal nodes in its table, and owns up to estimates", func() {
		Expect(reportOf("shop/Job/big").WriteTable(&out)).To(Succeed())
		Expect(out.String()).To(MatchRegexp(`pool +m6i.xlarge +spot +a +2 +4 +█████░░░░░  50% .* 0.3000\n`))
		Expect(out.String()).To(ContainSubstring("Spot prices are estimates"))
	})

	It("shows a terminal what a name holds, and does not let it act", func() {
		Expect(reportOf("a\x1b[2J\r\n\u202eb").WriteTable(&out)).To(Succeed())
		Expect(out.String()).To(ContainSubstring(`a\x1b[2J\r\n\u202eb, 2 pods`))
	})

	DescribeTable("keeps a name as text in Markdown",
		func(name, written string) {
			Expect(reportOf(name).WriteMarkdown(&out)).To(Succeed())
			Expect(out.String()).To(ContainSubstring("\n- " + written + ", 2 pods"))
		},
		Entry("HTML", "<img src=x>", `\<img src=x\>`),
		Entry("a link", "![a](b)", `\!\[a\](b)`),
		Entry("a new heading", "a\n# b|`c`", "a\\\\n\\#&#8203; b\\|\\`c\\`"),
		Entry("a list", "1. a", `1\. a`),
		Entry("a mention or an address", "@team https://x", "@&#8203;team https:&#8203;//x"),
	)
})
