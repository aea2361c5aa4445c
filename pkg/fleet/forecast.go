package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

const (
	// nodesPerSearch keeps each search of a forecast short, since only between two can it stop.
	nodesPerSearch = "48"
	maxSearches    = 500
)

// Reasons to stay that only a forecast gives.
const (
	NotManaged = "NotManaged"
	NotReached = "NotReached"
)

// Outlook is where moves would take a cluster. Costs are in dollars an hour, with any commitments' fees and cover.
type Outlook struct {
	HourlyCost, ReachableHourlyCost float64
	// Moves are in order, and a later one may empty a replacement of an earlier one.
	// The nth replacement of them all has the name [ForecastName](n).
	Moves []Move
	// Stays is by name, for each of today's nodes that is in no move.
	Stays map[string]Stay
	// Unpriced names the nodes that the costs leave out.
	Unpriced []string
	// Complete is false if the forecast stopped while it was still finding moves.
	Complete bool
}

// ForecastName names a forecast's replacements, from zero. No real node can have such a name.
func ForecastName(n int) string { return fmt.Sprintf("new:%d", n+1) }

// Forecast repeats [Consolidate], taking each move as done, until none is left or the context
// ends. It looks past whatever only delays a move, and plans the moves under way afresh.
// listPrices is by node name, for the nodes that no NodePool prices.
func Forecast(ctx context.Context, today *Cluster, listPrices map[string]float64) (Outlook, error) {
	f := &forecast{Cluster: withoutDelays(*today)}
	o := Outlook{Stays: map[string]Stay{}}
	first := newView(&f.Cluster)
	members := lo.Reject(first.members, func(m *member, _ int) bool { return m.deleted() })
	prices := map[string]float64{}
	for _, m := range members {
		price, ok := listPrices[m.name()]
		if m.claim != nil {
			if own, _, priced := first.hourlyCost(m); priced {
				price, ok = own, true
			}
		}
		if prices[m.name()], o.HourlyCost = price, o.HourlyCost+price; !ok {
			o.Unpriced = append(o.Unpriced, m.name())
		}
	}
	statement := Statement(&f.Cluster, Usage(&f.Cluster))
	o.HourlyCost += statement.Fees - statement.Covered
	o.ReachableHourlyCost = o.HourlyCost
	var stays map[string]Stay
	for n := 0; !o.Complete && n < maxSearches && (n == 0 || ctx.Err() == nil); n++ {
		found, err := Consolidate(ctx, &f.Cluster)
		if err != nil {
			return Outlook{}, err
		}
		for _, move := range found.Moves {
			move.Before = lo.SumBy(move.Sources, func(name string) float64 { return prices[name] }) - move.forfeit
			for i, claim := range move.Replacements {
				prices[f.launch(claim, fmt.Sprintf("%s/%d", move.ID, i))] = claim.HourlyCost
			}
			o.Moves, o.ReachableHourlyCost = append(o.Moves, move), o.ReachableHourlyCost+move.After-move.Before
		}
		f.finish(found.Changes)
		stays, o.Complete = found.Stays, len(found.Moves) == 0
	}
	for _, m := range members {
		if m.claim == nil {
			o.Stays[m.name()] = Stay{Reason: NotManaged, Message: "no NodePool manages it, so only its free room is used"}
		} else if why, ok := stays[m.claim.Name]; ok {
			if !o.Complete && (why.Reason == planner.NoSlot || why.Reason == planner.Receiving) {
				why = Stay{Reason: NotReached, Message: "the forecast stopped before it was decided"}
			}
			o.Stays[m.name()] = why
		}
	}
	return o, nil
}

// withoutDelays returns a cluster whose nodes have long been settled and will not
// expire, with no move under way, and with only the rules that forbid a move at all times.
func withoutDelays(c Cluster) Cluster {
	s := &c.Settings
	s.DryRun, s.MaxAge, s.Budgets = false, 0, forbidding(s.Budgets)
	s.ReturnAfter = min(s.ReturnAfter, longestHorizon)
	for _, schedule := range []*window.Schedule{&s.ConsolidationWindow, &s.DriftWindow, &s.EvictorWindow, &s.ReturnWindow} {
		if len(schedule.Spans) > 0 {
			*schedule = window.Schedule{}
		}
	}
	c.NodePools = lo.Map(c.NodePools, func(np *karpv1.NodePool, _ int) *karpv1.NodePool {
		np = new(*np)
		np.Spec.Disruption.Budgets = append(forbidding(np.Spec.Disruption.Budgets), karpv1.Budget{Nodes: nodesPerSearch})
		return np
	})
	draining := Draining(&c)
	c.Nodes = lo.Map(c.Nodes, func(node *corev1.Node, _ int) *corev1.Node {
		if draining[node.Spec.ProviderID] {
			node = node.DeepCopy()
			removeTaint(node, karpv1.DisruptedTaintKey)
		}
		return node
	})
	c.Claims = lo.Map(c.Claims, func(claim *karpv1.NodeClaim, _ int) *karpv1.NodeClaim {
		claim = new(*claim)
		claim.Annotations = lo.OmitByKeys(claim.Annotations, []string{v1alpha1.Move, v1alpha1.Replaces, v1alpha1.MoveRetry})
		claim.CreationTimestamp, claim.Spec.ExpireAfter = metav1.NewTime(c.Now.Add(-longestHorizon)), karpv1.NillableDuration{}
		claim.Status.LastPodEventTime = metav1.Time{}
		claim.Status.Conditions = lo.Reject(claim.Status.Conditions, func(c status.Condition, _ int) bool { return c.Type == karpv1.ConditionTypeInitialized })
		return claim
	})
	c.AttachLimits, c.Pools = lo.Assign(c.AttachLimits), slices.Clone(c.Pools)
	return c
}

