package loop

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// IgnoreStale drops the error of a write to an object that has changed or gone since it was read. The next pass decides again.
func IgnoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Locked is a patch that applies only if the object is still as it was before.
func Locked(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// Set puts conditions into an object's list, and leaves the others there alone.
func Set(list *[]metav1.Condition, of client.Object, conditions ...metav1.Condition) {
	for _, c := range conditions {
		c.ObservedGeneration = of.GetGeneration()
		meta.SetStatusCondition(list, c)
	}
}

// WriteStatus writes only a change. The lock protects what other roles write in the same status.
func WriteStatus(ctx context.Context, to client.StatusClient, before, after client.Object) error {
	if before.GetName() == "" || equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	if err := IgnoreStale(to.Status().Patch(ctx, after, Locked(before))); err != nil {
		return fmt.Errorf("writing the status of %s: %w", before.GetName(), err)
	}
	return nil
}

// Report sets conditions of the ClusterOrchestratorConfig, if there is one.
func Report(ctx context.Context, to client.StatusClient, config *v1alpha1.ClusterOrchestratorConfig, conditions ...metav1.Condition) error {
	after := config.DeepCopy()
	Set(&after.Status.Conditions, config, conditions...)
	return WriteStatus(ctx, to, config, after)
}
