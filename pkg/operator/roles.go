// Package operator holds the wiring of the in-cluster roles.
package operator

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/samber/lo"
	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/distributor"
)

// addon holds the flags that every role but the autoscaler has.
type addon struct {
	*flag.FlagSet
	namespace, metrics, health string
}

func newAddon(role string) *addon {
	a := &addon{FlagSet: flag.NewFlagSet(role, flag.ExitOnError)}
	a.StringVar(&a.namespace, "namespace", cmp.Or(os.Getenv("SYSTEM_NAMESPACE"), "kube-system"), "the namespace that Cluster Orchestrator runs in (SYSTEM_NAMESPACE)")
	a.StringVar(&a.metrics, "metrics-address", ":8080", "where /metrics is served; 0 for nowhere")
	a.StringVar(&a.health, "health-address", ":8081", "where /healthz and /readyz are served; 0 for nowhere")
	return a
}

// connect parses the flags, starts the log, and finds the cluster by the pod's account or KUBECONFIG.
func connect(flags *flag.FlagSet, args []string) (*rest.Config, error) {
	if _ = flags.Parse(args); flags.NArg() > 0 { // a bad flag ends the process
		return nil, fmt.Errorf("%s takes only flags, and %q is none", flags.Name(), flags.Arg(0))
	}
	logger := zap.New(zap.StacktraceLevel(zapcore.PanicLevel))
	logger = logger.WithSink(calm{logger.GetSink()})
	log.SetLogger(logger)
	klog.SetLogger(logger)
	return controllerruntime.GetConfig()
}

// manager leads under a lease of the role's name. address, if any, tells the other replicas where the leader is.
func (a *addon) manager(config *rest.Config, name, address string, caches cache.Options) (manager.Manager, events.Recorder, error) {
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, a.namespace, name,
		resourcelock.ResourceLockConfig{Identity: distributor.Identity(address)}, config, 10*time.Second)
	if err != nil {
		return nil, nil, err
	}
	m, err := manager.New(config, manager.Options{
		LeaderElection: true, LeaderElectionID: name, LeaderElectionResourceLockInterface: lock, LeaderElectionReleaseOnCancel: true,
		Cache: caches, Metrics: metricsserver.Options{BindAddress: a.metrics}, HealthProbeBindAddress: a.health,
	})
	if err != nil {
		return nil, nil, err
	}
	recorder := events.NewRecorder(m.GetEventRecorderFor(name))
	return m, recorder, errors.Join(m.AddHealthzCheck("ping", healthz.Ping), m.AddReadyzCheck("ping", healthz.Ping))
}

// autoscaler is nil in the coexist build.
var autoscaler func(context.Context, []string) error

// HasAutoscaler is false in the coexist build.
func HasAutoscaler() bool { return autoscaler != nil }

// RunAutoscaler runs the autoscaler until the context ends, then gives up its lease.
// The flags and the environment are Karpenter's.
//
// While another Karpenter holds a lease it stands by. It returns an error where waiting
// cannot help: on ROSA, without leader election, or if the other appears while it leads.
func RunAutoscaler(until context.Context, args []string) error {
	if !HasAutoscaler() {
		return errors.New("this is the coexist build, which has no autoscaler; use the full build, and stop the other Karpenter first")
	}
	return autoscaler(until, args)
}

// RunDistributor runs the distributor until the context ends.
func RunDistributor(ctx context.Context, args []string) error {
	a := newAddon("distributor")
	address := a.String("webhook-address", ":9443", "where the webhook listens")
	servicePort := a.Int("service-port", 443, "the port of the Service "+distributor.Name)
	protected := a.String("protected-namespaces", "", "namespaces to leave alone, with commas between")
	podIP := a.String("pod-ip", os.Getenv("POD_IP"), "where other replicas reach this one; without it, several replicas split a burst only roughly (POD_IP)")
	config, err := connect(a.FlagSet, args)
	if err != nil {
		return err
	}
	_, port, err := net.SplitHostPort(*address)
	if err != nil {
		return fmt.Errorf("--webhook-address: %w", err)
	}
	m, recorder, err := a.manager(config, distributor.Name, lo.Ternary(*podIP == "", "", net.JoinHostPort(*podIP, port)), distributor.CacheOptions())
	if err == nil {
		err = distributor.Register(ctx, m, recorder, distributor.Options{
			Namespace: a.namespace, Protected: lo.Compact(strings.Split(*protected, ",")), Address: *address, ServicePort: int32(*servicePort),
		})
	}
	if err != nil {
		return err
	}
	return m.Start(ctx)
}
