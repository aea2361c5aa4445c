package distributor

import (
	"cmp"
	"context"
	"strconv"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/split"
)

// desiredReplicas is the Deployment controller's note, on a ReplicaSet, of the Deployment's replicas.
const desiredReplicas = "deployment.kubernetes.io/desired-replicas"

// CacheOptions keep only what a split depends on, since every pod of the cluster is held.
func CacheOptions() cache.Options {
	return cache.Options{DefaultTransform: func(object any) (any, error) {
		switch o := object.(type) {
		case *corev1.Pod:
			o.Spec.Containers, o.Spec.InitContainers, o.Spec.Volumes = nil, nil, nil
			o.Status.ContainerStatuses, o.Status.InitContainerStatuses = nil, nil
		case *corev1.Node:
			o.Status = corev1.NodeStatus{}
		case *appsv1.ReplicaSet:
			trim(&o.Spec.Template)
		case *appsv1.StatefulSet:
			trim(&o.Spec.Template)
		case *batchv1.Job:
			trim(&o.Spec.Template)
		}
		return cache.TransformStripManagedFields()(object)
	}}
}

func trim(template *corev1.PodTemplateSpec) {
	*template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: template.Spec.NodeName}}
}

// workload describes an owner, without members. ok is false if the cache lacks it, or if it is going or binds its own pods.
func (d *distributor) workload(ctx context.Context, namespace string, owner *metav1.OwnerReference, rule split.Rule) (w split.Workload, ok bool) {
	w = split.Workload{Rule: rule, Kind: owner.Kind}
	get := func(into client.Object, template *corev1.PodTemplateSpec) bool {
		return d.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, into) == nil &&
			into.GetUID() == owner.UID && into.GetDeletionTimestamp() == nil && template.Spec.NodeName == ""
	}
	switch owner.Kind {
	case split.ReplicaSet:
		set := &appsv1.ReplicaSet{}
		ok = get(set, &set.Spec.Template)
		w.Replicas = int(lo.FromPtr(set.Spec.Replicas))
		w.Total, _ = strconv.Atoi(set.Annotations[desiredReplicas])
	case split.StatefulSet:
		set := &appsv1.StatefulSet{}
		ok = get(set, &set.Spec.Template)
		w.Replicas, w.FirstOrdinal = int(lo.FromPtr(set.Spec.Replicas)), int(lo.FromPtr(set.Spec.Ordinals).Start)
	case split.Job:
		job := &batchv1.Job{}
		ok = get(job, &job.Spec.Template)
		w.Replicas = int(lo.FromPtr(job.Spec.Parallelism))
	}
	w.Total = cmp.Or(w.Total, w.Replicas)
	return w, ok
}
