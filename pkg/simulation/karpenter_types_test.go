package simulation

import (
	"math/rand/v2"
	"slices"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

var _ = ginkgo.DescribeTable("Karpenter's menu keeps the cheapest types for any load in any zone", func(ctx ginkgo.SpecContext, capacityType string, kept int) {
	pool := planner.Pool{NodePool: shape.NodePool("default", shape.In(karpv1.CapacityTypeLabelKey, capacityType)), InstanceTypes: lo.Must(catalog.BuiltIn().InstanceTypes(ctx, nil))}
	m := newMenu(pool, []*Workload{{template: shape.Pod("web", "1/2Gi")}}, true)
	short := lo.Reject(m.types, func(it *cloudprovider.InstanceType, _ int) bool { return m.outdone[it.Name] })
	Expect(len(short)).To(BeNumerically("<", len(m.types)))
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		cpu, memory, zone := random.Int64N(1000<<random.IntN(8)), random.Int64N(1<<(30+random.IntN(10))), "us-east-1"+string("abc"[random.IntN(3)])
		cheapest := func(types []*cloudprovider.InstanceType) []float64 {
			prices := lo.FlatMap(types, func(it *cloudprovider.InstanceType, _ int) []float64 {
				room := amountsOf(it.Allocatable())
				return lo.FilterMap(it.Offerings, func(o *cloudprovider.Offering, _ int) (float64, bool) {
					return o.Price, o.Zone() == zone && room[corev1.ResourceCPU] >= cpu && room[corev1.ResourceMemory] >= 1000*memory
				})
			})
			return lo.Subset(slices.Sorted(slices.Values(prices)), 0, uint(kept))
		}
		Expect(cheapest(short)).To(And(HaveLen(kept), Equal(cheapest(m.types))))
	}
},
	ginkgo.Entry("on-demand", karpv1.CapacityTypeOnDemand, 1),
	ginkgo.Entry("spot, as many as spot-to-spot consolidation counts", karpv1.CapacityTypeSpot, 15),
)
