package distributor

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

// catchUp is how long a request waits for the watches to show what the pod's controller has already seen.
const catchUp = 250 * time.Millisecond

var admitted = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "cluster_orch_split_admissions_total", Help: "Pods that the webhook placed, by side and by how firmly.",
}, []string{"capacity", "placement"})

// Handle never refuses a pod.
func (d *distributor) Handle(ctx context.Context, request admission.Request) admission.Response {
	unchanged := admission.Allowed("")
	if lo.FromPtr(request.DryRun) || !d.ledger.synced() {
		return unchanged
	}
	pod := &corev1.Pod{}
	s, err := d.settings(ctx)
	if err == nil {
		err = json.Unmarshal(request.Object.Raw, pod)
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "admitting a pod unchanged")
		return unchanged
	}
	pod.Namespace = request.Namespace
	rule, owner := s.For(pod.Namespace), split.OwnerOf(pod)
	if rule == nil || owner == nil || pod.Spec.NodeName != "" || pod.Labels[v1alpha1.Capacity] != "" {
		return unchanged
	}
	for start := d.clock.Now(); ; d.clock.Sleep(time.Millisecond) {
		w, _ := d.workload(ctx, pod.Namespace, owner, *rule)
		if at, short, ok := d.ledger.promise(string(request.UID), pod, w, d.clock.Since(start) > catchUp, d.clock.Now()); ok {
			placed := split.Place(pod, at, s.supply, short || (at.Side == split.Spot && d.spotShort.Load()))
			placed.Annotations[v1alpha1.Admission] = string(request.UID)
			admitted.WithLabelValues(string(at.Side), placed.Annotations[v1alpha1.Placement]).Inc()
			return admission.Patched("", patchFor(pod, placed)...)
		}
	}
}

// patchFor replaces only fields that are known in full, so a newer API server's other fields survive.
func patchFor(pod, placed *corev1.Pod) []jsonpatch.Operation {
	affinity := jsonpatch.NewOperation("add", "/spec/affinity/nodeAffinity", placed.Spec.Affinity.NodeAffinity)
	if pod.Spec.Affinity == nil {
		affinity = jsonpatch.NewOperation("add", "/spec/affinity", placed.Spec.Affinity)
	}
	patch := []jsonpatch.Operation{
		jsonpatch.NewOperation("add", "/metadata/labels", placed.Labels), jsonpatch.NewOperation("add", "/metadata/annotations", placed.Annotations), affinity,
	}
	for i, c := range placed.Spec.TopologySpreadConstraints {
		if c.NodeAffinityPolicy != nil {
			patch = append(patch, jsonpatch.NewOperation("add", fmt.Sprintf("/spec/topologySpreadConstraints/%d/nodeAffinityPolicy", i), *c.NodeAffinityPolicy))
		}
	}
	return patch
}
