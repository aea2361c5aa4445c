package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// +kubebuilder:rbac:groups=karpenter.sh,resources=nodeclaims,verbs=list;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;patch

// Autoscaler is the chart's name for that workload.
const Autoscaler = "cluster-orch-autoscaler"

// Workloads are those of the chart that change the cluster.
var Workloads = []string{Autoscaler, "cluster-orch-operator", "cluster-orch-distributor"}

// Release waits until the named workloads have no pod, and then undoes every hold, move and deletion cost of ours. It deletes nothing.
func Release(ctx context.Context, live client.Client, gone ...string) error {
	var last error
	if err := wait.PollUntilContextTimeout(ctx, time.Second, patience, true, func(ctx context.Context) (bool, error) {
		if err := release(ctx, live, gone); ctx.Err() == nil {
			last = err
		}
		return last == nil && ctx.Err() == nil, nil
	}); err != nil {
		return fmt.Errorf("some nodes may still be held: %w", errors.Join(last, err))
	}
	return nil
}

func release(ctx context.Context, live client.Client, gone []string) error {
	var pods corev1.PodList
	var nodes corev1.NodeList
	var claims karpv1.NodeClaimList
	if err := live.List(ctx, &pods); err != nil {
		return err
	}
	if pod, ok := lo.Find(pods.Items, func(pod corev1.Pod) bool {
		// One that outlasts its grace period is on a node that does not answer.
		lost := pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > 30*time.Second
		return slices.Contains(gone, pod.Labels["app.kubernetes.io/name"]) && !podutils.IsTerminal(&pod) && !lost
	}); ok {
		return fmt.Errorf("the pod %s/%s still runs", pod.Namespace, pod.Name)
	}
	err := live.List(ctx, &claims)
	if err := errors.Join(lo.Ternary(meta.IsNoMatchError(err), nil, err), live.List(ctx, &nodes)); err != nil {
		return err
	}
	for _, edit := range Undo(lo.ToSlicePtr(nodes.Items), lo.ToSlicePtr(claims.Items), lo.ToSlicePtr(pods.Items)) {
		if err := client.IgnoreNotFound(live.Patch(ctx, edit.B, loop.Locked(edit.A))); err != nil {
			return err
		}
	}
	return nil
}

// Undo returns each object that carries one of those, before and after. The claims
// come last, since only their records tell our disruption taints from Karpenter's.
func Undo(nodes []*corev1.Node, claims []*karpv1.NodeClaim, pods []*corev1.Pod) (edits []lo.Tuple2[client.Object, client.Object]) {
	edit := func(before, after client.Object) {
		maps.DeleteFunc(after.GetAnnotations(), func(key, _ string) bool {
			return slices.Contains([]string{v1alpha1.Move, v1alpha1.MoveRetry, v1alpha1.Replaces, v1alpha1.Unused, v1alpha1.PromisedPods, v1alpha1.Detached}, key)
		})
		if !equality.Semantic.DeepEqual(before, after) {
			edits = append(edits, lo.T2(before, after))
		}
	}
	// With no claim to promise them anything, steering lets go of every node.
	released := lo.SliceToMap(fleet.Steer(&fleet.Cluster{Nodes: nodes}, nil).Nodes, func(e fleet.Edit[*corev1.Node]) (*corev1.Node, *corev1.Node) { return e.Before, e.After })
	moving := lo.SliceToMap(claims, func(c *karpv1.NodeClaim) (string, bool) {
		return c.Status.NodeName, c.Annotations[v1alpha1.Move] != "" && c.DeletionTimestamp == nil
	})
	for _, node := range nodes {
		after := fleet.Unmarked(lo.ValueOr(released, node, node))
		after.Spec.Taints = slices.DeleteFunc(after.Spec.Taints, func(t corev1.Taint) bool { return t.Key == karpv1.DisruptedTaintKey && moving[node.Name] })
		edit(node, after)
	}
	for _, pod := range pods {
		fields := strings.Fields(pod.Annotations[v1alpha1.Detached])
		if len(fields) < 2 && pod.Annotations[v1alpha1.DeletionCost] == "" {
			continue
		}
		after := fleet.WithoutDeletionCost(pod)
		if len(fields) > 1 {
			metav1.SetMetaDataLabel(&after.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, fields[1])
		}
		edit(pod, after)
	}
	for _, claim := range claims {
		edit(claim, claim.DeepCopy())
	}
	return edits
}
