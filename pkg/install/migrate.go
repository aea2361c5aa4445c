package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/cleanup"
	"github.com/cluster-orch/cluster-orch/pkg/doctor"
)

// replicasBefore is on a Karpenter Deployment that a migration has stopped.
const replicasBefore = v1alpha1.Group + "/replicas-before-migration"

// Migrate goes to full mode. The autoscaler stands by while Karpenter holds its lease,
// so Karpenter is stopped only once the autoscaler has proved that it starts.
func (i *Installer) Migrate(ctx context.Context) error {
	values := chooseValues(i.release.values(), i.Values, i.facts, doctor.Migrating)
	if err := i.check(ctx, doctor.Migrating, values); err != nil {
		return err
	}
	deploy, err := i.deploy(ctx, values)
	if err != nil {
		return err
	}
	stop := lo.FilterMap(i.facts.Karpenters(), func(k appsv1.Deployment, _ int) (step, bool) { return i.scale(k, 0), doctor.Runs(k) })
	steps := slices.Concat(stop, deploy) // if it holds no lease to stand by for
	if i.facts.Rival().Reason != "" {
		ready := step{"Wait until the autoscaler stands by", func(ctx context.Context) error { return i.await(ctx, doctor.Facts.Unready) }}
		steps = slices.Concat(deploy, lo.Ternary(len(stop) > 0, []step{ready}, nil), stop)
	}
	if err = i.finish(ctx, values, steps); err == nil || len(stop) == 0 {
		return err
	}
	// The cluster must not be left with no autoscaler, even after Ctrl-C.
	if ctx = context.WithoutCancel(ctx); i.look(ctx) == nil && !i.facts.Leading() {
		for _, undo := range i.restart() {
			i.say("The autoscaler has not taken over. %s.", undo.what)
			err = errors.Join(err, undo.do(ctx))
		}
	}
	return err
}

// Back hands the nodes to Karpenter again, and removes the release or leaves it in coexist mode.
func (i *Installer) Back(ctx context.Context, keepAddons bool) error {
	karpenters := i.facts.Karpenters()
	if len(karpenters) == 0 {
		return errors.New("the cluster has no Karpenter Deployment to go back to, so nothing has changed; install Karpenter with 0 replicas first")
	}
	start := i.restart()
	if len(start) == 0 && !lo.SomeBy(karpenters, doctor.Runs) {
		start = []step{i.scale(karpenters[0], 1)}
	}
	if !keepAddons {
		return i.remove(ctx, start)
	}
	if i.release.deployed == nil {
		return errors.New("--keep-addons: there is no release to keep")
	}
	values := Set(i.release.values(), "autoscaler.enabled", false)
	deploy, err := i.deploy(ctx, values)
	if err != nil {
		return err
	}
	return i.finish(ctx, values, slices.Concat(deploy, []step{i.letGo()}, start))
}

// Uninstall removes the release. It starts a Karpenter that a migration has stopped.
func (i *Installer) Uninstall(ctx context.Context) error {
	start := i.restart()
	if n := len(i.facts.NodeClaims); n > 0 && len(start) == 0 && i.facts.Rival().Reason == "" {
		i.say("Warning: the %d nodes of the NodePools stay, and cost money. Nothing will launch, replace or terminate one until an autoscaler runs.\n", n)
	}
	return i.remove(ctx, start)
}

func (i *Installer) remove(ctx context.Context, start []step) error {
	var steps []step
	if r := i.release; r.latest != nil {
		lines := append([]string{fmt.Sprintf("Remove the Helm release %s/%s", r.namespace, r.name)}, changes(r.latest.Manifest, "")...)
		steps = []step{{strings.Join(lines, "\n"), func(context.Context) error { return r.remove(i.Timeout) }}}
	} else if lo.SomeBy(i.facts.Deployments, func(d appsv1.Deployment) bool { return doctor.Ours(&d) }) {
		return errors.New("the workloads are not a Helm release's, so nothing has changed; remove them as they were installed, and run this again to clean up")
	}
	// Karpenter does not wait for the add-ons to go.
	restore := step{"Wake sleeping workloads, and remove our VerticalPodAutoscalers and finalizers", func(ctx context.Context) error {
		return errors.Join(cleanup.Release(ctx, i.client, cleanup.Workloads...), cleanup.Restore(ctx, i.client))
	}}
	done, err := i.carryOut(ctx, slices.Concat(steps, []step{i.letGo()}, start, []step{restore}))
	if done {
		i.say("Cluster Orchestrator is removed. Every node, NodePool and CRD is still there, as are your settings and any volume of cost history.")
	}
	return err
}

func (i *Installer) letGo() step {
	return step{"Lift our holds and taints, and call off the moves under way", func(ctx context.Context) error { return cleanup.Release(ctx, i.client, cleanup.Autoscaler) }}
}

// restart undoes what migrations have done to Karpenter.
func (i *Installer) restart() []step {
	return lo.FilterMap(i.facts.Karpenters(), func(k appsv1.Deployment, _ int) (step, bool) {
		replicas, err := strconv.ParseInt(k.Annotations[replicasBefore], 10, 32)
		return i.scale(k, max(1, int32(replicas), lo.FromPtr(k.Spec.Replicas))), err == nil
	})
}

func (i *Installer) scale(before appsv1.Deployment, replicas int32) step {
	what := fmt.Sprintf("Scale Karpenter's Deployment %s/%s from %d to %d", before.Namespace, before.Name, lo.FromPtr(before.Spec.Replicas), replicas)
	return step{what, func(ctx context.Context) error {
		after := before.DeepCopy()
		if after.Spec.Replicas = &replicas; replicas == 0 {
			metav1.SetMetaDataAnnotation(&after.ObjectMeta, replicasBefore, fmt.Sprint(lo.FromPtr(before.Spec.Replicas)))
		} else {
			delete(after.Annotations, replicasBefore)
		}
		if err := i.client.Patch(ctx, after, client.MergeFrom(&before)); err != nil {
			return err
		}
		return i.await(ctx, func(f doctor.Facts) []string {
			return lo.FilterMap(f.Karpenters(), func(k appsv1.Deployment, _ int) (string, bool) {
				return fmt.Sprintf("Karpenter has %d pods ready.", k.Status.ReadyReplicas), k.UID == before.UID && !doctor.RolledOut(k) && (replicas == 0 || k.Status.ReadyReplicas == 0)
			})
		})
	}}
}
