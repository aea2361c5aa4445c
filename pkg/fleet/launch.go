package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Launching is what [Launch] decided.
type Launching struct {
	Changes
	// Seats are the waiting pods that have a place on a node that exists or is on its way.
	Seats []Seat
	// Unplaced gives the reason for each pod that fits nowhere.
	Unplaced map[*corev1.Pod]error
	// Unmodelled counts the pods that Karpenter's scheduler was asked to place.
	Unmodelled int
	// Probing is set if some pods wait only to see how one launch fares. Decide again soon.
	Probing bool
}

// Seat is pods and their node. Claim is nil for a node that is not ours, and Node until it registers.
type Seat struct {
	Claim *karpv1.NodeClaim
	Node  *corev1.Node
	Pods  []*corev1.Pod
}

// Launch plans the pending and leaving pods onto free room and new NodeClaims.
// The context only bounds the time that Karpenter's scheduler may take.
func Launch(ctx context.Context, c *Cluster) (Launching, error) {
	v := newView(c)
	v.patience = 35 * time.Second // the usual grace period, which is over before a new node could start
	l := Launching{Unplaced: map[*corev1.Pod]error{}}
	var seated map[*member][]*corev1.Pod
	if len(v.unpromised) > 0 {
		in, members := v.input(v.unpromised)
		in.Pools = l.withoutBadAnnotations(in.Pools)
		p, err := v.buy(ctx, &l.Changes, in, members)
		if err != nil {
			return Launching{}, err
		}
		l.Create, l.Probing, l.Unmodelled, seated = p.orders, p.probing, len(planner.Unmodelled(in)), p.seats
		for _, order := range p.orders {
			if promise := promiseOf(order.Pods); promise != "" {
				order.Annotations[v1alpha1.PromisedPods] = promise
			}
		}
		l.Unplaced = lo.MapValues(p.unplaced, func(why string, _ *corev1.Pod) error { return errors.New(why) })
	}
	for _, m := range v.members {
		if pods := slices.Concat(m.promised, seated[m]); len(pods) > 0 {
			l.Seats = append(l.Seats, Seat{m.claim, m.node, pods})
		}
		// A node that is already open to all is past promising.
		if len(seated[m]) > 0 && m.claim != nil && (!m.registered() || m.hasPromise()) {
			l.annotate(m.claim, v1alpha1.PromisedPods, promiseOf(append(m.staying(), seated[m]...)))
		}
	}
	return l, nil
}

// withoutBadAnnotations reports each mistyped annotation and plans as if it were
// absent, since a typo must not keep pods from starting.
func (c *Changes) withoutBadAnnotations(pools []planner.Pool) []planner.Pool {
	return lo.Map(pools, func(p planner.Pool, _ int) planner.Pool {
		if _, err := cost.PolicyOf(p.NodePool.Annotations); err != nil {
			c.Events = append(c.Events, events.Event{
				InvolvedObject: p.NodePool, Type: corev1.EventTypeWarning, Reason: "InvalidAnnotation", Message: err.Error(), DedupeValues: []string{p.NodePool.Name},
			})
			p.NodePool = p.NodePool.DeepCopy()
			maps.DeleteFunc(p.NodePool.Annotations, func(key, value string) bool {
				_, err := cost.PolicyOf(map[string]string{key: value})
				return err != nil
			})
		}
		return p
	})
}

// nodeClaim puts a planned claim in the form that Karpenter's provisioner creates.
func (v *view) nodeClaim(c planner.Claim, pods []*corev1.Pod) *scheduler.NodeClaim {
	pool, _ := lo.Find(v.Pools, func(p planner.Pool) bool { return p.NodePool.Name == c.NodePool })
	t := scheduler.NewNodeClaimTemplate(pool.NodePool)
	t.Requirements, t.InstanceTypeOptions, t.Spec.Resources.Requests = maps.Clone(c.Requirements), slices.Clone(c.Alternatives), c.Requests
	t.Annotations[karpv1.NodeClaimMinValuesRelaxedAnnotationKey] = strconv.FormatBool(c.MinValuesRelaxed)
	t.Annotations[v1alpha1.PlannedOffering] = c.Offering().String()
	t.Annotations[v1alpha1.PlannedHourlyCost] = strconv.FormatFloat(c.HourlyCost, 'f', 6, 64)
	t.Annotations[v1alpha1.PlannedReason] = c.Reason
	if c.MaxPrice > 0 {
		t.Annotations[v1alpha1.MaxPrice] = strconv.FormatFloat(c.MaxPrice+1e-6, 'f', 6, 64)
	}
	if len(c.Excluded) > 0 {
		t.Annotations[v1alpha1.ExcludedOfferings] = strings.Join(lo.Map(c.Excluded, func(o cost.Offering, _ int) string { return o.String() }), ",")
	}
	// Karpenter would pick a label's open value at random, but the plan counts on one.
	for key, r := range t.Requirements {
		if value, ok := c.Labels[key]; ok && r.Len() > 1 && !karpv1.WellKnownLabels.Has(key) {
			t.Requirements[key] = scheduling.NewRequirement(key, corev1.NodeSelectorOpIn, value)
		}
	}
	return &scheduler.NodeClaim{NodeClaimTemplate: *t, Pods: pods}
}
