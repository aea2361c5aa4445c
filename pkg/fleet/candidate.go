package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const (
	// A saving is expected to last foresight times as long as its node has, and at most longestHorizon.
	foresight      = 12
	longestHorizon = 2 * time.Hour
	// turnTime is allowed for each turn of replacing nodes before they expire.
	turnTime = 10 * time.Minute
)

// classify says why a node should be emptied, or else why it stays. With a reason,
// the Stay is what holds up a more pressing one, if anything does.
func (v *view) classify(m *member) (Reason, Stay) {
	if why := v.unavailable(m); why.Reason != "" {
		return "", why
	}
	np := v.nodePools[m.pool()]
	var first Stay
	for _, reason := range choices {
		if why, applies := v.obstacle(m, np, reason); applies && why.Reason == "" {
			return reason, first
		} else if applies {
			first = lo.CoalesceOrEmpty(first, why)
		}
	}
	return "", first
}

// unavailable says why a node cannot be emptied now for any reason, if so.
func (v *view) unavailable(m *member) Stay {
	np := v.nodePools[m.pool()]
	_, retry := m.retry()
	switch {
	case np == nil || np.Spec.Replicas != nil:
		return Stay{Reason: Policy, Message: "its NodePool is static or gone"}
	case m.doomed:
		return Stay{Reason: NotReady, Message: "EC2 is about to take it"}
	case m.receiving:
		return Stay{Reason: planner.Receiving, Message: "it is about to receive the pods of another node"}
	case !m.initialized() || m.hasPromise():
		return Stay{Reason: NotReady, Message: "it is still starting"}
	case lo.SomeBy(m.promised, func(pod *corev1.Pod) bool { return !provisioning.IsVirtualPod(pod) }):
		return Stay{Reason: planner.Receiving, Message: "a pending pod fits on it"}
	case retry.After(v.Now):
		return Stay{Reason: Backoff, Message: "its last move failed, and the next may start at " + retry.Format(time.RFC3339)}
	}
	return Stay{}
}

// obstacle returns what keeps a node from being emptied for a reason, if the reason applies at all.
func (v *view) obstacle(m *member, np *karpv1.NodePool, reason Reason) (why Stay, applies bool) {
	empty := len(m.movable)+len(m.promised) == 0
	if !v.applies(m, np, reason, empty) {
		return Stay{}, false
	}
	switch d, returns := np.Spec.Disruption, m.claim.CreationTimestamp.Add(v.Settings.ReturnAfter); {
	case reason.forced(), empty && m.claim.Annotations[v1alpha1.Unused] != "":
	case !empty && v.mayBeCovered(m):
		return Stay{Reason: StaleCommitments, Message: "a commitment may pay for it, and the figures from AWS are missing or stale"}, true
	case !empty && m.fallback() && returns.After(v.Now):
		return Stay{Reason: Held, Message: "it is a fallback node, which may return to spot from " + returns.UTC().Format(time.RFC3339)}, true
	case reason == ReverseFallback:
	case d.ConsolidateAfter.Duration == nil:
		return Stay{Reason: Policy, Message: "consolidateAfter is Never"}, true
	case !empty && d.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty && reason != PodEviction:
		return Stay{Reason: Policy, Message: "consolidationPolicy is WhenEmpty"}, true
	case v.settledAt(m).After(v.Now):
		return Stay{Reason: Recent, Message: fmt.Sprintf("its pods changed within consolidateAfter (%s)", d.ConsolidateAfter.Duration)}, true
	case v.awaitsRebound(m):
		return Stay{Reason: Recent, Message: "its pods have only just left, and demand has lately come back within minutes"}, true
	}
	if why, ok := v.closed(reason); ok {
		return why, true
	}
	if why, ok := v.protected(m, reason); ok {
		return why, true
	}
	for _, pod := range lo.Ternary(m.overrides(reason), nil, m.movable) {
		if why, ok := v.blocked(pod); ok {
			return why, true
		}
	}
	if why, ok := v.blockedRiders(m); ok && !m.overrides(reason) {
		return why, true
	}
	if b := v.budget(np.Name, reason); b.allowed == 0 {
		return Stay{Reason: planner.NoSlot, Message: fmt.Sprintf("a disruption budget of NodePool %s allows no node to be disrupted as %s now", np.Name, reason.Budget())}, true
	}
	return Stay{}, true
}

func (v *view) applies(m *member, np *karpv1.NodePool, reason Reason, empty bool) bool {
	switch reason {
	case Empty:
		return empty
	case Maintenance:
		return m.notice.Kind == notice.Maintenance
	case Rebalanced:
		return v.Settings.Rebalance && !empty && m.warned(v.Now)
	case Drifted:
		return m.drifted()
	case Aged:
		return v.aged(m, np)
	case ReverseFallback:
		return !empty && m.fallback() && v.Settings.ReturnAfter > 0
	}
	return !empty
}

// settledAt is when a node's consolidateAfter has passed.
func (v *view) settledAt(m *member) time.Time {
	changed := lo.Latest(m.claim.Status.LastPodEventTime.Time, m.condition(karpv1.ConditionTypeInitialized).LastTransitionTime.Time)
	return changed.Add(lo.FromPtr(v.nodePools[m.pool()].Spec.Disruption.ConsolidateAfter.Duration))
}

