package planner_test

import (
	"fmt"
	"net/netip"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const zoneA, zoneB = "us-east-1a", "us-east-1b"

func m6i(all ...planner.Group) planner.Input {
	return inputOf(builtInTypes(), all, shape.NodePool("default", shape.In(shape.Family, "m6i"), shape.In(shape.Zone, zoneA, zoneB)))
}

func node(name, zone string, cpus int, pods ...planner.Group) planner.Node {
	size := corev1.ResourceList{"cpu": resource.MustParse(fmt.Sprint(cpus)), "memory": resource.MustParse(fmt.Sprintf("%dGi", 4*cpus)), "pods": resource.MustParse("110")}
	return planner.Node{Name: name, Labels: map[string]string{shape.Zone: zone, shape.Host: name}, Capacity: size, Allocatable: size, Pods: pods}
}

func weighted(name string, weight int32, cpuLimit string, requirements ...shape.Requirement) *karpv1.NodePool {
	np := shape.NodePool(name, requirements...)
	if np.Spec.Weight = &weight; cpuLimit != "" {
		np.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse(cpuLimit)}
	}
	return np
}

var _ = Describe("Constraints", func() {
	It("evens out a spread that running pods have skewed", func() {
		in := m6i(shape.Group("web", 4, "1/1Gi", shape.Spread(shape.Zone)))
		in.Nodes = []planner.Node{node("full", zoneA, 4, shape.Group("web", 4, "1/1Gi"))}
		Expect(podsBy(solveAll(in), shape.Zone)).To(Equal(map[string]int{zoneB: 4}))
	})

	It("spreads over a label that the NodePool leaves open", func() {
		plan := solveAll(inputOf(builtInTypes(), groups(shape.Group("web", 6, "1/1Gi", shape.Spread("rack"))),
			shape.NodePool("default", shape.In(shape.Family, "m6i"), shape.In("rack", "1", "2", "3"))))
		Expect(podsBy(plan, "rack")).To(Equal(map[string]int{"1": 2, "2": 2, "3": 2}))
	})

	It("gives a label that may have any value the one that each pod asks for", func() {
		plan := solveAll(inputOf(builtInTypes(), groups(shape.Group("a", 2, "1/1Gi", shape.On("team", "a")), shape.Group("b", 1, "1/1Gi", shape.On("team", "b"))),
			shape.NodePool("default", shape.In(shape.Family, "m6i"), shape.Requirement{Key: "team", Operator: corev1.NodeSelectorOpExists})))
		Expect(podsBy(plan, "team")).To(Equal(map[string]int{"a": 2, "b": 1}))
	})

	It("keeps a preference as far as it can be kept, then gives way", func() {
		plan := solveAll(m6i(shape.Group("db", 5, "1/1Gi", shape.Apart(shape.Zone, "db", 50))))
		Expect(podsBy(plan, shape.Zone)).To(HaveLen(2))
		in := m6i(shape.Group("db", 5, "100m/1Gi", shape.Apart(shape.Host, "db", 50)))
		Expect(solveAll(in).Claims).To(HaveLen(5))
		in.IgnorePreferences = true
		Expect(solveAll(in).Claims).To(HaveLen(1))
	})

	It("tries required node affinity terms in their order", func() {
		plan := solveAll(inputOf(builtInTypes(), groups(shape.Group("web", 2, "1/1Gi",
			shape.NodeTerm(0, shape.Family, "In", "r6i"), shape.NodeTerm(0, shape.Family, "In", "c6i"))), family("c6i", "r6i")))
		Expect(podsBy(plan, shape.Family)).To(Equal(map[string]int{"r6i": 2}))
	})

	It("knows the EBS driver's name for the zone", func() {
		Expect(solveAll(m6i(shape.Group("db", 1, "1/1Gi", shape.On("topology.ebs.csi.aws.com/zone", zoneB)))).Claims[0].Zone).To(Equal(zoneB))
	})

	It("puts pods on the hosts of those that they follow", func() {
		plan := solveAll(m6i(shape.Group("web", 6, "1/1Gi", shape.Near(shape.Host, "cache", 0)), shape.Group("cache", 3, "1/1Gi", shape.Apart(shape.Host, "cache", 0))))
		Expect(lo.Map(plan.Claims, func(c planner.Claim, _ int) int { return podsOn(c) })).To(Equal([]int{3, 3, 3}))
	})

	It("keeps to a node's volume limit and a volume's zone", func() {
		db := shape.Group("db", 6, "100m/100Mi")
		db.Volumes, db.VolumeTopology = map[string]int{planner.EBSDriver: 2}, []scheduling.Requirements{scheduling.NewLabelRequirements(map[string]string{shape.Zone: zoneB})}
		in := m6i(db)
		in.Pools[0].AttachLimits = lo.SliceToMap(builtInTypes(), func(it *cloudprovider.InstanceType) (string, int) { return it.Name, 5 })
		Expect(solveAll(in).Claims).To(And(HaveLen(3), HaveEach(HaveField("Zone", zoneB))))
	})

	It("counts a DaemonSet only on the nodes that it matches", func() {
		in := m6i(shape.Group("web", 1, "1500m/1Gi"))
		in.Daemons = []*corev1.Pod{shape.Daemon("agent", "1/1Gi", shape.On(shape.Zone, zoneA))}
		claim := solveAll(in).Claims[0]
		Expect(claim.InstanceType).To(Equal("m6i.large"))
		Expect(claim.Requirements.Get(shape.Zone).Values()).To(ConsistOf(zoneB))
	})

	It("keeps room for a DaemonSet whose label the NodePool's nodes get only later", func() {
		in := m6i(shape.Group("web", 1, "1500m/1Gi"))
		in.Daemons = []*corev1.Pod{shape.Daemon("agent", "1/1Gi", shape.On("feature", "found"))}
		Expect(solveAll(in).Claims[0].InstanceType).To(Equal("m6i.large"))
		in.Nodes = []planner.Node{node("old", zoneA, 2)}
		in.Nodes[0].Labels[karpv1.NodePoolLabelKey], in.Nodes[0].Labels["feature"] = "default", "found"
		Expect(lo.Must(planner.Solve(in)).Claims[0].InstanceType).To(Equal("m6i.xlarge"))
	})

	It("adds overhead to pod-level requests", func() {
		g := shape.Group("web", 1, "100m/100Mi")
		g.Pod.Spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1800m")}}
		g.Pod.Spec.Overhead = corev1.ResourceList{"cpu": resource.MustParse("250m")}
		Expect(solveAll(m6i(g)).Claims[0].InstanceType).To(Equal("m6i.xlarge"))
	})

	It("uses free room before it buys, and packs it well", func() {
		in := m6i(shape.Group("a", 2, "3/1Gi"), shape.Group("b", 4, "2/1Gi"))
		in.Nodes = []planner.Node{node("one", zoneA, 7), node("two", zoneA, 7)}
		Expect(solveAll(in).Claims).To(BeEmpty())
	})

	It("buys metal and GPUs only where nothing else fits", func() {
		pool := shape.NodePool("default", shape.In(shape.Type, "g4dn.xlarge", "x2iedn.xlarge"))
		Expect(solveAll(inputOf(builtInTypes(), groups(shape.Group("web", 1, "1/1Gi")), pool)).Claims[0].InstanceType).To(Equal("x2iedn.xlarge"))
	})

	It("avoids an offering whose premium eats its saving, and reports the real price", func() {
		in := inputOf(builtInTypes(), groups(shape.Group("web", 1, "1/1Gi")), shape.NodePool("default", shape.In(shape.Type, "m6a.large", "m6i.large"), shape.In(shape.Zone, zoneA)))
		in.Premiums = map[cost.Offering]float64{{InstanceType: "m6a.large", Zone: zoneA, CapacityType: "on-demand"}: 0.02}
		Expect(solveAll(in).HourlyCost).To(Equal(0.096))
	})
})

