// Package coexist holds what the operator does only beside another Karpenter: saying which
// features are missing, reporting what they would save, and running the pod evictor.
package coexist

import (
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/config"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
)

// Inactive is the message of each feature that coexist mode lacks.
const Inactive = "inactive: needs the autoscaler"

// Status returns the loop that writes what the autoscaler would otherwise.
func Status(c client.Client) loop.Loop {
	return loop.Loop{Name: "status", Pace: 5 * time.Second, Pass: func(ctx context.Context) error {
		var nodePools karpv1.NodePoolList
		before, err := loop.Config(ctx, c)
		if err := errors.Join(err, c.List(ctx, &nodePools)); err != nil {
			return err
		}
		after := before.DeepCopy()
		status := statusOf(before.Spec, lo.ToSlicePtr(nodePools.Items), time.Now())
		after.Status.NextOpening = status.NextOpening
		loop.Set(&after.Status.Conditions, before, status.Conditions...)
		return loop.WriteStatus(ctx, c, before, after)
	}}
}

// statusOf starts from the autoscaler's status, so that no feature of it can go unmentioned.
func statusOf(spec v1alpha1.ConfigSpec, nodePools []*karpv1.NodePool, now time.Time) v1alpha1.ConfigStatus {
	spec.Binpacking.Disruption.Criteria = "" // the other Karpenter does not read it
	status := config.StatusOf(&v1alpha1.ClusterOrchestratorConfig{Spec: spec}, config.Observed{NodePools: nodePools}, now)
	for _, c := range lo.ToSlicePtr(status.Conditions) {
		if c.Type != v1alpha1.ConditionValid && c.Type != v1alpha1.ConditionPodEviction {
			c.Status, c.Reason, c.Message = metav1.ConditionFalse, "NeedsAutoscaler", Inactive
		}
	}
	return status
}
