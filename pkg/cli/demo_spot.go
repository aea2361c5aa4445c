package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/examples/demo"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

const spotExample = "invoices"

// showSpot takes a service through an interruption, a fallback and the return to spot.
func showSpot(ctx context.Context, out io.Writer, s *sandbox.Sandbox) error {
	var running []fakeaws.Instance
	// step causes something, and waits until all the service's pods run on other instances, of one capacity type.
	step := func(what, capacityType string, cause func() error) error {
		fmt.Fprintf(out, "\n%s\n", what)
		start, old := time.Now(), lo.KeyBy(running, func(i fakeaws.Instance) string { return i.ID })
		if err := cause(); err != nil {
			return err
		}
		_, err := s.Await(ctx, func(p sandbox.Progress) bool {
			running = lo.Filter(s.AWS.Instances(), func(i fakeaws.Instance, _ int) bool { return i.Tags[karpv1.NodePoolLabelKey] == spotExample })
			return p.AllRunning() && len(running) > 0 &&
				!slices.ContainsFunc(running, func(i fakeaws.Instance) bool { return lo.HasKey(old, i.ID) || i.CapacityType != capacityType })
		})
		for _, i := range lo.Ternary(err == nil, running, nil) {
			fmt.Fprintf(out, "%4.0fs  its pods run on %s (%s, %s)\n", time.Since(start).Seconds(), i.InstanceType, i.CapacityType, i.Zone)
		}
		return err
	}
	if err := step("Applying examples/demo/spot.yaml, a service of 6 pods that may use spot.", fakeaws.Spot, func() error { return s.Apply(ctx, demo.Spot) }); err != nil {
		return err
	}
	meter, err := s.MeterAvailability(ctx)
	if err != nil {
		return err
	}
	spot := fakeaws.Offering{CapacityType: fakeaws.Spot}
	for _, next := range []struct {
		what, capacityType string
		cause              func() error
	}{
		{"Interruption: EC2 gives two minutes' notice.", fakeaws.Spot, func() error {
			_, err := lo.MapErr(running, func(i fakeaws.Instance, _ int) (string, error) { return i.ID, s.AWS.Interrupt(i.ID) })
			return err
		}},
		{"Fallback: EC2 takes back all spot, and sells no more.", fakeaws.OnDemand, func() error { s.AWS.Reclaim(spot); return nil }},
		{"Reverse fallback: spot is on sale again. The example waits one minute before it returns.", fakeaws.Spot, func() error { s.AWS.Restock(spot); return nil }},
	} {
		if err := step(next.what, next.capacityType, next.cause); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(out, "\nAt least %d of its 6 pods were Ready throughout; its PodDisruptionBudget asks for 4.\n",
		meter.Read().Workloads["default/Deployment/"+spotExample].LowestReady)
	return err
}
