// Package eviction is the one way in which a pod is evicted.
package eviction

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create

// Request asks the eviction API, and reports whether it agreed. A refusal is no error.
//
// It names the UID, since a StatefulSet reuses its pods' names. A pod that had no node must not have got one since.
func Request(ctx context.Context, to client.SubResourceClientConstructor, pod *corev1.Pod) (evicted bool, err error) {
	name, as := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, &metav1.Preconditions{UID: &pod.UID}
	if pod.Spec.NodeName == "" {
		as.ResourceVersion = &pod.ResourceVersion
	}
	err = to.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: name}, &policyv1.Eviction{ObjectMeta: name, DeleteOptions: &metav1.DeleteOptions{Preconditions: as}})
	if err == nil || apierrors.IsTooManyRequests(err) || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return err == nil, nil
	}
	return false, fmt.Errorf("%s/%s: %w", pod.Namespace, pod.Name, err)
}
