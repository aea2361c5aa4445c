package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/sleep"
)

func byName[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// explained is state with the message of a condition that is not True.
func explained(condition *metav1.Condition) cell {
	c := state(condition)
	if condition != nil && condition.Status != metav1.ConditionTrue {
		c.Note = condition.Message
	}
	return c
}

func settings(v *view) error {
	c := v.cluster
	features := newTable("features", "Features", "There is no ClusterOrchestratorConfig, so the defaults apply. Save one to see each feature's state.", "Feature", "State", "Detail", "Since")
	features.Add, features.AddText = editLink("ClusterOrchestratorConfig", "", v1alpha1.ConfigName), "Edit settings"
	for _, condition := range slices.SortedFunc(slices.Values(lo.FromPtr(c.Config).Status.Conditions), func(a, b metav1.Condition) int { return cmp.Compare(a.Type, b.Type) }) {
		words := lo.Words(condition.Type)
		features.add(text(strings.Join(words, " ")), state(&condition), text(condition.Message), age(condition.LastTransitionTime.Time, c.Time))
	}
	rules := newTable("rules", "Distribution rules", "No namespace has a split of its own between spot and on-demand.", "Rule", "Namespace", "Selector", "On-demand", "Base", "Status")
	rules.Add = editLink("WorkloadDistributionRule", "", "")
	for _, r := range byName(c.Rules) {
		onDemand := lo.FromPtrOr(r.Spec.Distribution.OnDemand, 100-lo.FromPtr(r.Spec.Distribution.Spot))
		rules.add(text(r.Name).linked(editLink("WorkloadDistributionRule", "", r.Name)), text(r.Spec.Namespace), text(r.Spec.Selector),
			cell{Text: fmt.Sprint(onDemand, "%"), Value: float64(onDemand), Number: true}, count(int(r.Spec.BaseOnDemandCapacity)),
			explained(meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionActive)))
	}
	components := newTable("components", "Components", "No other component holds a lease in this namespace.", "Component", "Status", "Last heartbeat")
	for _, role := range c.Components {
		components.add(text(role.Name), badge(lo.Ternary(role.Alive, "Running", "Silent"), role.Alive), age(role.Heartbeat, c.Time))
	}
	v.Tables = []*table{features, rules, components}
	return nil
}

// week draws seven days. Each of its Stretches is a start and a length, in steps of sleep.WeekStep.
type week struct {
	Name, Legend string
	Days         []string
	Stretches    []stretch
}

type stretch struct {
	X, Width int
	Title    string
}

func weekOf(name, legend string, from time.Time, marked []bool) week {
	w := week{Name: name, Legend: legend, Days: lo.Times(7, func(i int) string { return from.AddDate(0, 0, i).Format("Mon 2") })}
	at := func(step int) string { return from.Add(time.Duration(step) * sleep.WeekStep).Format("Mon 15:04") }
	for x := 0; x < len(marked); x++ {
		start := x
		for x < len(marked) && marked[x] {
			x++
		}
		if x > start {
			w.Stretches = append(w.Stretches, stretch{start, x - start, at(start) + " to " + at(x) + " " + from.Location().String()})
		}
	}
	return w
}

// today is the last midnight in the zone of the first of some windows.
func today(now time.Time, windows []v1alpha1.Window) time.Time {
	zone, err := time.LoadLocation(lo.FirstOrEmpty(windows).TimeZone)
	if err != nil {
		zone = time.UTC
	}
	year, month, day := now.In(zone).Date()
	return time.Date(year, month, day, 0, 0, 0, 0, zone)
}

func schedules(v *view) error {
	c := v.cluster
	t := newTable("schedules", "Cluster schedules", "No ClusterSchedule scales workloads down. One that keeps a test cluster to working hours saves about 70% of it.",
		"Schedule", "State", "Next change (UTC)", "Covers", "Workloads", "Asleep", "Status")
	t.Add = editLink("ClusterSchedule", "", "")
	for _, s := range byName(c.Schedules) {
		var scope []string
		if len(s.Spec.NodePools) > 0 {
			scope = append(scope, "NodePools "+strings.Join(s.Spec.NodePools, ", "))
		}
		if len(s.Spec.Namespaces) > 0 {
			scope = append(scope, "namespaces "+strings.Join(s.Spec.Namespaces, ", "))
		}
		if s.Spec.Selector != nil {
			scope = append(scope, "labels "+metav1.FormatLabelSelector(s.Spec.Selector))
		}
		next := text("")
		if at := s.Status.NextChange; at != nil {
			next = cell{Text: stamp(at.Time), Value: float64(at.Unix())}
		}
		t.add(text(s.Name).linked(editLink("ClusterSchedule", "", s.Name)), text(s.Status.State).badged(), next, text(cmp.Or(strings.Join(scope, "; "), "the cluster")),
			count(int(s.Status.Workloads)), count(int(s.Status.Asleep)), explained(meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionActive)))
		from := today(c.Time, slices.Concat(s.Spec.Uptime, s.Spec.Downtime))
		v.Weeks = append(v.Weeks, weekOf(s.Name, "workloads run, "+from.Location().String(), from, lo.Map(sleep.Week(s, from), func(down bool, _ int) bool { return !down })))
	}
	spec := lo.FromPtr(c.Config).Spec.ReplacementSchedule
	moves, _ := fleet.ScheduleOf(spec) // one with a mistake is never open, and the settings say why
	from := today(c.Time, spec.Windows)
	v.Weeks = append(v.Weeks, weekOf("Replacement schedule", "nodes may be replaced, "+from.Location().String(), from,
		lo.Times(sleep.WeekSteps, func(i int) bool { return moves.Open(from.Add(time.Duration(i) * sleep.WeekStep)) })))
	v.Tables = []*table{t}
	return nil
}
