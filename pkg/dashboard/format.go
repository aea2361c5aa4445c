package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// hoursInMonth is AWS's own figure.
const hoursInMonth = 730

const none = "–"

// dollars keeps the digits that matter, from a fraction of a cent to a million.
func dollars(amount float64) string {
	size := math.Abs(amount)
	format := "#,###.##"
	if size >= 1000 {
		format = "#,###."
	} else if size < 1 && size >= 0.00005 {
		format = lo.Ternary(size < 0.1, "#.####", "#.###")
	}
	return lo.Ternary(amount <= -0.00005, "−$", "$") + humanize.FormatFloat(format, size)
}

func percent(part, whole float64) float64 {
	return lo.Ternary(whole > 0, 100*part/max(whole, 1e-12), 0)
}

func amount(v float64) string {
	return humanize.Commaf(lo.Ternary(v < 100, math.Round(v*100)/100, math.Round(v)))
}

func stamp(t time.Time) string { return t.UTC().Format("2 Jan 15:04:05") }

func text(s string) cell { return cell{Text: cmp.Or(s, none)} }

func count(n int) cell { return cell{Text: humanize.Comma(int64(n)), Value: float64(n), Number: true} }

func money(v float64) cell { return cell{Text: dollars(v), Value: v, Number: true} }

// guessed marks a figure that rests on an estimated price.
func (c cell) guessed(estimated bool) cell {
	c.Note = lo.Ternary(estimated, "estimate", c.Note)
	return c
}

func (c cell) linked(link string) cell {
	c.Link = link
	return c
}

func age(since, now time.Time) cell {
	return cell{Text: duration.HumanDuration(now.Sub(since)), Value: now.Sub(since).Seconds(), Number: true}
}

// gauge shows a part of a whole. used is negative if it is not known.
func gauge(part, used, whole float64) cell {
	c := cell{Text: amount(part) + " / " + amount(whole), Value: percent(part, whole), Number: true, Bar: &[2]float64{min(100, percent(part, whole)), min(100, percent(max(used, 0), whole))}}
	if used >= 0 {
		c.Note = amount(used) + " used"
	}
	return c
}

func badge(label string, good bool) cell {
	return cell{Text: label, Tone: lo.Ternary(good, "good", "bad")}
}

// state shows a condition, or that there is none yet.
func state(c *metav1.Condition) cell {
	switch {
	case c == nil:
		return cell{Text: "Not seen yet", Tone: "plain"}
	case c.Status == metav1.ConditionTrue:
		return badge(c.Reason, true)
	}
	return cell{Text: c.Reason, Tone: lo.Ternary(stateIsFault(c), "bad", "plain")}
}

// stateIsFault tells, of a condition that is not True, a fault from a choice.
func stateIsFault(c *metav1.Condition) bool {
	return !lo.Contains([]string{"Off", "None", "Idle", "Inactive", "NeedsAutoscaler", "WindowClosed", "WhenEmpty", "NoWorkloads", "NoNodes"}, c.Reason)
}

func share(part, whole float64) string {
	return strconv.FormatFloat(percent(part, whole), 'f', 0, 64) + "%"
}

func plural(n int, noun string) string {
	return fmt.Sprintf("%s %s%s", humanize.Comma(int64(n)), noun, lo.Ternary(n == 1, "", "s"))
}
