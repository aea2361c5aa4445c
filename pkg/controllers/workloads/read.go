// Package workloads reads a cluster's workloads and what scales them.
package workloads

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

// +kubebuilder:rbac:groups=apps,resources=deployments;statefulsets,verbs=list;watch
// +kubebuilder:rbac:groups=batch,resources=cronjobs,verbs=list;watch
// +kubebuilder:rbac:groups=autoscaling,resources=horizontalpodautoscalers,verbs=list;watch
// +kubebuilder:rbac:groups=keda.sh,resources=scaledobjects;scaledjobs,verbs=list

// Read returns the caches' own objects. KEDA's come from the API server, since KEDA may come and go.
func Read(ctx context.Context, from client.Reader) (*workload.Objects, error) {
	var deployments appsv1.DeploymentList
	var sets appsv1.StatefulSetList
	var cronJobs batchv1.CronJobList
	var hpas autoscalingv2.HorizontalPodAutoscalerList
	var errs []error
	for _, list := range []client.ObjectList{&deployments, &sets, &cronJobs, &hpas} {
		errs = append(errs, from.List(ctx, list, client.UnsafeDisableDeepCopy))
	}
	keda := func(kind string) []unstructured.Unstructured {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(workload.KEDA.WithKind(kind + "List"))
		if err := from.List(ctx, list); !IsNotInstalled(err) {
			errs = append(errs, err)
		}
		return list.Items
	}
	objects := &workload.Objects{
		Deployments: deployments.Items, StatefulSets: sets.Items, CronJobs: cronJobs.Items, HPAs: hpas.Items,
		ScaledObjects: keda("ScaledObject"), ScaledJobs: keda(workload.ScaledJob),
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("listing workloads: %w", err)
	}
	return objects, nil
}

// IsNotInstalled reports whether a list failed because the cluster lacks the custom resource, or has lost it.
func IsNotInstalled(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }
