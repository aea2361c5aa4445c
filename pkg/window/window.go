// Package window says when a weekly schedule is open. It does no I/O, and carries its own time zone data.
package window

import (
	"slices"
	"time"
	_ "time/tzdata" // images often have none
)

// Schedule is open during any of its spans. The zero value is always open.
type Schedule struct {
	// Restricted is false for a schedule that is always open. With no Spans, a restricted one never is.
	Restricted bool
	Spans      []Span
}

// Span opens on some weekdays. Start is included and End is not.
type Span struct {
	Days []time.Weekday
	// Start and End are readings of the wall clock, from midnight. An End at or before Start is on the next day.
	Start, End time.Duration
	Zone       *time.Location
}

// Open reports whether the schedule is open at t.
func (s Schedule) Open(t time.Time) bool {
	opens, _, ok := s.Next(t)
	return ok && !opens.After(t)
}

// Next returns the window that is open at t or, failing that, the next to open.
// A schedule that is always open has one from t to a century later.
func (s Schedule) Next(t time.Time) (opens, closes time.Time, ok bool) {
	if !s.Restricted {
		return t, t.AddDate(100, 0, 0), true
	}
	for _, span := range s.Spans {
		year, month, day := t.In(span.Zone).Date()
		for offset := -1; offset <= 7; offset++ {
			midnight := time.Date(year, month, day+offset, 0, 0, 0, 0, time.UTC)
			from, until := span.on(midnight)
			if slices.Contains(span.Days, midnight.Weekday()) && until.After(t) && (!ok || from.Before(opens)) {
				opens, closes, ok = from, until, true
			}
		}
	}
	return opens, closes, ok
}

// on returns the span's window on the day that begins at a midnight, given as if the zone were UTC.
func (s Span) on(midnight time.Time) (from, until time.Time) {
	end := s.End
	if end <= s.Start {
		end += 24 * time.Hour
	}
	from, until = s.reaches(midnight.Add(s.Start)), s.reaches(midnight.Add(end))
	if !until.After(from) { // the clocks skipped all of it
		until = from.Add(end - s.Start)
	}
	// If the clocks go back to before the start while it is open, it opens on their second pass instead.
	if _, change := from.ZoneBounds(); !change.IsZero() && change.Before(until) {
		_, before := from.Zone()
		_, after := change.Zone()
		if again := from.Add(time.Duration(before-after) * time.Second); again.After(change) {
			from = again
		}
	}
	return from, until
}

// reaches returns the first moment at which the zone's clocks show a reading, or jump past it.
func (s Span) reaches(reading time.Time) time.Time {
	for t := reading.Add(-24 * time.Hour).In(s.Zone); ; {
		_, offset := t.Zone()
		_, change := t.ZoneBounds()
		// On the last day of a leap year that the zone's table does not reach, Go gives a bound that is already past.
		if !change.IsZero() && !change.After(t) {
			change = t.Add(time.Hour)
		}
		at := reading.Add(-time.Duration(offset) * time.Second)
		if at.Before(t) {
			return t
		}
		if change.IsZero() || at.Before(change) {
			return at.In(s.Zone)
		}
		t = change
	}
}