// forbidding keeps the budgets that always allow nothing.
func forbidding(budgets []karpv1.Budget) []karpv1.Budget {
	return lo.Filter(budgets, func(b karpv1.Budget, _ int) bool { return b.Schedule == nil && strings.Trim(b.Nodes, "0%") == "" })
}

// forecast is a cluster in which moves take no time.
type forecast struct {
	Cluster
	launched int
}

// launch adds a replacement that is ready, and returns its name.
func (f *forecast) launch(planned planner.Claim, replaces string) string {
	name := ForecastName(f.launched)
	f.launched++
	planned.Pods = nil
	n := planned.AsNode(name, nil)
	meta := metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(f.Now.Add(-longestHorizon)), Labels: lo.Assign(n.Labels, map[string]string{
		corev1.LabelHostname: name, karpv1.NodePoolLabelKey: planned.NodePool, karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true",
		corev1.LabelInstanceTypeStable: planned.InstanceType, corev1.LabelTopologyZone: planned.Zone, karpv1.CapacityTypeLabelKey: planned.CapacityType,
	})}
	f.Nodes = append(f.Nodes, &corev1.Node{
		ObjectMeta: meta, Spec: corev1.NodeSpec{ProviderID: name, Taints: n.Taints},
		Status: corev1.NodeStatus{Capacity: n.Capacity, Allocatable: n.Allocatable, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
	meta.Annotations = map[string]string{v1alpha1.Replaces: replaces}
	for i, pool := range f.Pools {
		if planned.CapacityType == karpv1.CapacityTypeReserved {
			f.Pools[i].InstanceTypes = lessOneReserved(pool.InstanceTypes, planned)
		}
		if pool.NodePool.Name != planned.NodePool {
			continue
		}
		maps.Copy(meta.Annotations, pool.NodePool.Spec.Template.Annotations)
		if limit, ok := pool.AttachLimits[planned.InstanceType]; ok {
			f.AttachLimits[name] = map[string]int{planner.EBSDriver: limit}
		}
	}
	f.Claims = append(f.Claims, &karpv1.NodeClaim{ObjectMeta: meta, Status: karpv1.NodeClaimStatus{ProviderID: name, Capacity: n.Capacity, Allocatable: n.Allocatable}})
	return name
}

// lessOneReserved takes a claim's instance from its capacity reservation.
func lessOneReserved(types []*cloudprovider.InstanceType, planned planner.Claim) []*cloudprovider.InstanceType {
	return lo.Map(types, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
		if it.Name != planned.InstanceType {
			return it
		}
		it = it.DeepCopy()
		for _, o := range it.Offerings {
			if o.CapacityType() == karpv1.CapacityTypeReserved && o.ReservationID() == planned.Labels[cloudprovider.ReservationIDLabel] {
				o.ReservationCapacity--
				o.Available = o.Available && o.ReservationCapacity > 0
			}
		}
		return it
	})
}

// finish puts each pod where the started moves' records send it, and removes their sources.
func (f *forecast) finish(started Changes) {
	for _, e := range started.Claims {
		e.Before.Annotations = e.After.Annotations // the claims are the forecast's own copies
	}
	v := newView(&f.Cluster)
	f.Claims, f.Nodes, f.Bound = nil, nil, nil
	for _, m := range v.members {
		if m.record != nil {
			for pod, target := range m.targets {
				moved := *pod
				moved.Spec.NodeName = target.name()
				f.Bound = append(f.Bound, &moved)
			}
			continue
		}
		f.Bound = append(f.Bound, m.pods...)
		if m.claim != nil {
			delete(m.claim.Annotations, v1alpha1.Replaces)
			f.Claims = append(f.Claims, m.claim)
		}
		if m.node != nil {
			f.Nodes = append(f.Nodes, m.node)
		}
	}
}
