package replay_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/replay"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

var (
	length  = flag.Duration("for", 6*time.Hour, "how much of each week the benchmarks replay")
	seed    = flag.Uint64("seed", 1, "the benchmarks' seed")
	sizeCap = flag.Int64("size-cap", 16, "the most vCPUs of tuned Karpenter's nodes")
)

var monday = time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)

func read[T any](path string, parse func(string, io.Reader) (T, error)) T {
	file := lo.Must(os.Open(path))
	defer file.Close()
	return lo.Must(parse(path, file))
}

// BenchmarkWeek is named WORKLOAD/POOL/DEMAND/SIDE.
func BenchmarkWeek(b *testing.B) {
	for _, c := range lo.CrossJoin3([]string{"services-100", "services-1000"}, []string{"on-demand", "spot"}, []string{"week", "week-bursty"}) {
		for _, side := range []replay.Side{replay.ClusterOrch, replay.Karpenter, replay.Tuned(*sizeCap)} {
			b.Run(fmt.Sprintf("%s/%s/%s/%s", c.A, c.B, c.C, side.Name), func(b *testing.B) {
				measure(b, week(b, c.A, c.B, c.C), side)
			})
		}
	}
}

// BenchmarkLevers adds one way to save after another to the mild week of services-100 on on-demand.
func BenchmarkLevers(b *testing.B) {
	levers := []struct {
		name string
		pull func(*replay.Setup)
	}{{"packing", func(*replay.Setup) {}}, {"schedules", sleepAtNight}, {"right-sizing", rightSize}, {"commitments", commit}}
	b.Run("karpenter", func(b *testing.B) { measure(b, week(b, "services-100", "on-demand", "week"), replay.Karpenter) })
	for i, last := range levers {
		b.Run(last.name, func(b *testing.B) {
			setup := week(b, "services-100", "on-demand", "week")
			for _, lever := range levers[:i+1] {
				lever.pull(&setup)
			}
			measure(b, setup, replay.ClusterOrch)
		})
	}
}

// sleepAtNight has every third workload run only from 8:00 to 20:00 on working days.
func sleepAtNight(s *replay.Setup) {
	for _, step := range s.Demand.Steps {
		if at := s.Start.Add(step.At); at.Hour() < 8 || at.Hour() >= 20 || at.Weekday() == time.Saturday || at.Weekday() == time.Sunday {
			for i := 2; i < len(step.Shares); i += 3 {
				step.Shares[i] = 0
			}
		}
	}
}

// rightSize lowers each request by a fifth.
func rightSize(s *replay.Setup) {
	for _, g := range s.Input.Groups {
		for _, c := range g.Pod.Spec.Containers {
			c.Resources.Requests["cpu"] = *resource.NewMilliQuantity(c.Resources.Requests.Cpu().MilliValue()*4/5, resource.DecimalSI)
			c.Resources.Requests["memory"] = *resource.NewQuantity(c.Resources.Requests.Memory().Value()*4/5, resource.BinarySI)
		}
	}
}

// commit buys a Compute Savings Plan at 27% off, for the floor of the quietest hour.
func commit(s *replay.Setup) {
	const discount = 0.27
	s.Settings.Commitments = []cost.Commitment{{ID: "plan", Kind: cost.ComputePlan, Discount: discount, HourlyFee: (1 - discount) * lo.Min(lo.Must(replay.New(*s)).Floor)}}
}

func week(b *testing.B, workload, pool, demand string) replay.Setup {
	return replay.Setup{
		Input:  lo.Must(snapshot.Load(b.Context(), corpus.Catalog(b), corpus.Path(b, "workloads/pool-"+pool+".yaml"), corpus.Path(b, "workloads/"+workload+".yaml"))),
		Demand: read(corpus.Path(b, "traces/demand-"+demand+".csv"), replay.ReadDemand).Cut(*length), Settings: fleet.DefaultSettings(), Seed: *seed, Start: monday,
	}
}

func measure(b *testing.B, setup replay.Setup, side replay.Side) {
	for b.Loop() {
		run := lo.Must(lo.Must(replay.New(setup)).Run(b.Context(), side, nil))
		if len(run.Faults) > 0 {
			b.Error(run.Faults)
		}
		for unit, value := range map[string]float64{
			"$": run.Cost, "%-over-floor": 100 * (run.Cost/run.FloorCost - 1), "evictions": float64(run.Evictions), "launches": float64(run.Launches),
			"pending-s": run.PendingPodSeconds, "unavailable-s": run.UnavailableReplicaSeconds, "interruptions": float64(run.Interruptions),
		} {
			b.ReportMetric(value, unit)
		}
	}
}
