package upstream_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

func verdict(problem string) OmegaMatcher {
	return lo.Ternary(problem == "", Succeed(), MatchError(ContainSubstring(problem)))
}

// claim is an on-demand m6i.xlarge in one zone, with counts[i] pods of group i.
func claim(zone string, counts ...int) planner.Claim {
	c := planner.Claim{NodePool: "default", InstanceType: "m6i.xlarge", Zone: "us-east-1" + zone, CapacityType: "on-demand", HourlyCost: 0.192}
	c.Requirements = scheduling.NewLabelRequirements(map[string]string{zoneKey: c.Zone})
	allow(&c, "m6i.xlarge")
	for i, count := range counts {
		if count > 0 {
			c.Pods = append(c.Pods, planner.Share{Group: i, Count: count})
		}
	}
	return c
}

func allow(c *planner.Claim, name string) {
	c.Alternatives = append(c.Alternatives, lo.Must(lo.Find(builtIn(), func(it *cloudprovider.InstanceType) bool { return it.Name == name })))
}

func planOf(claims ...planner.Claim) planner.Plan {
	return planner.Plan{Claims: claims, HourlyCost: 0.192 * float64(len(claims))}
}

var _ = DescribeTable("Checking three 1-CPU pods on a 4-CPU node",
	func(ctx context.Context, change func(*planner.Input, *planner.Claim), problem string) {
		in, c := input(group("web", 3, "1", "")), claim("a", 3)
		change(&in, &c)
		Expect(upstream.Check(ctx, in, planOf(c))).To(verdict(problem))
	},
	Entry("accepts them", func(*planner.Input, *planner.Claim) {}, ""),
	Entry("misses a pod", func(in *planner.Input, _ *planner.Claim) { in.Groups[0].Count++ }, "the plan counts 3"),
	Entry("adds DaemonSets", func(in *planner.Input, _ *planner.Claim) { in.Daemons = []*corev1.Pod{group("agent", 1, "1", "").Pod} }, "exceed"),
	Entry("leaves out those for other nodes", func(in *planner.Input, _ *planner.Claim) {
		in.Daemons = []*corev1.Pod{group("agent", 1, "1", "nodeSelector: {kubernetes.io/arch: arm64}").Pod}
	}, ""),
	Entry("tries each alternative", func(_ *planner.Input, c *planner.Claim) { allow(c, "m6i.large") }, "as m6i.large"),
	Entry("tries each zone that is left open", func(in *planner.Input, c *planner.Claim) {
		in.Groups[0].Pod.Spec.NodeSelector, c.Requirements = map[string]string{zoneKey: "us-east-1a"}, nil
	}, "does not select"),
	Entry("tries each value of a custom label", func(in *planner.Input, _ *planner.Claim) {
		in.Groups[0].Pod.Spec.NodeSelector = map[string]string{"team": "a"}
		template := &in.Pools[0].NodePool.Spec.Template.Spec
		template.Requirements = append(template.Requirements, requirement("team", "a", "b"))
	}, "does not select"),
	Entry("minds taints", func(in *planner.Input, _ *planner.Claim) {
		in.Pools[0].NodePool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	}, "tolerate"),
	Entry("minds host ports", func(in *planner.Input, _ *planner.Claim) { in.Groups[0] = group("web", 3, "1", hostPort) }, "host port"),
	Entry("minds attach limits", func(in *planner.Input, _ *planner.Claim) {
		in.Groups[0].Volumes, in.Pools[0].AttachLimits = map[string]int{planner.EBSDriver: 2}, map[string]int{"m6i.xlarge": 5}
	}, "volumes"),
	Entry("minds the NodePool's requirements", func(_ *planner.Input, c *planner.Claim) { c.CapacityType = "spot" }, "planned offering"),
	Entry("minds minValues", func(in *planner.Input, _ *planner.Claim) {
		template := &in.Pools[0].NodePool.Spec.Template.Spec
		template.Requirements = append(template.Requirements, karpv1.NodeSelectorRequirementWithMinValues{Key: corev1.LabelInstanceTypeStable, Operator: "Exists", MinValues: new(2)})
	}, "minValues"),
	Entry("counts the largest alternative against limits", func(in *planner.Input, c *planner.Claim) {
		in.Pools[0].NodePool.Spec.Limits = karpv1.Limits(amounts("7"))
		allow(c, "m6i.2xlarge")
	}, "limit"),
	Entry("minds the price", func(_ *planner.Input, c *planner.Claim) { c.HourlyCost = 0.1 }, "priced"),
)

var _ = DescribeTable("Checking where web and db pods are",
	func(ctx context.Context, spec, problem string, claims ...planner.Claim) {
		in := input(group("web", 0, "100m", spec), group("db", 0, "100m", ""))
		for _, c := range claims {
			for _, share := range c.Pods {
				in.Groups[share.Group].Count += share.Count
			}
		}
		Expect(upstream.Check(ctx, in, planOf(claims...))).To(verdict(problem))
	},
	Entry("accepts a skew of one", spread(zoneKey, "web"), "", claim("a", 2), claim("b", 1), claim("c", 1)),
	Entry("refuses a skew of two", spread(zoneKey, "web"), "skew", claim("a", 3), claim("b", 1), claim("c", 1)),
	Entry("counts a zone with no node yet", spread(zoneKey, "web"), "skew", claim("a", 2), claim("b", 2)),
	Entry("does not count a zone that the pod rules out", spread(zoneKey, "web")+"\nnodeSelector: {"+zoneKey+": us-east-1a}", "", claim("a", 5)),
	Entry("refuses two on a host", spread(hostKey, "web"), "skew", claim("a", 2)),
	Entry("accepts anti-affinity over hosts", term("podAntiAffinity", hostKey, "web"), "", claim("a", 1), claim("a", 1)),
	Entry("refuses it on one host", term("podAntiAffinity", hostKey, "web"), "anti-affinity", claim("a", 2)),
	Entry("refuses it in another workload's zone", term("podAntiAffinity", zoneKey, "db"), "anti-affinity", claim("a", 1), claim("a", 0, 1)),
	Entry("accepts affinity in a zone", term("podAffinity", zoneKey, "db"), "", claim("a", 1), claim("a", 0, 1)),
	Entry("refuses it across zones", term("podAffinity", zoneKey, "db"), "finds no pod", claim("a", 1), claim("b", 0, 1)),
	Entry("lets a workload attract itself to one zone", term("podAffinity", zoneKey, "web"), "", claim("a", 1), claim("a", 1)),
	Entry("but not to two", term("podAffinity", zoneKey, "web"), "finds no pod", claim("a", 2), claim("b", 2)),
)

var _ = DescribeTable("Checking a 1-CPU pod on an existing 2-CPU node",
	func(ctx context.Context, existing planner.Node, problem string) {
		in := input(group("web", 1, "1", ""))
		in.Nodes = []planner.Node{existing}
		Expect(upstream.Check(ctx, in, planner.Plan{Placements: []planner.Placement{{Pods: []planner.Share{{Count: 1}}}}})).To(verdict(problem))
	},
	Entry("accepts the last room", node("n", "z", "2", group("db", 1, "1", "")), ""),
	Entry("refuses more", node("n", "z", "2", group("db", 2, "501m", "")), "exceed"),
	Entry("minds a running pod's anti-affinity", node("n", "z", "2", group("db", 1, "1", term("podAntiAffinity", hostKey, "web"))), "anti-affinity"),
	Entry("refuses a closed node", planner.Node{Closed: true}, "closed"),
)
