package planner

import (
	"iter"
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// standIns yields the offerings from start to end that could hold the lots in place of the planned one, whatever their price.
func (m *model) standIns(planned int, lots []*lot, load pack.Vector, start, end int) iter.Seq[int] {
	return func(yield func(int) bool) {
		want := &m.offerings[planned]
		for i := range lots[0].allowed.Between(start, end) {
			o := &m.offerings[i]
			if o.room.Holds(load) && o.pool == want.pool && o.variant == want.variant && o.capacityType == want.capacityType && (!m.frugal || o.usesNoMoreThan(want)) &&
				!slices.ContainsFunc(lots, func(l *lot) bool { return !l.canSwap(planned, i) }) && !yield(i) {
				return
			}
		}
	}
}

func (o *offering) usesNoMoreThan(other *offering) bool {
	for k := range len(o.pool.NodePool.Spec.Limits) {
		if o.uses[k].PerNode > other.uses[k].PerNode {
			return false
		}
	}
	return true
}

func (l *lot) canSwap(planned, other int) bool {
	return l.allowed.Has(other) && (l.spread == nil || l.spread.Domain[planned] == l.spread.Domain[other])
}

// variety counts the values that some instance types have for a pool's minValues keys.
type variety struct {
	pool  *pool
	types map[*machine]bool
	seen  []map[string]bool
}

func newVariety(p *pool) *variety {
	return &variety{p, map[*machine]bool{}, lo.Times(len(p.minValues), func(int) map[string]bool { return map[string]bool{} })}
}

// add counts a type and reports whether it brought a value that was still needed.
func (v *variety) add(mach *machine) (needed bool) {
	if v.types[mach] {
		return false
	}
	v.types[mach] = true
	for k, r := range v.pool.minValues {
		if own, ok := mach.it.Requirements[r.Key]; ok && len(v.seen[k]) < *r.MinValues {
			for _, value := range own.Values() {
				needed = needed || !v.seen[k][value]
				v.seen[k][value] = true
			}
		}
	}
	return needed
}

// lacking returns the index of a minValues requirement that is not met, or -1.
func (v *variety) lacking() int {
	for k, r := range v.pool.minValues {
		if len(v.seen[k]) < *r.MinValues {
			return k
		}
	}
	return -1
}

// meetsMinValues reports whether enough instance types can hold a load. Under the
// best-effort policy it is enough that one of the lots could not meet them even alone.
func (m *model) meetsMinValues(planned int, lots []*lot, load pack.Vector) bool {
	enough := func(lots []*lot, load pack.Vector) bool {
		v := newVariety(m.offerings[planned].pool)
		// Cheaper offerings seldom hold the load, so they are looked at last.
		for _, span := range [...][2]int{{planned, len(m.offerings)}, {0, planned}} {
			for i := range m.standIns(planned, lots, load, span[0], span[1]) {
				if v.add(m.offerings[i].machine) && v.lacking() < 0 {
					return true
				}
			}
		}
		return false
	}
	return enough(lots, load) || (m.in.RelaxMinValues && slices.ContainsFunc(lots, func(l *lot) bool { return !enough([]*lot{l}, l.size) }))
}
