// Command cluster-orch-interrupt-listener records EC2's notices about this machine on its Node.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cluster-orch/cluster-orch/pkg/listener"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run() error {
	l := listener.Listener{Log: slog.Default()}
	flag.StringVar(&l.Node, "node", "", "name of this machine's Node (required)")
	flag.StringVar(&l.MetadataEndpoint, "metadata-endpoint", "", "URL of this machine's metadata service (required)")
	flag.DurationVar(&l.Interval, "interval", listener.DefaultInterval, "time between polls")
	kubeconfig := flag.String("kubeconfig", "", "path of a kubeconfig (default: the pod's service account)")
	flag.Parse()
	switch endpoint, err := url.Parse(l.MetadataEndpoint); {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; -h lists the flags", flag.Arg(0))
	case l.Node == "":
		return errors.New("--node is required")
	case err != nil || endpoint.Scheme != "http" || endpoint.Host == "":
		return fmt.Errorf("--metadata-endpoint is %q; write it as http://HOST", l.MetadataEndpoint)
	case l.Interval <= 0:
		return errors.New("--interval must be positive")
	}
	config, err := loadConfig(*kubeconfig)
	if err != nil {
		return fmt.Errorf("finding the cluster; outside a pod, give --kubeconfig: %w", err)
	}
	if l.Client, err = metadata.NewForConfig(config); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l.Run(ctx)
	return nil
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		return rest.InClusterConfig()
	}
	return clientcmd.BuildConfigFromFlags("", kubeconfig)
}
