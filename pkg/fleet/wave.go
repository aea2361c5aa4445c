package fleet

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const (
	// landingWait is how long an evicted pod's successor may take to be created and bound.
	landingWait = 30 * time.Second
	// refusalWait is how long a pod is passed over after its eviction was refused.
	refusalWait = 20 * time.Second
	// longestGrace bounds the extra wait for owners that replace a pod only once it has stopped.
	longestGrace = 2 * time.Minute
)

func (v *view) boundByOwner() map[types.UID]int {
	if v.owned == nil {
		v.owned = lo.CountValuesBy(lo.Filter(v.Bound, func(pod *corev1.Pod, _ int) bool { return needsPlace(pod) }), ownerOf)
	}
	return v.owned
}

// landed reports whether the successors of a move's last wave have nodes, or have had their time.
func (t *tender) landed(mv *move) bool {
	landed := true
	for _, m := range mv.sources {
		w := m.record.Wave
		if w == nil || len(w.Bound) == 0 {
			continue
		}
		if len(t.strayed(m)) > 0 {
			for _, source := range mv.sources {
				source.record.Strayed = true
			}
		}
		if t.Now.Before(w.Until) && lo.SomeBy(lo.Keys(w.Bound), func(owner types.UID) bool { return t.boundByOwner()[owner] < w.Bound[owner] }) {
			landed = false
		} else {
			t.closeWave(m)
		}
	}
	return landed
}

// strayed returns the owners in a source's last wave that have a pod which is left pending.
func (t *tender) strayed(m *member) []types.UID {
	return lo.FilterMap(t.Pending, func(pod *corev1.Pod, _ int) (types.UID, bool) {
		return ownerOf(pod), lo.HasKey(lo.FromPtr(m.record.Wave).Bound, ownerOf(pod)) && t.Now.Sub(pod.CreationTimestamp.Time) > 2*time.Second
	})
}

// closeWave notes what came of a wave. An admission webhook may refuse an eviction that the
// PodDisruptionBudgets allow. Such a pod is passed over for a while, or it would hold up all others.
func (t *tender) closeWave(m *member) {
	r := m.record
	stayed := lo.Intersect(r.Wave.Pods, lo.Map(m.movable, func(pod *corev1.Pod, _ int) string { return podKey(pod) }))
	r.Refused = lo.OmitBy(r.Refused, func(_ string, until time.Time) bool { return t.Now.After(until) && !m.doomed })
	for _, key := range stayed {
		r.Refused[key] = t.Now.Add(lo.Ternary(m.doomed, hurriedLanding, refusalWait)).UTC()
	}
	for _, source := range lo.Ternary(len(stayed) < len(r.Wave.Pods), m.move.sources, nil) {
		if t.Now.Sub(source.record.Progress) > 30*time.Second { // each change is a write
			source.record.Progress = t.Now.UTC()
		}
	}
	r.Wave = &wave{}
}

// due reports whether a pod's eviction may be asked for, PodDisruptionBudgets aside.
func (t *tender) due(m *member, pod *corev1.Pod) bool {
	_, protected := t.protects(pod, m.record.Reason)
	return m.draining() && AwaitsEviction(pod) && !protected && !t.taken[pod] && !t.Now.Before(m.record.Refused[podKey(pod)]) &&
		(!m.evacuating() || m.hasSomewhere(pod))
}

