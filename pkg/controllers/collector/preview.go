package collector

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/workloads"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// Preview prices the running pods as they are, and with one object as a manifest has it.
func (c *Collector) Preview(ctx context.Context, manifest []byte) (p telemetry.Preview, err error) {
	select {
	case c.previews <- struct{}{}:
		defer func() { <-c.previews }()
	default:
		return p, ErrBusy
	}
	object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), manifest)
	if err != nil {
		return p, fmt.Errorf("reading the manifest: %w", err)
	}
	before, cluster, err := c.input(ctx, nil)
	if err != nil {
		return p, err
	}
	after, settings := before, cluster.Settings
	switch edited := object.(type) {
	case *v1alpha1.ClusterOrchestratorConfig:
		settings.Config = edited
		after, _, err = c.input(ctx, manifest)
	case *karpv1.NodePool:
		after, _, err = c.input(ctx, manifest)
	case *harness.WorkloadDistributionRule:
		settings.Rules = replacing(settings.Rules, edited)
	case *v1alpha1.ClusterSchedule:
		settings.Schedules = replacing(settings.Schedules, edited)
	case *v1alpha1.VPARule: // it changes no request until there is a recommendation
	default:
		err = fmt.Errorf("kind: a change to a %s cannot be priced", object.GetObjectKind().GroupVersionKind().Kind)
	}
	at := telemetry.Situation{Now: cluster.Time, Home: c.Namespace, NodePools: cluster.NodePoolsByWorkload()}
	if err == nil && len(settings.Schedules) > 0 {
		all, failed := workloads.Read(ctx, c.live)
		if err = failed; err == nil {
			at.Workloads = all.Workloads()
		}
	}
	if err == nil {
		p.Before, err = telemetry.EstimateOf(before, cluster.Settings, at)
	}
	if err == nil {
		p.After, err = telemetry.EstimateOf(after, settings, at)
	}
	p.SpotEstimated = cluster.SpotEstimated
	return p, err
}

func replacing[T client.Object](all []T, edited T) []T {
	return append(lo.Reject(all, func(o T, _ int) bool { return o.GetName() == edited.GetName() }), edited)
}
