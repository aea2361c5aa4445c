package upstream_test

import (
	"context"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

func solve(ctx context.Context, in planner.Input) planner.Plan {
	GinkgoHelper()
	plan, err := upstream.Solve(ctx, in)
	Expect(err).NotTo(HaveOccurred())
	Expect(upstream.Check(ctx, in, plan)).To(Succeed())
	return plan
}

func each(plan planner.Plan, of func(planner.Claim) string) []string {
	return lo.Map(plan.Claims, func(c planner.Claim, _ int) string { return of(c) })
}

func zoneOf(c planner.Claim) string         { return c.Zone }
func capacityTypeOf(c planner.Claim) string { return c.CapacityType }

var _ = Describe("Karpenter's scheduler, offline", func() {
	It("packs first, and is credited with the cheapest type that holds the result", func(ctx context.Context) {
		in := input(group("web", 16, "1", ""))
		in.Pools[0].NodePool.Annotations = map[string]string{"cluster-orch.io/node-surcharge": "0.1"}
		Expect(solve(ctx, in).Claims).To(ConsistOf(And(HaveField("InstanceType", "m6i.8xlarge"), HaveField("HourlyCost", BeNumerically("~", 1.636)))))
	})

	It("buys spot where both are allowed", func(ctx context.Context) {
		in := input(group("web", 1, "1", ""))
		in.Pools[0].NodePool.Spec.Template.Spec.Requirements[0].Values = []string{"spot", "on-demand"}
		Expect(each(solve(ctx, in), capacityTypeOf)).To(ConsistOf("spot"))
	})

	It("sets accelerator types aside, though they are cheaper", func(ctx context.Context) {
		in := input(group("web", 1, "1", ""))
		in.Pools[0].NodePool.Spec.Template.Spec.Requirements[1] = requirement(corev1.LabelInstanceTypeStable, "g4dn.xlarge", "m6i.8xlarge")
		Expect(solve(ctx, in).Claims[0].InstanceType).To(Equal("m6i.8xlarge"))
	})

	It("fills open nodes within their attach limits, and counts the pods of closed ones", func(ctx context.Context) {
		web := group("web", 1, "1", term("podAntiAffinity", zoneKey, "db"))
		db := group("db", 3, "1", "tolerations: [{operator: Exists}]")
		db.Volumes = map[string]int{planner.EBSDriver: 2}
		in := input(db)
		in.Nodes = []planner.Node{node("closed", "us-east-1a", "9", web), node("open", "us-east-1b", "9")}
		in.Nodes[0].Closed, in.Nodes[1].AttachLimits = true, map[string]int{planner.EBSDriver: 5}
		plan := solve(ctx, in)
		Expect(plan.Placements).To(ConsistOf(planner.Placement{Node: 1, Pods: []planner.Share{{Count: 2}}}))
		Expect(each(plan, zoneOf)).To(ConsistOf(Not(Equal("us-east-1a"))))
	})

	It("follows volumes to their zone", func(ctx context.Context) {
		db := group("db", 1, "1", "")
		db.VolumeTopology = []scheduling.Requirements{scheduling.NewLabelRequirements(map[string]string{zoneKey: "us-east-1c"})}
		Expect(each(solve(ctx, input(db)), zoneOf)).To(ConsistOf("us-east-1c"))
	})

	It("stops at a limit on nodes", func(ctx context.Context) {
		in := input(group("web", 3, "1", hostPort))
		in.Pools[0].NodePool.Spec.Limits = karpv1.Limits{"nodes": resource.MustParse("2")}
		Expect(solve(ctx, in).Unplaced).To(ConsistOf(HaveField("Count", 1)))
	})

	It("uses what is left of a reservation, then falls back", func(ctx context.Context) {
		c := catalog.BuiltIn()
		c.Reservations["cr-1"] = 3
		class := &awsv1.EC2NodeClass{Status: awsv1.EC2NodeClassStatus{CapacityReservations: []awsv1.CapacityReservation{{
			ID: "cr-1", InstanceType: "m6i.xlarge", AvailabilityZone: "us-east-1a", ReservationType: awsv1.CapacityReservationTypeDefault}}}}
		in := input(group("web", 3, "1", hostPort))
		in.Pools[0].InstanceTypes = lo.Must(c.InstanceTypes(ctx, class))
		in.Pools[0].NodePool.Spec.Template.Spec.Requirements[0].Values = []string{"reserved", "on-demand"}
		in.Nodes = []planner.Node{{Name: "launching", Labels: map[string]string{awsv1.LabelCapacityReservationID: "cr-1"}, Closed: true, Unlaunched: true}}
		Expect(each(solve(ctx, in), capacityTypeOf)).To(ConsistOf("reserved", "reserved", "on-demand"))
	})

	It("honours the preference policy", func(ctx context.Context) {
		in := input(group("web", 3, "1", "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, topologyKey: "+zoneKey+", labelSelector: {}}]"))
		Expect(solve(ctx, in).Claims).To(HaveLen(3))
		in.IgnorePreferences = true
		Expect(solve(ctx, in).Claims).To(HaveLen(1))
	})

	It("repeats a run and leaves the input alone", func(ctx context.Context) {
		in := input(group("web", 3, "1", spread(zoneKey, "web")))
		in.Groups[0].Pod.Spec.TopologySpreadConstraints[0].MatchLabelKeys = []string{"app"}
		in.Daemons = []*corev1.Pod{group("agent", 1, "1", "").Pod}
		pod, daemon := in.Groups[0].Pod.DeepCopy(), in.Daemons[0].DeepCopy()
		problem := lo.Must(upstream.Prepare(ctx, in))
		for range 2 {
			Expect(problem.Run(ctx)).To(HaveField("NewNodeClaims", HaveLen(3)))
		}
		Expect(in.Groups[0].Pod).To(Equal(pod))
		Expect(in.Daemons[0]).To(Equal(daemon))
	})

	It("stops when cancelled", func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		Expect(upstream.Solve(ctx, input(group("web", 3, "1", "")))).Error().To(MatchError(context.Canceled))
	})

	It("makes a valid plan for real request sizes", func(ctx context.Context) {
		t := GinkgoT()
		in := lo.Must(snapshot.Load(ctx, corpus.Catalog(t), corpus.Path(t, "workloads/pool-on-demand.yaml"), corpus.Path(t, "workloads/services-100.yaml")))
		Expect(solve(ctx, in)).To(And(HaveField("Unplaced", BeEmpty()), HaveField("HourlyCost", BeNumerically("~", 7.5, 1.5))))
	})
})

