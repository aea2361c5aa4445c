package moves_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

// monday is when a simulation starts, unless its date matters.
var monday = time.Date(2027, time.January, 11, 12, 0, 0, 0, time.UTC)

// newSimulation writes all that happens to standard output if MOVES_TRACE is set.
func newSimulation(seed uint64, start time.Time) *simulation.Simulation {
	s := simulation.New(seed, start)
	if os.Getenv("MOVES_TRACE") != "" {
		s.Trace = os.Stdout
	}
	return s
}

// BenchmarkShrink is the end-to-end benchmark on virtual time: launch, settle,
// scale every second Deployment to a third, and settle again.
func BenchmarkShrink(b *testing.B) {
	for _, workload := range []string{"services-100", "services-1000"} {
		for _, pool := range []string{"on-demand", "spot"} {
			b.Run(workload+"-"+pool, func(b *testing.B) {
				in, err := snapshot.Load(b.Context(), corpus.Catalog(b), corpus.Path(b, "workloads/pool-"+pool+".yaml"), corpus.Path(b, "workloads/"+workload+".yaml"))
				if err != nil {
					b.Fatal(err)
				}
				for b.Loop() {
					shrink(b, in)
				}
			})
		}
	}
}

func shrink(b *testing.B, in planner.Input) {
	s := newSimulation(1, monday)
	deployments := s.Load(in)
	// A saving's horizon grows with the age of its nodes, so the quiet spell outlasts that growth.
	settle := func() {
		if !s.Settle(b.Context(), 12*time.Minute, 4*time.Hour) || !s.AllReady() {
			b.Errorf("the cluster did not settle: %v", s.Leftovers())
		}
	}
	settle()
	b.ReportMetric(s.HourlyCost(), "launched-$/h")
	b.ReportMetric(float64(len(s.Evictions)), "launched-evictions")

	in.Groups = append([]planner.Group(nil), in.Groups...)
	for i := 0; i < len(deployments); i += 2 {
		in.Groups[i].Count = (in.Groups[i].Count + 2) / 3
		s.Scale(deployments[i], in.Groups[i].Count)
	}
	shrunk := s.Now()
	settle()
	if faults := append(s.Leftovers(), s.Violations...); len(faults) > 0 {
		b.Error(faults)
	}
	b.ReportMetric(s.HourlyCost(), "$/h")
	b.ReportMetric(lo.Must(planner.Solve(in)).FloorHourlyCost, "floor-$/h")
	b.ReportMetric(s.Now().Sub(shrunk).Minutes()-12, "minutes")
	reportMoves(b, s)
}

func reportMoves(b *testing.B, s *simulation.Simulation) {
	b.ReportMetric(float64(len(s.Nodes())), "nodes")
	b.ReportMetric(float64(len(s.Evictions)), "evictions")
	b.ReportMetric(float64(len(s.Moves)), "moves")
	b.ReportMetric(float64(lo.CountBy(s.Moves, (*simulation.Move).AsPlanned)), "moves-as-planned")
	b.ReportMetric(float64(lo.CountBy(s.Moves, func(m *simulation.Move) bool { return m.Abandoned > 0 })), "moves-abandoned")
	b.ReportMetric(float64(lo.CountBy(s.Moves, func(m *simulation.Move) bool { return m.ExtraLaunch })), "moves-with-extra-launch")
	b.ReportMetric(s.SearchTime.Seconds()/float64(s.Searches), "s/search")
	b.ReportMetric(s.LongestSearch.Seconds(), "s/longest-search")
}

// BenchmarkThousandNodes is SCALE-2: 1,000 full nodes each lose three of their seven pods.
func BenchmarkThousandNodes(b *testing.B) {
	for b.Loop() {
		s, pool := newSimulation(1, monday), shape.NodePool("default", only("m6i.2xlarge"))
		pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "10%"}}
		s.AddPool(planner.Pool{NodePool: pool, InstanceTypes: savedTypes(b)})
		w := s.Add(simulation.Deployment, shape.Pod("app", "1/2Gi"), 0)
		for range 1000 {
			lo.Must(s.AddNode(simulation.Given{InstanceType: "m6i.2xlarge", Age: time.Hour, Pods: slices.Repeat([]*simulation.Workload{w}, 4)}))
		}
		s.RunUntil(b.Context(), 2*time.Hour, func() bool { return s.HourlyCost() <= 224.64+1e-6 })
		b.ReportMetric(s.Now().Sub(monday).Minutes(), "minutes")
		s.Settle(b.Context(), 3*time.Minute, monday.Add(2*time.Hour).Sub(s.Now()))
		if s.HourlyCost() > 224.64+1e-6 || len(s.Violations) > 0 {
			b.Errorf("the cost is %.2f after two hours; %v", s.HourlyCost(), s.Violations)
		}
		b.ReportMetric(s.HourlyCost(), "$/h")
		reportMoves(b, s)
	}
}
