// Package apply carries out fleet.Changes.
package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/metrics"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// parallel is how many requests are in flight at once. The client's own rate limit still applies.
const parallel = 16

// Writer applies changes, and remembers them until its caches show them. Each controller has its own.
type Writer struct {
	// Client reads from caches, and Live from the API server.
	Client      client.Client
	Live        client.Reader
	Recorder    events.Recorder
	Provisioner *provisioning.Provisioner
	// Reason labels the NodeClaims created, in Karpenter's metric. It defaults to "provisioned".
	Reason string

	mu      sync.Mutex
	written []client.Object
}

// Result is what came of the changes that may fail without holding up others.
type Result struct {
	// Refused names the claims for which a policy would not let a pod be given its toleration.
	Refused []string
}

// ErrStale means that an object changed after it was read. Decide again.
var ErrStale = errors.New("an object changed while the decision was made")

// Apply makes the changes in their order, and stops after a kind that fails.
func (w *Writer) Apply(ctx context.Context, c fleet.Changes) (result Result, err error) {
	if err := each(ctx, c.Claims, func(e fleet.Edit[*karpv1.NodeClaim]) error {
		return w.patch(ctx, e.After.DeepCopy(), client.MergeFrom(e.Before))
	}); err != nil {
		return result, fmt.Errorf("annotating NodeClaims: %w", err)
	}
	err = each(ctx, c.Nodes, func(e fleet.Edit[*corev1.Node]) error {
		return w.patch(ctx, e.After, client.MergeFromWithOptions(e.Before, client.MergeFromWithOptimisticLock{}))
	})
	// Among hundreds of starting nodes one is always stale, and a toleration depends on none of them.
	if err := each(ctx, c.Tolerate, func(t fleet.Toleration) error { return w.tolerate(ctx, t, &result) }); err != nil {
		return result, fmt.Errorf("adding tolerations: %w", err)
	}
	if err != nil {
		return result, fmt.Errorf("patching nodes: %w", err)
	}
	if err := w.create(ctx, c); err != nil {
		return result, err
	}
	if err := each(ctx, c.Pods, func(e fleet.Edit[*corev1.Pod]) error {
		return w.patch(ctx, e.After, client.MergeFromWithOptions(e.Before, client.MergeFromWithOptimisticLock{}))
	}); err != nil && !errors.Is(err, ErrStale) {
		log.FromContext(ctx).Error(err, "patching pods")
	}
	if err := each(ctx, c.Evict, func(pod *corev1.Pod) error { return w.evict(ctx, pod) }); err != nil {
		log.FromContext(ctx).Error(err, "evicting pods")
	}
	if err := each(ctx, c.Stop, func(pod *corev1.Pod) error { return w.stop(ctx, pod) }); err != nil {
		log.FromContext(ctx).Error(err, "deleting the pods of an interrupted node")
	}
	if err := errors.Join(
		each(ctx, c.Delete, func(claim *karpv1.NodeClaim) error { return w.deleteEmpty(ctx, claim) }),
		each(ctx, c.HandOver, func(claim *karpv1.NodeClaim) error { return w.delete(ctx, claim) }),
	); err != nil {
		return result, fmt.Errorf("deleting NodeClaims: %w", err)
	}
	w.Recorder.Publish(c.Events...)
	return result, nil
}

func each[T any](ctx context.Context, items []T, do func(T) error) error {
	errs := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, parallel, len(items), func(i int) { errs[i] = do(items[i]) })
	if failure, ok := lo.Find(errs, func(err error) bool { return err != nil && !errors.Is(err, ErrStale) }); ok {
		return failure
	}
	return lo.CoalesceOrEmpty(append(errs, ctx.Err())...)
}

func (w *Writer) patch(ctx context.Context, object client.Object, patch client.Patch) error {
	err := w.Client.Patch(ctx, object, patch)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return ErrStale
	}
	if err == nil {
		w.remember(object)
	}
	return err
}

func (w *Writer) create(ctx context.Context, c fleet.Changes) error {
	names, err := w.Provisioner.CreateNodeClaims(ctx, c.Create, provisioning.WithReason(cmp.Or(w.Reason, metrics.ProvisionedReason)), provisioning.RecordPodNomination)
	for _, name := range lo.Compact(names) {
		w.remember(&karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	return err
}

// tolerate appends to the pod's list, so it neither needs nor overwrites the pod's latest state.
func (w *Writer) tolerate(ctx context.Context, t fleet.Toleration, result *Result) error {
	type operation struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value"`
	}
	add := operation{"add", "/spec/tolerations/-", lo.Must(json.Marshal(t.For()))}
	if len(t.Pod.Spec.Tolerations) == 0 {
		add = operation{"add", "/spec/tolerations", lo.Must(json.Marshal([]corev1.Toleration{t.For()}))}
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: t.Pod.Namespace, Name: t.Pod.Name}}
	err := w.patch(ctx, pod, client.RawPatch(types.JSONPatchType, lo.Must(json.Marshal([]operation{add}))))
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err) {
		w.Recorder.Publish(events.Event{
			InvolvedObject: t.Pod, Type: corev1.EventTypeWarning, Reason: "SteeringRefused", DedupeValues: []string{t.Claim},
			Message: fmt.Sprintf("NodeClaim %s will not be held for its pods, so the scheduler may pack them less tightly: %v", t.Claim, err),
		})
		w.mu.Lock()
		defer w.mu.Unlock()
		result.Refused = append(result.Refused, t.Claim)
		return nil
	}
	return lo.Ternary(errors.Is(err, ErrStale), nil, err)
}
