package sleep

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

// nodePoolsOf returns where a workload's pods ran, or run and, unless all are bound, could run. A node of no NodePool counts as "".
func (d *decider) nodePoolsOf(w *workload.Workload) []string {
	dials := append([]client.Object{w.Object}, lo.Map(w.HPAs, func(hpa *autoscalingv2.HorizontalPodAutoscaler, _ int) client.Object { return hpa })...)
	if w.ScaledObject != nil {
		dials = append(dials, w.ScaledObject)
	}
	for _, object := range dials {
		if names := lo.FromPtr(d.recall(object)).NodePools; len(names) > 0 {
			return names
		}
	}
	pods := d.podsOf(w)
	names := lo.FilterMap(pods, func(pod *corev1.Pod, _ int) (string, bool) {
		name, bound := d.poolOf[pod.Spec.NodeName]
		return name, bound
	})
	settled := len(names) >= max(1, len(pods), int(w.Replicas))
	pod := w.Pod()
	if !settled || w.Kind == workload.CronJob {
		names = append(names, lo.FilterMap(d.NodePools, func(np *karpv1.NodePool, _ int) (string, bool) { return np.Name, fleet.Admits(np, pod) })...)
	}
	if !settled && d.fitsOutsidePools(pod) {
		names = append(names, "")
	}
	return slices.Sorted(slices.Values(lo.Uniq(names)))
}

// podsOf includes a CronJob's finished pods. Its Jobs bear its name and a number.
func (d *decider) podsOf(w *workload.Workload) []*corev1.Pod {
	selector, err := metav1.LabelSelectorAsSelector(w.Selector)
	return lo.Filter(d.podsIn[w.GetNamespace()], func(pod *corev1.Pod, _ int) bool {
		if w.Kind == workload.CronJob {
			owner := lo.FromPtr(metav1.GetControllerOfNoCopy(pod))
			return owner.Kind == "Job" && strings.TrimRight(owner.Name, "0123456789") == w.GetName()+"-"
		}
		return err == nil && podutils.IsActive(pod) && selector.Matches(labels.Set(pod.Labels))
	})
}

func (d *decider) fitsOutsidePools(pod *corev1.Pod) bool {
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return lo.SomeBy(lo.ToSlicePtr(d.Nodes), func(node *corev1.Node) bool {
		if d.poolOf[node.Name] != "" {
			return false
		}
		matches, _ := required.Match(node) // a term that cannot be read matches nothing
		taints := lo.Reject(node.Spec.Taints, func(t corev1.Taint, _ int) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule })
		return matches && scheduling.Taints(taints).ToleratesPod(pod) == nil
	})
}
