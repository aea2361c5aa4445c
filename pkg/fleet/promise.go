package fleet

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// A promise counts, by class, the pods that a claim was bought for. Planning
// them again might not find the same tight packing, so they are set aside
// first. It names classes and not pods, so a pod's successor inherits its place.

func parsePromise(text string) map[string]int {
	counts := map[string]int{}
	for entry := range strings.SplitSeq(text, ",") {
		class, number, _ := strings.Cut(entry, "=")
		if n, err := strconv.Atoi(number); err == nil {
			counts[class] = n
		}
	}
	return counts
}

// promiseOf leaves out the pods that no scheduler will be steered for.
func promiseOf(pods []*corev1.Pod) string {
	counts := lo.CountValuesBy(lo.Reject(pods, func(pod *corev1.Pod, _ int) bool {
		return provisioning.IsVirtualPod(pod) || podutils.IsOwnedByDaemonSet(pod)
	}), planner.ClassOf)
	return strings.Join(lo.Map(slices.Sorted(maps.Keys(counts)), func(class string, _ int) string { return class + "=" + strconv.Itoa(counts[class]) }), ",")
}

// HasPromise reports whether a NodeClaim lists pods that it was bought for.
func HasPromise(claim metav1.Object) bool { return claim.GetAnnotations()[v1alpha1.PromisedPods] != "" }

func (m *member) hasPromise() bool {
	return m.claim != nil && HasPromise(m.claim) && !m.deleted() && !m.doomed
}

// matchPromises gives the open places of each promise to waiting pods: first
// to those that already tolerate its node, then to the oldest.
func (v *view) matchPromises() {
	waiting := slices.Concat(slices.SortedFunc(slices.Values(v.Pending), comparePods), slices.SortedFunc(slices.Values(v.Leaving), comparePods))
	places, byClass := map[*member]map[string]int{}, map[string][]*member{}
	for _, m := range v.members {
		if !m.hasPromise() {
			continue
		}
		places[m] = parsePromise(m.claim.Annotations[v1alpha1.PromisedPods])
		for _, pod := range m.pods {
			if podutils.IsActive(pod) {
				places[m][planner.ClassOf(pod)]--
			}
		}
		for class := range places[m] {
			byClass[class] = append(byClass[class], m)
		}
	}
	if len(places) == 0 {
		v.unpromised = waiting
		return
	}
	classes := lo.Map(waiting, func(pod *corev1.Pod, _ int) string { return planner.ClassOf(pod) })
	give := func(m *member, i int) bool {
		if places[m][classes[i]] <= 0 {
			return false
		}
		places[m][classes[i]]--
		m.promised, waiting[i] = append(m.promised, waiting[i]), nil
		return true
	}
	for i, pod := range waiting {
		for _, t := range pod.Spec.Tolerations {
			if t.Key == v1alpha1.HoldTaint && give(v.byClaim[t.Value], i) {
				break
			}
		}
	}
	for i, class := range classes {
		for waiting[i] != nil && len(byClass[class]) > 0 && !provisioning.IsVirtualPod(waiting[i]) && !give(byClass[class][0], i) {
			byClass[class] = byClass[class][1:]
		}
	}
	v.unpromised = lo.Compact(waiting)
}
