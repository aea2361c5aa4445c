package operator

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/collector"
	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
	"github.com/cluster-orch/cluster-orch/pkg/history"
)

// RunTelemetry records costs and serves the dashboard until the context ends.
func RunTelemetry(ctx context.Context, args []string) error {
	flags, o := flag.NewFlagSet("telemetry", flag.ExitOnError), collector.Options{}
	flags.StringVar(&o.Namespace, "namespace", cmp.Or(os.Getenv("SYSTEM_NAMESPACE"), "kube-system"), "the namespace that Cluster Orchestrator runs in (SYSTEM_NAMESPACE)")
	flags.DurationVar(&o.Interval, "interval", time.Minute, "the length of a sample; it must divide an hour")
	address := flags.String("address", ":8080", "where the dashboard, the API and /metrics are served to those whom Kubernetes allows, and /healthz and /readyz to all")
	dir := flags.String("data-dir", "/data", "the folder of history.db")
	retention := flags.String("retention", "400d", "how long days and decisions are kept")
	catalogDir := flags.String("catalog", "", `a folder from "cluster-orch catalog save", for prices that the autoscaler does not publish (default: built in)`)
	var err error
	if o.Cluster, err = connect(flags, args); err != nil {
		return err
	}
	if o.Interval < time.Second || time.Hour%o.Interval != 0 {
		return fmt.Errorf("--interval: %s does not divide an hour, or is under a second; write one such as 1m", o.Interval)
	}
	keep, err := dashboard.ParseDuration(*retention)
	if err != nil {
		return fmt.Errorf("--retention: %w", err)
	}
	if *catalogDir != "" {
		if o.Catalog, err = catalog.Load(*catalogDir); err != nil {
			return fmt.Errorf("--catalog: %w", err)
		}
	}
	if o.Store, err = history.Open(filepath.Join(*dir, "history.db"), keep); err != nil {
		return err
	}
	return errors.Join(serveTelemetry(ctx, o, *address), o.Store.Close())
}

func serveTelemetry(ctx context.Context, o collector.Options, address string) error {
	ctx, stop := context.WithCancel(log.IntoContext(ctx, log.Log))
	defer stop()
	kube, err := client.New(o.Cluster, client.Options{})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--address: %w", err)
	}
	// The first look at a large cluster takes a while, and a liveness probe must not end it.
	mux, ok := http.NewServeMux(), func(http.ResponseWriter, *http.Request) {}
	mux.HandleFunc("GET /healthz", ok)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer server.Close()
	go func() { _ = server.Serve(listener); stop() }() // it ends only with the listener

	c, done, err := collector.Start(ctx, o)
	if err != nil {
		return err
	}
	metrics.Registry.MustRegister(c)
	editor := &dashboard.Editor{Config: dashboard.AsViewer(o.Cluster), Preview: c.Preview}
	mux.Handle("/", dashboard.NewGuard(kube, dashboard.Handler(c, editor, promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))))
	mux.HandleFunc("GET /readyz", ok)
	<-done
	return nil
}
