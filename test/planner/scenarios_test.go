package planner_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

func family(names ...string) *karpv1.NodePool {
	return shape.NodePool("default", shape.In(shape.Family, names...))
}

func groups(all ...planner.Group) []planner.Group { return all }

func costAtMost(dollars float64) OmegaMatcher {
	return HaveField("HourlyCost", BeNumerically("<=", dollars+1e-9))
}

var _ = Describe("Launch plans on the saved catalogue", func() {
	var its []*cloudprovider.InstanceType
	BeforeEach(func() { its = savedTypes(GinkgoT()) })
	pair := groups(shape.Group("large", 1, "3/3Gi"), shape.Group("small", 1, "1/1Gi"))

	It("PACK-1 buys small GPU nodes", func() {
		Expect(solveAll(inputOf(its, groups(shape.Group("gpu", 2, "2/13Gi", shape.Requesting(shape.GPU, 1))), family("g5")))).To(costAtMost(2.012))
	})

	It("PACK-2 buys two sizes", func() {
		Expect(solveAll(inputOf(its, pair, family("c6i")))).To(costAtMost(0.255))
	})

	It("PACK-3 does not double a node for one pod", func() {
		in := inputOf(its, groups(shape.Group("web", 16, "1/2Gi")), family("m6i"))
		Expect(solveAll(in)).To(costAtMost(0.864))
		in.Daemons = []*corev1.Pod{shape.Daemon("agent", "1/1Gi")}
		Expect(solveAll(in)).To(costAtMost(0.96))
	})

	It("PACK-4 does not pack spot out of reach", func() {
		its = lo.Map(its, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
			it = it.DeepCopy()
			for _, o := range it.Offerings {
				o.Available = o.Available && (o.CapacityType() != "spot" || it.Capacity.Cpu().Value() <= 16)
			}
			return it
		})
		plan := solveAll(inputOf(its, groups(shape.Group("web", 40, "3/6Gi")),
			shape.NodePool("default", shape.In(shape.Family, "m6i"), shape.In(shape.CapacityType, "spot", "on-demand"))))
		Expect(plan).To(costAtMost(2.596))
		Expect(plan.Claims).To(HaveEach(HaveField("CapacityType", "spot")))
	})

	It("PACK-5 counts a fee for each node", func() {
		pool := family("c6i")
		pool.Annotations[v1alpha1.NodeSurcharge] = "0.10"
		Expect(solveAll(inputOf(its, pair, pool))).To(And(HaveField("Claims", HaveLen(1)), HaveField("HourlyCost", BeNumerically("~", 0.44, 1e-9))))
	})

	It("PACK-6 minds the pod limit", func() {
		Expect(solveAll(inputOf(its, groups(shape.Group("tiny", 100, "10m/32Mi")), family("m6i")))).To(costAtMost(0.384))
	})

	It("PACK-7 allows no option above the margin", func() {
		pool := shape.NodePool("default", shape.In(shape.Family, "m6i", "r6i"), shape.In(shape.CapacityType, "spot"))
		pool.Annotations[v1alpha1.PriceMargin] = "100%"
		plan := solveAll(inputOf(its, groups(shape.Group("db", 4, "10/53Gi", shape.Apart(shape.Host, "db", 0))), pool))
		var worst float64
		for _, c := range plan.Claims {
			Expect(c.MaxPrice).To(BeNumerically("~", 2*c.HourlyCost, 1e-9))
			worst += lo.Max(lo.FlatMap(c.Alternatives, func(it *cloudprovider.InstanceType, _ int) []float64 {
				Expect(it.Capacity.Cpu().Value()).To(BeNumerically("<=", 16))
				return lo.Map(it.Offerings.Available().Compatible(c.Requirements), func(o *cloudprovider.Offering, _ int) float64 { return min(o.Price, c.MaxPrice) })
			}))
		}
		Expect(worst).To(BeNumerically("<=", 2.00))
	})

	for _, t := range traces {
		It("plans "+t.workload+" on "+t.pool+" close to its floor", func() {
			plan := solveAll(loadTrace(GinkgoT(), t.workload, t.pool))
			Expect(plan).To(costAtMost(t.atMost))
			Expect(plan.FloorHourlyCost).To(BeNumerically("~", t.floor, t.floor/200))
		})
	}
})
