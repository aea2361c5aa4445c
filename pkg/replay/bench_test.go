package replay_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/replay"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

var (
	length  = flag.Duration("for", 6*time.Hour, "how much of each week BenchmarkWeek replays")
	seed    = flag.Uint64("seed", 1, "BenchmarkWeek's seed")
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
				setup := replay.Setup{
					Input:  lo.Must(snapshot.Load(b.Context(), corpus.Catalog(b), corpus.Path(b, "workloads/pool-"+c.B+".yaml"), corpus.Path(b, "workloads/"+c.A+".yaml"))),
					Demand: read(corpus.Path(b, "traces/demand-"+c.C+".csv"), replay.ReadDemand).Cut(*length), Settings: fleet.DefaultSettings(), Seed: *seed, Start: monday,
				}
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
			})
		}
	}
}
