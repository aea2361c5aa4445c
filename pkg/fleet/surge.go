package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// A surge removes the pod-template-hash label from a Deployment's pod. Its
// ReplicaSet then makes another, while Services still select the old one. The
// Deployment is not edited, so neither an HPA nor a GitOps tool has anything to undo.

// WantsSurge reports whether a Deployment's only pod is to be moved by a surge, if the Deployment allows one.
func WantsSurge(pod *corev1.Pod, s Settings) bool { return saysSurge(pod, s.Surge) }

func saysSurge(pod *corev1.Pod, byDefault bool) bool {
	return cmp.Or(pod.Annotations[v1alpha1.Surge], strconv.FormatBool(byDefault)) == "true"
}

// surging returns the replicas of a pod's Deployment if the pod is to be moved by a surge, or else zero.
// It leaves out workloads that say, by their strategy or their volumes, that no extra copy may run.
func (v *view) surging(pod *corev1.Pod) int32 {
	m := v.byNode[pod.Spec.NodeName]
	// A pod that stayed through a wave may be under a policy that guards its labels.
	if m != nil && m.evacuating() && lo.HasKey(m.record.Refused, podKey(pod)) {
		return 0
	}
	single, several := WantsSurge(pod, v.Settings), m != nil && m.doomed && saysSurge(pod, v.Settings.SurgeReplicas) && !hindersSuccessor(pod)
	owner, hash := metav1.GetControllerOfNoCopy(pod), pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if !single && !several || owner == nil || hash == "" || !isReady(pod) ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
		return 0
	}
	d, ok := lo.Find(v.Deployments, func(d *appsv1.Deployment) bool { return d.Namespace == pod.Namespace && d.Name+"-"+hash == owner.Name })
	if !ok || d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0
	}
	replicas, extra := lo.FromPtrOr(d.Spec.Replicas, 1), lo.FromPtr(d.Spec.Strategy.RollingUpdate).MaxSurge
	return lo.Ternary(replicas == 1 && single || replicas > 1 && several && (extra == nil || strings.Trim(extra.String(), "0%") != ""), replicas, 0)
}

func (v *view) surges(pod *corev1.Pod) bool { return v.surging(pod) > 0 }

// hindersSuccessor reports whether a pod, while it still runs, could keep its successor from the place that was planned.
func hindersSuccessor(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey != corev1.LabelHostname && c.WhenUnsatisfiable == corev1.DoNotSchedule
	}) || slices.ContainsFunc(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution, func(t corev1.PodAffinityTerm) bool {
		return t.TopologyKey != corev1.LabelHostname
	}) || slices.ContainsFunc(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution, func(t corev1.PodAffinityTerm) bool {
		return t.TopologyKey == corev1.LabelHostname
	})
}

func isDetached(pod *corev1.Pod) bool { return pod.Annotations[v1alpha1.Detached] != "" }

func (c *Changes) detach(pod *corev1.Pod, replicas int32, now time.Time) {
	after := pod.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, v1alpha1.Detached, fmt.Sprintf("%s %s %s %d",
		metav1.GetControllerOfNoCopy(pod).UID, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], now.UTC().Format(time.RFC3339), replicas))
	delete(after.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	c.Pods = append(c.Pods, Edit[*corev1.Pod]{pod, after})
}

// tendDetached evicts each detached pod once its Deployment has enough Ready pods without
// it, and gives it back to its ReplicaSet if its move is over first.
func (t *tender) tendDetached() {
	detached := lo.Filter(t.Bound, func(pod *corev1.Pod, _ int) bool { return isDetached(pod) && podutils.IsActive(pod) && !t.taken[pod] })
	if len(detached) == 0 {
		return
	}
	ready := lo.CountValuesBy(lo.Filter(t.Bound, func(pod *corev1.Pod, _ int) bool { return podutils.IsActive(pod) && isReady(pod) && !t.taken[pod] }),
		func(pod *corev1.Pod) types.UID {
			former, _, _ := strings.Cut(pod.Annotations[v1alpha1.Detached], " ")
			return cmp.Or(types.UID(former), ownerOf(pod))
		})
	slices.SortFunc(detached, comparePods)
	for _, pod := range detached {
		fields := strings.Fields(pod.Annotations[v1alpha1.Detached])
		if len(fields) < 2 {
			continue
		}
		m, owner := t.byNode[pod.Spec.NodeName], types.UID(fields[0])
		moving := m != nil && m.record != nil && podutils.IsDisruptable(pod, frozen{now: t.Now}, nil)
		replicas, _ := strconv.Atoi(lo.NthOrEmpty(fields, 3))
		own := lo.Ternary(isReady(pod), 1, 0)
		if !moving {
			after := pod.DeepCopy()
			metav1.SetMetaDataLabel(&after.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, fields[1])
			delete(after.Annotations, v1alpha1.Detached)
			t.Pods = append(t.Pods, Edit[*corev1.Pod]{pod, after})
		} else if ready[owner]-own >= max(replicas, 1) && t.spend(pod) {
			ready[owner] -= own
			t.Evict = append(t.Evict, pod)
		}
	}
}

func ownerOf(pod *corev1.Pod) types.UID { return lo.FromPtr(metav1.GetControllerOfNoCopy(pod)).UID }
