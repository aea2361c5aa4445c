// Package sleep decides which workloads a cluster's schedules hold down, and how to restore them.
//
// [Decide] looks only at the present, and what must be restored is written on each object, so
// restarts and missed boundaries need no handling. It touches no cluster or clock.
package sleep

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

// Cluster is a cluster at one moment.
type Cluster struct {
	Now       time.Time
	Schedules []*v1alpha1.ClusterSchedule
	// Paused, if set, restores everything.
	Paused v1alpha1.Obstacle
	*workload.Objects
	Namespaces []corev1.Namespace
	// Home is the namespace that Cluster Orchestrator runs in.
	Home string
	// Guarded names the namespaces that serve an admission webhook which fails closed. With
	// that asleep nothing might wake, so only a schedule that names the namespace covers it.
	Guarded []string
	// Slept holds the objects that have been put to sleep since they last should be awake.
	// One that is found without its record was replaced by someone else, and is not fought over.
	Slept map[types.UID]bool

	// These are needed only if a schedule names NodePools.
	NodePools []*karpv1.NodePool
	Nodes     []corev1.Node
	Pods      []corev1.Pod
}

// Decision is what [Decide] wants done.
type Decision struct {
	// Edits are in order.
	Edits []Edit
	// Due holds the objects that should be asleep.
	Due map[types.UID]bool
	// Outcomes is by the name of the schedule.
	Outcomes map[string]Outcome
}

// Edit changes an object, which must still be as it was Before.
type Edit struct {
	Before, After *unstructured.Unstructured
	// Sleeps is false for a restore.
	Sleeps bool
	// Message is empty if only the managed fields change.
	Message string
}

// Outcome is one schedule's part in a decision.
type Outcome struct {
	// Status has no conditions. Active is its only one.
	Status v1alpha1.ScheduleStatus
	Active metav1.Condition
	// Holds is set if some object sleeps by this schedule, before the edits or after.
	Holds bool
}

type decider struct {
	*Cluster
	Decision
	schedules  []*schedule
	namespaces map[string]corev1.Namespace
	poolOf     map[string]string
	podsIn     map[string][]*corev1.Pod
}

// bedtime is how a workload should sleep.
type bedtime struct {
	by        []*schedule
	floor     int32
	nodePools []string
}

// Decide compares every workload with the schedules.
func Decide(c *Cluster) Decision {
	d := &decider{
		Cluster: c, Decision: Decision{Due: map[types.UID]bool{}},
		namespaces: lo.KeyBy(c.Namespaces, func(ns corev1.Namespace) string { return ns.Name }),
		poolOf:     lo.SliceToMap(c.Nodes, func(n corev1.Node) (string, string) { return n.Name, n.Labels[karpv1.NodePoolLabelKey] }),
		podsIn:     lo.GroupBy(lo.ToSlicePtr(c.Pods), (*corev1.Pod).GetNamespace),
		schedules:  lo.Map(c.Schedules, func(s *v1alpha1.ClusterSchedule, _ int) *schedule { return read(s, c.Paused, c.Now) }),
	}
	slices.SortFunc(d.schedules, func(a, b *schedule) int { return strings.Compare(a.Name, b.Name) })
	d.checkNames()
	workloads := c.Workloads()
	for _, w := range workloads {
		if b := d.bedtime(w); len(b.by) > 0 {
			d.putToSleep(w, b)
		}
	}
	// What scales a workload is restored first, or KEDA would undo the workload's restore.
	for _, object := range slices.Concat(objects(c.ScaledObjects), objects(c.HPAs), lo.Map(workloads, func(w *workload.Workload, _ int) client.Object { return w.Object })) {
		switch r := d.recall(object); {
		case d.Due[object.GetUID()]:
		case r != nil:
			d.restore(generic(object), r)
		case slices.ContainsFunc(object.GetManagedFields(), isOurs):
			d.Edits = append(d.Edits, disown(generic(object)))
		}
	}
	d.Outcomes = lo.SliceToMap(d.schedules, func(s *schedule) (string, Outcome) { return s.Name, s.outcome() })
	return d.Decision
}

