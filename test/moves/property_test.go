package moves_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

var builtInTypes = sync.OnceValue(func() []*cloudprovider.InstanceType {
	return lo.Must(catalog.BuiltIn().InstanceTypes(context.Background(), nil))
})

// story is a random cluster, and random things that happen to it.
type story struct {
	cluster
	*rand.Rand
	workloads []*simulation.Workload
}

func pick[T any](s *story, choices ...T) T { return choices[s.IntN(len(choices))] }

func newStory(seed uint64) *story {
	s := &story{Rand: rand.New(rand.NewPCG(seed, 2))}
	s.cluster = cluster{newSimulation(seed, monday), shape.NodePool("default",
		shape.In(shape.Family, "c6i", "m6i", "r6i"), shape.In(shape.Size, "large", "xlarge", "2xlarge", "4xlarge"),
		shape.In(shape.CapacityType, pick(s, karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot)))}
	s.pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: pick(s, "1", "2", "10%", "30%", "100%")}}
	s.AddPool(planner.Pool{NodePool: s.pool, InstanceTypes: builtInTypes()})
	if s.IntN(3) == 0 {
		s.Settings.ConsolidationWindow = schedule("UTC", everyDay, 12*time.Hour+15*time.Minute, 12*time.Hour+time.Duration(25+s.IntN(60))*time.Minute)
		s.Settings.DriftWindow = s.Settings.ConsolidationWindow
	}
	s.Add(simulation.DaemonSet, shape.Pod("agent", "100m/128Mi"), 0)
	for i := range 4 + s.IntN(5) {
		s.addWorkload(fmt.Sprintf("app%d", i))
	}
	return s
}

func (s *story) addWorkload(name string) {
	kind, replicas, size := simulation.Deployment, 2+s.IntN(14), pick(s, "250m", "500m", "1", "2", "3")+"/"+pick(s, "512Mi", "2Gi", "4Gi", "9Gi")
	var options []shape.Option
	switch s.IntN(12) {
	case 0, 1:
		options = append(options, shape.Spread(shape.Zone))
	case 2:
		options, replicas = append(options, shape.Apart(shape.Host, name, 0)), min(replicas, 5)
	case 3:
		kind = simulation.StatefulSet
	case 4:
		options, replicas = append(options, doNotDisrupt), 1
	case 5:
		options, replicas = append(options, annotated(v1alpha1.Surge, "true")), 1
	case 6:
		options = append(options, shape.On(shape.Zone, "us-east-1a"))
	}
	w := s.Add(kind, shape.Pod(name, size, options...), replicas)
	if s.IntN(3) == 0 {
		s.protect(w, maxUnavailable(pick[int32](s, 1, 1, 3)))
	}
	if replicas > 1 {
		s.workloads = append(s.workloads, w)
	}
}

func (s *story) happen() {
	switch s.IntN(6) {
	case 0:
		for _, n := range s.Nodes() {
			if s.IntN(2) == 0 {
				s.Drift(n)
			}
		}
	case 1:
		s.Jitter(0.3)
	default:
		for _, w := range s.workloads {
			if s.IntN(3) == 0 {
				s.Scale(w, 1+s.IntN(14))
			}
		}
	}
}

// tell lets things happen at random times, in the middle of moves too, and then lets the cluster come to rest.
func (s *story) tell(ctx context.Context) {
	for range 8 {
		s.Run(ctx, time.Duration(30+s.IntN(15*60))*time.Second)
		s.happen()
	}
	s.Run(ctx, 5*time.Minute)
	s.BeforeWrite = nil
	Expect(s.Settle(ctx, 12*time.Minute, 6*time.Hour)).To(BeTrue(), "the cluster comes to rest")
}

// seeds can be raised with MOVES_SEEDS for a longer search.
func seeds() []int {
	n, _ := strconv.Atoi(os.Getenv("MOVES_SEEDS"))
	return lo.RangeFrom(1, max(n, 16))
}

var _ = Describe("Random clusters", func() {
	for _, restarts := range []bool{false, true} {
		Describe(lo.Ternary(restarts, "with restarts between any two writes", "with no restart"), Ordered, ContinueOnFailure, func() {
			var moves []*simulation.Move
			for _, seed := range seeds() {
				It(fmt.Sprintf("break no rule and leave nothing behind (seed %d)", seed), func(ctx SpecContext) {
					s := newStory(uint64(seed))
					if restarts {
						s.RestartAtRandom(0.03)
					}
					s.tell(ctx)
					moves = append(moves, s.Moves...)
					Expect(s.Violations).To(BeEmpty())
					Expect(s.Refusals).To(BeZero())
					s.expectRest()
				})
			}

			It("end most moves as planned", func() {
				share := func(is func(*simulation.Move) bool) float64 {
					return float64(lo.CountBy(moves, is)) / float64(len(moves))
				}
				asPlanned, extra := share((*simulation.Move).AsPlanned), share(func(m *simulation.Move) bool { return m.ExtraLaunch })
				AddReportEntry("moves", fmt.Sprintf("%d started, %.1f%% as planned, %.1f%% with an extra launch", len(moves), 100*asPlanned, 100*extra))
				Expect(extra).To(atMost(0.05))
				// A crash between a move's record and its last launch undoes the move, by design.
				Expect(asPlanned).To(BeNumerically(">=", lo.Ternary(restarts, 0.75, 0.95)))
			})
		})
	}
})
