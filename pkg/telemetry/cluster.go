// Package telemetry works out what a cluster costs, who that is for, and what would cost less.
//
// It touches no cluster or clock. [Describe] turns objects into a [Cluster], and
// [Account] prices a stretch of time from that and the lives of the instances.
package telemetry

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// Cluster is a cluster at one moment. Costs are dollars an hour.
type Cluster struct {
	Time   time.Time `json:"time"`
	Region string    `json:"region"`
	// HourlyCost is that of all nodes, and of the commitments that they leave idle.
	HourlyCost float64 `json:"hourlyCost"`
	// SpotEstimated is set if spot prices are guesses.
	SpotEstimated bool `json:"spotEstimated"`
	// Measured is set if the metrics API says what pods use.
	Measured    bool         `json:"measured"`
	Pods        PodCounts    `json:"pods"`
	Nodes       []Node       `json:"nodes"`
	Workloads   []Workload   `json:"workloads"`
	NodePools   []NodePool   `json:"nodePools"`
	NodeClasses []NodeClass  `json:"nodeClasses"`
	Commitments []Commitment `json:"commitments"`
	Components  []Component  `json:"components"`
	Settings
	Advice
	// Problems says what keeps the figures from being whole.
	Problems []string `json:"problems"`
}

// Settings are the cluster's own resources. Config is nil if it has none.
type Settings struct {
	Config    *v1alpha1.ClusterOrchestratorConfig `json:"config"`
	Rules     []*harness.WorkloadDistributionRule `json:"rules"`
	Schedules []*v1alpha1.ClusterSchedule         `json:"schedules"`
	VPARules  []*v1alpha1.VPARule                 `json:"vpaRules"`
}

// Resources are in cores, GiB and GPUs.
type Resources struct {
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
	GPUs   float64 `json:"gpus,omitempty"`
}

// ResourcesOf reads a list.
func ResourcesOf(list corev1.ResourceList) Resources {
	r := Resources{CPU: list.Cpu().AsApproximateFloat64(), Memory: list.Memory().AsApproximateFloat64() / (1 << 30)}
	for _, name := range [...]corev1.ResourceName{"nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron", "habana.ai/gaudi"} {
		if q, ok := list[name]; ok {
			r.GPUs += q.AsApproximateFloat64()
		}
	}
	return r
}

// Add adds other to r.
func (r *Resources) Add(other Resources) {
	r.CPU, r.Memory, r.GPUs = r.CPU+other.CPU, r.Memory+other.Memory, r.GPUs+other.GPUs
}

// worth is in cores, at about the ratios of EC2's on-demand prices. It divides a node's cost among its pods.
func (r Resources) worth() float64 { return r.CPU + r.Memory/8 + r.GPUs*24 }

// Load is what some pods ask for and use.
type Load struct {
	Requested Resources `json:"requested"`
	Used      Resources `json:"used"`
}

// Add adds other to l.
func (l *Load) Add(other Load) {
	l.Requested.Add(other.Requested)
	l.Used.Add(other.Used)
}

// PodCounts divides pods that have not ended by the kind of their node.
type PodCounts struct {
	Spot        int `json:"spot"`
	OnDemand    int `json:"onDemand"`
	Unscheduled int `json:"unscheduled"`
}

// All is their sum.
func (p PodCounts) All() int { return p.Spot + p.OnDemand + p.Unscheduled }

// Node is a node, or an instance that has yet to join.
type Node struct {
	Name string `json:"name"`
	// Claim and NodePool are empty for a node that no NodePool manages.
	Claim    string `json:"nodeClaim"`
	NodePool string `json:"nodePool"`
	cost.Offering
	Price
	Created     time.Time `json:"created"`
	State       string    `json:"state"`
	Fallback    bool      `json:"fallback"`
	Pods        int       `json:"pods"`
	Allocatable Resources `json:"allocatable"`
	Load
	// Stays is the autoscaler's last word on why the node is not consolidated.
	Stays string `json:"stays"`

	id, platform string
	tenants      map[*Workload]*Load
}

// Workload is the pods of one owner.
type Workload struct {
	// ID is "<namespace>/<kind>/<name>".
	ID         string    `json:"id"`
	Namespace  string    `json:"namespace"`
	Pods       PodCounts `json:"pods"`
	HourlyCost float64   `json:"hourlyCost"`
	Load
	// Sizing is set if a VPARule has a recommendation for it.
	Sizing *v1alpha1.SizedWorkload `json:"sizing,omitempty"`
}

// NodePool is a NodePool and its nodes.
type NodePool struct {
	Name      string `json:"name"`
	NodeClass string `json:"nodeClass"`
	Weight    int32  `json:"weight"`
	Policy    string `json:"consolidationPolicy"`
	// Problem is why it is not Ready, if it is not.
	Problem    string              `json:"problem"`
	Nodes      int                 `json:"nodes"`
	HourlyCost float64             `json:"hourlyCost"`
	Capacity   corev1.ResourceList `json:"capacity"`
	// Limits includes the cluster's.
	Limits karpv1.Limits `json:"limits"`
}

// NodeClass is an EC2NodeClass, or the OpenshiftEC2NodeClass that it is made from.
type NodeClass struct {
	Name    string   `json:"name"`
	Kind    string   `json:"kind"`
	Problem string   `json:"problem"`
	Zones   []string `json:"zones"`
	// Image is the family or alias of its images.
	Image string `json:"image"`
}

// Component is a role that holds a lease.
type Component struct {
	Name      string    `json:"name"`
	Heartbeat time.Time `json:"heartbeat"`
	Alive     bool      `json:"alive"`
}
