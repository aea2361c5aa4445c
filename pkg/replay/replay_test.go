package replay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/examples/simulate"
	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/replay"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

func TestReplay(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Replay")
}

func demandOf(text string) (replay.Demand, error) {
	return replay.ReadDemand("week.csv", strings.NewReader(text))
}

func asUTF16(text string) string {
	return string(lo.FlatMap(utf16.Encode([]rune("\ufeff"+text)), func(u uint16, _ int) []byte { return []byte{byte(u), byte(u >> 8)} }))
}

var _ = DescribeTable("A demand file reads like a clean one", func(text string) {
	Expect(demandOf(text)).To(Equal(replay.Demand{
		Columns: []string{"web", "api"}, Length: 10 * time.Minute, Steps: []replay.Step{{Shares: []float64{0.5, 1}}, {At: 5 * time.Minute, Shares: []float64{0.25, 0}}},
	}))
},
	Entry("as it is", "minute,web,api\n0,0.5,1\n5,0.25,0\n"),
	Entry("with a mark, a title, empty rows and margins", "\ufeffLoad by minute,,,,\r\n,,,,\r\n,Minute, web ,api,\r\n,0,0.5,1,\r\n,,,,\r\n,5,0.25,0,\r\n"),
	Entry("with semicolons and decimal commas", "sep=;\nminute;web;api\n0;0,5;1\n5;0,250;0"),
	Entry("as Unicode text", asUTF16("minute\tweb\tapi\r\n0\t50%\t100%\r\n5\t25 %\t0%\r\n")),
	Entry("quoted, and starting later", "\"web\",\"minute\",\"api\"\r\"0,5\",\"60\",\"1\"\r\"2.5E-01\",\"65.0\",\"0\""),
)

var _ = DescribeTable("A demand file is refused with the cause", func(text, want string) {
	_, err := demandOf(text)
	Expect(err).To(MatchError(And(HavePrefix("week.csv"), ContainSubstring(want))))
},
	Entry(nil, "time,web\n0,1\n5,1", `no header with the column "minute"`),
	Entry(nil, "minute,web\n0,1", "two rows or more"),
	Entry(nil, "minute,web,web\n0,1,1\n5,1,1", `"web" twice`),
	Entry(nil, "title\nminute,web\n0,1\n5,", `line 4, column "web": ""`),
	Entry(nil, "minute,web\n0,1\n5,NaN", "from 0 to 10"),
	Entry(nil, "minute,web\n0,1\n5,75", "such as 0.75 or 75%"),
	Entry(nil, "minute,web\n0,0,5\n5,1", "decimal comma"),
	Entry(nil, "minute;web\n0;1\n1.000;1", "thousands separator"),
	Entry(nil, "minute,web\n0,1\n400000,1", "over 366 days"),
	Entry(nil, "minute,web\n5,1\n0,1", "sort the rows"),
	Entry(nil, "minute,web\n0,1\nTotal,1", `"Total" is not a whole number`),
)

// setupOf is the bundled example, on some capacity types.
func setupOf(ctx context.Context, capacityTypes, demand string) replay.Setup {
	objects := lo.Must(snapshot.Read(ctx, snapshot.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(strings.Replace(simulate.Workloads, "[on-demand]", "["+capacityTypes+"]", 1))}))
	scenario := lo.Must(objects.Scenario(ctx, catalog.BuiltIn()))
	return replay.Setup{Input: scenario.Input, Settings: scenario.Settings, Demand: lo.Must(demandOf(demand)), Seed: 1, Start: monday}
}

func run(ctx context.Context, setup replay.Setup, side replay.Side) replay.Run {
	GinkgoHelper()
	result := lo.Must(lo.Must(replay.New(setup)).Run(ctx, side, nil))
	Expect(result).To(And(HaveField("Faults", BeEmpty()), HaveField("PendingAtEnd", 0)))
	return result
}

