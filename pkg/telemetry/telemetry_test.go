package telemetry_test

import (
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

func TestTelemetry(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Telemetry")
}

var noon = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

func near(want float64) OmegaMatcher { return BeNumerically("~", want, 1e-9) }

func owned(pod *corev1.Pod, kind, name string) *corev1.Pod {
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
	return pod
}

// world is a cluster of m5.xlarge nodes, which cost 0.20 on-demand and 0.08 on spot.
type world struct {
	telemetry.Objects
	meter telemetry.Meter
	total *history.Period
}

func newWorld() *world {
	prices := &catalog.Catalog{OnDemand: map[string]float64{"m5.xlarge": 0.20}, Spot: map[string]map[string]float64{"m5.xlarge": {"a": 0.08}}}
	return &world{telemetry.Objects{Now: noon, Prices: telemetry.Prices{Catalog: prices}}, telemetry.Meter{Machines: telemetry.Machines{}}, history.NewPeriod(history.Span{}, history.Dimensions...)}
}

func (w *world) launch(name, capacityType string, annotations map[string]string) {
	meta := metav1.ObjectMeta{Name: name, Annotations: annotations, Labels: map[string]string{
		shape.Type: "m5.xlarge", shape.Zone: "a", shape.CapacityType: capacityType, karpv1.NodePoolLabelKey: "default",
	}}
	claim := &karpv1.NodeClaim{ObjectMeta: meta, Status: karpv1.NodeClaimStatus{
		ProviderID: name, Conditions: []status.Condition{{Type: karpv1.ConditionTypeLaunched, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.Now)}},
	}}
	w.Claims, w.Nodes = append(w.Claims, claim), append(w.Nodes, &corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{ProviderID: name}, Status: corev1.NodeStatus{
		Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")},
	}})
	w.meter.See(telemetry.MachineOfClaim(claim), w.Now)
}

func (w *world) endAll() {
	for _, claim := range w.Claims {
		w.meter.Lose(telemetry.MachineOfClaim(claim), w.Now)
	}
	w.Claims, w.Nodes = nil, nil
}

// pass samples every ten seconds, and checks that each way to divide the spend adds up to it.
func (w *world) pass(d time.Duration) {
	GinkgoHelper()
	for end := w.Now.Add(d); w.Now.Before(end); w.Now = w.Now.Add(10 * time.Second) {
		bill := w.meter.Account(history.Span{From: w.Now, To: w.Now.Add(10 * time.Second)}, telemetry.Describe(w.Objects), w.Prices, history.Dimensions...)
		w.meter.Settle(bill)
		w.total.Add(bill.Period)
	}
	for d, lines := range w.total.Lines {
		idle := lo.Ternary(d == history.ByNamespace || d == history.ByWorkload, w.total.Idle, 0)
		Expect(idle+lo.SumBy(lines.Rows(), func(r history.Row) float64 { return r.Cost })).To(near(w.total.Spend), string(d))
	}
	Expect(w.total.Spend + w.total.SpotSaving + w.total.CommitmentSaving).To(near(w.total.OnDemand))
}

