package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

// The contenders in a scenario.
const (
	ours      = "cluster-orch"
	stock     = "karpenter"
	unlimited = "cluster-orch-unlimited"
	weighted  = "karpenter-weighted"
)

// phaseLimit bounds each wait in a scenario.
const phaseLimit = 6 * time.Minute

// scenario is a situation that each contender meets in a cluster of its own.
type scenario struct {
	name       string
	contenders []string
	measure    func(*trial, context.Context) error
}

var scenarios = []scenario{
	{"interruptions", []string{ours, stock}, (*trial).interruptions},
	{"reclaim", []string{ours, stock, unlimited}, (*trial).reclaim},
	{"fallback", []string{ours, stock}, (*trial).fallback},
	{"commitments", []string{ours, stock, weighted}, (*trial).commitments},
}

// trial is one contender in one scenario.
type trial struct {
	run
	contender string
	figures   []figure
}

type figure struct {
	name  string
	value float64
}

func (t *trial) record(name string, value float64) {
	t.figures = append(t.figures, figure{name, value})
}

func compareScenarios(ctx context.Context, s settings) error {
	if s.shrink || s.skipSettle || s.swings != 0 {
		return errors.New("-scenario goes with none of -shrink, -skip-settle and -swing")
	}
	var chosen []scenario
	for name := range strings.SplitSeq(s.scenarios, ",") {
		found := lo.Filter(scenarios, func(sc scenario, _ int) bool { return name == sc.name || name == "all" })
		if len(found) == 0 {
			return fmt.Errorf("there is no scenario %q; -h lists them", name)
		}
		chosen = append(chosen, found...)
	}
	only := lo.Compact(strings.Split(s.run, ","))
	if unknown := lo.Without(only, lo.FlatMap(chosen, func(sc scenario, _ int) []string { return sc.contenders })...); len(unknown) > 0 {
		return fmt.Errorf("none of these scenarios runs %q; -h lists what they do", unknown[0])
	}
	var errs []error
	for _, sc := range chosen {
		if len(only) > 0 {
			sc.contenders = lo.Intersect(sc.contenders, only)
		}
		errs = append(errs, sc.compare(ctx, s))
	}
	return errors.Join(errs...)
}

func (sc scenario) compare(ctx context.Context, s settings) error {
	c, err := s.loadCatalog()
	if err != nil {
		return err
	}
	trials, errs := make([]*trial, len(sc.contenders)), make([]error, len(sc.contenders))
	var running sync.WaitGroup
	for i, contender := range sc.contenders {
		t := &trial{contender: contender, run: run{settings: s, name: filepath.Join(sc.name, contender), workload: &workload{catalog: c}}}
		t.launcher = lo.Ternary(strings.HasPrefix(contender, stock), sandbox.Karpenter, sandbox.ClusterOrch)
		trials[i] = t
		running.Go(func() {
			if err := t.try(ctx, sc); err != nil {
				errs[i] = fmt.Errorf("%s: %w", t.name, err)
			}
		})
		if !s.parallel {
			running.Wait()
		}
	}
	running.Wait()
	return errors.Join(append(errs, reportTrials(os.Stdout, sc.name, trials))...)
}

func (t *trial) try(ctx context.Context, sc scenario) error {
	opts := t.options()
	// Each hears of notices in its usual way: ours from the listener, and Karpenter from its queue.
	opts.InterruptionQueue, opts.Listener, opts.PodStopTime = t.contender == stock, new(t.launcher == sandbox.ClusterOrch), 10*time.Second
	if err := t.open(ctx, opts); err != nil {
		return err
	}
	defer t.stop()
	return sc.measure(t, ctx)
}

// deploy readies the NodePool, applies the services and returns when it did so, and when all were bound.
func (t *trial) deploy(ctx context.Context, pool string, services []service) (applied, bound time.Time, err error) {
	if err := t.sandbox.Apply(ctx, pool); err != nil {
		return applied, bound, err
	}
	if err := t.awaitPool(ctx, poolName); err != nil {
		return applied, bound, err
	}
	applied = time.Now()
	if err := t.sandbox.Apply(ctx, lo.Map(services, func(s service, _ int) string { return s.manifest() })...); err != nil {
		return applied, bound, err
	}
	p, err := t.await(ctx, sandbox.Progress.AllBound)
	if err == nil {
		_, err = t.await(ctx, sandbox.Progress.AllRunning)
	}
	return applied, p.At, err
}

func (t *trial) await(ctx context.Context, done func(sandbox.Progress) bool) (sandbox.Progress, error) {
	ctx, cancel := context.WithTimeout(ctx, phaseLimit)
	defer cancel()
	return t.sandbox.Await(ctx, func(p sandbox.Progress) bool {
		t.logProgress(p, 30*time.Second)
		return done(p)
	})
}

// awaitRecovery waits until the instances are gone and every replica is ready, and records the outage.
func (t *trial) awaitRecovery(ctx context.Context, meter *sandbox.Meter, lost []string) error {
	log.Printf("%s: %d instances interrupted", t.name, len(lost))
	_, err := t.await(ctx, func(p sandbox.Progress) bool {
		return p.AllRunning() && !slices.ContainsFunc(t.sandbox.AWS.Instances(), func(i fakeaws.Instance) bool { return slices.Contains(lost, i.ID) }) &&
			lo.EveryBy(lo.Values(meter.Read().Workloads), func(w sandbox.WorkloadAvailability) bool { return w.Ready >= w.Wanted })
	})
	if err == nil {
		t.record("unavailable replica-seconds", meter.Read().Unavailable)
	}
	return err
}

// reportTrials prints a row for each figure, with ours divided by each other contender's.
func reportTrials(out io.Writer, title string, trials []*trial) error {
	var names []string
	values := map[string]map[string]float64{} // by figure, then by contender
	for _, t := range trials {
		for _, f := range t.figures {
			if values[f.name] == nil {
				names, values[f.name] = append(names, f.name), map[string]float64{}
			}
			values[f.name][t.contender] = f.value
		}
	}
	contenders := lo.Map(trials, func(t *trial, _ int) string { return t.contender })
	rivals := lo.Ternary(slices.Contains(contenders, ours), lo.Without(contenders, ours), nil)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	header := slices.Concat([]string{title}, contenders, lo.Map(rivals, func(r string, _ int) string { return "ratio to " + r }))
	fmt.Fprintf(table, "\n%s\n", strings.ToUpper(strings.Join(header, "\t")))
	for _, name := range names {
		row, of := []string{name}, values[name]
		for _, contender := range contenders {
			row = append(row, cell(of[contender], lo.HasKey(of, contender)))
		}
		for _, rival := range rivals {
			row = append(row, cell(of[ours]/of[rival], lo.HasKey(of, ours) && of[rival] != 0))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func cell(value float64, known bool) string {
	return lo.Ternary(known, fmt.Sprint(math.Round(value*1000)/1000), "-")
}
