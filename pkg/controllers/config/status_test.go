package config_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/config"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

func TestConfig(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Config")
}

// inactive returns the reason of each condition that is not True.
func inactive(status v1alpha1.ConfigStatus) map[string]string {
	return lo.FilterSliceToMap(status.Conditions, func(c metav1.Condition) (string, string, bool) {
		return c.Type, c.Reason, c.Status != metav1.ConditionTrue
	})
}

var _ = Describe("The status at noon on a Monday", func() {
	now := time.Date(2027, time.January, 11, 12, 0, 0, 0, time.UTC)
	statusOf := func(spec string) v1alpha1.ConfigStatus {
		c := &v1alpha1.ClusterOrchestratorConfig{}
		Expect(yaml.UnmarshalStrict([]byte(spec), &c.Spec)).To(Succeed())
		c.Status = config.StatusOf(c, config.Observed{}, now)
		Expect(config.StatusOf(c, config.Observed{}, now.Add(time.Minute))).To(Equal(c.Status), "time alone changes nothing")
		return c.Status
	}

	DescribeTable("says which features are inactive, and why",
		func(spec string, want map[string]string) {
			Expect(inactive(statusOf(spec))).To(Equal(lo.Assign(map[string]string{"Surge": "Off", "Commitments": "Off", "PodEviction": "Off"}, want)))
		},
		Entry("by default", `{}`, nil),
		Entry("in a dry run", `dryRun: true`, map[string]string{
			"EmptyNodeRemoval": "DryRun", "Consolidation": "DryRun", "SpotToSpot": "DryRun", "DriftReplacement": "DryRun", "AgeReplacement": "DryRun", "ReverseFallback": "DryRun",
		}),
		Entry("without spot-to-spot", `binpacking: {enableSpotToSpot: false}`, map[string]string{"SpotToSpot": "Off"}),
		Entry("before commitments are read", `commitments: {discover: true}`, map[string]string{"Commitments": "Reading"}),
		Entry("with Cost Explorer but no discovery", `commitments: {costExplorer: true}`, map[string]string{"Valid": "InvalidSetting", "Commitments": "InvalidSetting"}),
		Entry("under WhenEmpty", `binpacking: {disruption: {criteria: WhenEmpty}}`, map[string]string{"Consolidation": "WhenEmpty", "SpotToSpot": "WhenEmpty", "ReverseFallback": "WhenEmpty"}),
		Entry("with drift never allowed", `replacementSchedule: {windowType: Never, appliesTo: {consolidation: false, drift: true}}`, map[string]string{"DriftReplacement": "WindowClosed"}),
		Entry("outside the window", `replacementSchedule: {windowType: Custom, windows: [{days: [TUE], timeZone: UTC}]}`, map[string]string{"Consolidation": "WindowClosed", "SpotToSpot": "WindowClosed", "ReverseFallback": "WindowClosed"}),
	)

	DescribeTable("names the commitments that nothing is bought for", func(days int, reason string) {
		c := &v1alpha1.ClusterOrchestratorConfig{Spec: v1alpha1.ConfigSpec{Commitments: v1alpha1.Commitments{Discover: true, CostExplorer: true}}}
		seen := gather.Commitments{Status: make([]v1alpha1.CommitmentStatus, 1), Discovered: &fleet.Discovered{
			Commitments: []cost.Commitment{{ID: "sp-1", Closed: true, Start: now.AddDate(0, 0, -days)}},
		}}
		Expect(config.StatusOf(c, config.Observed{Commitments: seen}, now).Conditions).To(ContainElement(And(
			HaveField("Type", v1alpha1.ConditionCommitments), HaveField("Reason", reason), HaveField("Message", ContainSubstring("sp-1")))))
	}, Entry("while they are new", 1, "Active"), Entry("as a fault later", 5, "Unreported"))

	DescribeTable("gives the next opening",
		func(days, want string) {
			got := statusOf(`replacementSchedule: {windowType: Custom, windows: [{timeZone: UTC, days: [` + days + `]}]}`).NextOpening
			Expect(lo.FromPtr(got).Format(time.DateOnly)).To(Equal(want))
		},
		Entry("of a closed schedule", "WED", "2027-01-13"),
		Entry("that follows a gap, while it is open", "MON, TUE, FRI", "2027-01-15"),
		Entry("as none, if it never closes", "SUN, MON, TUE, WED, THU, FRI, SAT", "0001-01-01"),
	)
})
