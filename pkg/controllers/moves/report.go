package moves

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/log"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/metrics"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(crmetrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: "cluster_orch_" + name, Help: help}, labels)
}

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return promauto.With(crmetrics.Registry).NewGaugeVec(prometheus.GaugeOpts{Name: "cluster_orch_" + name, Help: help}, labels)
}

var (
	movesTotal    = counter("moves_total", "Moves that were started, and how they ended: done, strayed or abandoned.", "reason", "outcome")
	nodesTotal    = counter("move_nodes_total", "Nodes that started moves were to remove (source) or launch (replacement).", "reason", "role")
	podsTotal     = counter("move_pods_total", "Pods that started moves were to evict.", "reason")
	dollarsTotal  = counter("move_hourly_dollars_total", "Hourly cost of the nodes in started moves. Sources less replacements is the saving.", "reason", "role")
	interrupted   = counter("interrupted_nodes_total", "Nodes that were evacuated because EC2 was about to take them.", "capacity_type")
	staying       = gauge("nodes_staying", "Nodes that the last search left alone, by the reason.", "reason")
	found         = gauge("moves_found_hourly_saving_dollars", "What the moves of the last search save.", "dry_run")
	searchSeconds = promauto.With(crmetrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name: "cluster_orch_move_search_duration_seconds", Help: "Time to look at every node for moves.", Buckets: prometheus.ExponentialBuckets(0.01, 2, 12),
	})
)

// reporter turns decisions into events, metrics and log lines.
type reporter struct {
	recorder events.Recorder
	// failed holds the moves under way in which some source did not end as planned.
	failed map[string]fleet.Outcome
}

func (r reporter) searched(ctx context.Context, cluster *fleet.Cluster, c fleet.Consolidation) {
	staying.Reset()
	for _, claim := range cluster.Claims {
		why, ok := c.Stays[claim.Name]
		if !ok {
			continue
		}
		staying.WithLabelValues(why.Reason).Inc()
		// Passing states would crowd a claim's other events out of the client's rate limit.
		if why.Reason != fleet.NotReady && why.Reason != fleet.Recent {
			r.recorder.Publish(fleet.StayEvent(claim, why))
		}
	}
	found.Reset()
	saving := found.WithLabelValues(strconv.FormatBool(cluster.Settings.DryRun))
	for _, move := range c.Moves {
		if saving.Add(move.Before - move.After); cluster.Settings.DryRun {
			continue
		}
		reason := string(move.Reason)
		log.FromContext(ctx).Info("started move", "move", move.ID, "plan", move.String())
		movesTotal.WithLabelValues(reason, "started").Inc()
		podsTotal.WithLabelValues(reason).Add(float64(move.Pods))
		nodesTotal.WithLabelValues(reason, "source").Add(float64(len(move.Sources)))
		nodesTotal.WithLabelValues(reason, "replacement").Add(float64(len(move.Replacements)))
		dollarsTotal.WithLabelValues(reason, "source").Add(move.Before)
		dollarsTotal.WithLabelValues(reason, "replacement").Add(move.After)
	}
}

func (r reporter) evacuating(ctx context.Context, e fleet.Evacuation) {
	for _, claim := range e.Begun {
		interrupted.WithLabelValues(claim.Labels[karpv1.CapacityTypeLabelKey]).Inc()
		log.FromContext(ctx).Info("evacuating a node", "NodeClaim", claim.Name, "offering", cost.OfferingOf(claim.Labels).String())
	}
}

func (r reporter) tended(ctx context.Context, t fleet.Tending) {
	if len(t.Evict) > 0 {
		log.FromContext(ctx).V(1).Info("evicted a wave", "pods", len(t.Evict))
	}
	for _, e := range t.Events {
		if e.Reason == "MoveAbandoned" {
			log.FromContext(ctx).Info("abandoned move", "why", e.Message)
		}
	}
	for _, e := range t.Ended {
		if e.Outcome != fleet.Emptied {
			r.failed[e.Move] = e.Outcome
		}
		if e.Outcome != fleet.Abandoned {
			metrics.NodeClaimsDisruptedTotal.Inc(map[string]string{
				metrics.ReasonLabel: strings.ToLower(string(e.Reason)), metrics.NodePoolLabel: e.Claim.Labels[karpv1.NodePoolLabelKey],
				metrics.CapacityTypeLabel: e.Claim.Labels[karpv1.CapacityTypeLabelKey],
			})
		}
		if e.Last {
			outcome := cmp.Or(r.failed[e.Move], fleet.Emptied)
			delete(r.failed, e.Move)
			movesTotal.WithLabelValues(string(e.Reason), string(outcome)).Inc()
			log.FromContext(ctx).Info("ended move", "move", e.Move, "outcome", outcome)
		}
	}
}
