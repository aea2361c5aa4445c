package commitments

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// mostListed keeps the status small. The metrics have all.
const mostListed = 100

func gauge(name, help string) *prometheus.GaugeVec {
	return promauto.With(crmetrics.Registry).NewGaugeVec(prometheus.GaugeOpts{Name: "cluster_orch_commitment_" + name, Help: help}, []string{"commitment", "scope"})
}

var (
	utilisation = gauge("utilisation_ratio", "The part of a commitment that is used, in this cluster or elsewhere.")
	coverage    = gauge("coverage_ratio", "The part of the cluster's on-demand cost that a commitment covers.")
	idle        = gauge("idle_hourly_dollars", "The part of a commitment's fee that buys nothing.")
)

// report sets the metrics, and returns the status.
func report(s *cost.Statement) (status []v1alpha1.CommitmentStatus) {
	for _, g := range []*prometheus.GaugeVec{utilisation, coverage, idle} {
		g.Reset()
	}
	percent := func(fraction float64) int32 { return int32(math.Round(100 * fraction)) }
	for _, line := range slices.SortedFunc(slices.Values(s.Lines), func(a, b cost.Line) int {
		return cmp.Or(cmp.Compare(b.Idle(), a.Idle()), cmp.Compare(a.ID, b.ID))
	}) {
		scope := line.Scope().String()
		utilisation.WithLabelValues(line.ID, scope).Set(line.Utilisation())
		coverage.WithLabelValues(line.ID, scope).Set(s.Coverage(line))
		idle.WithLabelValues(line.ID, scope).Set(line.Idle())
		status = append(status, v1alpha1.CommitmentStatus{
			Name: line.ID, Scope: scope, End: lo.EmptyableToPtr(metav1.NewTime(line.End.Truncate(time.Second))),
			UtilisationPercent: percent(line.Utilisation()), ElsewherePercent: percent(line.Elsewhere), CoveragePercent: percent(s.Coverage(line)),
			IdleHourlyCost: strconv.FormatFloat(line.Idle(), 'f', 2, 64),
		})
	}
	return status[:min(len(status), mostListed)]
}
