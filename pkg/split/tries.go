package split

import (
	"time"

	"github.com/samber/lo"
)

const (
	// A StatefulSet's pod may be tied to a zone by its volume. Others are given the hours that a shortage can last.
	statefulTries, otherTries = 3, 18
	longRest                  = 6 * time.Hour
)

// Tries counts a workload's evictions since the number of its misplaced pods last changed.
type Tries struct {
	count, misplaced int
	last             time.Time
}

// Tried returns the workload's Tries after a repair, which may have evicted some pods.
func (w *Workload) Tried(r Repair, evicted bool, now time.Time) Tries {
	switch {
	case evicted:
		return Tries{lo.Ternary(r.Misplaced == w.Tries.misplaced, w.Tries.count+1, 1), r.Misplaced, now}
	case r.Misplaced == 0 && len(w.Members) == w.Replicas && lo.EveryBy(w.Members, func(m Member) bool { return m.Pod != nil && m.Pod.Spec.NodeName != "" }):
		return Tries{}
	}
	return w.Tries
}

func (w *Workload) rests(misplaced int, now time.Time) bool {
	t := w.Tries
	return t.count >= lo.Ternary(w.Kind == StatefulSet, statefulTries, otherTries) && t.misplaced == misplaced && now.Before(t.last.Add(longRest))
}
