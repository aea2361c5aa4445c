package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// All doomed nodes are the sources of one standing move, so that their pods can share replacements.
const evacuation = "evacuation"

const (
	// stopMargin is kept between the end of a pod's grace period and the deadline.
	stopMargin = 5 * time.Second
	// hurriedLanding replaces landingWait, since the other pods of a doomed node cannot wait that long.
	hurriedLanding = 3 * time.Second
)

// Evacuation is what [Evacuate] decided.
type Evacuation struct {
	Changes
	// Begun holds the claims whose notice is acted on for the first time.
	Begun []*karpv1.NodeClaim
}

// Evacuate taints the nodes that EC2 is about to take, and finds or buys room for their pods, whatever
// the budgets, windows and settings. [Tend] moves the pods. Call it again while [Doomed] is true, since
// a launch may fail. The context only bounds the time that Karpenter's scheduler may take.
func Evacuate(ctx context.Context, c *Cluster) (Evacuation, error) {
	v, e := newView(c), Evacuation{}
	mv := v.moveOf(evacuation)
	var homeless []*corev1.Pod
	for _, m := range v.members {
		if !m.doomed || m.deleted() {
			continue
		}
		if m.move != mv {
			e.Begun = append(e.Begun, m.claim)
			e.warn(m, "Interrupted", fmt.Sprintf("%s: EC2 takes the instance at %s", m.notice.Kind, m.notice.Time.UTC().Format(time.RFC3339)))
			// Karpenter replaces the nodes that no plan bought.
			if np := v.nodePools[m.pool()]; !m.registered() || np == nil || np.Spec.Replicas != nil {
				e.HandOver = append(e.HandOver, m.claim)
				continue
			}
			if m.move != nil {
				m.move.sources = lo.Without(m.move.sources, m)
			}
			m.record, m.move, m.targets = &record{ID: evacuation, Reason: Interrupted, Started: v.Now.UTC()}, mv, map[*corev1.Pod]*member{}
			mv.sources = append(mv.sources, m)
		}
		e.beginDraining(m)
		maps.DeleteFunc(m.targets, func(_ *corev1.Pod, target *member) bool { return target.initialized() && !target.ready() })
		homeless = append(homeless, lo.Filter(m.movable, func(pod *corev1.Pod, _ int) bool { return hasOwner(pod) && m.targets[pod] == nil })...)
	}
	e.giveUpFirst(mv.sources)
	routes, err := v.rehouse(ctx, &e.Changes, homeless)
	for _, m := range mv.sources {
		m.saveTargets()
		for _, pod := range m.movable {
			if routes[pod] != "" {
				m.record.route(routes[pod], pod)
			}
		}
		e.annotate(m.claim, v1alpha1.Move, m.record.String())
	}
	return e, err
}

// rehouse plans pods of doomed nodes, and returns the names of their targets.
func (v *view) rehouse(ctx context.Context, c *Changes, pods []*corev1.Pod) (map[*corev1.Pod]string, error) {
	if len(pods) == 0 {
		return nil, nil
	}
	if err := v.seatPending(); err != nil {
		return nil, err
	}
	in, members := v.input(pods)
	in.Pools = c.withoutBadAnnotations(in.Pools)
	leaving := lo.Keyify(pods)
	for i, m := range members {
		// A node that has been starting for this long may never be Ready.
		in.Nodes[i].Closed = in.Nodes[i].Closed || !m.initialized() && v.Now.Sub(m.claim.CreationTimestamp.Time) > WarningTime
		if m.doomed {
			in.Nodes[i].Pods = slices.DeleteFunc(in.Nodes[i].Pods, func(g planner.Group) bool { return lo.HasKey(leaving, g.Pod) })
		}
	}
	p, err := v.buy(ctx, c, in, members)
	mv, routes := v.moveOf(evacuation), map[*corev1.Pod]string{}
	for target, pods := range p.seats {
		for _, pod := range pods {
			routes[pod] = mv.nameOf(target)
		}
	}
	number := lo.Max(lo.Keys(mv.replacements))
	for _, order := range p.orders {
		number++
		for _, pod := range order.Pods {
			routes[pod] = replacementName(number)
		}
		order.Pods, order.Annotations[v1alpha1.Replaces] = nil, fmt.Sprintf("%s/%d", evacuation, number)
		c.Create = append(c.Create, order)
	}
	told := map[string]bool{}
	for _, pod := range pods {
		if why, ok := p.unplaced[pod]; ok && !told[pod.Spec.NodeName] {
			told[pod.Spec.NodeName] = true
			c.warn(v.byNode[pod.Spec.NodeName], "NoReplacement", "Pod "+pod.Namespace+"/"+pod.Name+" has nowhere to go yet: "+why)
		}
	}
	return routes, err
}

