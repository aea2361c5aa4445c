// Package survey reads a cluster as the plan command does, for the add-ons that need prices and have no AWS account.
package survey

import (
	"bytes"
	"context"
	"regexp"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

// +kubebuilder:rbac:groups=karpenter.sh,resources=nodepools;nodeclaims;nodeoverlays,verbs=list
// +kubebuilder:rbac:groups=karpenter.k8s.aws,resources=ec2nodeclasses,verbs=list
// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterorchestratorconfigs,verbs=list
// +kubebuilder:rbac:groups=apps,resources=deployments;statefulsets;replicasets;daemonsets,verbs=list
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=list
// +kubebuilder:rbac:groups=argoproj.io,resources=rollouts,verbs=list
// +kubebuilder:rbac:groups=autoscaling,resources=horizontalpodautoscalers,verbs=list
// +kubebuilder:rbac:groups="",resources=pods;replicationcontrollers;nodes;namespaces;limitranges;persistentvolumes;persistentvolumeclaims,verbs=list
// +kubebuilder:rbac:groups=storage.k8s.io,resources=storageclasses,verbs=list
// +kubebuilder:rbac:groups=scheduling.k8s.io,resources=priorityclasses,verbs=list
// +kubebuilder:rbac:groups=node.k8s.io,resources=runtimeclasses,verbs=list
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list

// Market names the resources that say what can be launched, and what DaemonSets take of it.
var Market = []string{"nodepools", "ec2nodeclasses", "nodeoverlays", "nodes", "daemonsets", "namespaces", "limitranges", "priorityclasses", "runtimeclasses"}

// Source is where a cluster and its prices are read from.
type Source struct {
	Cluster *rest.Config
	// Catalog is nil for the built-in one, set to the cluster's region.
	Catalog *catalog.Catalog
	// Edited is a manifest, if any, that takes the place of the cluster's object of that name.
	Edited []byte
}

// Survey is one reading.
type Survey struct {
	*snapshot.Snapshot
	Scenario *snapshot.Scenario
	Catalog  *catalog.Catalog
}

// Take lists the named resources, or all that a plan depends on.
func (s Source) Take(ctx context.Context, only ...string) (survey Survey, err error) {
	sources := snapshot.Sources{Cluster: s.Cluster, Only: only}
	if s.Edited != nil {
		sources.Paths, sources.Stdin = []string{"-"}, bytes.NewReader(s.Edited)
	}
	if survey.Snapshot, err = snapshot.Read(ctx, sources); err != nil {
		return survey, err
	}
	if survey.Catalog = s.Catalog; s.Catalog == nil {
		survey.Catalog = builtInFor(survey.Snapshot)
	}
	survey.Scenario, err = survey.Snapshot.Scenario(ctx, survey.Catalog)
	return survey, err
}

// regionOf finds the region at the start of a zone's name, that of a Local Zone included.
var regionOf = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+`)

func builtInFor(s *snapshot.Snapshot) *catalog.Catalog {
	zones := lo.Map(s.Nodes, func(node *corev1.Node, _ int) string { return node.Labels[corev1.LabelTopologyZone] })
	for _, class := range s.NodeClasses {
		for _, subnet := range class.Status.Subnets {
			zones = append(zones, subnet.Zone)
		}
	}
	if zones = lo.Filter(zones, func(zone string, _ int) bool { return regionOf.MatchString(zone) }); len(zones) == 0 {
		return catalog.BuiltIn()
	}
	return catalog.BuiltInFor(regionOf.FindString(zones[0]), zones)
}
