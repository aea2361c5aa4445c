package planner_test

import (
	"context"
	"fmt"
	"testing"

	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

var traces = []struct {
	workload, pool string
	floor, atMost  float64 // dollars an hour
}{
	{"services-100", "on-demand", 5.17, 5.60},
	{"services-1000", "on-demand", 62.29, 64.5},
	{"services-5000", "on-demand", 420.94, 429},
	{"services-20000", "on-demand", 2087.4, 2125},
	{"services-100", "spot", 1.93, 2.35},
	{"services-1000", "spot", 23.27, 25.6},
	{"gpu-2000", "gpu", 1277.4, 1500},
}

func loadTrace(t corpus.T, workload, pool string) planner.Input {
	in, err := snapshot.Load(context.Background(), corpus.Catalog(t), corpus.Path(t, "workloads/pool-"+pool+".yaml"), corpus.Path(t, "workloads/"+workload+".yaml"))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return in
}

func savedTypes(t corpus.T) []*cloudprovider.InstanceType {
	its, err := corpus.Catalog(t).InstanceTypes(context.Background(), nil)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return its
}

// benchOurs gives the planner one object for each pod, as Karpenter gets them.
func benchOurs(b *testing.B, in planner.Input) {
	in.Groups = shape.OneByOne(in.Groups)
	plan, err := planner.Solve(in)
	b.ReportAllocs()
	for err == nil && b.Loop() {
		plan, err = planner.Solve(in)
	}
	report(b, plan, err)
	b.ReportMetric(plan.FloorHourlyCost, "floor-$/h")
}

func benchKarpenter(b *testing.B, in planner.Input) {
	problem, err := upstream.Prepare(b.Context(), in)
	var results scheduler.Results
	b.ReportAllocs()
	for err == nil && b.Loop() {
		results, err = problem.Run(b.Context())
	}
	if err != nil {
		b.Fatal(err)
	}
	plan, err := problem.Plan(results)
	report(b, plan, err)
}

func report(b *testing.B, plan planner.Plan, err error) {
	if err != nil || len(plan.Unplaced) > 0 {
		b.Fatal(err, plan.Unplaced)
	}
	b.ReportMetric(plan.HourlyCost, "$/h")
	b.ReportMetric(float64(len(plan.Claims)), "nodes")
}

func BenchmarkTraces(b *testing.B) {
	for _, t := range traces {
		b.Run(t.workload+"-"+t.pool, func(b *testing.B) {
			in := loadTrace(b, t.workload, t.pool)
			b.Run("ours", func(b *testing.B) { benchOurs(b, in) })
			b.Run("karpenter", func(b *testing.B) { benchKarpenter(b, in) })
		})
	}
}

// BenchmarkSizeCaps is the second baseline: Karpenter with its nodes kept small.
func BenchmarkSizeCaps(b *testing.B) {
	for _, t := range traces {
		for _, cpus := range []int{8, 16, 32, 64} {
			if t.pool == "gpu" || t.workload == "services-20000" || (t.workload == "services-5000" && cpus != 16) {
				continue // pods would not fit, or the run would take many minutes more
			}
			b.Run(fmt.Sprintf("%s-%s/karpenter-%d-vcpu", t.workload, t.pool, cpus), func(b *testing.B) {
				in := loadTrace(b, t.workload, t.pool)
				spec := &in.Pools[0].NodePool.Spec.Template.Spec
				spec.Requirements = append(spec.Requirements, shape.Requirement{Key: "karpenter.k8s.aws/instance-cpu", Operator: "Lt", Values: []string{fmt.Sprint(cpus + 1)}})
				benchKarpenter(b, in)
			})
		}
	}
}

func BenchmarkShapes(b *testing.B) {
	for _, name := range shape.Shapes {
		b.Run(name, func(b *testing.B) {
			in := shape.Generate(name, 1000, 2, savedTypes(b))
			b.Run("ours", func(b *testing.B) { benchOurs(b, in) })
			b.Run("karpenter", func(b *testing.B) { benchKarpenter(b, in) })
		})
	}
}

func BenchmarkScale(b *testing.B) {
	for _, name := range []string{"services", "all-different"} {
		for _, pods := range []int{20_000, 200_000} {
			b.Run(fmt.Sprintf("%s-%d/ours", name, pods), func(b *testing.B) { benchOurs(b, shape.Generate(name, pods, 2, savedTypes(b))) })
		}
	}
	for _, pods := range []int{2_000, 20_000} {
		b.Run(fmt.Sprintf("one-per-node-%d/ours", pods), func(b *testing.B) {
			benchOurs(b, inputOf(savedTypes(b), groups(shape.Group("w", pods, "1/2Gi", shape.Apart(shape.Host, "w", 0))), shape.GeneralPool("default", "on-demand")))
		})
	}
}
