package telemetry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// Objects is what a cluster is described from. Nothing here is changed.
type Objects struct {
	Now       time.Time
	Nodes     []*corev1.Node
	Claims    []*karpv1.NodeClaim
	NodePools []*karpv1.NodePool
	Pods      []Pod
	// Usage is nil without a metrics API.
	Usage map[types.NamespacedName]Resources
	// Stays is by NodeClaim.
	Stays map[string]string
	Settings
	Prices Prices
}

// Describe fills in all of a Cluster but its node classes, components and advice.
func Describe(o Objects) *Cluster {
	c := &Cluster{Time: o.Now, Region: o.Prices.Region, SpotEstimated: o.Prices.SpotEstimated, Measured: o.Usage != nil, Settings: o.Settings, Nodes: nodesOf(o)}
	c.price(o.Prices)
	c.addWorkloads(o)
	for _, np := range o.NodePools {
		pool := NodePool{
			Name: np.Name, NodeClass: lo.FromPtr(np.Spec.Template.Spec.NodeClassRef).Name, Weight: lo.FromPtr(np.Spec.Weight),
			Policy: string(np.Spec.Disruption.ConsolidationPolicy), Problem: NotReady(np.Status.Conditions),
			Capacity: lo.Assign(np.Status.Resources), Limits: lo.Assign(karpv1.Limits(lo.FromPtr(o.Config).Spec.NodePreferences.NodePoolLimits), np.Spec.Limits),
		}
		for _, n := range c.Nodes {
			if n.NodePool == np.Name {
				pool.Nodes, pool.HourlyCost = pool.Nodes+1, pool.HourlyCost+n.HourlyCost
			}
		}
		pool.Capacity[resources.Node] = *resource.NewQuantity(int64(pool.Nodes), resource.DecimalSI)
		c.NodePools = append(c.NodePools, pool)
	}
	slices.SortFunc(c.NodePools, func(a, b NodePool) int { return cmp.Compare(a.Name, b.Name) })
	if unpriced := lo.CountBy(c.Nodes, func(n Node) bool { return n.Unknown }); unpriced > 0 {
		c.Problems = append(c.Problems, fmt.Sprintf("%d node(s) have no known price, so their cost is left out.", unpriced))
	}
	return c
}

// NotReady is empty for the conditions of an object that is Ready.
func NotReady(conditions []status.Condition) string {
	ready, _ := lo.Find(conditions, func(c status.Condition) bool { return c.Type == status.ConditionReady })
	return lo.Ternary(ready.Status == metav1.ConditionTrue, "", cmp.Or(ready.Message, ready.Reason, "It has no status yet"))
}

func nodesOf(o Objects) []Node {
	byID := map[string]Node{}
	for _, claim := range o.Claims {
		if m := MachineOfClaim(claim); m.ID != "" && !terminated(claim) {
			byID[m.ID] = Node{
				Name: claim.Name, Claim: claim.Name, NodePool: m.NodePool, Offering: m.Offering, Created: m.Start, id: m.ID, platform: m.Platform,
				State: lo.Ternary(claim.DeletionTimestamp == nil, "Starting", "Leaving"), Allocatable: ResourcesOf(claim.Status.Allocatable),
				Fallback: claim.Labels[v1alpha1.Fallback] != "", Stays: o.Stays[claim.Name],
			}
		} else if m.ID != "" {
			byID[m.ID] = Node{} // so that its Node is not taken for another's
		}
	}
	for _, node := range o.Nodes {
		m := MachineOfNode(node)
		n, claimed := byID[m.ID]
		if !claimed {
			n = Node{Offering: m.Offering, Created: m.Start, id: m.ID, platform: m.Platform, Stays: "No NodePool manages it."}
		}
		switch n.Name, n.Allocatable = node.Name, ResourcesOf(node.Status.Allocatable); {
		case n.State == "Leaving", node.DeletionTimestamp != nil, slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == karpv1.DisruptedTaintKey || t.Key == v1alpha1.DrainingTaint
		}):
			n.State, n.Stays = "Leaving", ""
		case claimed && node.Labels[karpv1.NodeInitializedLabelKey] != "true":
		case nodeutils.GetCondition(node, corev1.NodeReady).Status != corev1.ConditionTrue:
			n.State = "Not ready"
		default:
			n.State = lo.Ternary(node.Spec.Unschedulable, "Cordoned", "Ready")
		}
		byID[m.ID] = n
	}
	nodes := lo.Filter(lo.Values(byID), func(n Node, _ int) bool { return n.id != "" })
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

func (c *Cluster) addWorkloads(o Objects) {
	byName := lo.KeyBy(lo.ToSlicePtr(c.Nodes), func(n *Node) string { return n.Name })
	ids := lo.Uniq(lo.Map(o.Pods, func(p Pod, _ int) string { return p.Workload }))
	slices.Sort(ids)
	c.Workloads = lo.Map(ids, func(id string, _ int) Workload { return Workload{ID: id, Namespace: id[:strings.Index(id, "/")]} })
	workloads := lo.KeyBy(lo.ToSlicePtr(c.Workloads), func(w *Workload) string { return w.ID })
	for _, pod := range o.Pods {
		w, n := workloads[pod.Workload], byName[pod.Node]
		if n == nil {
			w.Pods.Unscheduled++
			continue
		}
		if n.CapacityType == karpv1.CapacityTypeSpot {
			w.Pods.Spot++
		} else {
			w.Pods.OnDemand++
		}
		load := Load{pod.Requests, o.Usage[types.NamespacedName{Namespace: w.Namespace, Name: pod.Name}]}
		if n.tenants == nil {
			n.tenants = map[*Workload]*Load{}
		}
		if n.Pods++; n.tenants[w] == nil {
			n.tenants[w] = &Load{}
		}
		for _, sum := range [...]*Load{&w.Load, &n.Load, n.tenants[w]} {
			sum.Add(load)
		}
	}
	for _, n := range byName {
		for w, load := range n.tenants {
			w.HourlyCost += n.HourlyCost * n.share(load)
		}
	}
	for _, w := range c.Workloads {
		c.Pods = PodCounts{c.Pods.Spot + w.Pods.Spot, c.Pods.OnDemand + w.Pods.OnDemand, c.Pods.Unscheduled + w.Pods.Unscheduled}
	}
	for _, rule := range o.VPARules {
		for _, sized := range lo.ToSlicePtr(rule.Status.Workloads) {
			if w := workloads[rule.Namespace+"/"+sized.Kind+"/"+sized.Name]; w != nil && len(sized.Recommended) > 0 {
				w.Sizing = sized
			}
		}
	}
}

// share is the part of a node's cost that a load is charged. What no load is charged is idle.
func (n *Node) share(l *Load) float64 {
	return l.Requested.worth() / max(n.Allocatable.worth(), n.Requested.worth(), 1e-9)
}
