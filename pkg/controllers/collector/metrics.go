package collector

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// mostLabels is how many NodePools, and how many namespaces, have series of their own. The cheapest share one.
const mostLabels, otherLabel = 100, "(other)"

// A credit can make a sample negative, so this is a gauge.
var recorded = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "cluster_orch_recorded_dollars", Help: "What has been recorded since the collector started, by kind: spend, idle, on_demand, spot_saving, commitment_saving, floor or waste.",
}, []string{"kind"})

func observe(t history.Totals) {
	for kind, dollars := range map[string]float64{
		"spend": t.Spend, "idle": t.Idle, "on_demand": t.OnDemand, "spot_saving": t.SpotSaving, "commitment_saving": t.CommitmentSaving, "floor": t.Floor, "waste": t.Waste,
	} {
		recorded.WithLabelValues(kind).Add(dollars)
	}
}

func described(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("cluster_orch_"+name, help, labels, nil)
}

var (
	nodeCost      = described("nodes_hourly_dollars", "What the running nodes cost.", "nodepool", "capacity_type")
	nodeCount     = described("nodes", "Running nodes.", "nodepool", "capacity_type")
	namespaceCost = described("namespace_hourly_dollars", "The part of the nodes' cost that a namespace's pods request.", "pod_namespace")
	rate          = described("hourly_dollars", "The cluster's cost by kind: spend, idle, on_demand (the same nodes) or floor.", "kind")
	podCount      = described("pods", "Pods by where they run: spot, on_demand or unscheduled.", "placement")
	lastSample    = described("history_last_sample_timestamp_seconds", "The end of the newest sample in the history.")
	historySize   = described("history_bytes", "The size of the history.")
)

// Describe and Collect make a Collector one for Prometheus too.
func (c *Collector) Describe(to chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, to) }

// Collect reports the cluster as it was last seen.
func (c *Collector) Collect(to chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	cluster := c.Now()
	pool := bounded(cluster.Nodes, func(n telemetry.Node) (string, float64) { return n.NodePool, n.HourlyCost })
	for key, nodes := range lo.GroupBy(cluster.Nodes, func(n telemetry.Node) [2]string {
		return [2]string{pool(n.NodePool), lo.Ternary(slices.Contains([]string{"spot", "on-demand", "reserved"}, n.CapacityType), n.CapacityType, otherLabel)}
	}) {
		gauge(nodeCost, lo.SumBy(nodes, func(n telemetry.Node) float64 { return n.HourlyCost }), key[:]...)
		gauge(nodeCount, float64(len(nodes)), key[:]...)
	}
	workloadCost := func(w telemetry.Workload) float64 { return w.HourlyCost }
	namespace := bounded(cluster.Workloads, func(w telemetry.Workload) (string, float64) { return w.Namespace, w.HourlyCost })
	for name, workloads := range lo.GroupBy(cluster.Workloads, func(w telemetry.Workload) string { return namespace(w.Namespace) }) {
		gauge(namespaceCost, lo.SumBy(workloads, workloadCost), name)
	}
	gauge(rate, cluster.HourlyCost, "spend")
	gauge(rate, cluster.HourlyCost-lo.SumBy(cluster.Workloads, workloadCost), "idle")
	gauge(rate, lo.SumBy(cluster.Nodes, func(n telemetry.Node) float64 { return n.OnDemandCost }), "on_demand")
	gauge(rate, cluster.FloorHourlyCost, "floor")
	gauge(podCount, float64(cluster.Pods.Spot), "spot")
	gauge(podCount, float64(cluster.Pods.OnDemand), "on_demand")
	gauge(podCount, float64(cluster.Pods.Unscheduled), "unscheduled")
	last, size := c.Store.Last()
	gauge(lastSample, float64(max(0, last.Unix())))
	gauge(historySize, float64(size))
}

// bounded returns a function that maps all but the dearest names to otherLabel.
func bounded[T any](items []T, costOf func(T) (string, float64)) func(string) string {
	costs := map[string]float64{}
	for _, item := range items {
		name, dollars := costOf(item)
		costs[name] += dollars
	}
	names := slices.SortedFunc(slices.Values(lo.Keys(costs)), func(a, b string) int { return cmp.Or(cmp.Compare(costs[b], costs[a]), cmp.Compare(a, b)) })
	kept := lo.Keyify(lo.Subset(names, 0, mostLabels))
	return func(name string) string { return lo.Ternary(lo.HasKey(kept, name), name, otherLabel) }
}
