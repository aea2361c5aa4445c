package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

const (
	nodeClassGroup = "karpenter.k8s.aws"
	nodeClassKind  = "EC2NodeClass"
	saveCatalog    = `save a catalogue of that region with "cluster-orch catalog save" and pass it with --catalog`
)

// DefaultNodePool is used when the input has none.
func DefaultNodePool() *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	pool.Spec.Template.Spec = karpv1.NodeClaimTemplateSpec{
		NodeClassRef: &karpv1.NodeClassReference{Group: nodeClassGroup, Kind: nodeClassKind, Name: "default"},
		Requirements: []karpv1.NodeSelectorRequirementWithMinValues{
			in(corev1.LabelOSStable, string(corev1.Linux)),
			in(corev1.LabelArchStable, karpv1.ArchitectureAmd64),
			in(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand),
			in(awsv1.LabelInstanceCategory, "c", "m", "r", "g", "p"),
			{Key: awsv1.LabelInstanceGeneration, Operator: corev1.NodeSelectorOpGt, Values: []string{"2"}},
		},
	}
	return pool
}

func in(key string, values ...string) karpv1.NodeSelectorRequirementWithMinValues {
	return karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func (s *Snapshot) addPools(ctx context.Context, scenario *Scenario, c *catalog.Catalog, r *remarks) error {
	nodePools, err := s.usableNodePools(c, r)
	if err != nil {
		return err
	}
	c = s.withReservations(c, r)
	classes := lo.KeyBy(s.NodeClasses, (*awsv1.EC2NodeClass).GetName)
	// Classes often differ only in things such as tags, and listing types is the slow part.
	alike := map[string]planner.Pool{}
	var pools []planner.Pool
	for _, nodePool := range nodePools {
		class := classes[nodePool.Spec.Template.Spec.NodeClassRef.Name]
		if class == nil && len(s.NodePools) > 0 {
			r.note("EC2NodeClass %q is not in the input, so AL2023 with its defaults is assumed.", nodePool.Spec.Template.Spec.NodeClassRef.Name)
		}
		pool, ok := alike[shapeOf(class)]
		if !ok {
			if pool.InstanceTypes, err = c.InstanceTypes(ctx, class); err != nil {
				return &manifest.Error{Source: lo.FromPtr(s.origins[class]).Source, Problem: err.Error()}
			}
			dataVolumes := max(len(lo.FromPtr(class).Spec.BlockDeviceMappings)-1, 0)
			pool.AttachLimits = lo.MapValues(c.AttachLimits(), func(limit int, _ string) int { return max(limit-dataVolumes, 0) })
			alike[shapeOf(class)] = pool
		}
		pool.NodePool = nodePool
		pools = append(pools, pool)
	}
	if pools, err = s.applyOverlays(ctx, pools); err != nil {
		return err
	}
	static, dynamic := lo.FilterReject(pools, func(p planner.Pool, _ int) bool { return p.NodePool.Spec.Replicas != nil })
	scenario.Input.Pools = dynamic
	return manifest.Join(lo.Map(static, func(pool planner.Pool, _ int) error { return s.addStatic(scenario, pool) }))
}

func (s *Snapshot) usableNodePools(c *catalog.Catalog, r *remarks) ([]*karpv1.NodePool, error) {
	if len(s.NodePools) == 0 {
		r.note("The input has no NodePool, so a default is used: on-demand Linux on amd64, categories c, m, r, g and p, generation 3 or later.")
		return []*karpv1.NodePool{DefaultNodePool()}, nil
	}
	if len(s.NodePools) > MaxNodePools {
		return nil, s.origins[s.NodePools[MaxNodePools]].Error("", fmt.Sprintf("one plan takes at most %d NodePools", MaxNodePools), "plan one part at a time")
	}
	zones := lo.Map(c.Zones, func(zone catalog.Zone, _ int) string { return zone.Name })
	var usable []*karpv1.NodePool
	var errs []error
	for _, pool := range s.NodePools {
		origin, class := s.origins[pool], lo.FromPtr(pool.Spec.Template.Spec.NodeClassRef)
		requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...)
		foreign := class.Group != nodeClassGroup || class.Kind != nodeClassKind
		switch {
		case pool.DeletionTimestamp != nil:
			r.skip(origin.Kind, pool.Name, "being deleted")
		case foreign && origin.Stored:
			r.skip(origin.Kind, pool.Name, "does not use an EC2NodeClass")
		case foreign:
			errs = append(errs, origin.Error("spec.template.spec.nodeClassRef", fmt.Sprintf("%s/%s belongs to another provider, such as EKS Auto Mode", class.Group, class.Kind),
				"refer to a karpenter.k8s.aws EC2NodeClass, and use karpenter.k8s.aws labels in the requirements"))
		case !slices.ContainsFunc(zones, requirements.Get(corev1.LabelTopologyZone).Has) || !requirements.Get(corev1.LabelTopologyRegion).Has(c.Region):
			errs = append(errs, origin.Error("spec.template.spec.requirements", "they allow none of the catalogue's zones ("+strings.Join(zones, ", ")+")", saveCatalog))
		default:
			usable = append(usable, pool)
		}
	}
	return usable, manifest.Join(errs)
}

