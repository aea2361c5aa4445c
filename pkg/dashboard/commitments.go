package dashboard

import (
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

func commitments(v *view) error {
	c := v.cluster
	t := newTable("commitments", "Reserved Instances and Savings Plans", "None is known. Declare them in the settings, or set commitments.discover to read them from AWS.",
		"Commitment", "Fee, $/hour", "Utilisation", "Used elsewhere", "Coverage", "Idle, $/hour", "Ends")
	t.Add, t.AddText = editLink("ClusterOrchestratorConfig", "", v1alpha1.ConfigName), "Edit settings"
	onDemand := lo.SumBy(c.Nodes, func(n telemetry.Node) float64 { return lo.Ternary(n.CapacityType == "spot", 0, n.OnDemandCost) })
	part := func(fraction float64) cell {
		return cell{Text: share(fraction, 1), Value: 100 * fraction, Number: true, Bar: &[2]float64{100 * fraction}}
	}
	var fees, used, covered float64
	for _, m := range c.Commitments {
		fees, used, covered = fees+m.HourlyFee, used+m.HourlyFee*m.Utilisation, covered+m.Covered
		t.add(cell{Text: m.Name, Note: m.Scope}, money(m.HourlyFee), part(m.Utilisation), part(m.Elsewhere), part(percent(m.Covered, onDemand)/100), money(m.Idle),
			text(lo.Ternary(m.End.IsZero(), "", m.End.UTC().Format(time.DateOnly))))
	}
	if len(c.Commitments) > 0 {
		v.Figures = []figure{
			{Label: "Utilisation", Value: share(used, fees), Detail: "of " + dollars(fees) + " an hour", Definition: "The part of the fees that pays for instances, here or elsewhere."},
			{Label: "Coverage", Value: share(covered, onDemand), Detail: "of " + dollars(onDemand) + " an hour", Definition: "The part of this cluster's on-demand nodes, by list price, that commitments pay for."},
			{Label: "Idle", Value: dollars(c.IdleCommitments() * hoursInMonth), Detail: "a month, at this rate", Definition: "What the unused part of this cluster's share costs."},
		}
	}
	if state := meta.FindStatusCondition(lo.FromPtr(c.Config).Status.Conditions, v1alpha1.ConditionCommitments); state != nil && state.Status != metav1.ConditionTrue && stateIsFault(state) {
		v.Problems = append(v.Problems, state.Message)
	}
	v.Tables = []*table{t}
	return nil
}
