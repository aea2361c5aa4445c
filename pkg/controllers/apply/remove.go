package apply

import (
	"context"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/eviction"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// evict takes a refusal for no error: the next wave tries again.
func (w *Writer) evict(ctx context.Context, pod *corev1.Pod) error {
	evicted, err := eviction.Request(ctx, w.Client, pod)
	if evicted {
		w.rememberDeleted(pod.DeepCopy())
	}
	return err
}

func (w *Writer) stop(ctx context.Context, pod *corev1.Pod) error {
	err := w.Client.Delete(ctx, pod.DeepCopy(), client.Preconditions{UID: &pod.UID})
	if err == nil {
		w.rememberDeleted(pod.DeepCopy())
	}
	return lo.Ternary(apierrors.IsConflict(err), nil, client.IgnoreNotFound(err))
}

// deleteEmpty asks the API server once more what is on the node. A pod may have been
// bound just before the taint landed, and the cache may not show it yet.
func (w *Writer) deleteEmpty(ctx context.Context, claim *karpv1.NodeClaim) error {
	if claim.Status.NodeName != "" {
		var pods corev1.PodList
		if err := w.Live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": claim.Status.NodeName}); err != nil {
			return err
		}
		for i := range pods.Items {
			if fleet.AwaitsEviction(&pods.Items[i]) {
				return ErrStale
			}
		}
	}
	return w.delete(ctx, claim)
}

func (w *Writer) delete(ctx context.Context, claim *karpv1.NodeClaim) error {
	if err := w.Client.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	w.rememberDeleted(claim.DeepCopy())
	return nil
}
