// Package sandbox runs an autoscaler on a real Kubernetes control plane with
// fake kubelets and a fake AWS, all on this machine and at no cost.
//
// The autoscaler is the shipped program, or stock Karpenter, and cannot tell the
// difference. Begin at [Start]; tests begin at package sandboxtest.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/controlplane"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/kubelet"
)

// ClusterName is also the value of the tag karpenter.sh/discovery on the fake's resources.
const ClusterName = "sandbox"

const (
	startTimeout = 3 * time.Minute
	pollInterval = 100 * time.Millisecond
)

// ErrStopped is what [Sandbox.Err] returns after an orderly stop.
var ErrStopped = errors.New("the sandbox has been stopped")

// Options describe a sandbox. Only Dir is required.
type Options struct {
	// Dir receives the kubeconfig, the logs and the last bill.
	Dir string
	// Catalog is what the fake AWS sells; nil means the built-in one.
	Catalog *catalog.Catalog
	// CatalogDir is the folder that Catalog was read from, if any. The operator prices with it too.
	CatalogDir string
	// Bare leaves out the CRDs and the node class, and adds two nodes, as a new EKS cluster has. See [Registry].
	Bare bool
	// Mode is how to run the add-ons; empty means not at all.
	Mode Mode
	// Autoscaler is the one to start with; empty means [None].
	Autoscaler Autoscaler
	// AutoscalerEnv is laid over the autoscaler's environment, for settings such as FEATURE_GATES.
	AutoscalerEnv map[string]string
	// AutoscalerFlags are added to its command line.
	AutoscalerFlags []string
	// DisableLeaderElection spares a restarted autoscaler the wait for the old lease.
	DisableLeaderElection bool
	// InterruptionQueue tells the autoscaler of the fake's SQS queue. Without it Karpenter ignores spot notices.
	InterruptionQueue bool
	// Listener runs the interrupt listener, in this process, for each instance's node.
	// Nil means that it runs if Autoscaler is [ClusterOrch].
	Listener *bool
	// OnRoleExit is told when the autoscaler or an add-on ends by itself. If it is nil, that ends the sandbox.
	OnRoleExit func(error)
	// BinDir holds the autoscalers' programs; empty means beside this executable.
	BinDir string
	// BootTime runs from an instance's launch until its node registers.
	BootTime time.Duration
	// PodStartTime runs from a pod's binding until it is ready, and PodStopTime
	// from its deletion until it is gone.
	PodStartTime, PodStopTime time.Duration
}

// Sandbox is a running cluster with an EC2NodeClass named default and no NodePool.
type Sandbox struct {
	// Client is an administrator's and reads from the API server, not from a cache.
	Client client.Client
	Config *rest.Config
	// AWS injects faults into the cloud and tells what was asked of it.
	AWS *fakeaws.Cloud
	// AWSEndpoint is where AWS is served.
	AWSEndpoint string

	opts       Options
	life       context.Context // ends with Stop, or when a program crashes
	end        context.CancelCauseFunc
	cleanups   []func()
	stop       sync.Once
	plane      *controlplane.ControlPlane
	cache      cache.Cache
	kubelets   *kubelet.Kubelets
	evictions  evictions
	containers containers
	addons     addons
	metadata   metadataServers

	mu         sync.Mutex
	autoscaler *autoscalerRun // the latest, running or not
}

// Start returns once everything is ready, and writes the kubeconfig last.
// The context bounds only the start: the sandbox runs until [Sandbox.Stop].
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	if opts.Dir == "" {
		return nil, errors.New("the sandbox needs a folder")
	}
	var err error
	if opts.Dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	if opts.Catalog == nil {
		opts.Catalog = catalog.BuiltIn()
	}
	if opts.Autoscaler = cmp.Or(opts.Autoscaler, None); opts.Autoscaler != None {
		if _, err := opts.Autoscaler.command(opts.BinDir); err != nil {
			return nil, err
		}
	}
	if opts.Mode != "" {
		if _, err := opts.Mode.path(opts.BinDir); err != nil {
			return nil, err
		}
	}
	s := &Sandbox{opts: opts, metadata: metadataServers{endpoints: map[string]string{}}}
	s.life, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if opts.OnRoleExit == nil {
		s.opts.OnRoleExit = s.end
	}
	ctx, cancel := s.bound(ctx)
	defer cancel()
	for _, step := range []func(context.Context) error{
		s.claimDir, s.startControlPlane, s.startContainers, s.startKubelets, s.startAWS, s.install,
		func(ctx context.Context) error { return s.StartAutoscaler(ctx, opts.Autoscaler) },
		s.startAddons, s.publish,
	} {
		if err := step(ctx); err != nil {
			s.Stop()
			return nil, err
		}
	}
	return s, nil
}

