// Package doctor finds what stands in the way of an install, and says how to fix it.
// [Gather] and [ReadAccount] only read, and [Diagnose] is pure.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/charts"
)

// Stage is the occasion of a diagnosis.
type Stage int

// The stages.
const (
	Running Stage = iota
	Enabling
	Migrating
)

// Intent is what is installed, or is about to be.
type Intent struct {
	charts.Values
	Stage     Stage
	Namespace string
	// Before is nil if no release has been deployed.
	Before                 *charts.Values
	AllowClusterAutoscaler bool
}

// takingOver reports whether the autoscaler is about to start for the first time.
func (i Intent) takingOver() bool {
	return i.Stage != Running && i.Autoscaler.Enabled && !lo.FromPtr(i.Before).Autoscaler.Enabled
}

// Finding is one trouble. A problem stops an install, and the rest are warnings.
type Finding struct {
	Problem         bool
	Code, What, Fix string
}

func (f Finding) String() string {
	return fmt.Sprintf("%s (%s): %s\n  Fix: %s", lo.Ternary(f.Problem, "Problem", "Warning"), f.Code, f.What, f.Fix)
}

type diagnosis struct {
	Intent
	Facts
	findings []Finding
}

// Diagnose returns problems first.
func Diagnose(i Intent, f Facts) []Finding {
	d := &diagnosis{Intent: i, Facts: f}
	d.definitions()
	d.harness()
	d.workloads()
	d.addons()
	if i.Autoscaler.Enabled {
		d.rivals()
		d.identity()
		d.nodeClasses()
		d.account()
	} else {
		d.coexist()
	}
	slices.SortStableFunc(d.findings, func(a, b Finding) int { return cmp.Compare(lo.Ternary(a.Problem, 0, 1), lo.Ternary(b.Problem, 0, 1)) })
	return d.findings
}

func (d *diagnosis) add(problem bool, code, fix, format string, args ...any) {
	d.findings = append(d.findings, Finding{problem, code, fmt.Sprintf(format, args...), fix})
}

// some lists the first few names.
func some(names []string) string {
	const few = 5
	names = lo.Uniq(names)
	return strings.Join(lo.Subset(names, 0, few), ", ") + lo.Ternary(len(names) > few, fmt.Sprintf(" and %d more", len(names)-few), "")
}
