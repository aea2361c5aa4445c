// Command bench-e2e runs one workload under each autoscaler, in a fresh sandbox
// each time, and prints what they cost. Run it with `make bench-e2e`.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

type settings struct {
	workload, pools, catalog, run, scenarios, demand, dir, bin string
	bootTime, podStartTime, quiet, limit, length               time.Duration
	skipSettle, shrink, parallel                               bool
	swings, sizeCap                                            int
}

// configuration is one contender.
type configuration struct {
	launcher sandbox.Autoscaler
	// successor, if set, takes over once the launcher has bound all pods.
	successor sandbox.Autoscaler
	// tuned turns on spot-to-spot consolidation, and caps NodePools without spot at 16 vCPUs.
	tuned bool
}

var configurations = map[string]configuration{
	"cluster-orch":    {launcher: sandbox.ClusterOrch},
	"karpenter":       {launcher: sandbox.Karpenter},
	"karpenter-tuned": {launcher: sandbox.Karpenter, tuned: true},
	"takeover":        {launcher: sandbox.Karpenter, successor: sandbox.ClusterOrch},
}

func main() {
	data := cmp.Or(os.Getenv("CLUSTER_ORCH_TEST_DATA"), "../shared/data")
	var s settings
	flag.StringVar(&s.workload, "workload", filepath.Join(data, "workloads/services-1000.yaml"), "manifest of the pods")
	flag.StringVar(&s.pools, "pool", filepath.Join(data, "workloads/pool-on-demand.yaml"), "manifests of NodePools, separated by commas, each run by itself; empty if the workload has them")
	flag.StringVar(&s.catalog, "catalog", filepath.Join(data, "aws"), "folder of saved AWS replies; empty for the built-in catalogue")
	flag.StringVar(&s.run, "run", "", "configurations to run, from cluster-orch, karpenter, karpenter-tuned and takeover (default: the first three);\n"+
		"in a scenario, from cluster-orch, karpenter, cluster-orch-unlimited (reclaim) and karpenter-weighted (commitments) (default: all)")
	flag.StringVar(&s.scenarios, "scenario", "", "instead of a workload, run these scenarios: interruptions, reclaim, fallback, commitments or all")
	flag.StringVar(&s.dir, "dir", ".cache/bench-e2e", "folder for each configuration's logs and kubeconfig")
	flag.StringVar(&s.bin, "bin", "bin", "folder of the autoscalers' programs")
	flag.DurationVar(&s.bootTime, "boot-time", 45*time.Second, "time from an instance's launch until its node registers")
	flag.DurationVar(&s.podStartTime, "pod-start-time", time.Second, "time from a pod's binding until it is ready")
	flag.DurationVar(&s.quiet, "quiet", 6*time.Minute, "spell with no launch, termination or eviction that counts as settled; Karpenter may rest for five minutes")
	flag.DurationVar(&s.limit, "limit", time.Hour, "longest that one phase may take")
	flag.BoolVar(&s.skipSettle, "skip-settle", false, "stop once all pods are bound")
	flag.BoolVar(&s.shrink, "shrink", false, "then scale every second Deployment to a third, and settle again")
	flag.IntVar(&s.swings, "swing", 0, "instead of settling, run this many cycles of five minutes shrunk and five at full size")
	flag.StringVar(&s.demand, "demand", "", "instead of launching and settling, play this demand file in real time, and compare the bill with simulate's")
	flag.DurationVar(&s.length, "for", 30*time.Minute, "how much of -demand to play")
	flag.IntVar(&s.sizeCap, "size-cap", 0, "the most vCPUs of a node in every configuration, for a cluster of many nodes")
	flag.BoolVar(&s.parallel, "parallel", false, "launch one run after another, then let all settle at once; in a scenario, run all at once")
	flag.Parse()

	log.SetFlags(log.Ltime)
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if err := compare(s); err != nil {
		log.Fatal(err)
	}
}

func compare(s settings) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.scenarios != "" {
		return compareScenarios(ctx, s)
	}
	names := strings.Split(cmp.Or(s.run, "cluster-orch,karpenter,karpenter-tuned"), ",")
	for _, name := range names {
		if _, ok := configurations[name]; !ok {
			return fmt.Errorf("there is no configuration %q; -h lists them", name)
		}
	}
	if s.shrink && s.skipSettle {
		return errors.New("-shrink needs the settling that -skip-settle leaves out")
	}
	if s.swings < 0 || s.swings > 0 && (s.shrink || s.skipSettle) {
		return errors.New("-swing takes a positive number of cycles, and goes with neither -shrink nor -skip-settle")
	}
	if s.demand != "" && (s.shrink || s.skipSettle || s.swings > 0 || s.sizeCap > 0 || s.pools == "" || slices.Contains(names, "takeover")) {
		return errors.New("-demand needs a -pool, and goes with none of -shrink, -skip-settle, -swing, -size-cap and takeover")
	}
	var runs []*run
	for pool := range strings.SplitSeq(s.pools, ",") {
		w, err := loadWorkload(ctx, s, pool)
		if err != nil {
			return err
		}
		for _, name := range names {
			runs = append(runs, &run{settings: s, configuration: configurations[name], workload: w, name: filepath.Join(w.name(), name)})
		}
	}
	if s.demand != "" {
		return compareWithSimulation(ctx, runs)
	}
	batches := lo.Chunk(runs, 1)
	if s.parallel {
		batches = [][]*run{runs}
	}
	var err error
	for _, batch := range batches {
		err = errors.Join(err, measure(ctx, batch))
	}
	return errors.Join(err, report(os.Stdout, runs))
}

// measure launches the runs one after another, then lets them settle together.
// Those that have launched wait with no autoscaler, so that each launch has the machine to itself.
func measure(ctx context.Context, runs []*run) error {
	errs := make([]error, len(runs))
	for i, r := range runs {
		if ctx.Err() != nil {
			break
		}
		errs[i] = r.start(ctx)
		if errs[i] != nil || r.skipSettle {
			r.stop()
		} else if len(runs) > 1 {
			r.pause()
		}
	}
	var settling sync.WaitGroup
	for i, r := range runs {
		if r.sandbox != nil {
			settling.Go(func() {
				defer r.stop()
				errs[i] = r.finish(ctx)
			})
		}
	}
	settling.Wait()
	for i, err := range errs {
		if err != nil {
			errs[i] = fmt.Errorf("%s: %w", runs[i].name, err)
		}
	}
	return errors.Join(errs...)
}
