package prices

import (
	"context"
	"fmt"
	"reflect"
	"time"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"
	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// +kubebuilder:rbac:namespace=kube-system,groups="",resources=configmaps,resourceNames=cluster-orch-prices,verbs=update

// Publisher is a controller that keeps the ConfigMap up to date.
type Publisher struct {
	Source   *gather.Source
	OnDemand pricing.Provider

	written List
}

// Register starts the loop.
func (p *Publisher) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).Named("prices").WatchesRawSource(singleton.Source()).Complete(singleton.AsReconciler(p))
}

// Reconcile writes only a change, or to show that the autoscaler still runs.
func (p *Publisher) Reconcile(ctx context.Context) (reconciler.Result, error) {
	list, err := p.list(ctx)
	if err != nil || len(list.Spot) == 0 {
		return reconciler.Result{RequeueAfter: time.Second}, err
	}
	if list.Time = p.written.Time; time.Since(list.Time) > renewal || !reflect.DeepEqual(list, p.written) {
		list.Time = time.Now()
		if err := gather.Save(ctx, p.Source, Name, key, list); err != nil {
			return reconciler.Result{}, fmt.Errorf("publishing prices for the telemetry collector: %w", err)
		}
		p.written = list
	}
	return reconciler.Result{RequeueAfter: 5 * time.Second}, nil
}

// list keeps a plan's rates only for the types that run, since a ConfigMap holds only a megabyte.
// Commitments that are stale for planning are still on the bill.
func (p *Publisher) list(ctx context.Context) (List, error) {
	var nodes corev1.NodeList
	err := p.Source.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy)
	running := lo.UniqMap(nodes.Items, func(n corev1.Node, _ int) string { return n.Labels[corev1.LabelInstanceTypeStable] })
	return List{
		Spot: p.Source.Provider.SpotPrices.Latest(),
		OnDemand: lo.FilterSliceToMap(p.OnDemand.InstanceTypes(), func(name ec2types.InstanceType) (string, float64, bool) {
			price, ok := p.OnDemand.OnDemandPrice(name)
			return string(name), price, ok
		}),
		Commitments: lo.Map(lo.FromPtr(p.Source.Commitments().Discovered).Commitments, func(c cost.Commitment, _ int) cost.Commitment {
			c.Rates = lo.PickByKeys(c.Rates, running)
			return c
		}),
	}, err
}