var _ = Describe("A replay", func() {
	const steady, shrinking = "minute,all\n0,1\n30,1", "minute,all\n0,1\n30,0.2\n60,0.2"

	It("bills a steady hour as the plan says, and gives equal runs for equal seeds", func(ctx SpecContext) {
		setup := setupOf(ctx, "on-demand", steady)
		plan, result := lo.Must(planner.Solve(setup.Input)), run(ctx, setup, replay.ClusterOrch)
		Expect(result.Cost).To(BeNumerically("~", plan.HourlyCost, 0.01*plan.HourlyCost))
		Expect(result.FloorCost).To(BeNumerically("~", plan.FloorHourlyCost, 1e-6))
		Expect(result.PendingPodSeconds / 98).To(BeNumerically("~", 50, 10))
		Expect(run(ctx, setup, replay.ClusterOrch)).To(Equal(result))
	})

	It("matches columns by name, or else deals them and says so", func(ctx SpecContext) {
		named := lo.Must(replay.New(setupOf(ctx, "on-demand", "minute,Web,default/api,typo\n0,0,0,1\n30,0,0,1")))
		dealt := lo.Must(replay.New(setupOf(ctx, "on-demand", steady)))
		Expect(named.Notes).To(ConsistOf(ContainSubstring(`["typo"]`), HavePrefix("3 workload(s) have no column")))
		Expect(dealt.Notes).To(ConsistOf(ContainSubstring("dealt to the 5 workload(s) in order")))
		Expect(named.Floor[0]).To(BeNumerically("<", 0.7*dealt.Floor[0]))
	})

	It("gives a workload the column that names it most fully", func(ctx SpecContext) {
		replicas := func(demand string) [][]int { return lo.Must(replay.New(setupOf(ctx, "on-demand", demand))).Replicas }
		Expect(replicas("minute,web,Deployment/web,default/deployment/api\n0,1,0,0\n30,1,0,0")).To(Equal(replicas("minute,web,api\n0,0,0\n30,0,0")))
	})

	It("says which pools of a spot trace cannot be bought from", func(ctx SpecContext) {
		notes := func(capacityType string) []string {
			setup := setupOf(ctx, capacityType, steady)
			setup.Spot = lo.Must(replay.ReadSpotTrace("spot.csv", strings.NewReader("instance_type,zone,start_second,end_second,available\nm6a.large,us-east-1a,0,60,1\nm6a.large,us-east1a,0,60,1")))
			return lo.Must(replay.New(setup)).Notes
		}
		Expect(notes("spot")).To(ContainElement(HaveSuffix(`["m6a.large us-east1a"].`)))
		Expect(notes("on-demand")).To(ContainElement(ContainSubstring("has no effect")))
	})

	DescribeTable("runs pods that select a label by an older name", func(ctx SpecContext, side replay.Side) {
		setup := setupOf(ctx, "on-demand", "minute,all\n0,1\n5,1")
		pod := shape.Pod("old", "1/1Gi", shape.On("beta.kubernetes.io/os", "linux"), shape.On("topology.ebs.csi.aws.com/zone", "us-east-1b"))
		setup.Input.Groups = []planner.Group{{Workload: "default/Deployment/old", Pod: pod, Count: 2}}
		Expect(run(ctx, setup, side).Launches).To(Equal(1))
	}, Entry("under Cluster Orchestrator", replay.ClusterOrch), Entry("under Karpenter", replay.Karpenter))

	It("claims no saving where a side left pods without a node", func() {
		report := replay.Report{Runs: []replay.Run{{Side: replay.ClusterOrch, Cost: 1, PendingAtEnd: 3}, {Side: replay.Karpenter, Cost: 2}}}
		Expect(report.Summary()).To(And(ContainElement(ContainSubstring("left 3 pod(s)")), Not(ContainElement(ContainSubstring("below")))))
	})

	It("lets Karpenter's own controllers launch and consolidate, and reports both sides", func(ctx SpecContext) {
		setup := setupOf(ctx, "on-demand", shrinking)
		ours, stock := run(ctx, setup, replay.ClusterOrch), run(ctx, setup, replay.Tuned(16))
		Expect(stock.Evictions).To(BeNumerically(">", 0))
		Expect(stock.Hours[1].Cost * 2).To(BeNumerically("<", stock.Hours[0].Cost*0.6))
		Expect(ours.Cost).To(And(BeNumerically(">", ours.FloorCost), BeNumerically("<", stock.Cost)))

		var table, text, page bytes.Buffer
		report := replay.Report{Hours: 1.5, Runs: []replay.Run{ours, stock}, Floor: lo.Must(replay.New(setup)).Floor, Notes: []string{"<script>"}}
		Expect([]error{report.WriteTable(&table), report.WriteJSON(&text), report.WriteHTML(&page)}).To(HaveEach(Succeed()))
		Expect(table.String()).To(MatchRegexp(`bill is \d+\.\d% below that of karpenter-tuned.\nkarpenter-tuned's nodes have at most 16 vCPUs`))
		Expect(page.String()).To(And(ContainSubstring(`<polyline class="karpenter-tuned" points="0,`), Not(MatchRegexp("<script|%!|NaN"))))
		var parsed struct{ Runs []map[string]json.RawMessage }
		Expect(json.Unmarshal(text.Bytes(), &parsed)).To(Succeed())
		Expect(lo.Keys(parsed.Runs[0])).To(ContainElements("name", "cost", "floorCost", "evictions", "pendingPodSeconds", "unavailableReplicaSeconds"))
	})

	It("sells Karpenter the cheapest of the hundreds of types that it allows", func(ctx SpecContext) {
		setup := setupOf(ctx, "on-demand", "minute,all\n0,1\n5,1")
		setup.Input.Groups = []planner.Group{{Workload: "default/Deployment/one", Pod: shape.Pod("one", "3/6Gi"), Count: 1}}
		cheapest := run(ctx, setup, replay.ClusterOrch).Cost
		for range 5 {
			stock := run(ctx, setup, replay.Karpenter)
			Expect(stock.Launches).To(Equal(1))
			Expect(stock.Cost).To(BeNumerically("~", cheapest, 0.002*cheapest))
		}
	})

	DescribeTable("follows a spot trace onto on-demand", func(ctx SpecContext, side replay.Side) {
		setup := setupOf(ctx, "spot, on-demand", "minute,all\n0,0.3\n30,0.3")
		trace := "instance_type,zone,start_second,end_second,available\n"
		setup.Spot = lo.Must(replay.ReadSpotTrace("spot.csv", strings.NewReader(trace+"p3.2xlarge,elsewhere,0,60,1")))
		calm := run(ctx, setup, side)
		for _, it := range setup.Input.Pools[0].InstanceTypes {
			for _, zone := range []string{"a", "b", "c"} {
				trace += it.Name + ",us-east-1" + zone + ",0,1200,1\n" + it.Name + ",us-east-1" + zone + ",1200,3600,0\n"
			}
		}
		setup.Spot = lo.Must(replay.ReadSpotTrace("spot.csv", strings.NewReader(trace)))
		stormy := run(ctx, setup, side)
		Expect([]int{calm.Interruptions, min(stormy.Interruptions, 1)}).To(Equal([]int{0, 1}))
		Expect(stormy.Cost).To(BeNumerically(">", 1.3*calm.Cost))
	}, Entry("under Cluster Orchestrator", replay.ClusterOrch), Entry("under Karpenter", replay.Karpenter))

	It("charges for a commitment, used or not", func(ctx SpecContext) {
		setup := setupOf(ctx, "on-demand", steady)
		list := run(ctx, setup, replay.ClusterOrch).Cost
		setup.Settings.Commitments = []cost.Commitment{
			{ID: "idle", Kind: cost.InstancePlan, Family: "x1", HourlyFee: 5, Discount: 0.5}, {ID: "used", Kind: cost.ComputePlan, HourlyFee: 1, Discount: 0.5},
		}
		Expect(run(ctx, setup, replay.ClusterOrch).Cost).To(BeNumerically("~", list+5-1, 0.03*list))
	})
})

func FuzzSheets(f *testing.F) {
	f.Add(simulate.Demand)
	f.Add("x\ninstance_type;zone;start_second;end_second;available\r\nm5.large;a;0;60;2\n")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := demandOf(text)
		if err == nil && (d.Length <= lo.LastOrEmpty(d.Steps).At || lo.SomeBy(d.Steps, func(s replay.Step) bool { return len(s.Shares) != len(d.Columns) })) {
			t.Errorf("%q reads as %v", text, d)
		}
		if trace, err := replay.ReadSpotTrace("spot.csv", strings.NewReader(text)); err == nil && len(trace) == 0 {
			t.Errorf("%q reads as an empty trace", text)
		}
	})
}
