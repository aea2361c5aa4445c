package distributor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/eviction"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

const (
	// mostMoving bounds the evictions in the whole cluster between two rests.
	mostMoving, rest = 20, 5 * time.Second
	// mostRenumbered keeps a pass short, so that no stuck pod waits for it.
	mostRenumbered = 500
	// If no admission follows an eviction, the API server cannot reach the webhook and evicting is in vain.
	// That is reported after suspectAfter, and tried again after retryAfter.
	suspectAfter, retryAfter = 3 * time.Minute, time.Hour
)

var (
	misplaced = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "cluster_orch_split_misplaced_pods", Help: "Pods that would have to change sides for every split to be exact.",
	})
	evicted = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "cluster_orch_split_evictions_total", Help: "Pods evicted to change sides (Rebalanced), or deleted while pending to fall back (FellBack).",
	}, []string{"reason"})
)

// repairer is the leader's loop.
type repairer struct {
	*distributor
	// evictedAt is when the last round of evictions began.
	evictedAt time.Time
	// activeSince is when the webhook was first seen to be wanted and registered.
	activeSince time.Time
	// tries is by owner.
	tries map[types.UID]split.Tries
}

func (r *repairer) pass(ctx context.Context) error {
	var claims karpv1.NodeClaimList
	s, err := r.settings(ctx)
	registered := r.registered.Load()
	if err := errors.Join(err, r.client.List(ctx, &claims, client.UnsafeDisableDeepCopy)); err != nil || registered == nil || !r.ledger.synced() {
		return err
	}
	now, launching := r.clock.Now(), lo.ToSlicePtr(claims.Items)
	r.spotShort.Store(split.SpotIsShort(launching, now))
	if r.activeSince.IsZero() || s.Idle() || registered.err != nil {
		r.activeSince = now
	}
	unanswered := r.ledger.lastAdmission().Before(r.evictedAt) && now.Sub(r.evictedAt) < retryAfter
	room := lo.Ternary(unanswered || now.Sub(lo.Latest(r.evictedAt, r.activeSince)) < rest, 0, mostMoving)

	var errs []error
	var notes []string
	total, renumbered, tries := 0, 0, map[types.UID]split.Tries{}
	for _, e := range r.ledger.read() {
		rule := s.For(e.namespace)
		for _, m := range e.members {
			if m.Pod != nil && split.Stuck(m.Pod, launching, now) {
				r.ledger.fallShort(m.Pod, now)
				_, err := r.evict(ctx, m.Pod, "FellBack", "No "+m.Pod.Labels[v1alpha1.Capacity]+" node came for the pod, so its successor may run on any")
				errs = append(errs, err)
			}
		}
		if rule == nil {
			continue
		}
		w, ok := r.workload(ctx, e.namespace, e.owner, *rule)
		if w.Members, w.Tries = e.members, r.tries[e.owner.UID]; !ok {
			continue
		}
		repair, roomBefore := split.Review(&w, s.supply, r.protected, now), room
		for _, edit := range lo.Slice(repair.Renumber, 0, mostRenumbered-renumbered) {
			renumbered++
			errs = append(errs, client.IgnoreNotFound(r.client.Patch(ctx, edit.After, client.MergeFrom(edit.Before))))
		}
		for _, pod := range lo.Slice(repair.Evict, 0, room) {
			gone, err := r.evict(ctx, pod, "Rebalanced", "Evicted to restore its workload's split between spot and on-demand")
			if !gone {
				repair.Why = "its eviction is refused" + lo.Ternary(err == nil, " by a PodDisruptionBudget", ": "+fmt.Sprint(err))
				break
			}
			room, r.evictedAt = room-1, now
		}
		tries[e.owner.UID] = w.Tried(repair, room < roomBefore, now)
		if total += repair.Misplaced; repair.Misplaced > 0 {
			notes = append(notes, strings.TrimSuffix(fmt.Sprintf("%s %s/%s has %d: %s", e.owner.Kind, e.namespace, e.owner.Name, repair.Misplaced, repair.Why), ": "))
		}
	}
	r.tries = tries
	misplaced.Set(float64(total))
	return errors.Join(append(errs, r.report(ctx, s, notes,
		v1alpha1.When(registered.err != nil, "NotRegistered", fmt.Sprint(registered.err)),
		v1alpha1.When(unanswered && total > 0 && now.Sub(r.evictedAt) > suspectAfter, "WebhookUnreachable",
			"The successor of an evicted pod did not reach the webhook, so no more are evicted; check that the API server can reach Service "+r.Namespace+"/"+Name),
	))...)
}

func (r *repairer) protected(pod *corev1.Pod) bool {
	return !podutils.IsDisruptable(pod, r.clock, nil) || r.ledger.protects(pod.Spec.NodeName)
}

func (r *repairer) evict(ctx context.Context, pod *corev1.Pod, reason, message string) (bool, error) {
	// A PodDisruptionBudget whose status is behind has the client wait and try again.
	limited, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	gone, err := eviction.Request(limited, r.client, pod)
	if gone {
		evicted.WithLabelValues(reason).Inc()
		r.recorder.Publish(events.Event{InvolvedObject: pod, Type: corev1.EventTypeNormal, Reason: reason, Message: message})
		log.FromContext(ctx).Info("evicted a pod", "pod", client.ObjectKeyFromObject(pod).String(), "reason", reason)
	}
	return gone, lo.Ternary(limited.Err() == nil, err, nil)
}

func (r *repairer) report(ctx context.Context, s settings, notes []string, obstacles ...v1alpha1.Obstacle) error {
	message := "Every workload has its split"
	if slices.Sort(notes); len(notes) > 0 {
		message = "Some pods are on the wrong side.\n" + strings.Join(notes, "\n")
	}
	errs := []error{loop.Report(ctx, r.client, s.config, v1alpha1.Condition(v1alpha1.ConditionDistribution, message, append([]v1alpha1.Obstacle{
		s.config.Spec.Paused(), v1alpha1.When(s.Idle(), "Off", "Neither spec.distribution nor a WorkloadDistributionRule selects any workload"),
	}, obstacles...)...))}
	for _, rule := range s.rules {
		after := rule.DeepCopy()
		loop.Set(&after.Status.Conditions, rule, v1alpha1.Condition(v1alpha1.ConditionActive, "The rule is in force", append([]v1alpha1.Obstacle{s.Ignored[rule.Name]}, obstacles...)...))
		errs = append(errs, loop.WriteStatus(ctx, r.client, rule, after))
	}
	return errors.Join(errs...)
}
