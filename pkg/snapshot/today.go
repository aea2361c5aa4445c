package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

// Today is a snapshot's nodes and pods as they run, for [fleet.Forecast].
type Today struct {
	// Cluster is nil if the snapshot does not show what runs where.
	Cluster *fleet.Cluster
	// ListPrices holds the catalogue's price of each node that it knows, by name.
	ListPrices map[string]float64
	// Notes says what is assumed, besides what the scenario does.
	Notes []string
}

// Today describes the running cluster. It takes NodePools and DaemonSets from
// the snapshot's scenario. Pods count as they are, and workloads' replicas play no part.
func (s *Snapshot) Today(ctx context.Context, scenario *Scenario, c *catalog.Catalog, now time.Time) (Today, error) {
	if len(s.Nodes) == 0 {
		return Today{}, nil
	}
	if !slices.ContainsFunc(s.Pods, podutils.IsScheduled) {
		return Today{Notes: []string{"The input has Nodes but no pod on any of them, so no moves are looked for."}}, nil
	}
	in, r := scenario.Input, &remarks{}
	cluster := &fleet.Cluster{
		Now: now, Daemons: in.Daemons, Namespaces: lo.Assign(in.Namespaces), DisruptionBudgets: s.DisruptionBudgets,
		IgnorePreferences: in.IgnorePreferences, RelaxMinValues: in.RelaxMinValues, AttachLimits: map[string]map[string]int{},
	}
	var err error
	if cluster.Settings, err = s.settings(r); err != nil {
		return Today{}, err
	}
	cluster.Settings.Commitments = scenario.Settings.Commitments
	if cluster.Pools, err = s.poolsToday(ctx, in.Pools, c); err != nil {
		return Today{}, err
	}
	s.addNodesToday(cluster, r)
	s.addPodsToday(cluster)
	today, limits := Today{Cluster: cluster, ListPrices: map[string]float64{}, Notes: r.notes}, c.AttachLimits()
	for _, node := range cluster.Nodes {
		if price, ok := listPrice(c, node.Labels); ok {
			today.ListPrices[node.Name] = price
		}
		if limit, ok := limits[node.Labels[corev1.LabelInstanceTypeStable]]; ok {
			cluster.AttachLimits[node.Name] = map[string]int{planner.EBSDriver: limit}
		}
	}
	return today, nil
}

// defaultDelay gives a NodePool the API server's consolidateAfter. Once decoded, an absent one reads as Never.
func defaultDelay(pool *karpv1.NodePool, origin *manifest.Object) {
	var written struct {
		Spec struct {
			Disruption struct{ ConsolidateAfter string }
		}
	}
	if json.Unmarshal(origin.JSON, &written) == nil && written.Spec.Disruption.ConsolidateAfter == "" {
		pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("0s")
	}
}

func (s *Snapshot) settings(r *remarks) (fleet.Settings, error) {
	settings := fleet.DefaultSettings()
	for _, config := range s.configs {
		origin := s.origins[config]
		if config.Name != v1alpha1.ConfigName {
			return settings, origin.Error("metadata.name", "a cluster has only one", fmt.Sprintf("name it %q", v1alpha1.ConfigName))
		}
		var err error
		if settings, err = fleet.SettingsOf(config.Spec); err == nil {
			continue
		}
		problems := strings.ReplaceAll(err.Error(), "\n", ". ")
		if !origin.Stored {
			return settings, origin.Error("", problems, "")
		}
		// The autoscaler carries on too, with the same settings.
		r.note("The ClusterOrchestratorConfig has mistakes: %s.", problems)
	}
	settings.Commitments = lo.UniqBy(slices.Concat(settings.Commitments, s.commitments), func(c cost.Commitment) string { return c.ID })
	return settings, nil
}

// poolsToday differs from the scenario's in that running nodes keep their reserved instances.
func (s *Snapshot) poolsToday(ctx context.Context, planned []planner.Pool, c *catalog.Catalog) ([]planner.Pool, error) {
	if len(s.NodePools) == 0 {
		return nil, nil
	}
	free := map[string]int{}
	for _, class := range s.NodeClasses {
		for _, reservation := range class.Status.CapacityReservations {
			free[reservation.ID] = c.Reservations[reservation.ID]
		}
	}
	if len(free) == 0 {
		return planned, nil
	}
	withoutClaims, asListed, scenario := *s, *c, &Scenario{}
	withoutClaims.NodeClaims, asListed.Reservations = nil, free
	err := withoutClaims.addPools(ctx, scenario, &asListed, &remarks{})
	return scenario.Input.Pools, err
}

