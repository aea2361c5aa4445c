package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// Node is a claim, its instance and its Kubernetes node.
type Node struct {
	Name string
	// Claim is nil for a node that is not ours, and Object until the kubelet has joined.
	Claim    *karpv1.NodeClaim
	Object   *corev1.Node
	Offering cost.Offering
	// Price is the offering's at the launch. Reclaimed is set if it was EC2 that ended the instance.
	Price     float64
	Reclaimed bool
	// Each time is zero until it has come.
	LaunchedAt, ReadyAt, TerminatedAt time.Time

	pods              []*pod
	allocatable, used amounts
	// move is the one that the node is a source of, and drained whether that has taken a pod from it.
	move    *Move
	drained bool
	gone    bool
	// doomed is set once EC2 has said that it will take the instance.
	doomed bool
}

// Given describes a node that runs from the start.
type Given struct {
	// NodePool may be left out if there is only one. Zone defaults to the type's first, and CapacityType to on-demand.
	NodePool, InstanceType, Zone, CapacityType string
	Age                                        time.Duration
	// Foreign nodes have no claim, like those of a managed node group.
	Foreign bool
	// Pods has an entry for each Ready pod on the node. Each adds a replica to its workload.
	Pods []*Workload
}

// AddNode adds a Ready node, with its DaemonSet pods.
func (s *Simulation) AddNode(g Given) (*Node, error) {
	pool := s.market.pool(cmp.Or(g.NodePool, lo.FromPtr(lo.FirstOrEmpty(s.market.pools).NodePool).Name))
	for _, it := range pool.InstanceTypes {
		for _, o := range it.Offerings {
			if it.Name == g.InstanceType && cmp.Or(g.Zone, o.Zone()) == o.Zone() && o.CapacityType() == cmp.Or(g.CapacityType, karpv1.CapacityTypeOnDemand) && o.Available {
				return s.addGiven(g, scheduler.NewNodeClaimTemplate(pool.NodePool).DeepCopy(), choice{o, it}), nil
			}
		}
	}
	return nil, fmt.Errorf("the NodePool has no such offering of %q", g.InstanceType)
}

func (s *Simulation) addGiven(g Given, claim *karpv1.NodeClaim, c choice) *Node {
	now := s.now
	s.now = now.Add(-g.Age)
	if g.Foreign {
		claim.Labels, claim.Spec = map[string]string{}, karpv1.NodeClaimSpec{}
	}
	n := s.addClaim(claim)
	s.start(n, c)
	s.register(n, Boot{})
	s.turnReady(n, Boot{})
	if g.Foreign {
		n.Claim = nil
		maps.DeleteFunc(n.Object.Labels, func(key, _ string) bool {
			return key == karpv1.NodeRegisteredLabelKey || key == karpv1.NodeInitializedLabelKey || key == karpv1.CapacityTypeLabelKey
		})
	}
	for _, w := range s.workloads {
		if w.Kind == DaemonSet && w.wants(n) {
			s.run(s.createPod(w, n), n)
		}
	}
	for _, w := range g.Pods {
		s.AddPod(w, n)
	}
	s.now = now
	s.stir()
	return n
}

// Drift sets the Drifted condition of a node's claim.
func (s *Simulation) Drift(n *Node) { s.setCondition(n, karpv1.ConditionTypeDrifted) }

func (s *Simulation) setCondition(n *Node, conditionType string) {
	if !n.has(conditionType) {
		n.Claim.Status.Conditions = append(n.Claim.Status.Conditions, status.Condition{Type: conditionType, Status: metav1.ConditionTrue, LastTransitionTime: s.stamp()})
		s.stir()
	}
}

// stamp is the time as the API server stores it.
func (s *Simulation) stamp() metav1.Time { return metav1.NewTime(s.now.Truncate(time.Second)) }

// Gone reports whether the claim and the node have been removed.
func (n *Node) Gone() bool { return n.gone }

// Tainted reports whether the node has a taint with the key.
func (n *Node) Tainted(key string) bool {
	return n.Object != nil && slices.ContainsFunc(n.Object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (n *Node) has(conditionType string) bool {
	return n.Claim != nil && slices.ContainsFunc(n.Claim.Status.Conditions, func(c status.Condition) bool { return c.Type == conditionType })
}

func (n *Node) running() bool {
	return n.Claim != nil && !n.LaunchedAt.IsZero() && n.TerminatedAt.IsZero()
}

func (n *Node) deleted() bool  { return n.Claim != nil && n.Claim.DeletionTimestamp != nil }
func (n *Node) draining() bool { return n.running() && n.Tainted(karpv1.DisruptedTaintKey) }
func (n *Node) pool() string   { return n.Claim.Labels[karpv1.NodePoolLabelKey] }