var _ = Describe("Limited supply", func() {
	It("fills the heavier NodePool first, with the pods of higher priority, although it is dearer", func() {
		plan := solveAll(inputOf(builtInTypes(), groups(shape.Group("batch", 10, "1/1Gi"), shape.Group("web", 7, "1/1Gi", shape.Priority(10))),
			weighted("first", 10, "8", shape.In(shape.Family, "r6i")), weighted("rest", 1, "", shape.In(shape.Family, "c6a"))))
		first := lo.Filter(plan.Claims, func(c planner.Claim, _ int) bool { return c.NodePool == "first" })
		Expect(first).To(ConsistOf(HaveField("Pods", Equal([]planner.Share{{Group: 1, Count: 7}}))))
	})

	It("buys larger nodes when their number is limited", func() {
		in := m6i(shape.Group("web", 17, "1/1Gi"), shape.Group("urgent", 1, "1/1Gi", shape.Priority(10)))
		in.Pools[0].NodePool.Spec.Limits = karpv1.Limits{"nodes": resource.MustParse("1")}
		Expect(solveAll(in).Claims).To(HaveLen(1))
	})

	It("keeps a spread even when a limit leaves pods out, and names the limit", func() {
		in := m6i(shape.Group("web", 40, "1/1Gi", shape.Spread(shape.Zone)))
		in.Pools[0].NodePool.Spec.Limits = karpv1.Limits{"cpu": resource.MustParse("16")}
		plan := solve(in)
		Expect(podsBy(plan, shape.Zone)).To(Equal(map[string]int{zoneA: 7, zoneB: 7}))
		Expect(plan.Unplaced).To(ConsistOf(HaveField("Reason", ContainSubstring("cpu limit of 16"))))
	})

	It("fills a capacity reservation and no more", func() {
		its := lo.Map(builtInTypes(), func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
			if it.Name != "m6i.2xlarge" {
				return it
			}
			it = it.DeepCopy()
			it.Requirements[shape.CapacityType].Insert("reserved")
			it.Requirements[cloudprovider.ReservationIDLabel].Insert("cr-1")
			it.Offerings = append(it.Offerings, &cloudprovider.Offering{Price: 1e-8, Available: true, ReservationCapacity: 2, Requirements: scheduling.NewLabelRequirements(
				map[string]string{shape.Zone: zoneA, shape.CapacityType: "reserved", cloudprovider.ReservationIDLabel: "cr-1"})})
			return it
		})
		plan := solveAll(inputOf(its, groups(shape.Group("web", 29, "1/1Gi")),
			shape.NodePool("default", shape.In(shape.Family, "m6i"), shape.In(shape.CapacityType, "reserved", "on-demand"))))
		Expect(podsBy(plan, shape.CapacityType)).To(Equal(map[string]int{"reserved": 14, "on-demand": 15}))
		Expect(plan.FloorHourlyCost).To(BeNumerically("<=", plan.HourlyCost))
	})

	It("plans no more into a zone than it has addresses for", func() {
		in := m6i(shape.Group("web", 50, "1/1Gi"))
		in.Pools[0].Subnets = []planner.Subnet{{ID: "a", Zone: zoneA, FreeAddresses: 8}, {ID: "b", Zone: zoneB, FreeAddresses: 20}}
		plan := solve(in)
		for zone, free := range map[string]int{zoneA: 8, zoneB: 20} {
			nodes := lo.CountBy(plan.Claims, func(c planner.Claim) bool { return c.Zone == zone })
			Expect(nodes + podsBy(plan, shape.Zone)[zone]).To(Equal(free))
		}
		Expect(plan.Unplaced).To(ConsistOf(HaveField("Reason", ContainSubstring("free addresses"))))
	})

	It("counts only nodes against a subnet where running pods have their addresses from elsewhere", func() {
		in := m6i(shape.Group("web", 50, "1/1Gi"))
		in.Pools[0].Subnets = []planner.Subnet{{ID: "a", Zone: zoneA, FreeAddresses: 8, Range: netip.MustParsePrefix("10.0.0.0/28")}}
		running := shape.Group("old", 1, "1/1Gi")
		running.Pod.Status.HostIP, running.Pod.Status.PodIP = "10.0.0.5", "100.64.0.9"
		in.Nodes = []planner.Node{node("full", zoneA, 1, running)}
		Expect(solveAll(in).Claims).To(HaveEach(HaveField("Zone", zoneA)))
		running.Pod.Status.PodIP = "10.0.0.9"
		Expect(solve(in).Unplaced).NotTo(BeEmpty())
	})

	It("keeps nodes within the largest allowed", func() {
		in := m6i(shape.Group("web", 100, "1/1Gi"))
		in.Pools[0].NodePool.Annotations[v1alpha1.MaxNodeCPU] = "8"
		Expect(podsBy(solveAll(in), shape.Size)).To(HaveKeyWithValue("2xlarge", BeNumerically(">=", 91)))
	})

	It("names the NodePool and the annotation that is mistyped", func() {
		in := m6i(shape.Group("web", 1, "1/1Gi"))
		in.Pools[0].NodePool.Annotations[v1alpha1.PriceMargin] = "0.1"
		Expect(planner.Solve(in)).Error().To(MatchError(And(ContainSubstring(`NodePool "default"`), ContainSubstring(v1alpha1.PriceMargin), ContainSubstring(`"10%"`))))
	})
})

