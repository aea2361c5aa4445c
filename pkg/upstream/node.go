package upstream

import (
	"github.com/samber/lo"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// NodeOf is the node that a claim becomes.
func NodeOf(claim planner.Claim, name string, groups []planner.Group) planner.Node {
	planned, _ := lo.Find(claim.Alternatives, func(it *cloudprovider.InstanceType) bool { return it.Name == claim.InstanceType })
	return planner.Node{Name: name, Labels: claim.Labels, Capacity: planned.Capacity, Allocatable: claim.Allocatable, Pods: groupsOf(claim.Pods, groups)}
}