// Stop ends every program and discards the cluster. The logs and the bill stay.
func (s *Sandbox) Stop() {
	s.stop.Do(func() {
		s.end(ErrStopped)
		s.KillAutoscaler()
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	})
}

// Done is closed once the sandbox is stopped or one of its programs has crashed.
func (s *Sandbox) Done() <-chan struct{} { return s.life.Done() }

// Err says why Done is closed, and is nil before that.
func (s *Sandbox) Err() error { return context.Cause(s.life) }

// RestartAPIServer kills the API server, and returns once a new one is ready.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	return s.plane.RestartAPI(ctx)
}

// Bill returns the fake AWS's bill up to now.
func (s *Sandbox) Bill() fakeaws.Bill { return s.AWS.Bill() }

// AddNode registers a node that no autoscaler manages and no bill lists. It
// needs a name and Status.Capacity; its kubelet runs pods like any other.
func (s *Sandbox) AddNode(node *corev1.Node) error {
	node = node.DeepCopy()
	node.Labels = lo.Assign(map[string]string{
		corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
	}, node.Labels)
	return s.kubelets.Join(s.life, node)
}

// SetAllocatable makes later nodes of an instance type report these amounts in
// place of the expected ones. Their capacity moves by as much.
func (s *Sandbox) SetAllocatable(instanceType string, amounts corev1.ResourceList) {
	s.kubelets.SetAllocatable(instanceType, amounts)
}

func (s *Sandbox) startControlPlane(ctx context.Context) error {
	var err error
	if s.plane, err = controlplane.Start(ctx, controlplane.Options{
		StateDir: s.path(stateDir), LogDir: s.LogDir(), OnCrash: s.end,
	}); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.plane.Stop)
	s.Config = s.plane.Config
	if s.Client, err = client.New(s.Config, client.Options{}); err != nil {
		return err
	}
	if s.cache, err = cache.New(s.Config, cache.Options{DefaultTransform: cache.TransformStripManagedFields()}); err != nil {
		return err
	}
	go func() { s.end(s.cache.Start(s.life)) }()
	if !s.cache.WaitForCacheSync(ctx) {
		return fmt.Errorf("starting watches: %w", context.Cause(ctx))
	}
	return s.evictions.watch(ctx, s.cache)
}

func (s *Sandbox) startKubelets(context.Context) error {
	log, err := os.Create(filepath.Join(s.LogDir(), "kubelets.log"))
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = log.Close() })
	logger := slog.New(slog.NewTextHandler(log, nil))
	agent, err := s.listeners(logger)
	if err != nil {
		return err
	}
	s.kubelets, err = kubelet.Start(s.life, kubelet.Options{
		Client: s.Client, Cache: s.cache, Log: logger, Agent: agent, Runtime: &s.containers,
		PodStartTime: s.opts.PodStartTime, PodStopTime: s.opts.PodStopTime,
	})
	return err
}

func (s *Sandbox) startAWS(context.Context) error {
	s.AWS = fakeaws.New(fakeaws.Options{
		Catalog: s.opts.Catalog, BootTime: s.opts.BootTime,
		Cluster: fakeaws.Cluster{
			Name: ClusterName, Endpoint: s.Config.Host, Version: controlplane.Version, ServiceCIDR: controlplane.ServiceCIDR,
		},
		OnLaunch: func(i fakeaws.Instance) {
			s.serveMetadata(i)
			go s.kubelets.Boot(s.life, i)
		},
	})
	mux := http.NewServeMux()
	mux.Handle("/", s.AWS)
	mux.HandleFunc("GET "+billRoute, s.serveBill)
	mux.HandleFunc("POST "+faultRoute, s.serveFault)
	server := httptest.NewServer(mux)
	s.AWSEndpoint = server.URL
	s.cleanups = append(s.cleanups, server.Close, server.CloseClientConnections)
	return nil
}

// bound gives a start-up step a deadline, and ends it if a program crashes.
func (s *Sandbox) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(s.life, func() { cancel(s.Err()) })
	timer := time.AfterFunc(startTimeout, func() { cancel(fmt.Errorf("not ready after %s; see %s", startTimeout, s.LogDir())) })
	return ctx, func() { unlink(); timer.Stop(); cancel(nil) }
}

// await polls until ready, and explains a context that ends first.
func await(ctx context.Context, what string, ready func() bool) error {
	if wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) { return ready(), nil }) != nil {
		return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
	}
	return nil
}
