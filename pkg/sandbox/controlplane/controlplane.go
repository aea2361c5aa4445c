// Package controlplane runs etcd, kube-apiserver, kube-controller-manager and
// kube-scheduler on free loopback ports. Begin at [Start].
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
)

// ServiceCIDR is the range of Service addresses.
const ServiceCIDR = "172.20.0.0/16"

// AuditLog is the file, among the logs, that records the requests of service accounts.
// Kubernetes' own controllers use none here.
const AuditLog = "audit.log"

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}]
`

// Options say where a control plane keeps its files.
type Options struct {
	// StateDir is emptied at the start and removed at the end.
	StateDir string
	LogDir   string
	// OnCrash is called when one of the programs ends by itself.
	OnCrash func(error)
}

// ControlPlane is a running, empty cluster.
type ControlPlane struct {
	// Config is an administrator's, with no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string

	opts      Options
	processes []*process.Process
	// api is the API server, and apiCommand its path and arguments.
	api        *process.Process
	apiCommand []string
}

// Start returns once the API server is ready. The context bounds only the start.
func Start(ctx context.Context, opts Options) (*ControlPlane, error) {
	programs, err := Find()
	if err != nil {
		return nil, err
	}
	if err := os.RemoveAll(opts.StateDir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(opts.StateDir, 0o700); err != nil {
		return nil, err
	}
	c := &ControlPlane{opts: opts, Kubeconfig: filepath.Join(opts.StateDir, "kubeconfig")}
	if err = c.startAPI(ctx, programs); err == nil {
		err = c.startControllers(programs)
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) startAPI(ctx context.Context, programs Programs) error {
	ports, err := process.FreePorts(ctx, 3)
	if err != nil {
		return err
	}
	etcd, peer := fmt.Sprint("http://127.0.0.1:", ports[0]), fmt.Sprint("http://127.0.0.1:", ports[1])
	server := fmt.Sprint("https://127.0.0.1:", ports[2])
	file := func(name string) string { return filepath.Join(c.opts.StateDir, name) }

	if err := c.run(programs.Etcd,
		"--data-dir="+file("etcd"), "--unsafe-no-fsync", "--logger=zap", "--log-level=warn",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--heartbeat-interval=20", "--election-timeout=100", // a lone member waits one timeout before it leads
	); err != nil {
		return err
	}
	kubeconfig, err := writeCredentials(c.opts.StateDir, server)
	if err != nil {
		return err
	}
	if c.Config, err = clientcmd.RESTConfigFromKubeConfig(kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	audit := filepath.Join(c.opts.LogDir, AuditLog)
	if err := errors.Join(os.WriteFile(file("audit.yaml"), []byte(auditPolicy), 0o600), os.WriteFile(audit, nil, 0o600)); err != nil {
		return err
	}
	c.apiCommand = []string{programs.APIServer,
		"--audit-policy-file=" + file("audit.yaml"), "--audit-log-path=" + audit,
		"--etcd-servers=" + etcd, "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", ports[2]),
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + file("tls.crt"), "--tls-private-key-file=" + file("tls.key"),
		"--token-auth-file=" + file("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=" + server, "--service-account-key-file=" + file("tls.key"),
		"--service-account-signing-key-file=" + file("tls.key"),
		"--service-cluster-ip-range=" + ServiceCIDR, "--allow-privileged",
		// No container runs, so a pod needs neither its account nor a token.
		"--disable-admission-plugins=ServiceAccount",
		"--enable-priority-and-fairness=false", "--profiling=false",
	}
	return c.RestartAPI(ctx)
}

// RestartAPI kills the API server, if it runs, and returns once a new one is ready.
func (c *ControlPlane) RestartAPI(ctx context.Context) error {
	if c.api != nil {
		c.api.Kill()
	}
	if err := c.run(c.apiCommand[0], c.apiCommand[1:]...); err != nil {
		return err
	}
	c.api = c.processes[len(c.processes)-1]
	api, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	if wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return api.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil, nil
	}) != nil {
		return fmt.Errorf("waiting for kube-apiserver: %w", context.Cause(ctx))
	}
	return nil
}

func (c *ControlPlane) startControllers(programs Programs) error {
	shared := []string{
		"--kubeconfig=" + c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=1000", "--kube-api-burst=2000",
	}
	if err := c.run(programs.Scheduler, shared...); err != nil {
		return err
	}
	return c.run(programs.Controllers, append(shared,
		// The attach-detach controller would create a plugin folder under /usr.
		"--flex-volume-plugin-dir="+filepath.Join(c.opts.StateDir, "volume-plugins"),
		"--controllers=*,-ttl-controller,-serviceaccount-token-controller",
		// Fake kubelets renew their leases seldom, to save processor time.
		"--node-monitor-grace-period=2m",
	)...)
}

func (c *ControlPlane) run(path string, args ...string) error {
	p, err := process.Start(process.Command{
		Path: path, Args: args, OnCrash: c.opts.OnCrash,
		Env: []string{"GOGC=200"},
		Log: filepath.Join(c.opts.LogDir, filepath.Base(path)+".log"),
	})
	if err != nil {
		return fmt.Errorf("starting %s: %w", filepath.Base(path), err)
	}
	c.processes = append(c.processes, p)
	return nil
}

// Stop ends the programs and discards the cluster's state.
func (c *ControlPlane) Stop() {
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	_ = os.RemoveAll(c.opts.StateDir) // the next start tries again
}