// nextWave checks every move against the cluster as it now is, and evicts the next pods: if urgent, only those of doomed nodes.
func (t *tender) nextWave(urgent bool) error {
	if !urgent && !slices.ContainsFunc(t.moves, func(mv *move) bool {
		return mv.id != evacuation && mv.ready() && slices.ContainsFunc(mv.sources, func(m *member) bool { return m.draining() && slices.ContainsFunc(m.movable, AwaitsEviction) })
	}) {
		return nil
	}
	in, members := t.inputAsIs(nil)
	index := map[*member]int{nil: -1}
	for node, m := range members {
		index[m] = node
		in.Nodes[node].Closed = in.Nodes[node].Closed || m.record != nil || (!m.receiving && (!m.ready() || m.held()))
	}
	var routes []planner.Route
	for k, mv := range t.moves {
		// Until a replacement has an instance its room is not known, so its move cannot be checked.
		if mv.id != evacuation && lo.SomeBy(lo.Values(mv.replacements), (*member).unlaunched) {
			continue
		}
		ready := mv.ready()
		for _, m := range mv.sources {
			for i, g := range in.Nodes[index[m]].Pods {
				if !needsPlace(g.Pod) || g.Pod.Spec.NodeName == "" || m.evacuating() && (m.targets[g.Pod] == nil || m.targets[g.Pod].unlaunched()) {
					continue
				}
				route := planner.Route{From: index[m], Pod: i, To: index[m.targets[g.Pod]], Move: k, Forced: ready && m.record.Reason.forced()}
				route.Due = lo.Ternary(m.evacuating(), urgent, ready && !urgent) && t.due(m, g.Pod)
				// A pod that may leave must not be handed the target of one that waits for its node.
				if m.evacuating() && !m.hasSomewhere(g.Pod) {
					route.Move = -1
				}
				routes = append(routes, route)
			}
		}
	}
	podOf := func(r planner.Route) *corev1.Pod { return in.Nodes[r.From].Pods[r.Pod].Pod }
	next, err := planner.NextWave(in, routes, func(i int) bool { return t.spend(podOf(routes[i])) })
	if err != nil {
		return err
	}

	stuck, rerouted := false, map[*member]bool{}
	for _, r := range next.Routes {
		switch m := members[r.From]; {
		case m.record == nil:
		case r.To >= 0:
			m.targets[podOf(r)], rerouted[m] = members[r.To], true
		case m.evacuating():
			delete(m.targets, podOf(r)) // Evacuate finds it another
			rerouted[m] = true
		default:
			stuck = true
			t.abandon(m, "pod "+podOf(r).Namespace+"/"+podOf(r).Name+" no longer fits anywhere else", true)
		}
	}
	for m := range rerouted {
		m.saveTargets()
	}
	// A source that was given back stays where it is, so the wave was worked out on a wrong picture.
	if stuck {
		return nil
	}
	// A pod may have been turned to a node that is not ready yet.
	next.Evict = slices.DeleteFunc(next.Evict, func(i int) bool { return !t.due(members[next.Routes[i].From], podOf(next.Routes[i])) })
	for _, i := range next.Evict {
		t.evict(members[next.Routes[i].From], podOf(next.Routes[i]))
	}
	if len(next.Evict) == 0 {
		return nil
	}
	// Taints that are already there stay, since the next wave will likely need them again.
	for _, m := range members {
		t.avoided[m] = t.avoided[m] || (len(next.Rivals) > 0 && hasTaint(m.node, v1alpha1.AvoidTaint))
	}
	for _, node := range next.Rivals {
		t.avoided[members[node]] = true
	}
	delete(t.avoided, members[next.Routes[next.Evict[0]].To])
	return nil
}

func (t *tender) evict(m *member, pod *corev1.Pod) {
	if replicas := t.surging(pod); replicas > 0 {
		t.detach(pod, replicas, t.Now)
	} else {
		t.Evict = append(t.Evict, pod)
	}
	wait := landingWait
	if m.evacuating() {
		wait = hurriedLanding
	} else if metav1.GetControllerOfNoCopy(pod).Kind != "ReplicaSet" {
		wait += min(gracePeriod(pod), longestGrace)
	}
	if m.record.Wave == nil || m.record.Wave.Bound == nil {
		m.record.Wave = &wave{Bound: map[types.UID]int{}}
	}
	w := m.record.Wave
	w.Pods = append(w.Pods, podKey(pod))
	w.Bound[ownerOf(pod)], w.Until = t.boundByOwner()[ownerOf(pod)], lo.Latest(w.Until, t.Now.Add(wait).UTC())
	for _, source := range m.move.sources {
		source.record.Evicting = lo.CoalesceOrEmpty(source.record.Evicting, t.Now.UTC())
	}
}
