package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
)

// clusterConfig reads a kubeconfig as kubectl does. Empty names stand for the usual ones.
func clusterConfig(kubeconfig, kubeContext string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: kubeContext}).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, nil
}

// withCollector gives a command the flags that find the collector, and runs it with a client until a signal comes.
func withCollector(cmd *cobra.Command, run func(ctx context.Context, c *dashboard.Client, args []string) error) *cobra.Command {
	flags := cmd.Flags()
	kubeconfig, kubeContext := flags.String("kubeconfig", "", "the kubeconfig to use"), flags.String("context", "", "the kubeconfig context to use")
	namespace := flags.StringP("namespace", "n", "kube-system", "the namespace that Cluster Orchestrator runs in")
	address := flags.String("url", "", "the collector's address, as from kubectl port-forward (default: through the API server)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := sandboxContext(cmd.Context())
		defer stop()
		config, err := clusterConfig(*kubeconfig, *kubeContext)
		if err != nil {
			return err
		}
		c, err := dashboard.Connect(ctx, config, *namespace, *address)
		if err != nil {
			return err
		}
		return run(ctx, c, args)
	}
	return cmd
}

func newDashboardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "dashboard", Short: "Open the dashboard of the current cluster, until interrupted", Args: cobra.NoArgs}
	port, quiet := cmd.Flags().Int("port", 0, "the port on 127.0.0.1 (default: any that is free)"), cmd.Flags().Bool("no-browser", false, "only print the address")
	return withCollector(cmd, func(ctx context.Context, c *dashboard.Client, _ []string) error {
		return showDashboard(ctx, cmd.OutOrStdout(), c, *port, !*quiet)
	})
}

// showDashboard serves until the context ends.
func showDashboard(ctx context.Context, out io.Writer, c *dashboard.Client, port int, open bool) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("--port: %w", err)
	}
	handler, entry := c.Local()
	address, server := "http://"+listener.Addr().String()+entry, &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	fmt.Fprintf(out, "The dashboard is at this address until you press Ctrl-C:\n\n  %s\n", address)
	if open {
		browser.Stdout, browser.Stderr = io.Discard, io.Discard
		go func() { _ = browser.OpenURL(address) }() // the address has been printed
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return unlessInterrupted(ctx, server.Serve(listener))
}

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backup FILE", Short: "Copy the collector's history to a new file", Args: cobra.ExactArgs(1)}
	return withCollector(cmd, func(ctx context.Context, c *dashboard.Client, args []string) error {
		file, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(c.Backup(ctx, file), file.Sync(), file.Close()); err != nil {
			return errors.Join(err, os.Remove(args[0]))
		}
		return nil
	})
}
