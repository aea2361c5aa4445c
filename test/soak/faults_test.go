package soak_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

type injector struct {
	*sandbox.Sandbox
	random *rand.Rand
	// ended gets a value for each role that ends by itself.
	ended chan error
}

// fault returns how to end it, or nil.
type fault struct {
	name   string
	inject func(ctx context.Context) (heal func())
}

var addons = []sandbox.Addon{sandbox.Operator, sandbox.Distributor, sandbox.Telemetry}

func (in *injector) cloudFaults() []fault {
	aws, spot := in.AWS, fakeaws.Offering{CapacityType: fakeaws.Spot}
	return []fault{
		{"a storm of interruptions", func(context.Context) func() {
			for _, i := range aws.Instances() {
				if i.CapacityType == fakeaws.Spot && in.random.IntN(3) > 0 {
					_ = aws.Interrupt(i.ID) // it may have just ended
				}
			}
			return nil
		}},
		{"no spot", func(context.Context) func() { aws.Reclaim(spot); return func() { aws.Restock(spot) } }},
		{"throttling", func(context.Context) func() {
			how := fakeaws.Throttling(in.random.IntN(2))
			aws.Throttle(how, -1)
			return func() { aws.Throttle(how, 0) }
		}},
		{"failing calls", func(context.Context) func() {
			for _, action := range []string{"CreateFleet", "TerminateInstances", "DescribeInstances", "CreateTags", "CreateLaunchTemplate"} {
				aws.FailNext(action, "InternalError", in.random.IntN(8))
			}
			return nil
		}},
		{"lost fleet replies", func(context.Context) func() {
			for range 1 + in.random.IntN(3) {
				aws.HoldFleetReply().Lose()
			}
			return nil
		}},
		{"a DescribeInstances that lags", func(context.Context) func() { aws.SetDescribeLag(time.Minute); return func() { aws.SetDescribeLag(0) } }},
	}
}

func (in *injector) crashes() []fault {
	return []fault{
		{"a crash of the autoscaler", func(ctx context.Context) func() {
			in.KillAutoscaler()
			Expect(in.StartAutoscaler(ctx, sandbox.ClusterOrch)).To(Succeed())
			return nil
		}},
		{"new leaders", func(ctx context.Context) func() { in.restart(ctx); return nil }},
		{"a crash of an add-on", func(ctx context.Context) func() {
			role := addons[in.random.IntN(len(addons))]
			in.KillAddon(role)
			return func() { Expect(in.StartAddon(ctx, role)).To(Succeed()) }
		}},
		{"a crash of the API server", func(ctx context.Context) func() { Expect(in.RestartAPIServer(ctx)).To(Succeed()); return nil }},
	}
}

func (in *injector) restart(ctx context.Context) {
	Expect(in.StartAutoscaler(ctx, sandbox.ClusterOrch)).To(Succeed())
	for _, role := range addons {
		Expect(in.StartAddon(ctx, role)).To(Succeed())
	}
}

// run injects each kind of fault in turn, two at a time and in random order, until during ends.
// Nothing crashes in the last third of a long soak, so that a leak has time to show.
func (in *injector) run(ctx, during context.Context, w *watcher) {
	start, previous := time.Now(), func() {}
	var deck []fault
	for during.Err() == nil {
		calm := *length >= 10*time.Minute && time.Since(start) > *length*2/3
		if calm && w.measureMemory() {
			deck = nil
		}
		if len(deck) == 0 {
			if deck = in.cloudFaults(); !calm {
				deck = slices.Concat(deck, in.crashes())
			}
			in.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		GinkgoWriter.Printf("%s %s\n", time.Now().Format(time.TimeOnly), deck[0].name)
		heal := deck[0].inject(ctx)
		select {
		case <-during.Done():
		case <-time.After(time.Duration((0.5 + in.random.Float64()) * float64(min(*length/20, 25*time.Second)))):
		}
		if previous(); heal == nil {
			heal = func() {}
		}
		deck, previous = deck[1:], heal
		in.revive(ctx)
		Expect(w.broken()).To(BeEmpty())
	}
	previous()
}

// revive does a kubelet's work. A role may end only because it could not renew its lease.
func (in *injector) revive(ctx context.Context) {
	if len(in.ended) == 0 {
		return
	}
	for len(in.ended) > 0 {
		Expect(<-in.ended).To(MatchError(ContainSubstring("leader election lost")))
	}
	in.restart(ctx)
}
