package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
)

// Autoscaler names the program that launches nodes.
type Autoscaler string

// The autoscalers that a sandbox can run.
const (
	ClusterOrch Autoscaler = "cluster-orch"
	// Karpenter is the unmodified controller of the pinned AWS provider.
	Karpenter Autoscaler = "karpenter"
	None      Autoscaler = "none"
)

const leaseName = "karpenter-leader-election"

func (a Autoscaler) command(binDir string) (process.Command, error) {
	var c process.Command
	switch a {
	case ClusterOrch:
		c = process.Command{Path: "cluster-orch-autoscaler", Args: []string{"autoscaler"}}
	case Karpenter:
		c = process.Command{Path: "karpenter"}
	default:
		return c, fmt.Errorf("there is no autoscaler %q; choose %s, %s or %s", a, ClusterOrch, Karpenter, None)
	}
	var err error
	c.Path, err = findProgram(binDir, c.Path)
	return c, err
}

func findProgram(binDir, name string) (string, error) {
	if binDir == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		binDir = filepath.Dir(self)
	}
	path, err := filepath.Abs(filepath.Join(binDir, name))
	if err != nil {
		return "", err
	}
	if _, err := exec.LookPath(path); err != nil {
		return "", fmt.Errorf("there is no program %s; run `make build`, or install it beside this one", path)
	}
	return path, nil
}

// autoscalerRun is one start of an autoscaler.
type autoscalerRun struct {
	*process.Process
	metricsURL, healthURL string
}

// StartAutoscaler stops the autoscaler that is running, if any, and starts
// another on the same cluster. It returns once that one leads and the default
// node class is ready. After a kill, leading takes as long as the old lease lasts.
func (s *Sandbox) StartAutoscaler(ctx context.Context, kind Autoscaler) error {
	s.StopAutoscaler()
	if kind == None {
		return nil
	}
	ctx, cancel := s.bound(ctx)
	defer cancel()
	command, err := kind.command(s.opts.BinDir)
	if err != nil {
		return err
	}
	ports, err := process.FreePorts(ctx, 2)
	if err != nil {
		return err
	}
	kubeconfig := s.plane.Kubeconfig
	if kind == ClusterOrch {
		if kubeconfig, err = s.KubeconfigOf(ctx, "autoscaler"); err != nil {
			return err
		}
	}
	command.Env, command.Log, command.OnCrash = s.AutoscalerEnv(kubeconfig, ports[0], ports[1]), s.AutoscalerLog(), s.opts.OnRoleExit
	command.Args = append(command.Args, s.opts.AutoscalerFlags...)
	previous := s.leader(ctx)
	p, err := process.Start(command)
	if err != nil {
		return fmt.Errorf("starting %s: %w", kind, err)
	}
	s.mu.Lock()
	s.autoscaler = &autoscalerRun{
		Process: p, metricsURL: fmt.Sprintf("http://127.0.0.1:%d/metrics", ports[0]), healthURL: fmt.Sprintf("http://127.0.0.1:%d/healthz", ports[1]),
	}
	s.mu.Unlock()

	if err := await(ctx, string(kind)+" to lead", func() bool {
		if _, err := get(ctx, fmt.Sprintf("http://127.0.0.1:%d/readyz", ports[1])); err != nil {
			return false
		}
		return s.opts.DisableLeaderElection || !lo.Contains([]string{"", previous}, s.leader(ctx))
	}); err != nil {
		return err
	}
	return await(ctx, "the default EC2NodeClass", func() bool {
		class := &awsv1.EC2NodeClass{}
		if err := s.Client.Get(ctx, client.ObjectKey{Name: "default"}, class); err != nil {
			return client.IgnoreNotFound(err) == nil
		}
		return class.StatusConditions().Root().IsTrue()
	})
}

// AutoscalerKey is the access key of every autoscaler.
const AutoscalerKey = "sandbox"

// AWSEnv keeps an AWS SDK to the fake AWS, which takes any access key.
func (s *Sandbox) AWSEnv(key string) map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL": s.AWSEndpoint, "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": "sandbox",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
}

// AutoscalerEnv returns the environment that points an autoscaler at this sandbox.
func (s *Sandbox) AutoscalerEnv(kubeconfig string, metricsPort, healthPort int) []string {
	env := lo.Assign(s.AWSEnv(AutoscalerKey), map[string]string{
		"AWS_REGION":                s.opts.Catalog.Region,
		"CLUSTER_NAME":              ClusterName,
		"INTERRUPTION_QUEUE":        lo.Ternary(s.opts.InterruptionQueue, fakeaws.QueueName, ""),
		"KUBECONFIG":                kubeconfig,
		"LEADER_ELECTION_NAME":      leaseName,
		"LEADER_ELECTION_NAMESPACE": metav1.NamespaceSystem,
		"DISABLE_LEADER_ELECTION":   strconv.FormatBool(s.opts.DisableLeaderElection),
		"METRICS_PORT":              strconv.Itoa(metricsPort),
		"HEALTH_PROBE_PORT":         strconv.Itoa(healthPort),
		"CPU_REQUESTS":              "2000", // the default would leave Karpenter's scheduler one worker
	}, s.opts.AutoscalerEnv)
	return lo.MapToSlice(env, func(name, value string) string { return name + "=" + value })
}

// leader is empty if no one holds the lease, or if it cannot be read.
func (s *Sandbox) leader(ctx context.Context) string {
	lease := &coordinationv1.Lease{}
	_ = s.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: leaseName}, lease)
	return lo.FromPtr(lease.Spec.HolderIdentity)
}

func (s *Sandbox) latestRun() *autoscalerRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.autoscaler
}

// StopAutoscaler ends the autoscaler in good order, so that it gives up its lease.
func (s *Sandbox) StopAutoscaler() {
	if run := s.latestRun(); run != nil {
		run.Stop(30 * time.Second)
	}
}

// KillAutoscaler ends the autoscaler as a crash would.
func (s *Sandbox) KillAutoscaler() {
	if run := s.latestRun(); run != nil {
		run.Kill()
	}
}

// AutoscalerLog returns the path of the log that every autoscaler appends to.
func (s *Sandbox) AutoscalerLog() string { return filepath.Join(s.LogDir(), "autoscaler.log") }

// MetricsURL returns the latest autoscaler's metrics address, which changes with each start.
func (s *Sandbox) MetricsURL() string { return lo.FromPtr(s.latestRun()).metricsURL }

// Metrics returns the autoscaler's metrics in Prometheus's text format.
func (s *Sandbox) Metrics(ctx context.Context) (string, error) {
	text, err := get(ctx, s.MetricsURL())
	return string(text), err
}

// Health returns the answer of the autoscaler's liveness probe.
func (s *Sandbox) Health(ctx context.Context) (string, error) {
	text, err := get(ctx, lo.FromPtr(s.latestRun()).healthURL)
	return string(text), err
}

// PeakMemory returns the latest autoscaler's largest resident set in bytes.
// It is zero on systems other than Linux.
func (s *Sandbox) PeakMemory() int64 {
	if run := s.latestRun(); run != nil {
		return run.PeakMemory()
	}
	return 0
}
