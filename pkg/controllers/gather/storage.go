package gather

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// storage resolves the pods' volumes with Karpenter's own look-ups.
func (s *Source) storage(ctx context.Context, c *fleet.Cluster) error {
	topology := scheduler.NewVolumeTopology(s.Client)
	c.Storage = map[types.UID]fleet.Storage{}
	for _, pod := range slices.Concat(c.Pending, c.Bound) {
		if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }) {
			continue
		}
		requirements, err := topology.GetRequirements(ctx, pod)
		if err != nil {
			// Where the pod could go is unknown, so it is planned nowhere.
			requirements = []scheduling.Requirements{scheduling.NewLabelRequirements(map[string]string{"volume lookup": err.Error()})}
		}
		volumes, _ := scheduling.GetVolumes(ctx, s.Client, pod) // it fails on the same objects
		c.Storage[pod.UID] = fleet.Storage{Topology: requirements, Volumes: lo.MapValues(volumes, func(ids sets.Set[string], _ string) int { return len(ids) })}
	}
	if len(c.Storage) == 0 {
		return nil
	}
	var nodes storagev1.CSINodeList
	if err := s.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing CSINodes: %w", err)
	}
	c.AttachLimits = map[string]map[string]int{}
	for _, node := range nodes.Items {
		for _, driver := range node.Spec.Drivers {
			if driver.Allocatable != nil && driver.Allocatable.Count != nil {
				c.AttachLimits[node.Name] = lo.Assign(c.AttachLimits[node.Name], map[string]int{driver.Name: int(*driver.Allocatable.Count)})
			}
		}
	}
	return nil
}
