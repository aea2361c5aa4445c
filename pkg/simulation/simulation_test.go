package simulation_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

func TestSimulation(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Simulation")
}

var instanceTypes = sync.OnceValue(func() []*cloudprovider.InstanceType {
	return lo.Must(catalog.BuiltIn().InstanceTypes(context.Background(), nil))
})

var _ = Describe("A simulation", func() {
	var s *simulation.Simulation
	var web *simulation.Workload
	var large *simulation.Node
	begin := func() {
		s = simulation.New(1, time.Date(2027, time.January, 11, 12, 0, 0, 0, time.UTC))
		s.AddPool(planner.Pool{NodePool: shape.NodePool("default", shape.In(shape.Family, "m6i")), InstanceTypes: instanceTypes()})
		web = s.Add(simulation.Deployment, shape.Pod("web", "1/2Gi"), 0)
		large = lo.Must(s.AddNode(simulation.Given{InstanceType: "m6i.8xlarge", Pods: slices.Repeat([]*simulation.Workload{web}, 16)}))
	}
	BeforeEach(begin)

	It("repeats itself for one seed, restarts and all", func(ctx SpecContext) {
		var traces [2]strings.Builder
		for i := range traces {
			begin()
			s.Trace = &traces[i]
			s.RestartAtRandom(0.1)
			s.Run(ctx, time.Hour)
		}
		Expect(traces[0].String()).To(And(ContainSubstring("is evicted"), ContainSubstring("restarts"), Equal(traces[1].String())))
	})

	It("bills for its own instances, and not for foreign nodes", func(ctx SpecContext) {
		s.Settings.Disabled = true
		lo.Must(s.AddNode(simulation.Given{InstanceType: "m6i.large", Foreign: true}))
		s.Run(ctx, 24*time.Hour)
		Expect(s.Bill).To(BeNumerically("~", 24*1.536, 1e-6))
	})

	It("schedules onto the emptier node unless it is to be avoided, and scales down the crowded one", func(ctx SpecContext) {
		s.Settings.Disabled = true
		other := lo.Must(s.AddNode(simulation.Given{InstanceType: "m6i.8xlarge", Foreign: true}))
		onOther := func(replicas int) int {
			s.Scale(web, replicas)
			s.Run(ctx, time.Minute)
			return lo.CountBy(web.Pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == other.Name })
		}
		Expect(onOther(20)).To(Equal(4))
		other.Object.Spec.Taints = []corev1.Taint{{Key: "example.com/avoid", Effect: corev1.TaintEffectPreferNoSchedule}}
		Expect(onOther(24)).To(Equal(4))
		Expect(onOther(10)).To(Equal(4))
	})

	DescribeTable("notices a write that breaks a rule which changed after the decision",
		func(ctx SpecContext, kind simulation.Write, change func(), complaint string) {
			s.BeforeWrite = func(next simulation.Write) {
				if next == kind {
					s.BeforeWrite = nil
					change()
				}
			}
			s.Run(ctx, 15*time.Minute)
			Expect(s.Violations).To(ContainElement(ContainSubstring(complaint)))
		},
		Entry("a budget", simulation.PatchNode, func() { s.Settings.Budgets = []karpv1.Budget{{Nodes: "0"}} }, "the budget for Underutilized is 0"),
		Entry("a window", simulation.Evict, func() { s.Settings.ConsolidationWindow.Restricted = true }, "window was closed"),
		Entry("do-not-disrupt", simulation.Evict, func() { large.Object.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true" }, "its own annotation"),
	)

	It("lists what a move that is under way would leave behind", func(ctx SpecContext) {
		s.RunUntil(ctx, 15*time.Minute, func() bool { return len(s.Moves) > 0 })
		Expect(s.Leftovers()).To(ContainElements(ContainSubstring("tainted"), ContainSubstring("no working instance"), ContainSubstring("cluster-orch.io/move")))
	})
})
