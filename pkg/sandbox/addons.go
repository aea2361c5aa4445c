package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
)

// Mode is how the add-ons are installed.
type Mode string

// The modes.
const (
	// Full runs the add-ons of the full build, for Cluster Orchestrator's autoscaler.
	Full Mode = "full"
	// Coexist runs the coexist build, for stock Karpenter.
	Coexist Mode = "coexist"
)

// Addon is one of the roles that run beside an autoscaler.
type Addon string

// The add-ons. The distributor has two replicas.
const (
	Operator    Addon = "operator"
	Distributor Addon = "distributor"
	Telemetry   Addon = "telemetry"
)

// The API server reaches a Service of this type by its name, which here is the loopback address.
const distributorService = `
apiVersion: v1
kind: Service
metadata: {name: cluster-orch-distributor, namespace: kube-system}
spec: {type: ExternalName, externalName: 127.0.0.1}
`

// addons is the state of the roles that a sandbox runs.
type addons struct {
	sync.Mutex
	running map[Addon][]addonRun
	service *balancer
	// aws is an endpoint for the add-ons alone, so that a request of theirs would stand out.
	aws         *httptest.Server
	awsRequests atomic.Int64
}

type addonRun struct {
	*process.Process
	metricsURL string
}

// Program names the mode's build of cluster-orch-autoscaler.
func (m Mode) Program() string {
	return lo.Ternary(m == Coexist, "cluster-orch-coexist", "cluster-orch-autoscaler")
}

func (m Mode) path(binDir string) (string, error) {
	if m != Full && m != Coexist {
		return "", fmt.Errorf("there is no mode %q; choose %s or %s", m, Full, Coexist)
	}
	return findProgram(binDir, m.Program())
}

func (s *Sandbox) startAddons(ctx context.Context) (err error) {
	if s.opts.Mode == "" {
		return nil
	}
	a := &s.addons
	if a.service, err = newBalancer(ctx); err != nil {
		return err
	}
	a.running, a.aws = map[Addon][]addonRun{}, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.awsRequests.Add(1)
		s.AWS.ServeHTTP(w, r)
	}))
	s.cleanups = append(s.cleanups, a.service.close, a.aws.Close, func() { s.KillAddon(Operator); s.KillAddon(Distributor); s.KillAddon(Telemetry) })
	if s.opts.Mode == Coexist {
		err = s.grant(ctx, string(Coexist))
	}
	if err := errors.Join(err, s.Apply(ctx, distributorService)); err != nil {
		return err
	}
	operator := lo.Async(func() error { return s.StartAddon(ctx, Operator) })
	telemetry := lo.Async(func() error { return s.StartAddon(ctx, Telemetry) })
	return errors.Join(s.StartAddon(ctx, Distributor), <-operator, <-telemetry)
}

// StartAddon stops a role if it runs, and starts it under its own account. It returns once
// every replica is ready. After a kill, leading takes as long as the old lease lasts.
func (s *Sandbox) StartAddon(ctx context.Context, role Addon) error {
	s.StopAddon(role)
	ctx, cancel := s.bound(ctx)
	defer cancel()
	command, err := s.addonCommand(ctx, string(role))
	if err != nil {
		return err
	}
	if role == Telemetry {
		return s.startCollector(ctx, command)
	}
	replicas := lo.Ternary(role == Distributor, 2, 1)
	ports, err := process.FreePorts(ctx, 3*replicas)
	if err != nil {
		return err
	}
	var probes, webhooks []string
	for _, address := range lo.Chunk(lo.Map(ports, func(port, _ int) string { return fmt.Sprint("127.0.0.1:", port) }), 3) {
		replica := command
		replica.Args = append(slices.Clone(command.Args), "--metrics-address", address[0], "--health-address", address[1])
		if role == Distributor {
			replica.Args = append(replica.Args, "--webhook-address", address[2], "--pod-ip", "127.0.0.1", "--service-port", s.addons.service.port())
			webhooks = append(webhooks, address[2])
		} else {
			replica.Args = append(replica.Args, s.catalogFlags()...)
		}
		if err := s.runAddon(role, replica, "http://"+address[0]+"/metrics"); err != nil {
			return err
		}
		probes = append(probes, address[1])
	}
	err = awaitReady(ctx, role, probes...)
	if role == Distributor {
		s.addons.service.backends.Store(&webhooks)
	}
	return err
}

