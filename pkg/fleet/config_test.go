package fleet_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

var _ = Describe("SettingsOf", func() {
	convert := func(text string) (fleet.Settings, error) {
		var spec v1alpha1.ConfigSpec
		Expect(yaml.UnmarshalStrict([]byte(text), &spec)).To(Succeed())
		return fleet.SettingsOf(spec)
	}

	It("gives the defaults for an empty spec", func() {
		Expect(convert("{}")).To(Equal(fleet.DefaultSettings()))
	})

	It("reads every field, and takes a zero for a zero", func() {
		nights := window.Schedule{Restricted: true, Spans: []window.Span{
			{Days: []time.Weekday{time.Sunday, time.Saturday}, Start: 22*time.Hour + 30*time.Minute, End: 24 * time.Hour, Zone: time.UTC},
		}}
		Expect(convert(`
disabled: true
dryRun: true
binpacking:
  disruption: {criteria: Balanced, delay: 10m, budgets: [{nodes: "0", reasons: [Empty], schedule: "@daily", duration: 1h}]}
  minSavingPercent: 0
  enableSpotToSpot: false
  minSpotSavingPercent: 25
  evictionCost: "0"
  orderScaleDowns: false
  surgeSingleReplicas: true
nodePreferences: {ttl: 48h, nodePoolLimits: {cpu: 100}, reverseFallbackInterval: 6h}
spot: {strategy: LeastInterrupted, maxPoolSharePercent: 25, minPoolsPerWorkload: 1, rebalance: false, surgeReplicas: false, deleteBlockedPods: true}
commitments: {sharePercent: 50}
replacementSchedule:
  windowType: Custom
  appliesTo: {consolidation: false, drift: true, age: true}
  windows: [{days: [SUN, SAT], timeZone: UTC, startTime: "22:30"}]
`)).To(Equal(fleet.Settings{
			Disabled: true, DryRun: true, Surge: true, MinSpotSaving: 0.25, Policy: karpv1.ConsolidationPolicyBalanced, ConsolidateAfter: 10 * time.Minute,
			Budgets: []karpv1.Budget{{Nodes: "0", Reasons: []karpv1.DisruptionReason{"Empty"}, Schedule: new("@daily"), Duration: &metav1.Duration{Duration: time.Hour}}},
			MaxAge:  48 * time.Hour, Limits: karpv1.Limits{corev1.ResourceCPU: resource.MustParse("100")}, DriftWindow: nights, AgeWindow: nights,
			Diversity: planner.Diversity{MaxShare: 0.25}, RiskWeight: 5, CommitmentShare: 0.5, DeleteBlocked: true, ReturnAfter: 6 * time.Hour, ReturnWindow: nights,
		}))
	})

	It("names every mistake, closes a bad schedule and lets a bad budget allow nothing", func() {
		s, err := convert(`
binpacking: {disruption: {budgets: [{nodes: "5", schedule: "0 25 * * *", duration: 1h}]}}
nodePreferences: {nodePoolLimits: {cpu: -1}}
replacementSchedule: {windowType: Custom, windows: [{days: [MON], timeZone: UTC}, {days: [MON], timeZone: Local}]}
`)
		Expect(err).To(MatchError(And(
			ContainSubstring(`budgets[0].schedule: "0 25 * * *"`), ContainSubstring(`nodePoolLimits.cpu: "-1"`), ContainSubstring(`windows[1].timeZone: "Local"`))))
		Expect(s.ConsolidationWindow).To(Equal(window.Schedule{Restricted: true}))
		Expect(s.DriftWindow).To(BeZero())
		Expect(s.Budgets).To(Equal([]karpv1.Budget{{Nodes: "0"}}))
		Expect(s.Limits).To(BeEmpty())
	})
})
