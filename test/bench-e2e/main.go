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
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

type settings struct {
	workload, pool, catalog, run, dir, bin string
	bootTime, podStartTime, quiet, limit   time.Duration
	skipSettle, shrink                     bool
}

// configuration is one contender.
type configuration struct {
	launcher sandbox.Autoscaler
	// successor, if set, takes over once the launcher has bound all pods.
	successor sandbox.Autoscaler
	// tuned caps nodes at 16 vCPUs and turns on spot-to-spot consolidation.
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
	flag.StringVar(&s.pool, "pool", filepath.Join(data, "workloads/pool-on-demand.yaml"), "manifest of the NodePools; empty if the workload has them")
	flag.StringVar(&s.catalog, "catalog", filepath.Join(data, "aws"), "folder of saved AWS replies; empty for the built-in catalogue")
	flag.StringVar(&s.run, "run", "cluster-orch,karpenter,karpenter-tuned", "configurations to run, from cluster-orch, karpenter, karpenter-tuned and takeover")
	flag.StringVar(&s.dir, "dir", ".cache/bench-e2e", "folder for each configuration's logs and kubeconfig")
	flag.StringVar(&s.bin, "bin", "bin", "folder of the autoscalers' programs")
	flag.DurationVar(&s.bootTime, "boot-time", 5*time.Second, "time from an instance's launch until its node registers")
	flag.DurationVar(&s.podStartTime, "pod-start-time", time.Second, "time from a pod's binding until it is ready")
	flag.DurationVar(&s.quiet, "quiet", 6*time.Minute, "spell with no launch, termination or eviction that counts as settled; Karpenter may rest for five minutes")
	flag.DurationVar(&s.limit, "limit", time.Hour, "longest that one phase may take")
	flag.BoolVar(&s.skipSettle, "skip-settle", false, "stop once all pods are bound")
	flag.BoolVar(&s.shrink, "shrink", false, "then scale every second Deployment to a third, and settle again")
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
	names := strings.Split(s.run, ",")
	for _, name := range names {
		if _, ok := configurations[name]; !ok {
			return fmt.Errorf("there is no configuration %q; -h lists them", name)
		}
	}
	if s.shrink && s.skipSettle {
		return errors.New("-shrink needs the settling that -skip-settle leaves out")
	}
	w, err := loadWorkload(ctx, s)
	if err != nil {
		return err
	}
	var results []*result
	for _, name := range names {
		r := &run{settings: s, configuration: configurations[name], workload: w, result: result{name: name}}
		results = append(results, &r.result)
		if failure := r.measure(ctx); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(err, report(os.Stdout, w, results))
}
