package history

import (
	"time"

	"github.com/samber/lo"
	bolt "go.etcd.io/bbolt"
)

// Point is the totals of one step of a series.
type Point struct {
	Span
	Totals
}

// Answer is what a history knows of a span.
type Answer struct {
	// Period's span is the one asked for, widened to whole hours or days where only those are left.
	*Period
	// Series has a point for each step, sampled or not.
	Series []Point
	// Gaps are the times between the first and last sample at which nothing was sampled.
	Gaps []Span
}

const maxPoints = 400

// Query adds up a span. unsaved holds later samples, in order. Those that have been appended meanwhile are counted once.
func (s *Store) Query(span Span, unsaved []*Period, dimensions ...Dimension) (a Answer, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		last := timeOf(tx.Bucket(metaBucket).Get(lastKey))
		span = s.answerable(span, last)
		step, coarsest := s.stepFor(span, last)
		a = Answer{Period: NewPeriod(span, dimensions...), Gaps: gapsIn(tx, span)}
		for at := span.From.Truncate(step); at.Before(span.To); at = at.Add(step) {
			a.Series = append(a.Series, Point{Span: Span{at, at.Add(step)}})
		}
		plot := func(at time.Time, t Totals) { a.Series[at.Sub(a.Series[0].From)/step].Add(t) }
		for _, p := range unsaved {
			if p.From.Before(lo.Latest(span.From, last)) || !p.From.Before(span.To) {
				continue
			}
			if !last.IsZero() && p.From.Sub(last) >= time.Second {
				a.Gaps = append(a.Gaps, Span{last, p.From})
			}
			a.Add(p)
			plot(p.From, p.Totals)
			last = p.To
		}
		if err := cover(tx, len(tiers)-1, span, func(t tier, part Span) error { return t.addTo(tx, part, a.Period) }); err != nil {
			return err
		}
		return cover(tx, coarsest, span, func(t tier, part Span) error {
			return t.each(tx, totalsName, part, func(at time.Time, r record) { plot(at, r.totals()) })
		})
	})
	return a, err
}

// answerable moves each end of a span outwards, to a boundary of the finest tier that still reaches it.
func (s *Store) answerable(span Span, last time.Time) Span {
	span.From = lo.Latest(span.From, lo.Earliest(span.To, s.horizon(len(tiers)-1, lo.CoalesceOrEmpty(last, span.To))))
	for i, t := range tiers[1:] {
		if span.From.Before(s.horizon(i, last)) {
			span.From = span.From.Truncate(t.step)
		}
		if span.To.Before(s.horizon(i, last)) {
			span.To = ceiling(span.To, t.step)
		}
	}
	return Span{span.From.UTC(), span.To.UTC()}
}

func ceiling(t time.Time, step time.Duration) time.Time { return t.Add(step - 1).Truncate(step) }

// stepFor returns the step of a span's series, and the coarsest tier that is no longer.
func (s *Store) stepFor(span Span, last time.Time) (time.Duration, int) {
	switch length := span.To.Sub(span.From); {
	case length <= 3*time.Hour && !span.From.Before(s.horizon(0, last)):
		return time.Minute, 0
	case length <= 8*day && !span.From.Before(s.horizon(1, last)):
		return time.Hour, 1
	default:
		return day * (1 + length/(maxPoints*day)), 2
	}
}

// cover divides a span among the tiers up to some one, using the coarsest wherever whole periods of it fit.
func cover(tx *bolt.Tx, i int, span Span, use func(tier, Span) error) error {
	if i == 0 {
		return use(tiers[0], span)
	}
	t := tiers[i]
	whole := Span{ceiling(span.From, t.step), lo.Earliest(span.To.Truncate(t.step), timeOf(tx.Bucket(metaBucket).Get([]byte(t.name))))}
	if !whole.From.Before(whole.To) {
		return cover(tx, i-1, span, use)
	}
	return lo.CoalesceOrEmpty(cover(tx, i-1, Span{span.From, whole.From}, use), use(t, whole), cover(tx, i-1, Span{whole.To, span.To}, use))
}

func gapsIn(tx *bolt.Tx, span Span) []Span {
	gaps, c := []Span{}, tx.Bucket(gapsBucket).Cursor()
	for to, from := c.Seek(keyOf(span.From)); to != nil && timeOf(from).Before(span.To); to, from = c.Next() {
		gaps = append(gaps, Span{timeOf(from), timeOf(to)})
	}
	return gaps
}
