package sleep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/window"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

// mostRecords keeps a status far below the largest object.
const mostRecords = 2000

// schedule is a ClusterSchedule at one moment.
type schedule struct {
	*v1alpha1.ClusterSchedule
	windows            window.Schedule
	selected, excluded labels.Selector
	// off is why it has no effect at all.
	off v1alpha1.Obstacle
	// down is set if its workloads should sleep now, and kept if keepAwakeUntil says that they must not.
	down, kept bool
	next       time.Time

	// These fill in as the workloads are decided.
	workloads, asleep int32
	holds             bool
	records           map[string]string
	notes             []v1alpha1.Obstacle
}

func read(object *v1alpha1.ClusterSchedule, paused v1alpha1.Obstacle, now time.Time) *schedule {
	s, spec := &schedule{ClusterSchedule: object, records: map[string]string{}}, object.Spec
	var badWindow, badSelector, badExclusion error
	s.windows, badWindow = fleet.WindowsOf(lo.Ternary(len(spec.Uptime) > 0, "uptime", "downtime"), slices.Concat(spec.Uptime, spec.Downtime))
	s.selected, badSelector = selectorOf("spec.selector", cmp.Or(spec.Selector, &metav1.LabelSelector{}))
	s.excluded, badExclusion = selectorOf("spec.exclude.selector", spec.Exclude.Selector)
	mistakes := errors.Join(badWindow, badSelector, badExclusion)
	for _, name := range spec.Exclude.Namespaces {
		if !v1alpha1.IsNamespaceName(name) {
			mistakes = errors.Join(mistakes, fmt.Errorf("spec.exclude.namespaces: %q is not a namespace's name", name))
		}
	}
	s.off = cmp.Or(
		v1alpha1.When(object.DeletionTimestamp != nil, "Deleting", "The schedule goes once its workloads are restored"),
		v1alpha1.When(mistakes != nil, "Invalid", fmt.Sprint("No workload sleeps. ", mistakes)),
		v1alpha1.When(!lo.FromPtrOr(spec.Enabled, true), "Off", "spec.enabled is false"), paused)
	if s.off.Reason != "" {
		return s
	}
	until := lo.FromPtr(spec.KeepAwakeUntil).Time
	s.kept = until.After(now)
	s.down = !s.kept && s.isDown(now)
	if s.next = s.changeAfter(lo.Latest(now, until)); s.kept && s.isDown(until) {
		s.next = until
	}
	return s
}

func selectorOf(field string, from *metav1.LabelSelector) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		return labels.Nothing(), fmt.Errorf("%s: %w", field, err)
	}
	return selector, nil
}

func (s *schedule) isDown(t time.Time) bool { return s.windows.Open(t) != (len(s.Spec.Uptime) > 0) }

// changeAfter looks past windows that follow one another without a gap. It is zero if there is never a change.
func (s *schedule) changeAfter(from time.Time) time.Time {
	for t := from; t.Before(from.AddDate(0, 0, 8)); {
		opens, closes, ok := s.windows.Next(t)
		if !ok {
			break
		}
		if opens.After(t) {
			return lo.Ternary(t.Equal(from), opens, t)
		}
		t = closes
	}
	return time.Time{}
}

// covers takes the workload's NodePools only if it needs them.
func (s *schedule) covers(w *workload.Workload, guarded bool, nodePools func() []string) bool {
	named, set := slices.Contains(s.Spec.Namespaces, w.GetNamespace()), labels.Set(w.GetLabels())
	return (named || (len(s.Spec.Namespaces) == 0 && !guarded)) && s.selected.Matches(set) &&
		!slices.Contains(s.Spec.Exclude.Namespaces, w.GetNamespace()) && !s.excluded.Matches(set) &&
		(len(s.Spec.NodePools) == 0 || (len(nodePools()) > 0 && lo.Every(s.Spec.NodePools, nodePools())))
}

func (s *schedule) note(reason, format string, args ...any) {
	s.notes = append(s.notes, v1alpha1.Obstacle{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (s *schedule) outcome() Outcome {
	o := Outcome{Holds: s.holds, Status: v1alpha1.ScheduleStatus{
		State: lo.Ternary(s.down, v1alpha1.StateAsleep, v1alpha1.StateAwake), Workloads: s.workloads, Asleep: s.asleep, Records: s.records,
	}}
	if !s.next.IsZero() {
		o.Status.NextChange = new(metav1.NewTime(s.next))
	}
	o.Active = v1alpha1.Condition(v1alpha1.ConditionActive, "The schedule is followed", s.off, v1alpha1.Together(s.notes),
		v1alpha1.When(s.workloads == 0, "NoWorkloads", "The schedule covers no workload"))
	return o
}
