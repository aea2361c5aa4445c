package planner

import (
	"strings"

	"net/netip"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// EBSDriver is the CSI driver whose attach limit is known before a node exists.
const EBSDriver = "ebs.csi.aws.com"

// Input is everything that one plan depends on.
type Input struct {
	// Pools are the NodePools that may launch nodes, in any order.
	Pools []Pool
	// Groups are the pods to place.
	Groups []Group
	// Daemons holds one pod for each DaemonSet, with the template's node affinity.
	Daemons []*corev1.Pod
	// Nodes are the running and launching nodes, managed or not.
	Nodes []Node
	// Namespaces holds each namespace's labels, for namespace selectors.
	Namespaces map[string]map[string]string

	// Premiums makes offerings count as dearer than they are, in dollars an hour,
	// for a risk that their price does not show. Reported costs leave them out.
	Premiums map[cost.Offering]float64
	// Commitments are those in force. The Nodes use them first, and new on-demand nodes what is left.
	Commitments []cost.Commitment
	// Diversity spreads spot nodes over pools.
	Diversity Diversity
	// Churning says that demand keeps changing. A node that would be a large part of the cluster
	// then counts as dearer, as does a small replacement, and less work goes into each packing.
	Churning bool

	// IgnorePreferences is Karpenter's PREFERENCE_POLICY=Ignore.
	IgnorePreferences bool
	// RelaxMinValues is Karpenter's MIN_VALUES_POLICY=BestEffort.
	RelaxMinValues bool
}

// Pool is a NodePool with what its node class can launch.
type Pool struct {
	NodePool *karpv1.NodePool
	// InstanceTypes are as a CloudProvider lists them: not yet narrowed by the
	// NodePool's requirements, with overlays applied.
	InstanceTypes []*cloudprovider.InstanceType
	// AttachLimits is how many EBS volumes pods can attach, by instance type.
	// A type that is absent has no known limit.
	AttachLimits map[string]int
	// Subnets are those of the node class. With none, addresses are not counted.
	Subnets []Subnet
	// Memo, if set, speeds up a series of plans with the same instance types.
	Memo *Memo
}

// Subnet is a supply of addresses. Pools that name the same ID share it.
type Subnet struct {
	ID, Zone      string
	FreeAddresses int
	// Range, if set, shows whether pods take their addresses here at all. With an overlay network, or the VPC CNI's
	// custom networking, those already running on the subnet's nodes have others, and then only nodes are counted.
	Range netip.Prefix
}

// Group is Count copies of one pod. The planner merges equal groups itself, so
// one group for each pod is fine.
type Group struct {
	// Workload names the owner as "<namespace>/<Kind>/<name>".
	Workload string
	// Pod has the API server's defaults applied, its namespace and its priority.
	Pod   *corev1.Pod
	Count int
	// VolumeTopology lists alternative requirements, one of which the node must
	// meet for the pod's volumes to attach.
	VolumeTopology []scheduling.Requirements
	// Volumes counts the volumes that each pod attaches, by CSI driver.
	Volumes map[string]int
	// Fixed pods take room on a Node but need no other place if it goes, such as those that are terminating.
	Fixed bool
}

// Names lists what people may call a Group's Workload, in lower case and the fullest first.
func Names(workload string) []string {
	workload = strings.ToLower(workload)
	if parts := strings.SplitN(workload, "/", 3); len(parts) == 3 {
		return []string{workload, parts[0] + "/" + parts[2], parts[1] + "/" + parts[2], parts[2]}
	}
	return []string{workload}
}

// Node is a running or launching node.
type Node struct {
	Name string
	// Labels name the NodePool, if any, whose limits the node's Capacity counts against.
	Labels map[string]string
	// Taints leaves out those that go by themselves as the node starts.
	Taints                []corev1.Taint
	Capacity, Allocatable corev1.ResourceList
	// Pods are those bound or promised to the node, DaemonSet pods included.
	// Room is also kept for each matching DaemonSet that has no pod here yet.
	Pods []Group
	// AttachLimits is how many volumes the node can attach, by CSI driver.
	AttachLimits map[string]int
	// Closed nodes take no more pods, but their pods count for spread and affinity.
	Closed bool
	// Leaving nodes are about to go, so the commitments that they use count as idle.
	Leaving bool
	// Starting nodes may not have all their labels yet.
	Starting bool
	// Unlaunched nodes have no instance yet, so the free addresses and the
	// capacity reservation that they will use are still listed as free.
	Unlaunched bool
}