func hasOwner(pod *corev1.Pod) bool { return ownerOf(pod) != "" }

// reviewEvacuation stops the pods whose time is up, and lets go of the nodes that are empty or lost.
func (t *tender) reviewEvacuation(mv *move) {
	for _, m := range slices.Clone(mv.sources) {
		_, ridersBlocked := t.blockedRiders(m)
		mayStop := func(pod *corev1.Pod) bool {
			return m.hasSomewhere(pod) && podutils.IsDisruptable(pod, frozen{now: t.Now}, nil)
		}
		switch {
		case !m.doomed:
			t.abandon(m, "its notice was withdrawn", false)
		case !t.Now.Before(m.notice.Time):
			t.end(m, Strayed)
			t.HandOver = append(t.HandOver, m.claim)
			t.warn(m, "MoveFinished", "The deadline came before the node was empty")
		// A StatefulSet makes a pod's successor only once it has stopped, and its room must be kept until then.
		case !ridersBlocked && lo.EveryBy(m.riders(), mayStop) &&
			!slices.ContainsFunc(m.pods, func(pod *corev1.Pod) bool { return AwaitsEviction(pod) || podutils.IsTerminating(pod) }):
			t.finish(m)
		default:
			t.stopOverdue(m)
		}
	}
}

// hasSomewhere reports whether the target of a source's pod could run it now.
func (m *member) hasSomewhere(pod *corev1.Pod) bool {
	target := m.targets[pod]
	return target != nil && target.ready() && !target.held()
}

// stopOverdue takes the pods whose grace period would soon no longer fit, whether or not they have anywhere to go.
func (t *tender) stopOverdue(m *member) {
	for _, pod := range m.pods {
		late := t.Now.Sub(m.notice.Time.Add(-gracePeriod(pod) - stopMargin))
		// A rider's successor may come straight back, and must not go round again.
		if late < 0 || !AwaitsEviction(pod) && (!needsPlace(pod) || !pod.CreationTimestamp.Time.Before(m.record.Started.Truncate(time.Second))) {
			continue
		}
		force := t.Settings.DeleteBlocked
		// An eviction that has not worked by now is being refused, perhaps by a webhook.
		if podutils.IsDisruptable(pod, frozen{now: t.Now}, nil) && (!force || late < stopMargin/2) && t.spendWithoutSurge(pod) {
			t.Evict = append(t.Evict, pod)
		} else if force {
			t.Stop = append(t.Stop, pod)
		} else {
			continue
		}
		t.taken[pod] = true
	}
}

func gracePeriod(pod *corev1.Pod) time.Duration {
	return time.Duration(min(lo.FromPtrOr(pod.Spec.TerminationGracePeriodSeconds, 30), 1<<31)) * time.Second
}

// urgent reports whether a doomed node has a pod that could leave now. Other moves then wait.
func (t *tender) urgent() bool {
	return slices.ContainsFunc(t.moveOf(evacuation).sources, func(m *member) bool {
		return slices.ContainsFunc(m.movable, func(pod *corev1.Pod) bool {
			_, blocked := t.blocked(pod)
			return !blocked && t.due(m, pod)
		})
	})
}

// releaseSpares lets go of the evacuation's replacements that no doomed node can still need. A pod that stayed
// to the end gets a successor only once Kubernetes has noticed, so an empty one waits for that. None is deleted.
func (t *tender) releaseSpares(mv *move) {
	if len(mv.replacements) == 0 {
		return
	}
	lingering := slices.ContainsFunc(t.Bound, func(pod *corev1.Pod) bool {
		m := t.byNode[pod.Spec.NodeName]
		return (m == nil || m.doomed) && needsPlace(pod) && hasOwner(pod)
	})
	for _, n := range slices.Sorted(maps.Keys(mv.replacements)) {
		m := mv.replacements[n]
		age := t.Now.Sub(m.claim.CreationTimestamp.Time)
		if len(mv.sources) == 0 && !lingering || !m.awaited && age > lo.Ternary(lingering && len(m.movable) == 0, maintenanceLead, 0)+2*WarningTime {
			t.annotate(m.claim, v1alpha1.Replaces, "")
		}
	}
}

// ReplacesInterrupted reports whether a claim is waiting for the pods of doomed nodes.
func ReplacesInterrupted(claim *karpv1.NodeClaim) bool {
	return strings.HasPrefix(claim.Annotations[v1alpha1.Replaces], evacuation+"/")
}
