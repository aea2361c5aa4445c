// Package cleanup undoes what the add-ons have done to a cluster, ahead of their removal or after it.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/distributor"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/eviction"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/schedules"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/vpa"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterorchestratorconfigs,verbs=create;patch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,resourceNames=cluster-orch-distributor,verbs=patch
// +kubebuilder:rbac:groups=autoscaling.k8s.io,resources=verticalpodautoscalers,verbs=list;delete
// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=list

const patience = 2 * time.Minute

// Run disables the ClusterOrchestratorConfig, so that add-ons which still run do not redo what it undoes.
// It returns once a pass finds nothing left. The client must read from the API server.
func Run(ctx context.Context, live client.Client) error {
	config := &v1alpha1.ClusterOrchestratorConfig{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ConfigName}, Spec: v1alpha1.ConfigSpec{Disabled: true}}
	err := client.IgnoreAlreadyExists(live.Create(ctx, config))
	if err == nil {
		err = live.Patch(ctx, config, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"disabled":true}}`)))
	}
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("disabling the ClusterOrchestratorConfig: %w", err)
	}
	return Restore(ctx, live)
}

// Restore undoes the add-ons' work. Any that still run must be disabled.
func Restore(ctx context.Context, live client.Client) error {
	paused := (&v1alpha1.ConfigSpec{Disabled: true}).Paused()
	webhook := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: distributor.Name}}
	if err := live.Patch(ctx, webhook, client.RawPatch(types.MergePatchType, []byte(`{"webhooks":null}`))); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing the webhook: %w", err)
	}

	restorer := &schedules.Controller{Client: live, Clock: clock.RealClock{}, Recorder: events.NewRecorder(&record.FakeRecorder{})}
	var last error
	if err := wait.PollUntilContextTimeout(ctx, time.Second, patience, false, func(ctx context.Context) (bool, error) {
		decision, errSchedules := restorer.Follow(ctx, paused)
		pods, errPods := unpin(ctx, live)
		nodes, errNodes := giveBack(ctx, live)
		if err := errors.Join(errSchedules, errPods, errNodes, vpa.Remove(ctx, live)); ctx.Err() == nil {
			last = err
		}
		return last == nil && ctx.Err() == nil && len(decision.Edits)+pods+nodes == 0, nil
	}); err != nil {
		return fmt.Errorf("some things are not restored: %w", errors.Join(last, err))
	}
	return nil
}

// unpin deletes the pinned pods that wait, since nobody would be left to let them fall back. It counts them.
func unpin(ctx context.Context, live client.Client) (int, error) {
	var pods corev1.PodList
	err := live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": ""})
	waiting := lo.Filter(lo.ToSlicePtr(pods.Items), func(pod *corev1.Pod, _ int) bool { return split.Waits(pod) })
	for _, pod := range waiting {
		_, failure := eviction.Request(ctx, live, pod)
		err = errors.Join(err, failure)
	}
	return len(waiting), err
}

// giveBack removes the pod evictor's marks, and counts the nodes that had any.
func giveBack(ctx context.Context, live client.Client) (n int, err error) {
	var nodes corev1.NodeList
	err = live.List(ctx, &nodes)
	for _, node := range lo.ToSlicePtr(nodes.Items) {
		if after := fleet.Unmarked(node); !equality.Semantic.DeepEqual(node, after) {
			n, err = n+1, errors.Join(err, loop.IgnoreStale(live.Patch(ctx, after, loop.Locked(node))))
		}
	}
	return n, err
}
