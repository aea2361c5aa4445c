package snapshot

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

// reference names an object.
type reference struct{ namespace, kind, name string }

// String is the name of a workload in a plan.
func (r reference) String() string { return r.namespace + "/" + r.kind + "/" + r.name }

// workload is any object that runs copies of a pod.
type workload struct {
	metav1.Object
	origin   *manifest.Object
	template corev1.PodTemplateSpec
	// replicas is nil where the manifest leaves it to a default or an autoscaler.
	replicas *int32
	// idle says why the workload runs no pods, whatever its replicas.
	idle string
	// revisionLabels are added by its controller, with a value of the workload's own.
	revisionLabels []string

	// claimTemplates and firstOrdinal are a StatefulSet's.
	claimTemplates []corev1.PersistentVolumeClaim
	firstOrdinal   int
	// templateFrom is a Rollout's.
	templateFrom *workloadRef
}

func (w *workload) reference() reference {
	return reference{w.GetNamespace(), w.origin.Kind, w.GetName()}
}

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// rollout is the part of an Argo Rollout that a plan reads.
type rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas    *int32                 `json:"replicas"`
		Template    corev1.PodTemplateSpec `json:"template"`
		WorkloadRef *workloadRef           `json:"workloadRef"`
		Selector    json.RawMessage        `json:"selector"`
		Strategy    json.RawMessage        `json:"strategy"`
	} `json:"spec"`
}

type workloadRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	ScaleDown  string `json:"scaleDown"`
}

const rolloutHashLabel = "rollouts-pod-template-hash"

func fromDeployment(d *appsv1.Deployment) *workload {
	return &workload{template: d.Spec.Template, replicas: d.Spec.Replicas, revisionLabels: []string{appsv1.DefaultDeploymentUniqueLabelKey}}
}

func fromRollout(r *rollout) *workload {
	return &workload{template: r.Spec.Template, replicas: r.Spec.Replicas, templateFrom: r.Spec.WorkloadRef, revisionLabels: []string{rolloutHashLabel}}
}

func fromReplicaSet(r *appsv1.ReplicaSet) *workload {
	return &workload{template: r.Spec.Template, replicas: r.Spec.Replicas}
}

func fromReplicationController(r *corev1.ReplicationController) *workload {
	return &workload{template: lo.FromPtr(r.Spec.Template), replicas: r.Spec.Replicas}
}

func fromDaemonSet(d *appsv1.DaemonSet) *workload { return &workload{template: d.Spec.Template} }

func fromStatefulSet(s *appsv1.StatefulSet) *workload {
	return &workload{
		template: s.Spec.Template, replicas: s.Spec.Replicas, revisionLabels: []string{appsv1.ControllerRevisionHashLabelKey},
		claimTemplates: s.Spec.VolumeClaimTemplates, firstOrdinal: int(lo.FromPtr(s.Spec.Ordinals).Start),
	}
}

func fromJob(j *batchv1.Job) *workload {
	running := lo.FromPtrOr(j.Spec.Parallelism, 1)
	if j.Spec.Completions != nil {
		running = min(running, max(*j.Spec.Completions-j.Status.Succeeded, 0))
	}
	w := &workload{template: j.Spec.Template, replicas: &running, revisionLabels: []string{batchv1.ControllerUidLabel, "controller-uid"}}
	w.template.Labels = lo.Assign(map[string]string{batchv1.JobNameLabel: j.Name, "job-name": j.Name}, w.template.Labels)
	switch {
	case slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	}):
		w.idle = finished
	case lo.FromPtr(j.Spec.Suspend):
		w.idle = "suspended"
	}
	return w
}

const finished = "finished"