// addNodesToday makes up the NodeClaim of each NodePool's node that has none in the snapshot.
func (s *Snapshot) addNodesToday(cluster *fleet.Cluster, r *remarks) {
	pools := lo.KeyBy(s.NodePools, (*karpv1.NodePool).GetName)
	managed := func(labels map[string]string) bool {
		name := labels[karpv1.NodePoolLabelKey]
		if pool := pools[name]; pool != nil {
			return lo.FromPtr(pool.Spec.Template.Spec.NodeClassRef).Group == nodeClassGroup
		}
		if name != "" {
			r.note("NodePool %q is not in the input, so its nodes stay.", name)
		}
		return name != ""
	}
	cluster.NodePools = s.NodePools
	cluster.Claims = lo.Filter(s.NodeClaims, func(claim *karpv1.NodeClaim, _ int) bool { return managed(claim.Labels) })
	claimed := lo.KeyBy(cluster.Claims, func(claim *karpv1.NodeClaim) string { return claim.Status.ProviderID })
	for _, node := range s.Nodes {
		node = new(*node)
		node.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, node.Name)
		cluster.Nodes = append(cluster.Nodes, node)
		if claimed[node.Spec.ProviderID] == nil && managed(node.Labels) {
			cluster.Claims = append(cluster.Claims, &karpv1.NodeClaim{ObjectMeta: node.ObjectMeta, Status: karpv1.NodeClaimStatus{
				ProviderID: node.Spec.ProviderID, NodeName: node.Name, Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable,
			}})
		}
	}
}

func (s *Snapshot) addPodsToday(cluster *fleet.Cluster) {
	going := lo.SliceToMap(cluster.Nodes, func(node *corev1.Node) (string, bool) { return node.Name, node.DeletionTimestamp != nil })
	for _, claim := range cluster.Claims {
		if claim.DeletionTimestamp != nil && claim.Status.NodeName != "" {
			going[claim.Status.NodeName] = true
		}
	}
	// The scenario has already said what is assumed about volumes.
	storage := newStorage(s, &remarks{})
	cluster.Storage = map[types.UID]fleet.Storage{}
	for i, pod := range s.Pods {
		// Moves tell pods apart by UID, which a trimmed dump may lack.
		pod = new(*pod)
		pod.UID = types.UID(fmt.Sprintf("%012d", i))
		if podutils.IsScheduled(pod) {
			cluster.Bound = append(cluster.Bound, pod)
		} else if podutils.IsProvisionable(pod) {
			cluster.Pending = append(cluster.Pending, pod)
		}
		if going[pod.Spec.NodeName] && podutils.IsReschedulable(pod) {
			cluster.Leaving = append(cluster.Leaving, pod)
		}
		if g := storage.group(reference{}, pod, nil); len(g.Volumes)+len(g.VolumeTopology) > 0 {
			cluster.Storage[pod.UID] = fleet.Storage{Topology: g.VolumeTopology, Volumes: g.Volumes}
		}
		if cluster.Namespaces[pod.Namespace] == nil {
			cluster.Namespaces[pod.Namespace] = map[string]string{corev1.LabelMetadataName: pod.Namespace}
		}
	}
	for _, w := range s.workloads {
		if d, ok := w.Object.(*appsv1.Deployment); ok {
			cluster.Deployments = append(cluster.Deployments, d)
		}
	}
}

// listPrice takes a node for on-demand unless Karpenter's label, or that of an EKS node group, says spot.
func listPrice(c *catalog.Catalog, labels map[string]string) (price float64, ok bool) {
	instanceType := labels[corev1.LabelInstanceTypeStable]
	if strings.EqualFold(cmp.Or(labels[karpv1.CapacityTypeLabelKey], labels["eks.amazonaws.com/capacityType"]), karpv1.CapacityTypeSpot) {
		price, ok = c.Spot[instanceType][labels[corev1.LabelTopologyZone]]
	} else {
		price, ok = c.OnDemand[instanceType]
	}
	return price, ok
}