// shapeOf is equal for classes that launch the same instance types.
func shapeOf(class *awsv1.EC2NodeClass) string {
	if class == nil {
		return ""
	}
	spec, status := class.Spec, class.Status
	return string(lo.Must(json.Marshal(awsv1.EC2NodeClass{
		Spec: awsv1.EC2NodeClassSpec{
			AMIFamily: new(class.AMIFamily()), Kubelet: spec.Kubelet, BlockDeviceMappings: spec.BlockDeviceMappings, InstanceStorePolicy: spec.InstanceStorePolicy,
			NetworkInterfaces: spec.NetworkInterfaces, CPUOptions: spec.CPUOptions, ConnectionTracking: spec.ConnectionTracking,
		},
		Status: awsv1.EC2NodeClassStatus{Subnets: status.Subnets, AMIs: status.AMIs, CapacityReservations: status.CapacityReservations},
	})))
}

// withReservations frees the reserved instances that the snapshot's own nodes hold, since the plan replaces those nodes.
func (s *Snapshot) withReservations(c *catalog.Catalog, r *remarks) *catalog.Catalog {
	held := lo.CountValuesBy(s.NodeClaims, func(claim *karpv1.NodeClaim) string { return claim.Labels[awsv1.LabelCapacityReservationID] })
	adjusted := *c
	adjusted.Reservations = map[string]int{}
	for _, class := range s.NodeClasses {
		if len(class.Spec.CapacityReservationSelectorTerms) > 0 && len(class.Status.CapacityReservations) == 0 {
			r.note("EC2NodeClass %q has no status.capacityReservations, so no reserved capacity is planned.", class.Name)
		}
		for _, reservation := range class.Status.CapacityReservations {
			free, known := c.Reservations[reservation.ID]
			count := free + held[reservation.ID]
			if !known {
				count = max(count, 1)
				r.note("The catalogue does not list capacity reservation %s, so its size is taken as %d.", reservation.ID, count)
			}
			adjusted.Reservations[reservation.ID] = count
		}
	}
	return &adjusted
}

func (s *Snapshot) applyOverlays(ctx context.Context, pools []planner.Pool) ([]planner.Pool, error) {
	pools, refused, err := upstream.ApplyOverlays(ctx, pools, s.Overlays)
	errs := []error{err}
	for _, overlay := range s.Overlays {
		// A cluster ignores a refused overlay too, and says so in its status.
		if reason, ok := refused[overlay.Name]; ok && !s.origins[overlay].Stored {
			errs = append(errs, s.origins[overlay].Error("spec", reason, "correct it, or give overlapping overlays different weights"))
		}
	}
	return pools, manifest.Join(errs)
}

func (s *Snapshot) addStatic(scenario *Scenario, pool planner.Pool) error {
	origin := s.origins[pool.NodePool]
	if *pool.NodePool.Spec.Replicas > int64(MaxStaticNodes-len(scenario.Static)) {
		return origin.Error("spec.replicas", fmt.Sprintf("one plan takes at most %d static nodes", MaxStaticNodes), "lower the count")
	}
	claims, err := upstream.StaticClaims(pool, scenario.Input.Daemons)
	if err != nil {
		return origin.Error("spec.template.spec.requirements", err.Error(), "allow more instance types, or "+saveCatalog)
	}
	for i, claim := range claims {
		node := claim.AsNode(fmt.Sprintf("%s-static-%d", claim.NodePool, i), nil)
		if limit, ok := pool.AttachLimits[claim.InstanceType]; ok {
			node.AttachLimits = map[string]int{planner.EBSDriver: limit}
		}
		scenario.Static, scenario.Input.Nodes = append(scenario.Static, claim), append(scenario.Input.Nodes, node)
	}
	return nil
}
