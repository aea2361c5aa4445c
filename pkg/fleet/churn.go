package fleet

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

const (
	// Turnover is the mean over the spans of the last two hours, without the few busiest, so that a single change is none.
	spanLength, spans, outliers = 5 * time.Minute, 24, 2
	// A packing lasts until this share of the demand has come or gone, and at least shortestPacking.
	undoing, shortestPacking = 0.12, 30 * time.Minute
	// A node is loose while its pods request less than this share of both its CPU and its memory.
	loose = 0.75
	// Demand rebounds if, of all that it lost, reboundShare came back within reboundSpans.
	reboundShare, reboundSpans = 0.8, 2
)

// Churn is how fast a cluster's demand changes. The zero value is steady demand.
type Churn struct {
	// Packing is how long a tight packing can be expected to last, or zero if that is no limit on a saving.
	Packing time.Duration
	// level is the bulk of all pods, and looseSince is by node.
	level      float64
	looseSince map[string]time.Time
	// swinging holds the owners that have both grown and shrunk, and set no deletion costs. It is empty while demand is steady.
	swinging map[types.UID]bool
	rebounds bool
}

// SearchEvery is the least time between searches for moves. Under churn, most would only rest.
func (c Churn) SearchEvery() time.Duration {
	return lo.Ternary(c.Packing > 0, 30*time.Second, 10*time.Second)
}

// ChurnMeter remembers a cluster's demand. The zero value has seen nothing.
type ChurnMeter struct {
	// turnover has, for each span since the oldest that is kept, the share of the demand that came
	// or went, and levels the demand at its end. The last began at start.
	turnover, levels []float64
	start            time.Time
	owners           map[types.UID]replicas
	last             Churn
}

// replicas is the pods of one controller. They are taken to be alike, so a pod's successor changes nothing.
type replicas struct {
	count        int
	cpu, memory  float64
	grew, shrank bool
	// costed is set once a pod has had a deletion cost of the user's own.
	costed bool
}

// bulk is a rough size in vCPUs, at the usual 4 GiB each.
func (r replicas) bulk() float64 { return float64(r.count) * (r.cpu + r.memory/(4<<30)) }

// Observe records the demand of a cluster that is gathered for moves, and returns its Churn.
func (t *ChurnMeter) Observe(c *Cluster) Churn {
	owners, loads := map[types.UID]replicas{}, map[string][2]float64{}
	for _, pod := range slices.Concat(c.Bound, c.Pending) {
		// A StatefulSet's pod has no successor until it has stopped.
		if !needsPlace(pod) && (!podutils.IsTerminating(pod) || !podutils.IsOwnedByStatefulSet(pod)) || provisioning.IsVirtualPod(pod) {
			continue
		}
		owner := lo.CoalesceOrEmpty(lo.FromPtr(metav1.GetControllerOfNoCopy(pod)).UID, pod.UID)
		r := owners[owner]
		if r.count++; r.count == 1 {
			requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
			r.cpu, r.memory = requests.Cpu().AsApproximateFloat64(), requests.Memory().AsApproximateFloat64()
		}
		r.costed = r.costed || HasOwnDeletionCost(pod)
		load := loads[pod.Spec.NodeName]
		owners[owner], loads[pod.Spec.NodeName] = r, [2]float64{load[0] + r.cpu, load[1] + r.memory}
	}
	now := Churn{looseSince: map[string]time.Time{}}
	for _, node := range c.Nodes {
		if load := loads[node.Name]; max(load[0]/room(node, corev1.ResourceCPU), load[1]/room(node, corev1.ResourceMemory)) < loose {
			now.looseSince[node.Name] = lo.CoalesceOrEmpty(t.last.looseSince[node.Name], c.Now)
		}
	}
	var changed float64
	for _, owner := range slices.Sorted(maps.Keys(lo.Assign(t.owners, owners))) {
		is, was := owners[owner], t.owners[owner]
		if now.level += is.bulk(); is.count != was.count {
			changed += math.Abs(is.bulk() - was.bulk())
		}
		is.costed = is.costed || was.costed
		if is.grew, is.shrank = was.grew || was.count > 0 && is.count > was.count, was.shrank || is.count < was.count; is.count > 0 {
			owners[owner] = is
		}
	}
	t.record(c.Now, now.level, changed/max(now.level, t.last.level, 1e-9))
	now.Packing, t.owners = t.packing(), owners
	if now.Packing > 0 {
		now.rebounds = t.rebounds()
		now.swinging = lo.MapValues(owners, func(r replicas, _ types.UID) bool { return r.grew && r.shrank && !r.costed })
	}
	t.last = now
	return now
}

func room(node *corev1.Node, name corev1.ResourceName) float64 {
	return node.Status.Allocatable.Name(name, "").AsApproximateFloat64()
}

func (t *ChurnMeter) record(now time.Time, level, share float64) {
	if t.turnover == nil {
		t.turnover, t.levels, t.start = []float64{0}, []float64{level}, now
		return // the first look shows no change
	}
	passed := max(0, now.Sub(t.start)/spanLength)
	t.turnover, t.start = lo.Subset(append(t.turnover, make([]float64, min(passed, spans))...), -spans, spans), t.start.Add(passed*spanLength)
	t.levels = lo.Subset(append(t.levels, slices.Repeat([]float64{t.last.level}, int(min(passed, spans)))...), -spans, spans)
	t.turnover[len(t.turnover)-1] += share
	t.levels[len(t.levels)-1] = level
}

func (t *ChurnMeter) rebounds() bool {
	var lost, back float64
	for i := 1; i+reboundSpans < len(t.levels); i++ {
		if fall := t.levels[i-1] - t.levels[i]; fall > 0 {
			lost, back = lost+fall, back+lo.Clamp(slices.Max(t.levels[i+1:i+1+reboundSpans])-t.levels[i], 0, fall)
		}
	}
	return back > reboundShare*lost
}

func (t *ChurnMeter) packing() time.Duration {
	usual := lo.Mean(lo.DropRight(slices.Sorted(slices.Values(t.turnover)), outliers))
	if usual*float64(longestHorizon) <= undoing*float64(spanLength) {
		return 0
	}
	return max(shortestPacking, time.Duration(undoing/usual*float64(spanLength)))
}

// packing is how long the room that emptying a node takes away can be expected to stay unwanted, or zero for no limit.
// A node that churn has left loose is expected to stay so for as long again.
func (v *view) packing(m *member) time.Duration {
	if v.Churn.Packing == 0 || m.fallback() {
		return 0
	}
	return max(v.Churn.Packing, v.Now.Sub(lo.CoalesceOrEmpty(v.Churn.looseSince[m.name()], v.Now)))
}

// awaitsRebound reports whether a node has only just turned loose, in a cluster whose falls in demand do not last.
func (v *view) awaitsRebound(m *member) bool {
	return v.Churn.rebounds && v.Now.Sub(v.Churn.looseSince[m.name()]) <= reboundSpans*spanLength
}
