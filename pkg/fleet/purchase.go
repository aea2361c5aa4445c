package fleet

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

// wideMargin lets one request cover many offerings, where narrow ones keep being refused.
const wideMargin = "100%"

// purchase is the places found for pods that cannot stay where they are.
type purchase struct {
	// orders are the claims to create, each with its Pods.
	orders   []*scheduler.NodeClaim
	seats    map[*member][]*corev1.Pod
	unplaced map[*corev1.Pod]string
	// probing is set if some pods wait only to see how one launch fares.
	probing bool
}

// buy plans the input's groups, of one pod each, around the shortages. Offerings that are shunned
// or barred get only the pods that have no other place. Node i of the input is members[i].
func (v *view) buy(ctx context.Context, c *Changes, in planner.Input, members []*member) (purchase, error) {
	ideal := in
	open, blocked := v.unblocked(v.widened(in.Pools, karpv1.CapacityTypeOnDemand))
	first, shunned := v.unshunned(open, v.memory().Barred(v.Now))
	in.Pools = first
	plan, err := upstream.Complete(ctx, in)
	if err != nil {
		return purchase{}, err
	}
	preferred := len(plan.Claims)
	if shunned && len(plan.Unplaced) > 0 {
		in.Pools = v.widened(open, karpv1.CapacityTypeSpot)
		if plan, err = upstream.Resume(ctx, in, plan); err != nil {
			return purchase{}, err
		}
	}

	podsOf := func(shares []planner.Share) []*corev1.Pod {
		return lo.Map(shares, func(s planner.Share, _ int) *corev1.Pod { return in.Groups[s.Group].Pod })
	}
	p := purchase{seats: map[*member][]*corev1.Pod{}, unplaced: map[*corev1.Pod]string{}}
	wantsSpot := sync.OnceValue(func() map[int]bool { return onSpot(ideal) })
	flying := v.flying()
	for _, i := range v.leastSuspectFirst(plan.Claims) {
		claim := plan.Claims[i]
		lane := shortage.LaneOf(claim.NodePool, claim.Offering())
		if doubt, suspicion := v.Shortages.Doubts[lane], v.suspicion(claim); suspicion > 0 {
			// The pods of a doomed node cannot wait.
			if suspicion > 1 && (i >= preferred || isOnDemand(claim)) && v.Now.Before(doubt.NextTry) && !slices.ContainsFunc(podsOf(claim.Pods), v.onDoomed) {
				for _, pod := range podsOf(claim.Pods) {
					p.unplaced[pod] = "EC2 keeps refusing launches with " + doubt.Code + ", so they are being spaced out"
				}
				continue
			}
			if p.probing = true; flying[lane] {
				continue
			}
			flying[lane] = true
		}
		order := v.nodeClaim(claim, podsOf(claim.Pods))
		if i >= preferred {
			order.Annotations[v1alpha1.LastResort] = "true"
		}
		if (blocked || shunned) && isOnDemand(claim) && !claim.Committed && slices.ContainsFunc(claim.Pods, func(s planner.Share) bool { return wantsSpot()[s.Group] }) {
			v.markFallback(c, order)
		}
		p.orders = append(p.orders, order)
	}
	for _, placement := range plan.Placements {
		p.seats[members[placement.Node]] = podsOf(placement.Pods)
	}
	causes := lo.Uniq([]string{v.Shortages.Explain(karpv1.CapacityTypeSpot), v.Shortages.Explain(karpv1.CapacityTypeOnDemand)})
	for _, u := range plan.Unplaced {
		p.unplaced[in.Groups[u.Group].Pod] = strings.Join(lo.Compact(append([]string{u.Reason}, causes...)), "; ")
	}
	return p, nil
}

func (v *view) onDoomed(pod *corev1.Pod) bool { return lo.FromPtr(v.byNode[pod.Spec.NodeName]).doomed }

// suspicion is zero unless the claim's lane is being probed.
func (v *view) suspicion(c planner.Claim) int {
	doubt := v.Shortages.Doubts[shortage.LaneOf(c.NodePool, c.Offering())]
	if !doubt.Probing {
		return 0
	}
	return doubt.Suspicion(c.InstanceType, lo.CoalesceSliceOrEmpty(c.Requirements.Get(corev1.LabelTopologyZone).Values(), []string{c.Zone}))
}

