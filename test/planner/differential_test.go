package planner_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

var _ = Describe("Beside Karpenter's scheduler", func() {
	It("makes only plans that Karpenter's predicates accept, and places as many pods", func(ctx context.Context) {
		compared := 0
		for seed := range seeds(300) {
			in := shape.Tangle(seed, false, builtInTypes())
			own, err := planner.Solve(in)
			Expect(err).NotTo(HaveOccurred())
			Expect(upstream.Check(ctx, in, own)).To(Succeed(), "seed %d", seed)

			// Karpenter decides ties at random, and some of its plans are ones that kube-scheduler would not carry out.
			theirs := lo.Must(upstream.Solve(ctx, in))
			if upstream.Check(ctx, in, theirs) != nil || lo.SomeBy(in.Pools, func(p planner.Pool) bool { return len(p.NodePool.Spec.Limits) > 0 }) {
				continue
			}
			compared++
			ours := unplaced(lo.Must(upstream.Complete(ctx, in)))
			sure := unplaced(theirs)
			for try := 0; try < 30 && ours > sure; try++ {
				ours, sure = min(ours, unplaced(lo.Must(upstream.Complete(ctx, in)))), max(sure, unplaced(lo.Must(upstream.Solve(ctx, in))))
			}
			Expect(ours).To(BeNumerically("<=", sure), "seed %d", seed)
		}
		Expect(compared).To(BeNumerically(">", seeds(300)/2))
	})

	for _, name := range shape.Shapes {
		It("never costs more on workloads of the shape "+name, func(ctx context.Context) {
			for seed := range seeds(6) {
				in := shape.Generate(name, []int{7, 30, 120}[seed%3], seed, builtInTypes())
				theirs := lo.Must(upstream.Solve(ctx, in))
				Expect(theirs.Unplaced).To(BeEmpty())
				Expect(solveAll(in)).To(costAtMost(theirs.HourlyCost), "seed %d", seed)
			}
		})
	}
})

var _ = It("gives the same plan every time, on any number of cores", func() {
	in := shape.Generate("services", 600, 3, builtInTypes())
	first := solveAll(in)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	in.Pools[0].InstanceTypes = slices.Clone(builtInTypes())
	slices.Reverse(in.Pools[0].InstanceTypes)
	summary := func(c planner.Claim, _ int) string { return fmt.Sprint(c.InstanceType, c.Zone, c.Pods, c.Requirements) }
	Expect(lo.Map(solveAll(in).Claims, summary)).To(Equal(lo.Map(first.Claims, summary)))
})

var _ = It("is within 1% of the optimum on small cases", func() {
	its := lo.Filter(builtInTypes(), func(it *cloudprovider.InstanceType, _ int) bool {
		return slices.ContainsFunc([]string{"c6a", "m5", "m6a", "r6i", "c7i"}, it.Requirements.Get(shape.Family).Has) && !it.Requirements.Get(shape.Size).Has("metal")
	})
	for seed := range seeds(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var all []planner.Group
		// Up to 13 pods, so that some cases are beyond the planner's exact method.
		for pods := 4 + random.IntN(10); pods > 0; pods -= all[len(all)-1].Count {
			name := fmt.Sprint("w", len(all))
			all = append(all, shape.Group(name, min(pods, 1+random.IntN(1+int(seed%3))), fmt.Sprintf("%dm/%dMi", 100+random.IntN(5000), 100+random.IntN(16000))))
			if random.IntN(4) == 0 {
				shape.Apart(shape.Host, name, 0)(all[len(all)-1].Pod)
			}
		}
		in := inputOf(its, all, shape.NodePool("default"))
		best := optimum(shape.OneByOne(all), its)
		Expect(solveAll(in).HourlyCost).To(And(BeNumerically("<=", 1.01*best), BeNumerically(">=", best-1e-9)), "seed %d", seed)
	}
})

// optimum tries every way to split the pods among on-demand nodes.
func optimum(pods []planner.Group, its []*cloudprovider.InstanceType) float64 {
	onDemand := scheduling.NewLabelRequirements(map[string]string{shape.CapacityType: "on-demand"})
	sizes := lo.FilterMap(its, func(it *cloudprovider.InstanceType, _ int) ([3]float64, bool) {
		room, offerings := it.Allocatable(), it.Offerings.Available().Compatible(onDemand)
		return [3]float64{float64(room.Cpu().MilliValue()), float64(room.Memory().Value()), lo.FromPtr(offerings.Cheapest()).Price}, len(offerings) > 0
	})
	alone, best := make([]float64, 1<<len(pods)), make([]float64, 1<<len(pods))
	for set := 1; set < len(best); set++ {
		var cpu, memory float64
		var apart []*corev1.Pod
		for i, g := range pods {
			if requests := g.Pod.Spec.Containers[0].Resources.Requests; set&(1<<i) != 0 {
				cpu, memory = cpu+float64(requests.Cpu().MilliValue()), memory+float64(requests.Memory().Value())
				apart = append(apart, lo.Ternary(g.Pod.Spec.Affinity != nil, []*corev1.Pod{g.Pod}, nil)...)
			}
		}
		alone[set], best[set] = math.Inf(1), math.Inf(1)
		if len(lo.FindDuplicatesBy(apart, func(pod *corev1.Pod) string { return pod.Labels["app"] })) == 0 {
			for _, size := range sizes {
				if cpu <= size[0] && memory <= size[1] {
					alone[set] = min(alone[set], size[2])
				}
			}
		}
		for part := set; part > 0; part = (part - 1) & set {
			best[set] = min(best[set], alone[part]+best[set&^part])
		}
	}
	return best[len(best)-1]
}
