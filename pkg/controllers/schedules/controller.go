// Package schedules carries out the ClusterSchedules. The decisions are package sleep's.
package schedules

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/workloads"
	"github.com/cluster-orch/cluster-orch/pkg/sleep"
)

// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterschedules,verbs=list;watch;patch
// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterschedules/status,verbs=patch
// +kubebuilder:rbac:groups=apps,resources=deployments;statefulsets,verbs=patch
// +kubebuilder:rbac:groups=batch,resources=cronjobs,verbs=patch
// +kubebuilder:rbac:groups=autoscaling,resources=horizontalpodautoscalers,verbs=patch
// +kubebuilder:rbac:groups=keda.sh,resources=scaledobjects;scaledjobs,verbs=patch
// +kubebuilder:rbac:groups="",resources=namespaces;nodes;pods,verbs=list;watch
// +kubebuilder:rbac:groups=karpenter.sh,resources=nodepools,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,verbs=list;watch

// Controller needs every exported field.
type Controller struct {
	Client   client.Client
	Clock    clock.PassiveClock
	Recorder events.Recorder
	// Namespace is the one that Cluster Orchestrator runs in.
	Namespace string

	slept map[types.UID]bool
}

// Loop returns the loop to register.
func (c *Controller) Loop() loop.Loop {
	return loop.Loop{Name: "schedules", Pace: 5 * time.Second, Settings: []client.Object{&v1alpha1.ClusterSchedule{}}, Pass: c.pass}
}

func (c *Controller) pass(ctx context.Context) error {
	config, err := loop.Config(ctx, c.Client)
	if err != nil {
		return err
	}
	decision, err := c.Follow(ctx, config.Spec.Paused())
	return errors.Join(err, loop.Report(ctx, c.Client, config, v1alpha1.Condition(v1alpha1.ConditionSchedules, "Each ClusterSchedule has its own status",
		config.Spec.Paused(), v1alpha1.When(err != nil, "Failing", fmt.Sprint(err)), v1alpha1.When(len(decision.Outcomes) == 0, "Off", "There is no ClusterSchedule"))))
}

// Follow makes one decision and applies it. If paused, that restores every workload.
func (c *Controller) Follow(ctx context.Context, paused v1alpha1.Obstacle) (sleep.Decision, error) {
	cluster, err := c.gather(ctx)
	if err != nil {
		return sleep.Decision{}, err
	}
	cluster.Paused = paused
	decision := sleep.Decide(cluster)
	c.slept = lo.CoalesceMapOrEmpty(c.slept)
	maps.DeleteFunc(c.slept, func(uid types.UID, _ bool) bool { return !decision.Due[uid] })

	var errs []error
	for _, schedule := range cluster.Schedules {
		errs = append(errs, c.report(ctx, schedule, decision.Outcomes[schedule.Name]))
	}
	for _, edit := range decision.Edits {
		errs = append(errs, c.apply(ctx, edit))
	}
	return decision, errors.Join(errs...)
}

func (c *Controller) gather(ctx context.Context) (*sleep.Cluster, error) {
	var schedules v1alpha1.ClusterScheduleList
	var namespaces corev1.NamespaceList
	var mutating admissionv1.MutatingWebhookConfigurationList
	var validating admissionv1.ValidatingWebhookConfigurationList
	var nodePools karpv1.NodePoolList
	var nodes corev1.NodeList
	var pods corev1.PodList
	objects, err := workloads.Read(ctx, c.Client)
	if failure := c.Client.List(ctx, &schedules); !workloads.IsNotInstalled(failure) {
		err = errors.Join(err, failure)
	}
	lists := []client.ObjectList{&namespaces, &mutating, &validating}
	if slices.ContainsFunc(schedules.Items, func(s v1alpha1.ClusterSchedule) bool { return len(s.Spec.NodePools) > 0 }) {
		lists = append(lists, &nodePools, &nodes, &pods)
	}
	for _, list := range lists {
		err = errors.Join(err, c.Client.List(ctx, list, client.UnsafeDisableDeepCopy))
	}
	cluster := &sleep.Cluster{
		Now: c.Clock.Now(), Schedules: lo.ToSlicePtr(schedules.Items), Objects: objects, Namespaces: namespaces.Items, Home: c.Namespace, Slept: c.slept,
		NodePools: lo.ToSlicePtr(nodePools.Items), Nodes: nodes.Items, Pods: pods.Items,
	}
	guard := func(served admissionv1.WebhookClientConfig, policy *admissionv1.FailurePolicyType) {
		if served.Service != nil && lo.FromPtr(policy) != admissionv1.Ignore {
			cluster.Guarded = append(cluster.Guarded, served.Service.Namespace)
		}
	}
	for _, configuration := range mutating.Items {
		for _, hook := range configuration.Webhooks {
			guard(hook.ClientConfig, hook.FailurePolicy)
		}
	}
	for _, configuration := range validating.Items {
		for _, hook := range configuration.Webhooks {
			guard(hook.ClientConfig, hook.FailurePolicy)
		}
	}
	return cluster, err
}

func (c *Controller) apply(ctx context.Context, e sleep.Edit) error {
	name := e.Before.GetKind() + " " + client.ObjectKeyFromObject(e.Before).String()
	if err := c.Client.Patch(ctx, e.After, loop.Locked(e.Before), client.FieldOwner(sleep.FieldManager)); err != nil {
		if loop.IgnoreStale(err) == nil {
			return nil
		}
		c.Recorder.Publish(events.Event{
			InvolvedObject: e.Before, Type: corev1.EventTypeWarning, Reason: "ScheduleRefused", Message: err.Error(), DedupeValues: []string{name},
		})
		return fmt.Errorf("changing %s: %w", name, err)
	}
	if e.Message == "" {
		return nil
	}
	c.slept[e.Before.GetUID()] = e.Sleeps
	c.Recorder.Publish(events.Event{InvolvedObject: e.After, Type: corev1.EventTypeNormal, Reason: lo.Ternary(e.Sleeps, "Asleep", "Restored"), Message: e.Message})
	log.FromContext(ctx).Info("followed a schedule", "object", name, "change", e.Message)
	return nil
}

// report also keeps the finalizer on while anything sleeps by the schedule.
func (c *Controller) report(ctx context.Context, before *v1alpha1.ClusterSchedule, o sleep.Outcome) error {
	after := before.DeepCopy()
	if (o.Holds && before.DeletionTimestamp == nil && controllerutil.AddFinalizer(after, v1alpha1.RestoreFinalizer)) ||
		(!o.Holds && controllerutil.RemoveFinalizer(after, v1alpha1.RestoreFinalizer)) {
		if err := c.Client.Patch(ctx, after, loop.Locked(before)); err != nil {
			return loop.IgnoreStale(err)
		}
		before = after.DeepCopy()
	}
	o.Status.Conditions = after.Status.Conditions
	after.Status = o.Status
	loop.Set(&after.Status.Conditions, before, o.Active)
	if was := before.Status.State; was != o.Status.State && (was != "" || o.Status.State == v1alpha1.StateAsleep) {
		c.Recorder.Publish(events.Event{
			InvolvedObject: before, Type: corev1.EventTypeNormal, Reason: lo.Ternary(o.Status.State == v1alpha1.StateAsleep, "DowntimeStarted", "DowntimeEnded"),
			Message: fmt.Sprintf("The schedule covers %d workload(s)", o.Status.Workloads),
		})
	}
	return loop.WriteStatus(ctx, c.Client, before, after)
}