var _ = Describe("Accounting", func() {
	var w *world
	BeforeEach(func() { w = newWorld() })

	It("charges pods for their requests, and shows the rest as idle", func() {
		w.launch("n", "spot", nil)
		w.Pods = []telemetry.Pod{{Class: telemetry.ClassOf(owned(shape.Pod("db", "1/4Gi"), "StatefulSet", "db")), Name: "db-0", Node: "n"}}
		w.Usage = map[types.NamespacedName]telemetry.Resources{{Namespace: "default", Name: "db-0"}: {CPU: 0.25}}
		w.pass(time.Hour)
		Expect(w.total.Totals).To(And(HaveField("Spend", near(0.08)), HaveField("Idle", near(0.06)), HaveField("SpotSaving", near(0.12))))
		Expect(w.total.Lines[history.ByWorkload]["default/StatefulSet/db"]).To(And(HaveField("Cost", near(0.02)), HaveField("CPURequested", near(1)), HaveField("CPUUsed", near(0.25))))
	})

	It("counts a node that no NodePool manages, and says when it has no price", func() {
		for _, instanceType := range []string{"m5.xlarge", "q9.huge"} {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: instanceType, CreationTimestamp: metav1.NewTime(noon.Add(-time.Hour)),
				Labels: map[string]string{shape.Type: instanceType, shape.Zone: "b", "eks.amazonaws.com/capacityType": "SPOT"}}}
			w.Nodes = append(w.Nodes, node)
			w.meter.See(telemetry.MachineOfNode(node), w.Now)
		}
		w.pass(time.Hour)
		Expect(w.total.Lines[history.ByNodePool][telemetry.Unmanaged].Spot).To(And(BeNumerically(">", 0), near(w.total.Estimated)))
		Expect(telemetry.Describe(w.Objects).Problems).To(ConsistOf(HavePrefix("1 node(s) have no known price")))
	})

	It("bills a node once, when it gets its provider ID late and when it registers again", func() {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", CreationTimestamp: metav1.NewTime(noon), Labels: map[string]string{shape.Type: "m5.xlarge"}}}
		bare := telemetry.MachineOfNode(node)
		node.Spec.ProviderID = "aws:///i-1"
		known := telemetry.MachineOfNode(node)
		for _, change := range []func(){
			func() { w.meter.See(bare, w.Now) },
			func() { w.meter.Identify(bare, known); w.meter.See(known, w.Now) },
			func() { w.meter.Lose(known, w.Now); w.meter.See(known, w.Now) },
			func() { w.meter.Lose(known, w.Now) },
		} {
			change()
			w.pass(2 * time.Hour)
		}
		Expect(w.total.Spend).To(near(6 * 0.20))
		Expect(w.meter.Machines).To(BeEmpty())
	})

	It("charges at least a minute", func() {
		w.launch("n", "on-demand", nil)
		w.pass(20 * time.Second)
		w.endAll()
		w.pass(2 * time.Minute)
		Expect(w.total.Spend).To(near(0.20 / 60))
	})

	It("makes up for a launch that it sees late, but not for a gap", func() {
		w.pass(time.Minute)
		w.Now = w.Now.Add(-30 * time.Second)
		w.launch("n", "on-demand", nil)
		w.Now = w.Now.Add(30 * time.Second)
		w.pass(90 * time.Second)
		Expect(w.total.Spend).To(near(2 * 0.20 / 60))
		w.Now = w.Now.Add(time.Hour)
		w.pass(time.Minute)
		Expect(w.total.Spend).To(near(3 * 0.20 / 60))
	})

	DescribeTable("gives back a spot instance's first hour only if EC2 ends it", func(deadline string, endAfter time.Duration, want float64) {
		w.launch("n", "spot", map[string]string{"cluster-orch.io/notice": "Interruption 2030-01-07T" + deadline + ":00Z"})
		w.pass(endAfter)
		w.endAll()
		w.pass(5 * time.Minute)
		Expect(w.total.Spend).To(near(want))
	},
		Entry("in time", "12:30", 31*time.Minute, 0.0),
		Entry("too late", "13:30", 91*time.Minute, 0.12),
		Entry("but the autoscaler was first", "12:31", 30*time.Minute, 0.04),
	)

	DescribeTable("settles commitments by the clock hour", func(idle, busy time.Duration, want float64) {
		w.Prices.Commitments = []cost.Commitment{{ID: "ri", Kind: cost.RegionalReserved, InstanceType: "m5.xlarge", Count: 1, HourlyFee: 0.12}}
		w.pass(idle)
		for _, name := range []string{"a", "b", "c", "d"} {
			w.launch(name, "on-demand", nil)
		}
		Expect(telemetry.Describe(w.Objects).HourlyCost).To(near(0.12 + 3*0.20))
		w.pass(busy)
		w.endAll()
		w.pass(w.Now.Add(time.Hour - 1).Truncate(time.Hour).Sub(w.Now))
		Expect(w.total.Spend).To(near(want))
	},
		Entry("with a peak within one", time.Duration(0), 15*time.Minute, 0.12),
		Entry("with one across two", 45*time.Minute, 45*time.Minute, 0.44),
	)
})

