package soak_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

// patience is how long an instance may have no NodeClaim, a pod no node, and a node a taint.
const patience = 5 * time.Minute

type watcher struct {
	box      *sandbox.Sandbox
	meter    *sandbox.Meter
	stranger string

	mu sync.Mutex
	// passing holds since when each state that must pass has lasted.
	passing    map[string]time.Time
	violations sets.Set[string]
	// memory has the samples of each metric, and is nil until they are wanted.
	memory map[string][]float64
}

func newWatcher(ctx context.Context, box *sandbox.Sandbox, stranger string) *watcher {
	return &watcher{box: box, meter: lo.Must(box.MeterAvailability(ctx)), stranger: stranger, passing: map[string]time.Time{"the first look is to come": {}}, violations: sets.New[string]()}
}

func (w *watcher) look(ctx context.Context) {
	var nodes corev1.NodeList
	var pods corev1.PodList
	var claims karpv1.NodeClaimList
	instances := w.box.AWS.Instances()
	if errors.Join(w.box.Client.List(ctx, &nodes), w.box.Client.List(ctx, &pods), w.box.Client.List(ctx, &claims)) != nil {
		return // the API server is down
	}
	metrics, _ := w.box.Metrics(ctx) // the autoscaler may be down
	w.mu.Lock()
	defer w.mu.Unlock()
	now := map[string]time.Time{}
	for _, state := range slices.Concat(w.lookAtInstances(instances, claims.Items), w.lookAtNodes(nodes.Items), lookAtPods(pods.Items)) {
		if now[state] = lo.CoalesceOrEmpty(w.passing[state], time.Now()); time.Since(now[state]) > patience {
			w.violations.Insert(state + " for over " + patience.String())
		}
	}
	w.passing = now
	for s, least := range map[service]int{guarded: guarded.replicas - 1, pinned: 1} {
		if lowest := w.meter.Read().Workloads["default/Deployment/"+s.name].LowestReady; lowest < least {
			w.violations.Insert(fmt.Sprintf("%s fell to %d ready pods", s.name, lowest))
		}
	}
	for _, match := range lo.Ternary(w.memory == nil, nil, memoryMetric.FindAllStringSubmatch(metrics, -1)) {
		w.memory[match[1]] = append(w.memory[match[1]], lo.Must(strconv.ParseFloat(match[2], 64)))
	}
}

func (w *watcher) lookAtInstances(instances []fakeaws.Instance, claims []karpv1.NodeClaim) (passing []string) {
	if !slices.ContainsFunc(instances, func(i fakeaws.Instance) bool { return i.ID == w.stranger }) {
		w.violations.Insert("an instance that is not ours was terminated")
	}
	for _, i := range instances {
		if i.ID != w.stranger && !slices.ContainsFunc(claims, func(c karpv1.NodeClaim) bool { return strings.HasSuffix(c.Status.ProviderID, "/"+i.ID) }) {
			passing = append(passing, "instance "+i.ID+" has no NodeClaim")
		}
	}
	return passing
}

func (w *watcher) lookAtNodes(nodes []corev1.Node) (passing []string) {
	draining := 0
	for _, n := range nodes {
		ours := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
			return strings.HasPrefix(t.Key, v1alpha1.Group) || t.Key == karpv1.DisruptedTaintKey
		})
		switch {
		case !ours && !n.Spec.Unschedulable:
		case n.Labels[karpv1.NodePoolLabelKey] == "":
			w.violations.Insert("node " + n.Name + " is not ours, and was tainted")
		default:
			passing = append(passing, "node "+n.Name+" is tainted")
		}
		// A deleted node has been emptied already.
		if n.Labels[karpv1.NodePoolLabelKey] == steadyPool && n.DeletionTimestamp == nil && slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == karpv1.DisruptedTaintKey }) {
			draining++
		}
	}
	if draining > nodeBudget {
		w.violations.Insert(fmt.Sprintf("%d nodes drained at once", draining))
	}
	return passing
}

func lookAtPods(pods []corev1.Pod) []string {
	return lo.FilterMap(pods, func(p corev1.Pod, _ int) (string, bool) {
		return "pod " + p.Name + " is not running, or is outside its ReplicaSet", p.Status.Phase != corev1.PodRunning || p.DeletionTimestamp != nil || p.Annotations[v1alpha1.Detached] != ""
	})
}

func (w *watcher) leftovers() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.passing))
}

func (w *watcher) broken() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return sets.List(w.violations)
}

var memoryMetric = regexp.MustCompile(`(?m)^(go_gc_heap_live_bytes|go_goroutines) (\S+)$`)

// measureMemory reports whether the autoscaler's memory was not being sampled yet.
func (w *watcher) measureMemory() (first bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if first = w.memory == nil; first {
		w.memory = map[string][]float64{"go_gc_heap_live_bytes": nil, "go_goroutines": nil}
	}
	return first
}

// growth names each metric whose least in the last quarter of its samples is over a fifth more than in the second.
func (w *watcher) growth() (grown []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, samples := range w.memory {
		early, late := lo.Min(samples[len(samples)/4:len(samples)/2]), lo.Min(samples[len(samples)*3/4:])
		if AddReportEntry(name, fmt.Sprintf("%.0f to %.0f", early, late)); early == 0 || late > 1.2*early {
			grown = append(grown, name)
		}
	}
	return grown
}
