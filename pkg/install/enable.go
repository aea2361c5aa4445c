package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	"helm.sh/helm/v4/pkg/action"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/cluster-orch/cluster-orch/charts"

	"github.com/cluster-orch/cluster-orch/pkg/doctor"
)

// Enable installs or upgrades. Unless told, a first install is in coexist mode if another Karpenter runs.
func (i *Installer) Enable(ctx context.Context) error {
	values := chooseValues(i.release.values(), i.Values, i.facts, doctor.Enabling)
	if err := i.check(ctx, doctor.Enabling, values); err != nil {
		return err
	}
	steps, err := i.deploy(ctx, values)
	if err != nil {
		return err
	}
	return i.finish(ctx, values, steps)
}

// finish takes the steps, if there are any, and then waits for health and reports on it.
func (i *Installer) finish(ctx context.Context, values charts.Tree, steps []step) error {
	if len(steps) == 0 {
		i.say("There is nothing to change.")
	} else if done, err := i.carryOut(ctx, steps); !done {
		return err
	}
	if i.DryRun {
		return nil
	}
	full := lo.Must(charts.Resolve(values)).Autoscaler.Enabled
	if err := i.await(ctx, func(f doctor.Facts) []string {
		return slices.Concat(f.Unready(), lo.Ternary(full, notInCharge(f), nil))
	}); err != nil {
		return err
	}
	i.say("\n%s\n", strings.TrimSpace(i.release.deployed.Info.Notes))
	if err := i.check(ctx, doctor.Running, values); err != nil {
		return fmt.Errorf("it is installed, but the last check %w", err)
	}
	i.say("It is healthy%s.", lo.Ternary(full, fmt.Sprintf(", and the autoscaler is in charge of %d nodes", len(i.facts.NodeClaims)), ""))
	return nil
}

func notInCharge(f doctor.Facts) []string {
	return append(lo.Ternary(f.Leading(), nil, []string{"The autoscaler does not lead."}), lo.FilterMap(f.NodeClasses, func(c awsv1.EC2NodeClass, _ int) (string, bool) {
		return fmt.Sprintf("EC2NodeClass %q is not resolved; the autoscaler's log says why.", c.Name), c.DeletionTimestamp == nil && c.StatusConditions().Root().IsUnknown()
	})...)
}

// deploy returns the step that brings the release to these values, or none if it is there.
func (i *Installer) deploy(ctx context.Context, values charts.Tree) ([]step, error) {
	v, err := charts.Resolve(values)
	if err != nil {
		return nil, err
	}
	r, full := i.release, v.Autoscaler.Enabled
	next, err := r.apply(ctx, values, action.DryRunServer, i.Timeout)
	if err != nil {
		return nil, fmt.Errorf("trying the chart, which changed nothing: %w", err)
	}
	lines := changes(lo.FromPtr(r.deployed).Manifest, next.Manifest)
	for _, s := range slices.Concat(i.facts.OwnCRDs, lo.Ternary(full && v.ClusterOrchestrator.Karpenter.InstallCRD, i.facts.KarpenterCRDs, nil)) {
		if v.ClusterOrchestrator.InstallCRDs && s.Stale() {
			lines = append(lines, lo.Ternary(s.Have == nil, "create", "upgrade")+" CRD "+s.Want.Name)
		}
	}
	if r.deployed == nil && full && v.Defaults.Enabled && len(i.facts.NodePools) == 0 {
		lines = append(lines, "create EC2NodeClass harness-default, and NodePool harness-default-spot, harness-default-ondemand")
	}
	if len(lines) == 0 && r.latest == r.deployed && equality.Semantic.DeepEqual(values, r.values()) && i.intact(next.Manifest) {
		return nil, nil
	}
	title := fmt.Sprintf("%s the Helm release %s/%s, in %s mode", lo.Ternary(r.deployed == nil, "Install", "Upgrade"), r.namespace, r.name, lo.Ternary(full, "full", "coexist"))
	return []step{{strings.Join(append([]string{title}, lines...), "\n"), func(ctx context.Context) (err error) {
		if r.deployed, err = r.apply(ctx, values, action.DryRunNone, i.Timeout); err != nil {
			return errors.Join(i.look(ctx), fmt.Errorf("%w\n%s", err, i.facts.PodTrouble("cluster-orch-setup")))
		}
		return nil
	}}}, nil
}

// intact reports whether nobody has deleted or stopped one of the release's Deployments.
func (i *Installer) intact(manifest string) bool {
	wanted := lo.CountBy(lo.Keys(objectsOf(manifest)), func(key [2]string) bool { return key[0] == "Deployment" })
	return wanted == lo.CountBy(i.facts.Deployments, func(d appsv1.Deployment) bool { return doctor.Ours(&d) && doctor.Runs(d) })
}
