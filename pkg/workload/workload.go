// Package workload joins a cluster's workloads to what scales them, for schedules and VPA rules. It does no I/O.
package workload

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The kinds of workload.
const (
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	CronJob     = "CronJob"
	ScaledJob   = "ScaledJob"
)

// KEDA is the version of its resources. They are read as unstructured objects, since its module would pin another Kubernetes.
var KEDA = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}

// Objects are a cluster's. Nothing here changes them.
type Objects struct {
	Deployments               []appsv1.Deployment
	StatefulSets              []appsv1.StatefulSet
	CronJobs                  []batchv1.CronJob
	HPAs                      []autoscalingv2.HorizontalPodAutoscaler
	ScaledObjects, ScaledJobs []unstructured.Unstructured
}

// Workload is one object that makes pods.
type Workload struct {
	client.Object
	Kind     string
	Template *corev1.PodTemplateSpec
	// Selector and Replicas are a Deployment's or a StatefulSet's.
	Selector *metav1.LabelSelector
	Replicas int32
	// HPAs includes the one that KEDA keeps for the ScaledObject.
	HPAs         []*autoscalingv2.HorizontalPodAutoscaler
	ScaledObject *unstructured.Unstructured
}

// Workloads returns them in order of name, without those that are being deleted.
func (o *Objects) Workloads() []*Workload {
	var all []*Workload
	for _, d := range lo.ToSlicePtr(o.Deployments) {
		all = append(all, &Workload{Object: d, Kind: Deployment, Template: &d.Spec.Template, Selector: d.Spec.Selector, Replicas: lo.FromPtr(d.Spec.Replicas)})
	}
	for _, s := range lo.ToSlicePtr(o.StatefulSets) {
		all = append(all, &Workload{Object: s, Kind: StatefulSet, Template: &s.Spec.Template, Selector: s.Spec.Selector, Replicas: lo.FromPtr(s.Spec.Replicas)})
	}
	for _, c := range lo.ToSlicePtr(o.CronJobs) {
		all = append(all, &Workload{Object: c, Kind: CronJob, Template: &c.Spec.JobTemplate.Spec.Template})
	}
	for _, j := range lo.ToSlicePtr(o.ScaledJobs) {
		w := &Workload{Object: j, Kind: ScaledJob, Template: &corev1.PodTemplateSpec{}}
		template, _, _ := unstructured.NestedMap(j.Object, "spec", "jobTargetRef", "template")
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(template, w.Template) // KEDA's schema has checked it
		all = append(all, w)
	}
	all = slices.DeleteFunc(all, func(w *Workload) bool { return w.GetDeletionTimestamp() != nil })
	slices.SortFunc(all, func(a, b *Workload) int { return cmp.Compare(a.String(), b.String()) })

	byName := lo.KeyBy(all, (*Workload).String)
	for _, hpa := range lo.ToSlicePtr(o.HPAs) {
		if w := byName[Name(hpa.Spec.ScaleTargetRef.Kind, hpa.Namespace, hpa.Spec.ScaleTargetRef.Name)]; w != nil {
			w.HPAs = append(w.HPAs, hpa)
		}
	}
	for _, scaled := range lo.ToSlicePtr(o.ScaledObjects) {
		target, _, _ := unstructured.NestedStringMap(scaled.Object, "spec", "scaleTargetRef")
		if w := byName[Name(cmp.Or(target["kind"], Deployment), scaled.GetNamespace(), target["name"])]; w != nil {
			w.ScaledObject = scaled
		}
	}
	return all
}

// Name is how a workload is written for people, and is unique.
func Name(kind, namespace, name string) string { return kind + " " + namespace + "/" + name }

func (w *Workload) String() string { return Name(w.Kind, w.GetNamespace(), w.GetName()) }

// Pod returns a new pod of the template. As on a real pod, a limit with no request is the request.
func (w *Workload) Pod() *corev1.Pod {
	template := w.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = w.GetNamespace(), w.GetName()
	for _, c := range append(lo.ToSlicePtr(pod.Spec.Containers), lo.ToSlicePtr(pod.Spec.InitContainers)...) {
		c.Resources.Requests = lo.Assign(c.Resources.Limits, c.Resources.Requests)
	}
	return pod
}

// ScaledOn names the resources that its replicas follow. A paused ScaledObject has no HPA, so its triggers are read too.
func (w *Workload) ScaledOn() (resources []corev1.ResourceName) {
	for _, hpa := range w.HPAs {
		for _, m := range hpa.Spec.Metrics {
			resources = append(resources, lo.FromPtr(m.Resource).Name, lo.FromPtr(m.ContainerResource).Name)
		}
	}
	if w.ScaledObject != nil {
		triggers, _, _ := unstructured.NestedSlice(w.ScaledObject.Object, "spec", "triggers")
		for _, trigger := range triggers {
			fields, _ := trigger.(map[string]any)
			kind, _, _ := unstructured.NestedString(fields, "type")
			resources = append(resources, corev1.ResourceName(kind))
		}
	}
	return lo.Intersect([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, resources)
}
