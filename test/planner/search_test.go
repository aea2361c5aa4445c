package planner_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

// running returns a cluster of so many nodes with about 30 pods each, as the planner and as
// a controller see it. It is planned tightly, and then every nth pod is removed, or none for 0.
func running(b *testing.B, nodes, nth int) (planner.Input, *fleet.Cluster) {
	in := shape.Generate("services", 45*nodes, 2, savedTypes(b))
	pool := in.Pools[0].NodePool
	pool.Annotations[v1alpha1.MaxNodeCPU] = "32"
	plan := lo.Must(planner.Solve(in))
	delete(pool.Annotations, v1alpha1.MaxNodeCPU)
	slices.SortStableFunc(plan.Claims, func(x, y planner.Claim) int { return max(podsOn(x)-33, 33-podsOn(x)) - max(podsOn(y)-33, 33-podsOn(y)) })

	born := metav1.NewTime(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	c := &fleet.Cluster{Now: born.Add(time.Hour), Pools: in.Pools, NodePools: []*karpv1.NodePool{pool}, Daemons: in.Daemons, Settings: fleet.DefaultSettings()}
	seen := 0
	for i, claim := range plan.Claims[:nodes] {
		n := claim.AsNode(fmt.Sprintf("node-%05d", i), in.Groups)
		n.Unlaunched, n.Labels = false, lo.Assign(n.Labels, map[string]string{shape.Host: n.Name})
		n.Pods = lo.Filter(shape.OneByOne(n.Pods), func(planner.Group, int) bool { seen++; return nth == 0 || seen%nth != 0 })
		for _, g := range n.Pods {
			g.Pod.Name, g.Pod.Spec.NodeName = g.Pod.Name+"-"+n.Name, n.Name
			g.Pod.UID = types.UID(fmt.Sprintf("%012d", len(c.Bound)))
			g.Pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: g.Workload, UID: types.UID(g.Workload), Controller: new(true)}}
			c.Bound = append(c.Bound, g.Pod)
		}
		meta := metav1.ObjectMeta{Name: n.Name, Labels: n.Labels, CreationTimestamp: born}
		c.Claims = append(c.Claims, &karpv1.NodeClaim{ObjectMeta: meta, Status: karpv1.NodeClaimStatus{ProviderID: n.Name}})
		c.Nodes = append(c.Nodes, &corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{ProviderID: n.Name}, Status: corev1.NodeStatus{
			Capacity: n.Capacity, Allocatable: n.Allocatable, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}})
		in.Nodes = append(in.Nodes, n)
	}
	return in, c
}

// BenchmarkMoveSearch times one look at every node. Karpenter simulates one node at a time, so
// its figure for a pass is the time for a sample of nodes, scaled up. No budget cuts either short.
func BenchmarkMoveSearch(b *testing.B) {
	for _, state := range []struct {
		name string
		nth  int
	}{{"tight", 0}, {"shrunk", 8}} {
		for _, nodes := range []int{100, 1000, 10_000} {
			b.Run(fmt.Sprintf("%s-%d", state.name, nodes), func(b *testing.B) {
				in, cluster := running(b, nodes, state.nth)
				b.Run("ours", func(b *testing.B) { benchSearch(b, cluster) })
				if nodes == 1000 {
					b.Run("karpenter", func(b *testing.B) { benchSimulations(b, in, 5) })
				}
			})
		}
	}
}

func benchSearch(b *testing.B, cluster *fleet.Cluster) {
	var found fleet.Consolidation
	for b.Loop() {
		found = lo.Must(fleet.Consolidate(b.Context(), cluster))
	}
	moved := lo.SumBy(found.Moves, func(m fleet.Move) int { return len(m.Sources) })
	if weighed := lo.CountBy(lo.Values(found.Stays), func(s fleet.Stay) bool { return s.Reason != planner.NoSlot }); moved+weighed != len(cluster.Nodes) {
		b.Fatalf("%d nodes move and %d were weighed, of %d", moved, weighed, len(cluster.Nodes))
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/pass")
	b.ReportMetric(float64(len(cluster.Bound)), "pods")
	b.ReportMetric(float64(moved), "nodes-moved")
	b.ReportMetric(100*lo.SumBy(found.Moves, func(m fleet.Move) float64 { return m.Before - m.After })/found.HourlyCost, "%-saved")
}

func benchSimulations(b *testing.B, in planner.Input, sample int) {
	problems := lo.Times(sample, func(k int) *upstream.Problem {
		without, node := in, k*len(in.Nodes)/sample
		without.Groups, without.Nodes = shape.OneByOne(in.Nodes[node].Pods), slices.Delete(slices.Clone(in.Nodes), node, node+1)
		for _, g := range without.Groups {
			g.Pod.Spec.NodeName = ""
		}
		return lo.Must(upstream.Prepare(b.Context(), without))
	})
	for b.Loop() {
		for _, problem := range problems {
			lo.Must(problem.Run(b.Context()))
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N*sample)*float64(len(in.Nodes)), "s/pass")
}
