package sleep

import (
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

// A week is previewed in steps of WeekStep.
const (
	WeekStep  = 15 * time.Minute
	WeekSteps = 7 * 24 * 4
)

// Week says, for each step of the seven days from a time, whether a schedule holds its workloads down.
func Week(object *v1alpha1.ClusterSchedule, from time.Time) []bool {
	s := read(object, v1alpha1.Obstacle{}, from)
	return lo.Times(WeekSteps, func(i int) bool {
		t := from.Add(time.Duration(i) * WeekStep)
		return s.off.Reason == "" && !lo.FromPtr(object.Spec.KeepAwakeUntil).After(t) && s.isDown(t)
	})
}

// Covered returns the workloads that a schedule selects, going by their own objects alone.
func Covered(object *v1alpha1.ClusterSchedule, all []*workload.Workload, home string, nodePools func(*workload.Workload) []string) []*workload.Workload {
	s := read(object, v1alpha1.Obstacle{}, time.Time{})
	return lo.Filter(all, func(w *workload.Workload, _ int) bool {
		return w.GetNamespace() != home && !v1alpha1.IsSystemNamespace(w.GetNamespace()) && w.GetAnnotations()[v1alpha1.AlwaysAwake] != "true" &&
			!losesVolumes(w) && s.covers(w, false, func() []string { return nodePools(w) })
	})
}