var _ = DescribeTable("A pod's workload", func(kind, owner, want string) {
	pod := shape.Pod("p", "1/1Gi")
	if pod.Labels["pod-template-hash"], pod.OwnerReferences = "5f6d", nil; kind != "" {
		owned(pod, kind, owner)
	}
	Expect(telemetry.ClassOf(pod).Workload).To(Equal("default/" + want))
},
	Entry(nil, "ReplicaSet", "web-5f6d", "Deployment/web"), Entry(nil, "ReplicaSet", "web", "ReplicaSet/web"),
	Entry(nil, "Job", "backup-31557600", "CronJob/backup"), Entry(nil, "Job", "migrate-2", "Job/migrate-2"), Entry(nil, "Workflow", "etl-x7k2p", "Workflow/etl-*"), Entry(nil, "", "", "Pod/(no owner)"),
)

var _ = Describe("An estimate", func() {
	var in planner.Input
	BeforeEach(func(ctx SpecContext) {
		web := shape.Group("web", 10, "3/6Gi")
		web.Workload, web.Pod = "default/Deployment/web", owned(web.Pod, "ReplicaSet", "web-1")
		in = planner.Input{Groups: []planner.Group{web}, Pools: []planner.Pool{{
			NodePool:      shape.NodePool("default", shape.In(shape.Type, "m5.xlarge"), shape.In(shape.CapacityType, "spot", "on-demand")),
			InstanceTypes: lo.Must(catalog.BuiltIn().InstanceTypes(ctx, nil)),
		}}}
	})
	const onDemand, spot = 0.192, 0.192 * 0.45

	It("puts a split's share on on-demand", func() {
		config := &v1alpha1.ClusterOrchestratorConfig{Spec: v1alpha1.ConfigSpec{Distribution: &v1alpha1.Distribution{OnDemandReplicaPercentage: 30}}}
		Expect(telemetry.EstimateOf(in, telemetry.Settings{Config: config}, telemetry.Situation{})).To(HaveField("HourlyCost", near(3*onDemand+7*spot)))
	})

	It("averages a schedule over the week", func() {
		weekends := &v1alpha1.ClusterSchedule{Spec: v1alpha1.ScheduleSpec{Replicas: 3, Downtime: []v1alpha1.Window{{Days: []string{"SAT", "SUN"}, TimeZone: "UTC"}}}}
		at := telemetry.Situation{Now: noon, Workloads: []*workload.Workload{{Object: shape.Pod("web", "1/1Gi"), Kind: workload.Deployment}}}
		Expect(telemetry.EstimateOf(in, telemetry.Settings{Schedules: []*v1alpha1.ClusterSchedule{weekends}}, at)).To(HaveField("HourlyCost", near(spot*(5*10+2*3)/7)))
	})
})

var _ = It("does not price on-demand pods as spot in the floor because others may use spot", func(ctx SpecContext) {
	types := lo.Must(catalog.BuiltIn().InstanceTypes(ctx, nil))
	pool := func(capacityType string) planner.Pool {
		return planner.Pool{NodePool: shape.NodePool(capacityType, shape.In(shape.Family, "m6i"), shape.In(shape.CapacityType, capacityType)), InstanceTypes: types}
	}
	floor := func(groups ...planner.Group) float64 {
		return lo.Must(telemetry.Advise(ctx, planner.Input{Pools: []planner.Pool{pool("spot"), pool("on-demand")}, Groups: groups}, false)).FloorHourlyCost
	}
	steady, cheap := shape.Group("steady", 40, "1/2Gi", shape.On(shape.CapacityType, "on-demand")), shape.Group("cheap", 2, "1/2Gi", shape.On(shape.CapacityType, "spot"))
	Expect(floor(steady, cheap)).To(BeNumerically("~", floor(steady)+floor(cheap), 1e-6))
})