func objects[T any, P interface {
	*T
	client.Object
}](items []T) []client.Object {
	return lo.Map(lo.ToSlicePtr(items), func(item *T, _ int) client.Object { return P(item) })
}

// generic lets one record serve every kind.
func generic(object client.Object) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: lo.Must(runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject()))}
	u.SetGroupVersionKind(lo.Must(apiutil.GVKForObject(object, scheme.Scheme)))
	return u
}

func (d *decider) isSystem(namespace string) bool {
	return v1alpha1.IsSystemNamespace(namespace) || namespace == d.Home
}

func (d *decider) checkNames() {
	for _, s := range d.schedules {
		for _, name := range s.Spec.Namespaces {
			if d.isSystem(name) {
				s.note("ProtectedNamespace", "spec.namespaces: %q is a system namespace, which never sleeps", name)
			} else if !lo.HasKey(d.namespaces, name) {
				s.note("NotFound", "spec.namespaces: there is no namespace %q", name)
			}
		}
		for _, name := range lo.Without(s.Spec.Exclude.Namespaces, lo.Keys(d.namespaces)...) {
			s.note("NotFound", "spec.exclude.namespaces: there is no namespace %q", name)
		}
		for _, name := range lo.Without(s.Spec.NodePools, lo.Map(d.NodePools, func(np *karpv1.NodePool, _ int) string { return np.Name })...) {
			s.note("NotFound", "spec.nodePools: there is no NodePool %q", name)
		}
	}
}

// bedtime has no schedule if the workload should be awake. Where several are down, the highest floor holds.
func (d *decider) bedtime(w *workload.Workload) (b bedtime) {
	namespace := d.namespaces[w.GetNamespace()]
	marks := []map[string]string{w.GetAnnotations(), namespace.Annotations}
	// Without Karpenter no node would come in the morning.
	if d.isSystem(w.GetNamespace()) || w.GetLabels()["app.kubernetes.io/name"] == "karpenter" || strings.HasPrefix(w.Template.Spec.PriorityClassName, "system-") ||
		lo.SomeBy(marks, func(m map[string]string) bool { return m[v1alpha1.AlwaysAwake] == "true" }) {
		return b
	}
	nodePools := sync.OnceValue(func() []string { return d.nodePoolsOf(w) })
	covering := lo.Filter(d.schedules, func(s *schedule, _ int) bool {
		return s.covers(w, slices.Contains(d.Guarded, w.GetNamespace()), nodePools)
	})
	if losesVolumes(w) {
		for _, s := range covering {
			s.note("WouldDeleteVolumes", "%s stays awake: its persistentVolumeClaimRetentionPolicy.whenScaled is Delete, so sleep would delete its volumes", w)
		}
		return b
	}
	kept := lo.SomeBy(covering, func(s *schedule) bool { return s.kept })
	for _, text := range lo.Compact(lo.Map(marks, func(m map[string]string, _ int) string { return m[v1alpha1.KeepAwakeUntil] })) {
		until, err := time.Parse(time.RFC3339, text)
		kept = kept || err != nil || until.After(d.Now)
		for _, s := range lo.Ternary(err != nil, covering, nil) {
			s.note("InvalidAnnotation", "%s stays awake: %s is %q on it or its namespace; write a time such as 2030-01-31T18:00:00Z", w, v1alpha1.KeepAwakeUntil, text)
		}
	}
	for _, s := range covering {
		if s.workloads++; s.down && !kept {
			b.by, b.floor = append(b.by, s), max(b.floor, s.Spec.Replicas)
			if len(s.Spec.NodePools) > 0 {
				b.nodePools = nodePools()
			}
		}
	}
	return b
}