// aged reports whether a node has reached the maximum age, or must be replaced now to be gone before
// expireAfter. Karpenter deletes it then, at once and with every other node of that age.
func (v *view) aged(m *member, np *karpv1.NodePool) bool {
	age := v.Now.Sub(m.claim.CreationTimestamp.Time)
	if v.Settings.MaxAge > 0 && age >= v.Settings.MaxAge {
		return true
	}
	life := lo.FromPtr(m.claim.Spec.ExpireAfter.Duration)
	if life == 0 || age < life/2 {
		return false
	}
	b := v.budget(np.Name, Aged)
	lead := min(life/2, time.Duration(2+b.nodes/max(b.allowed, 1))*turnTime)
	latest := m.claim.CreationTimestamp.Add(life - lead)
	// If the schedule will not open again in time, this window is the last chance.
	_, closes, _ := v.Settings.AgeWindow.Next(v.Now)
	reopens, _, ok := v.Settings.AgeWindow.Next(closes)
	return !v.Now.Before(latest) || (ok && v.Settings.AgeWindow.Open(v.Now) && closes.Before(latest.Add(lead)) && reopens.After(latest))
}

func (m *member) offering() cost.Offering { return cost.OfferingOf(m.claim.Labels) }

// hourlyCost is what a node costs now, with its surcharge, and the least that it has lately.
func (v *view) hourlyCost(m *member) (now, low float64, ok bool) {
	if v.instanceTypes == nil {
		running := lo.SliceToMap(v.Claims, func(claim *karpv1.NodeClaim) (string, bool) {
			return claim.Labels[corev1.LabelInstanceTypeStable], true
		})
		v.instanceTypes = lo.SliceToMap(v.Pools, func(p planner.Pool) (string, map[string]*cloudprovider.InstanceType) {
			types := lo.Filter(p.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) bool { return running[it.Name] })
			return p.NodePool.Name, lo.KeyBy(types, func(it *cloudprovider.InstanceType) string { return it.Name })
		})
	}
	o := m.offering()
	it := v.instanceTypes[m.pool()][o.InstanceType]
	if it == nil {
		return 0, 0, false
	}
	// An offering with no known price is listed as unavailable at zero.
	offering, ok := lo.Find(it.Offerings, func(own *cloudprovider.Offering) bool {
		return own.Zone() == o.Zone && own.CapacityType() == o.CapacityType && (own.Price > 0 || own.Available || o.CapacityType == karpv1.CapacityTypeReserved)
	})
	if !ok {
		return 0, 0, false
	}
	policy, _ := cost.PolicyOf(lo.FromPtr(v.nodePools[m.pool()]).Annotations)
	below, _ := v.Prices.Swing(o)
	return policy.Hourly(offering.Price), policy.Hourly(max(0, offering.Price-below)), true
}

// weight is Karpenter's measure of what evicting a node's pods disturbs: 1 for
// an ordinary pod, and from 0 to 10 by priority and deletion cost.
func (m *member) weight() float64 {
	ctx := logr.NewContext(context.Background(), logr.Discard())
	return lo.SumBy(m.movable, func(pod *corev1.Pod) float64 { return max(disruptionutils.EvictionCost(ctx, pod), 0) })
}

func (v *view) source(m *member, node int) (planner.Source, bool) {
	_, low, ok := v.hourlyCost(m)
	horizon := min(foresight*v.Now.Sub(m.claim.CreationTimestamp.Time), longestHorizon)
	if m.fallback() && v.Settings.ReturnAfter > 0 {
		horizon = longestHorizon // the interval says when it has stayed long enough
	}
	if life := lo.FromPtr(m.claim.Spec.ExpireAfter.Duration); life > 0 {
		horizon = min(horizon, m.claim.CreationTimestamp.Add(life).Sub(v.Now))
	}
	return planner.Source{Node: node, HourlyCost: low, Disruption: v.Settings.EvictionCost * m.weight(), Horizon: max(horizon, time.Minute), Packing: v.packing(m)}, ok
}

// balanced returns the test of consolidationPolicy Balanced: a move's share of the
// NodePool's cost saved must be at least half its share of the NodePool's disruption.
func (v *view) balanced(pool string, members []*member) func([]planner.Source, float64) string {
	var price, weight float64
	for _, m := range members {
		if m.claim != nil && m.pool() == pool {
			now, _, _ := v.hourlyCost(m)
			price, weight = price+now, weight+1+m.weight()
		}
	}
	return func(sources []planner.Source, saving float64) string {
		disturbed := lo.SumBy(sources, func(s planner.Source) float64 { return 1 + members[s.Node].weight() }) / weight
		if saving/price*float64(karpv1.BalancedK) >= disturbed {
			return ""
		}
		return fmt.Sprintf("consolidationPolicy is Balanced, and the move saves %.1f%% of the NodePool's cost for %.1f%% of its disruption", 100*saving/price, 100*disturbed)
	}
}
