package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

const (
	notices   = 20
	noticeGap = 8 * time.Second
	// returnInterval is our reverseFallbackInterval.
	returnInterval = 2 * time.Minute
	// noConsolidation leaves the fault as the only cause of evictions.
	noConsolidation = "consolidateAfter: Never"
)

// interruptions takes 20 nodes, one every few seconds. All nodes have 4 vCPUs, so that every contender loses as much.
func (t *trial) interruptions(ctx context.Context) error {
	if _, _, err := t.deploy(ctx, nodePool(`"4"`, noConsolidation), mixedServices); err != nil {
		return err
	}
	victims := t.spotInstances()
	if len(victims) < notices {
		return fmt.Errorf("only %d spot nodes run, and %d are needed", len(victims), notices)
	}
	t.record("spot nodes", float64(len(victims)))
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	victims = victims[:notices]
	pods, err := t.podsByNode(ctx)
	if err != nil {
		return err
	}
	t.record("pods on the interrupted nodes", float64(podsOn(victims, pods)))
	meter, err := t.sandbox.MeterAvailability(ctx)
	if err != nil {
		return err
	}
	var delays []float64
	for _, victim := range victims {
		at, earlier := time.Now(), len(t.sandbox.AWS.Fleets())
		if err := t.sandbox.AWS.Interrupt(victim.ID); err != nil {
			return err
		}
		if _, err := t.await(ctx, func(p sandbox.Progress) bool { return p.At.Sub(at) >= noticeGap }); err != nil {
			return err
		}
		if fleets := t.sandbox.AWS.Fleets()[earlier:]; len(fleets) > 0 {
			delays = append(delays, fleets[0].At.Sub(at).Seconds())
		}
	}
	t.record("notices with a fleet request before the next", float64(len(delays)))
	if slices.Sort(delays); len(delays) > 0 {
		t.record("notice to fleet request, median s", delays[len(delays)/2])
		t.record("notice to fleet request, longest s", slices.Max(delays))
	}
	return t.awaitRecovery(ctx, meter, lo.Map(victims, func(i fakeaws.Instance, _ int) string { return i.ID }))
}

// reclaim takes the spot pool that holds most of the contender's pods, which is where buying by price led it.
// The pool with the lowest price for a vCPU is only reported, since it may be that of one small, last node.
// Nodes have at most 8 vCPUs, so that no contender loses by putting everything on one machine.
func (t *trial) reclaim(ctx context.Context) error {
	if t.contender == unlimited {
		if err := t.sandbox.Apply(ctx, config("spot: {maxPoolSharePercent: 100, minPoolsPerWorkload: 1}")); err != nil {
			return err
		}
	}
	if _, _, err := t.deploy(ctx, nodePool(`"2", "4", "8"`, noConsolidation), mixedServices); err != nil {
		return err
	}
	pods, err := t.podsByNode(ctx)
	if err != nil {
		return err
	}
	instances := t.spotInstances()
	if len(instances) == 0 {
		return errors.New("no spot node runs")
	}
	pools := lo.GroupBy(instances, func(i fakeaws.Instance) fakeaws.Offering { return i.Offering })
	share := func(pool fakeaws.Offering) float64 {
		return 100 * float64(podsOn(pools[pool], pods)) / float64(lo.Sum(lo.Values(pods)))
	}
	unitPrice := func(i fakeaws.Instance) float64 {
		return t.workload.catalog.Spot[i.InstanceType][i.Zone] / float64(*i.Info.VCpuInfo.DefaultVCpus)
	}
	cheapest := lo.MinBy(instances, func(a, b fakeaws.Instance) bool { return unitPrice(a) < unitPrice(b) }).Offering
	fullest := lo.MaxBy(instances, func(a, b fakeaws.Instance) bool { return share(a.Offering) > share(b.Offering) }).Offering
	t.record("$/hour before", t.sandbox.Bill().HourlyCost)
	t.record("spot pools", float64(len(pools)))
	t.record("% of pods in the pool with the cheapest vCPU", share(cheapest))
	t.record("% of pods lost with the fullest pool", share(fullest))
	meter, err := t.sandbox.MeterAvailability(ctx)
	if err != nil {
		return err
	}
	log.Printf("%s: reclaiming %s in %s", t.name, fullest.InstanceType, fullest.Zone)
	return t.awaitRecovery(ctx, meter, t.sandbox.AWS.Reclaim(fullest))
}

// fallback starts 200 pods while no spot is on sale. Under WhenEmpty only reverse fallback
// brings them back, which Karpenter lacks, and only their PodDisruptionBudgets slow it.
func (t *trial) fallback(ctx context.Context) error {
	if t.contender == ours {
		if err := t.sandbox.Apply(ctx, config("nodePreferences: {reverseFallbackInterval: "+returnInterval.String()+"}")); err != nil {
			return err
		}
	}
	app := service{name: "app", replicas: 20, milliCPU: 500, graceSeconds: 30, maxUnavailable: 5}
	pool := nodePool(`"2", "4", "8", "16"`, `consolidationPolicy: WhenEmpty, consolidateAfter: 30s, budgets: [{nodes: "100%"}]`)
	t.sandbox.AWS.SellOut(fakeaws.Offering{CapacityType: fakeaws.Spot})
	applied, bound, err := t.deploy(ctx, pool, app.times(10))
	if err != nil {
		return err
	}
	fleets := t.sandbox.AWS.Fleets()
	t.record("all bound on on-demand, s", bound.Sub(applied).Seconds())
	t.record("last launch, s", lo.LastOrEmpty(t.sandbox.AWS.Instances()).LaunchedAt.Sub(applied).Seconds())
	t.record("failed fleet requests", float64(lo.CountBy(fleets, func(f fakeaws.Fleet) bool { return len(f.InstanceIDs) < f.Target })))
	t.record("$/hour on on-demand", t.sandbox.Bill().HourlyCost)
	if t.contender != ours {
		return nil
	}

	meter, err := t.sandbox.MeterAvailability(ctx)
	if err != nil {
		return err
	}
	restocked := time.Now()
	t.sandbox.AWS.Restock(fakeaws.Offering{})
	p, err := t.await(ctx, func(p sandbox.Progress) bool {
		return p.AllRunning() && len(t.spotInstances()) == len(t.sandbox.AWS.Instances())
	})
	if err != nil {
		return fmt.Errorf("waiting for the return to spot: %w", err)
	}
	t.record("last on-demand node gone, s", p.At.Sub(restocked).Seconds())
	t.record("last on-demand node gone, intervals", p.At.Sub(restocked).Seconds()/returnInterval.Seconds())
	t.record("$/hour back on spot", p.HourlyCost)
	t.record("PodDisruptionBudgets broken", float64(lo.CountBy(lo.Values(meter.Read().Workloads), func(w sandbox.WorkloadAvailability) bool {
		return w.Wanted-w.LowestReady > app.maxUnavailable
	})))
	return nil
}

func (t *trial) spotInstances() []fakeaws.Instance {
	return lo.Filter(t.sandbox.AWS.Instances(), func(i fakeaws.Instance, _ int) bool { return i.CapacityType == fakeaws.Spot })
}

func (t *trial) podsByNode(ctx context.Context) (map[string]int, error) {
	var pods corev1.PodList
	err := t.sandbox.Client.List(ctx, &pods)
	return lo.CountValuesBy(pods.Items, func(p corev1.Pod) string { return p.Spec.NodeName }), err
}

func podsOn(instances []fakeaws.Instance, podsByNode map[string]int) int {
	return lo.SumBy(instances, func(i fakeaws.Instance) int { return podsByNode[i.Hostname] })
}