// leastSuspectFirst orders claims for the probe. Equals take turns, so that a pod that can never launch does not get every one.
func (v *view) leastSuspectFirst(claims []planner.Claim) []int {
	order := lo.Range(len(claims))
	if suspicions := lo.Map(claims, func(c planner.Claim, _ int) int { return v.suspicion(c) }); lo.Sum(suspicions) > 0 {
		rand.New(rand.NewPCG(uint64(v.Now.UnixNano()), 0)).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		slices.SortStableFunc(order, func(a, b int) int { return suspicions[a] - suspicions[b] })
	}
	return order
}

func isOnDemand(c planner.Claim) bool { return c.CapacityType == karpv1.CapacityTypeOnDemand }

// onSpot returns the groups that a plan puts on new spot nodes.
func onSpot(in planner.Input) map[int]bool {
	groups := map[int]bool{}
	plan, _ := planner.Solve(in) // the annotations have been checked
	for _, claim := range plan.Claims {
		for _, share := range lo.Ternary(claim.CapacityType == karpv1.CapacityTypeSpot, claim.Pods, nil) {
			groups[share.Group] = true
		}
	}
	return groups
}

// flying returns the lanes that have a claim on its way to EC2.
func (v *view) flying() map[shortage.Lane]bool {
	lanes := map[shortage.Lane]bool{}
	for _, m := range v.members {
		if m.unlaunched() && !m.deleted() && v.Now.Sub(m.claim.CreationTimestamp.Time) < landingWait {
			lanes[shortage.LaneOf(m.pool(), PlannedOffering(m.claim))] = true
		}
	}
	return lanes
}

// PlannedOffering returns what a claim was planned to be, or the zero value.
func PlannedOffering(claim *karpv1.NodeClaim) cost.Offering {
	if parts := strings.Split(claim.Annotations[v1alpha1.PlannedOffering], "/"); len(parts) == 3 {
		return cost.Offering{InstanceType: parts[0], Zone: parts[1], CapacityType: parts[2]}
	}
	return cost.Offering{}
}

// Excludes reports whether a claim's plan rules out an offering that its requirements and price let in.
func Excludes(claim *karpv1.NodeClaim, o cost.Offering) bool {
	return slices.Contains(strings.Split(claim.Annotations[v1alpha1.ExcludedOfferings], ","), o.String())
}

// widened raises the price margin of the NodePools whose launches of a capacity type are being spaced out.
func (v *view) widened(pools []planner.Pool, capacityType string) []planner.Pool {
	return lo.Map(pools, func(p planner.Pool, _ int) planner.Pool {
		for lane, doubt := range v.Shortages.Doubts {
			if lane.NodePool == p.NodePool.Name && lane.CapacityType == capacityType && (doubt.ShunFrom > 0 || !doubt.NextTry.IsZero()) {
				p.NodePool = new(*p.NodePool)
				p.NodePool.Annotations = lo.Assign(map[string]string{v1alpha1.PriceMargin: wideMargin}, p.NodePool.Annotations)
			}
		}
		return p
	})
}

// markFallback labels an on-demand claim that would have been spot, and says why it is not.
func (v *view) markFallback(c *Changes, order *scheduler.NodeClaim) {
	why := "On-demand stands in for spot, since " + cmp.Or(v.Shortages.Explain(karpv1.CapacityTypeSpot), "no suitable spot pool is both available and safe")
	order.Labels[v1alpha1.Fallback] = "true"
	order.Annotations[v1alpha1.PlannedReason] += ". " + why
	pool, _ := lo.Find(v.Pools, func(p planner.Pool) bool { return p.NodePool.Name == order.NodePoolName })
	c.Events = append(c.Events, events.Event{
		InvolvedObject: pool.NodePool, Type: corev1.EventTypeWarning, Reason: "Fallback", Message: why, DedupeValues: []string{order.NodePoolName, why},
	})
}

func (m *member) fallback() bool { return m.claim.Labels[v1alpha1.Fallback] != "" }
