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

// A surge removes the pod-template-hash label from a Deployment's only pod. Its
// ReplicaSet then makes another, while Services still select the old one. The
// Deployment is not edited, so neither an HPA nor a GitOps tool has anything to undo.

// WantsSurge reports whether a pod is to be moved by a surge if its Deployment allows one.
func WantsSurge(pod *corev1.Pod, s Settings) bool {
	return cmp.Or(pod.Annotations[v1alpha1.Surge], strconv.FormatBool(s.Surge)) == "true"
}

// surges leaves out workloads that say, by their strategy or their volumes, that two copies must not run.
func (v *view) surges(pod *corev1.Pod) bool {
	owner, hash := metav1.GetControllerOfNoCopy(pod), pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if !WantsSurge(pod, v.Settings) || owner == nil || hash == "" || !isReady(pod) ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
		return false
	}
	return slices.ContainsFunc(v.Deployments, func(d *appsv1.Deployment) bool {
		return d.Namespace == pod.Namespace && d.Name+"-"+hash == owner.Name &&
			lo.FromPtrOr(d.Spec.Replicas, 1) == 1 && d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType
	})
}

func isDetached(pod *corev1.Pod) bool { return pod.Annotations[v1alpha1.Detached] != "" }

func (c *Changes) detach(pod *corev1.Pod, now time.Time) {
	after := pod.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, v1alpha1.Detached, fmt.Sprintf("%s %s %s",
		metav1.GetControllerOfNoCopy(pod).UID, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], now.UTC().Format(time.RFC3339)))
	delete(after.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	c.Pods = append(c.Pods, Edit[*corev1.Pod]{pod, after})
}

// tendDetached evicts each detached pod once its successor is Ready, and gives
// it back to its ReplicaSet if its move is over first.
func (v *view) tendDetached(changes *Changes) {
	for _, pod := range v.Bound {
		fields := strings.Fields(pod.Annotations[v1alpha1.Detached])
		if len(fields) < 2 || !podutils.IsActive(pod) {
			continue
		}
		m := v.byNode[pod.Spec.NodeName]
		moving := m != nil && m.record != nil && podutils.IsDisruptable(pod, frozen{now: v.Now}, nil)
		succeeded := slices.ContainsFunc(v.Bound, func(other *corev1.Pod) bool {
			return ownerOf(other) == types.UID(fields[0]) && needsPlace(other) && isReady(other)
		})
		if !moving {
			after := pod.DeepCopy()
			metav1.SetMetaDataLabel(&after.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, fields[1])
			delete(after.Annotations, v1alpha1.Detached)
			changes.Pods = append(changes.Pods, Edit[*corev1.Pod]{pod, after})
		} else if succeeded && v.spend(pod) {
			changes.Evict = append(changes.Evict, pod)
		}
	}
}

func ownerOf(pod *corev1.Pod) types.UID { return lo.FromPtr(metav1.GetControllerOfNoCopy(pod)).UID }
