// Package vpa keeps upstream's VerticalPodAutoscalers in step with the VPARules. The decisions are package rightsize's.
package vpa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/survey"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/workloads"
	"github.com/cluster-orch/cluster-orch/pkg/rightsize"
)

// +kubebuilder:rbac:groups=cluster-orch.io,resources=vparules,verbs=list;watch
// +kubebuilder:rbac:groups=cluster-orch.io,resources=vparules/status,verbs=patch
// +kubebuilder:rbac:groups=autoscaling.k8s.io,resources=verticalpodautoscalers,verbs=list;create;update;delete

func init() { lo.Must0(vpav1.AddToScheme(scheme.Scheme)) }

// Controller needs every exported field.
type Controller struct {
	// Client reads from caches, and Live from the API server.
	Client client.Client
	Live   client.Reader
	Clock  clock.PassiveClock
	Survey survey.Source

	prices  rightsize.Prices
	expires time.Time
	// specs identifies the NodePools and DaemonSets that the prices are for.
	specs []string
}

// Loop returns the loop to register.
func (c *Controller) Loop() loop.Loop {
	return loop.Loop{Name: "vpa", Pace: 10 * time.Second, Settings: []client.Object{&v1alpha1.VPARule{}}, Pass: c.pass}
}

func (c *Controller) pass(ctx context.Context) error {
	var rules v1alpha1.VPARuleList
	var vpas vpav1.VerticalPodAutoscalerList
	config, err := loop.Config(ctx, c.Client)
	if err := errors.Join(err, c.Client.List(ctx, &rules)); err != nil {
		return err
	}
	// Kubernetes deletes those of a deleted rule. There is no watch, since the resource may come and go.
	if len(rules.Items) > 0 || config.Spec.VPA.Enabled {
		if err = c.Live.List(ctx, &vpas); err != nil && !workloads.IsNotInstalled(err) {
			return fmt.Errorf("listing VerticalPodAutoscalers: %w", err)
		}
	}
	cluster := &rightsize.Cluster{Rules: lo.ToSlicePtr(rules.Items), VPAs: lo.ToSlicePtr(vpas.Items), Paused: config.Spec.Paused(), Off: cmp.Or(
		v1alpha1.When(!config.Spec.VPA.Enabled, "Off", "spec.vpa.enabled of the ClusterOrchestratorConfig is false"),
		v1alpha1.When(err != nil, "NotInstalled", "The cluster has no VerticalPodAutoscaler resource; install upstream's Vertical Pod Autoscaler"),
	)}
	err = c.follow(ctx, cluster)
	return errors.Join(err, loop.Report(ctx, c.Client, config, v1alpha1.Condition(v1alpha1.ConditionVPA, "Each VPARule has its own status",
		cluster.Off, cluster.Paused, v1alpha1.When(err != nil, "Failing", fmt.Sprint(err)))))
}

func (c *Controller) follow(ctx context.Context, cluster *rightsize.Cluster) error {
	if len(cluster.Rules) == 0 {
		return nil
	}
	if cluster.Off.Reason == "" {
		objects, err := workloads.Read(ctx, c.Client)
		if err := errors.Join(err, c.readMarket(ctx)); err != nil {
			return err
		}
		cluster.Workloads, cluster.Market = objects.Workloads(), c.prices.Market
	}
	decision, err := rightsize.Decide(cluster)
	if err != nil {
		return err
	}
	var errs []error
	for _, vpa := range decision.Delete {
		errs = append(errs, loop.IgnoreStale(c.Client.Delete(ctx, vpa, client.Preconditions{UID: &vpa.UID})))
	}
	for _, vpa := range decision.Create {
		errs = append(errs, c.Client.Create(ctx, vpa.DeepCopy()))
	}
	for _, vpa := range decision.Update {
		errs = append(errs, loop.IgnoreStale(c.Client.Update(ctx, vpa.DeepCopy())))
	}
	for _, rule := range cluster.Rules {
		outcome, after := decision.Outcomes[rule.UID], rule.DeepCopy()
		after.Status.Workloads, after.Status.HourlySaving = rightsize.Price(outcome.Sized, &c.prices)
		loop.Set(&after.Status.Conditions, rule, outcome.Active)
		errs = append(errs, loop.WriteStatus(ctx, c.Client, rule, after))
	}
	return errors.Join(errs...)
}

// Remove deletes every VerticalPodAutoscaler that a rule has made.
func Remove(ctx context.Context, live client.Client) error {
	var vpas vpav1.VerticalPodAutoscalerList
	err := live.List(ctx, &vpas)
	if workloads.IsNotInstalled(err) {
		return nil
	}
	for _, vpa := range lo.ToSlicePtr(vpas.Items) {
		if rightsize.IsOurs(vpa) {
			err = errors.Join(err, client.IgnoreNotFound(live.Delete(ctx, vpa)))
		}
	}
	return err
}