func (s *Sandbox) catalogFlags() []string {
	return lo.Ternary(s.opts.CatalogDir == "", nil, []string{"--catalog", s.opts.CatalogDir})
}

func (s *Sandbox) runAddon(role Addon, command process.Command, metricsURL string) error {
	p, err := process.Start(command)
	if err != nil {
		return fmt.Errorf("starting the %s: %w", role, err)
	}
	s.addons.Lock()
	defer s.addons.Unlock()
	s.addons.running[role] = append(s.addons.running[role], addonRun{p, metricsURL})
	return nil
}

func awaitReady(ctx context.Context, role Addon, addresses ...string) error {
	return await(ctx, "the "+string(role), func() bool {
		return lo.EveryBy(addresses, func(address string) bool { _, err := get(ctx, "http://"+address+"/readyz"); return err == nil })
	})
}

func (s *Sandbox) addonCommand(ctx context.Context, role string) (process.Command, error) {
	path, err := s.opts.Mode.path(s.opts.BinDir)
	if err != nil {
		return process.Command{}, err
	}
	kubeconfig, err := s.KubeconfigOf(ctx, lo.Ternary(role == string(Telemetry), "metrics", role))
	return process.Command{
		Path: path, Args: []string{role}, Log: s.AddonLog(Addon(role)), OnCrash: s.opts.OnRoleExit,
		Env: []string{"KUBECONFIG=" + kubeconfig, "AWS_ENDPOINT_URL=" + s.addons.aws.URL, "AWS_EC2_METADATA_DISABLED=true"},
	}, err
}

func (s *Sandbox) endAddon(role Addon, end func(*process.Process)) {
	s.addons.Lock()
	defer s.addons.Unlock()
	for _, run := range s.addons.running[role] {
		end(run.Process)
	}
	delete(s.addons.running, role)
}

// StopAddon ends every replica of a role in good order, so that the lease is given up.
func (s *Sandbox) StopAddon(role Addon) {
	s.endAddon(role, func(p *process.Process) { p.Stop(30 * time.Second) })
}

// KillAddon ends every replica of a role as a crash would.
func (s *Sandbox) KillAddon(role Addon) { s.endAddon(role, (*process.Process).Kill) }

// Cleanup runs the cleanup role to its end, under its own account.
func (s *Sandbox) Cleanup(ctx context.Context) error {
	c, err := s.addonCommand(ctx, "cleanup")
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, c.Path, c.Args...)
	command.Env = c.Env
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("cleanup: %w\n%s", err, output)
	}
	return nil
}

// AddonLog returns the path of the log that a role's replicas append to.
func (s *Sandbox) AddonLog(role Addon) string { return filepath.Join(s.LogDir(), string(role)+".log") }

// AddonMetrics returns the metrics of each of a role's replicas, in Prometheus's text format.
func (s *Sandbox) AddonMetrics(ctx context.Context, role Addon) ([]string, error) {
	s.addons.Lock()
	defer s.addons.Unlock()
	return lo.MapErr(s.addons.running[role], func(run addonRun, _ int) (string, error) {
		text, err := get(ctx, run.metricsURL)
		return string(text), err
	})
}

// AddonPIDs returns the process ids of a role's replicas.
func (s *Sandbox) AddonPIDs(role Addon) []int {
	s.addons.Lock()
	defer s.addons.Unlock()
	return lo.Map(s.addons.running[role], func(run addonRun, _ int) int { return run.PID() })
}

// AddonPeakMemory is [Sandbox.PeakMemory] for a role's largest replica.
func (s *Sandbox) AddonPeakMemory(role Addon) int64 {
	s.addons.Lock()
	defer s.addons.Unlock()
	return lo.Max(lo.Map(s.addons.running[role], func(run addonRun, _ int) int64 { return run.PeakMemory() }))
}

// AddonAWSRequests counts the requests that the add-ons have sent to the fake AWS.
func (s *Sandbox) AddonAWSRequests() int { return int(s.addons.awsRequests.Load()) }