var _ = Describe("A complete plan", func() {
	It("has Karpenter place what the planner does not model, and shares limits and nodes with it", func(ctx context.Context) {
		twoTerms := "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" +
			"{topologyKey: " + zoneKey + ", labelSelector: {matchLabels: {app: db}}}, {topologyKey: " + zoneKey + ", labelSelector: {matchLabels: {app: cache}}}]}}"
		in := input(group("web", 9, "500m", ""), group("api", 3, "1", twoTerms), group("huge", 1, "999", ""))
		in.Nodes = []planner.Node{node("old", "us-east-1b", "3500m", group("db", 1, "1", ""), group("cache", 1, "1", ""))}
		in.Pools[0].NodePool.Spec.Limits = karpv1.Limits{"nodes": resource.MustParse("2")}
		Expect(planner.Unmodelled(in)).To(And(HaveLen(1), HaveKey(1)))

		plan, err := upstream.Complete(ctx, in)
		Expect(err).NotTo(HaveOccurred())
		Expect(upstream.Check(ctx, in, plan)).To(Succeed())
		Expect(plan.Placements).To(ConsistOf(HaveField("Pods", ConsistOf(planner.Share{Group: 0, Count: 1}, planner.Share{Group: 1, Count: 1}))))
		Expect(plan.Unplaced).To(ConsistOf(HaveField("Group", 2)))
		Expect(in.Nodes[0].Pods).To(HaveLen(2))
	})
})
