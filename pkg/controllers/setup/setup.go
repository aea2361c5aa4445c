// Package setup prepares a cluster before the chart's workloads start. What it creates is not
// Helm's, so no upgrade or removal of a release can delete it.
package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/crd"
)

// In coexist mode the chart leaves out every rule that names Karpenter.
//
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=create;patch,resourceNames=clusterorchestratorconfigs.cluster-orch.io;clusterschedules.cluster-orch.io;vparules.cluster-orch.io;workloaddistributionrules.ccm.harness.io
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=create;patch,resourceNames=ec2nodeclasses.karpenter.k8s.aws;nodeclaims.karpenter.sh;nodepools.karpenter.sh;nodeoverlays.karpenter.sh;capacitybuffers.autoscaling.x-k8s.io
// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterorchestratorconfigs,verbs=create;patch
// +kubebuilder:rbac:groups=karpenter.sh,resources=nodepools,verbs=list;create
// +kubebuilder:rbac:groups=karpenter.sh,resources=nodeclaims;nodeoverlays,verbs=list
// +kubebuilder:rbac:groups=autoscaling.x-k8s.io,resources=capacitybuffers,verbs=list
// +kubebuilder:rbac:groups=karpenter.k8s.aws,resources=ec2nodeclasses,verbs=list;create

// Options say what to prepare.
type Options struct {
	// Full is set if the autoscaler is to run.
	Full bool
	// CRDs and KarpenterCRDs allow creating and upgrading them.
	CRDs, KarpenterCRDs bool
	EnableVPA           bool
	// Defaults is YAML with a nodeClass and nodePools, for a cluster that has no NodePool.
	Defaults string
}

// Run changes nothing if the autoscaler could not read the cluster. It may be repeated.
func Run(ctx context.Context, live client.Client, o Options) error {
	own, err := crd.Read(ctx, live, lo.Ternary(o.CRDs, crd.Own, nil))
	theirs, failure := crd.Read(ctx, live, lo.Ternary(o.Full, crd.Karpenter, nil))
	if err := errors.Join(err, failure); err != nil {
		return fmt.Errorf("reading the CRDs: %w", err)
	}
	if unknown := lo.FlatMap(theirs, func(s crd.State, _ int) []string { return s.Unknown() }); len(unknown) > 0 {
		return fmt.Errorf("the embedded Karpenter does not know all that the cluster uses; run `cluster-orch doctor`:\n%s", strings.Join(lo.Subset(unknown, 0, 10), "\n"))
	}
	for _, s := range slices.Concat(own, lo.Ternary(o.KarpenterCRDs, theirs, nil)) {
		if err := define(ctx, live, s); err != nil {
			return fmt.Errorf("applying the CRD %s: %w", s.Want.Name, err)
		}
	}
	// A new definition takes a moment to be served.
	err = retry.OnError(wait.Backoff{Steps: 60, Duration: 500 * time.Millisecond}, meta.IsNoMatchError, func() error {
		return errors.Join(configure(ctx, live, o.EnableVPA), createDefaults(ctx, live, o.Defaults))
	})
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("%w; apply the output of `cluster-orch crds`, or let the chart install them", err)
	}
	return err
}

func define(ctx context.Context, live client.Client, s crd.State) error {
	if !s.Stale() {
		return nil
	}
	log.FromContext(ctx).Info("applying a CRD", "name", s.Want.Name)
	return live.Apply(ctx, client.ApplyConfigurationFromUnstructured(crd.Manifest(s.Want)), client.FieldOwner("cluster-orch"), client.ForceOwnership)
}

// configure gives the conditions an object to be written on.
func configure(ctx context.Context, live client.Client, vpa bool) error {
	config := &v1alpha1.ClusterOrchestratorConfig{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ConfigName}}
	if err := client.IgnoreAlreadyExists(live.Create(ctx, config)); err != nil || !vpa {
		return err
	}
	return live.Patch(ctx, config, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"vpa":{"enabled":true}}}`)))
}

func createDefaults(ctx context.Context, live client.Client, text string) error {
	if text == "" {
		return nil
	}
	var defaults struct {
		NodeClass *awsv1.EC2NodeClass `json:"nodeClass"`
		NodePools []*karpv1.NodePool  `json:"nodePools"`
	}
	if err := yaml.UnmarshalStrict([]byte(text), &defaults); err != nil || defaults.NodeClass == nil {
		return errors.Join(errors.New("DEFAULTS must hold a nodeClass and nodePools"), err)
	}
	var pools karpv1.NodePoolList
	if err := live.List(ctx, &pools, client.Limit(1)); err != nil || len(pools.Items) > 0 {
		return err
	}
	err := client.IgnoreAlreadyExists(live.Create(ctx, defaults.NodeClass))
	for _, pool := range defaults.NodePools {
		if err == nil {
			err = live.Create(ctx, pool)
		}
	}
	return err
}
