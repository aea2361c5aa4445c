package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
)

const collectorService = `
apiVersion: v1
kind: Service
metadata: {name: %s, namespace: kube-system}
spec: {type: ExternalName, externalName: 127.0.0.1, ports: [{name: http, port: %d}]}
`

// HistoryDir returns the folder of the collector's history. It is discarded with the cluster.
func (s *Sandbox) HistoryDir() string { return filepath.Join(s.path(stateDir), "history") }

// startCollector samples often, since a sandbox lives for minutes. The Service tells the command line where it listens.
func (s *Sandbox) startCollector(ctx context.Context, command process.Command) error {
	ports, err := process.FreePorts(ctx, 1)
	if err == nil {
		err = os.MkdirAll(s.HistoryDir(), 0o700)
	}
	if err != nil {
		return err
	}
	address := fmt.Sprint("127.0.0.1:", ports[0])
	command.Args = slices.Concat(command.Args, []string{"--address", address, "--data-dir", s.HistoryDir(), "--interval", "5s"}, s.catalogFlags())
	if err := s.runAddon(Telemetry, command, "http://"+address+"/metrics"); err != nil {
		return err
	}
	if err := s.Apply(ctx, fmt.Sprintf(collectorService, dashboard.ServiceName, ports[0])); err != nil {
		return err
	}
	return awaitReady(ctx, Telemetry, address)
}

// Dashboard returns a client of the collector, with an administrator's rights.
func (s *Sandbox) Dashboard() (*dashboard.Client, error) {
	return dashboard.Connect(s.life, s.Config, "kube-system", "")
}
