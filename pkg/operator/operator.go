package operator

import (
	"context"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/coexist"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/schedules"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/survey"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/vpa"
)

// +kubebuilder:rbac:namespace=kube-system,groups=coordination.k8s.io,resources=leases,resourceNames=cluster-orch-operator,verbs=get;update
// +kubebuilder:rbac:namespace=kube-system,groups=coordination.k8s.io,resources=leases,verbs=create

// RunOperator runs the schedules and the VPA rules until the context ends and,
// beside another Karpenter, the pod evictor and the shadow plan too.
func RunOperator(ctx context.Context, args []string) error {
	a := newAddon("operator")
	beside := a.Bool("coexist", !HasAutoscaler() || os.Getenv("AUTOSCALER_ENABLED") == "false", "another Karpenter runs the cluster (AUTOSCALER_ENABLED=false)")
	catalogDir := a.String("catalog", "", `a folder from "cluster-orch catalog save" (default: built-in prices for the cluster's region)`)
	config, err := connect(a.FlagSet, args)
	if err != nil {
		return err
	}
	if !*beside && !HasAutoscaler() {
		return errors.New("--coexist=false: this is the coexist build, which has no other mode")
	}
	prices := survey.Source{Cluster: config}
	if *catalogDir != "" {
		if prices.Catalog, err = catalog.Load(*catalogDir); err != nil {
			return fmt.Errorf("--catalog: %w", err)
		}
	}
	// Workloads keep their managed fields, which show what Flux would put back.
	lean := cache.ByObject{Transform: cache.TransformStripManagedFields()}
	m, recorder, err := a.manager(config, "cluster-orch-operator", "", cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Pod{}: lean, &corev1.Node{}: lean}})
	if err != nil {
		return err
	}
	cached, live, now := m.GetClient(), m.GetAPIReader(), clock.RealClock{}
	loops := []loop.Loop{
		(&schedules.Controller{Client: cached, Clock: now, Recorder: recorder, Namespace: a.namespace}).Loop(),
		(&vpa.Controller{Client: cached, Live: live, Clock: now, Survey: prices}).Loop(),
	}
	if *beside {
		loops = append(loops, coexist.Status(cached), (&coexist.Shadow{Client: cached, Clock: now, Survey: prices}).Loop(),
			(&coexist.Evictor{Client: cached, Clock: now, Recorder: recorder}).Loop())
	}
	for _, l := range loops {
		if err := l.Register(ctx, m); err != nil {
			return err
		}
	}
	return m.Start(ctx)
}
