// Package coexist holds what the operator does only beside another Karpenter: saying which
// features are missing, reporting what they would save, and running the pod evictor.
package coexist

import (
	"context"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/config"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
)

// Inactive is the message of each feature that coexist mode lacks.
const Inactive = "inactive: needs the autoscaler"

// Status returns the loop that writes what the autoscaler would otherwise.
func Status(c client.Client) loop.Loop {
	return loop.Loop{Name: "status", Pace: 5 * time.Second, Pass: func(ctx context.Context) error {
		before, err := loop.Config(ctx, c)
		if err != nil {
			return err
		}
		after := before.DeepCopy()
		status := StatusOf(before.Spec, time.Now())
		after.Status.NextOpening = status.NextOpening
		loop.Set(&after.Status.Conditions, before, status.Conditions...)
		return loop.WriteStatus(ctx, c, before, after)
	}}
}

// StatusOf starts from the autoscaler's status, so that no feature of it can go unmentioned. It leaves out the pod evictor's condition.
func StatusOf(spec v1alpha1.ConfigSpec, now time.Time) v1alpha1.ConfigStatus {
	status := config.StatusOf(&v1alpha1.ClusterOrchestratorConfig{Spec: spec}, config.Observed{}, now)
	status.Conditions = lo.FilterMap(status.Conditions, func(c metav1.Condition, _ int) (metav1.Condition, bool) {
		if c.Type != v1alpha1.ConditionValid {
			c.Status, c.Reason, c.Message = metav1.ConditionFalse, "NeedsAutoscaler", Inactive
		}
		return c, c.Type != v1alpha1.ConditionPodEviction
	})
	return status
}