var _ = DescribeTable("A pod that fits nowhere holds up no other, and is told why",
	func(g planner.Group, reason string) {
		plan := solve(m6i(g, shape.Group("fine", 3, "1/1Gi")))
		Expect(plan.Unplaced).To(ConsistOf(And(HaveField("Group", 0), HaveField("Reason", ContainSubstring(reason)))))
	},
	Entry("too large", shape.Group("x", 1, "500/1Gi"), "requests 500 cpu"),
	Entry("absurdly large", shape.Group("x", 1, "1e30/1e30"), "cpu"),
	Entry("an absent resource", shape.Group("x", 1, "1/1Gi", shape.Requesting(shape.GPU, 1)), shape.GPU),
	Entry("a label that no node gets", shape.Group("x", 1, "1/1Gi", shape.On("disk", "ssd")), "disk In [ssd]"),
	Entry("an empty node affinity term", shape.Group("x", 1, "1/1Gi", shape.NodeTerm(0, "", ""), func(pod *corev1.Pod) {
		pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions = nil
	}), "node affinity"),
	Entry("more replicas than zones", shape.Group("x", 3, "1/1Gi", shape.Apart(shape.Zone, "x", 0)), "pod anti-affinity on "+shape.Zone),
	Entry("nobody to follow", shape.Group("x", 1, "1/1Gi", shape.Near(shape.Host, "absent", 0)), "pod affinity on "+shape.Host),
)