func losesVolumes(w *workload.Workload) bool {
	set, ok := w.Object.(*appsv1.StatefulSet)
	return ok && len(set.Spec.VolumeClaimTemplates) > 0 &&
		lo.FromPtr(set.Spec.PersistentVolumeClaimRetentionPolicy).WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// putToSleep turns whichever dial the workload's owner, HPA or KEDA will not turn back.
func (d *decider) putToSleep(w *workload.Workload, b bedtime) {
	asleep := true
	turn := func(object client.Object, f field) { asleep = d.turn(generic(object), f, b) && asleep }
	switch {
	case w.Kind == workload.CronJob:
		turn(w.Object, suspend)
	case w.Kind == workload.ScaledJob:
		turn(w.Object, paused)
	case w.ScaledObject != nil && isPausedByOwner(w.ScaledObject):
		return
	case b.floor == 0:
		// An HPA stops by itself at zero. The count is recorded before KEDA can zero it.
		if turn(w.Object, replicas); w.ScaledObject != nil {
			turn(w.ScaledObject, pausedReplicas)
		}
	case w.ScaledObject != nil:
		turn(w.ScaledObject, minReplicaCount)
	case len(w.HPAs) > 0:
		turn(w.HPAs[0], minReplicas)
	default:
		turn(w.Object, replicas)
	}
	for _, s := range lo.Ternary(asleep, b.by, nil) {
		s.asleep++
	}
}

func isPausedByOwner(scaled *unstructured.Unstructured) bool {
	annotations := scaled.GetAnnotations()
	return annotations[string(paused)] == "true" || (annotations[string(pausedReplicas)] != "" && lo.FromPtr(recordOf(scaled)).Field != pausedReplicas)
}

// turn reports whether the object is asleep after the edits. Whoever wakes it has the last word until the morning.
func (d *decider) turn(object *unstructured.Unstructured, f field, b bedtime) bool {
	old := d.recall(object)
	if old != nil && old.Field != f {
		return false // it is restored first
	}
	d.Due[object.GetUID()] = true
	r := record{Field: f, Was: f.get(object), Since: d.Now.Unix(), Flux: f.isFluxs(object), NodePools: b.nodePools, Schedules: lo.Map(b.by, func(s *schedule, _ int) string { return s.Name })}
	if old != nil {
		r.Was, r.Since, r.Flux = old.Was, old.Since, old.Flux
		d.hold(object, old)
	}
	r.Set = f.asleep(r.Was, b.floor)
	switch {
	case old == nil && bytes.Equal(r.Set, r.Was):
		return true
	case old == nil && d.Slept[object.GetUID()], old != nil && !old.stands(object):
		for _, s := range b.by {
			s.note("Overridden", "%s %s/%s: someone else has set %s, so it is left until the next downtime. If that is Argo CD or Flux, have it ignore the field",
				object.GetKind(), object.GetNamespace(), object.GetName(), f)
		}
		return false
	}
	d.hold(object, &r)
	after := object.DeepCopy()
	if r.write(after); !equality.Semantic.DeepEqual(object, after) {
		d.Edits = append(d.Edits, Edit{object, after, true, fmt.Sprintf("ClusterSchedule %s set %s from %s to %s", strings.Join(r.Schedules, ", "), f, r.Was, r.Set)})
	}
	return true
}

// recall returns an object's record. A rollback replaces a Deployment's annotations with an old
// ReplicaSet's, which have no record or an earlier night's. Then the copy in a schedule's status counts.
func (d *decider) recall(object client.Object) *record {
	r := recordOf(object)
	for _, s := range d.schedules {
		if saved := parse(s.Status.Records[string(object.GetUID())]); saved != nil && (r == nil || r.Since < saved.Since) && saved.stands(generic(object)) {
			r = saved
		}
	}
	return r
}

func (d *decider) hold(object *unstructured.Unstructured, r *record) {
	for _, s := range d.schedules {
		if uid := string(object.GetUID()); slices.Contains(r.Schedules, s.Name) {
			if s.holds = true; object.GetKind() == workload.Deployment && (len(s.records) < mostRecords || lo.HasKey(s.records, uid)) {
				s.records[uid] = r.String()
			}
		}
	}
}

func (d *decider) restore(object *unstructured.Unstructured, r *record) {
	d.hold(object, r)
	after := object.DeepCopy()
	r.undo(after)
	d.Edits = append(d.Edits, Edit{object, after, false, fmt.Sprintf("ClusterSchedule %s let go, and %s is %s", strings.Join(r.Schedules, ", "), r.Field, r.Field.get(after))})
}
