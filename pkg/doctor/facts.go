package doctor

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/cleanup"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/rival"
	"github.com/cluster-orch/cluster-orch/pkg/crd"
)

// PartOf selects the chart's objects.
var PartOf = client.MatchingLabels{"app.kubernetes.io/part-of": "cluster-orchestrator"}

// Facts is a cluster at one moment.
type Facts struct {
	Now          time.Time
	Minor        uint
	Groups       []metav1.APIGroup
	Leases       []coordinationv1.Lease
	Nodes        []corev1.Node
	Deployments  []appsv1.Deployment
	DaemonSets   []appsv1.DaemonSet
	StatefulSets []appsv1.StatefulSet
	// Pods holds the chart's, or all if a node has Harness's taint.
	Pods []corev1.Pod

	OwnCRDs, KarpenterCRDs []crd.State
	// StrangeCRDs are in Karpenter's groups and in use, and the embedded Karpenter does not have them.
	StrangeCRDs []string
	NodePools   []karpv1.NodePool
	NodeClaims  []karpv1.NodeClaim
	NodeClasses []awsv1.EC2NodeClass
	Configs     []v1alpha1.ClusterOrchestratorConfig

	// Account is nil if AWS was not asked.
	Account *Account
}

// Gather reads the cluster.
func Gather(ctx context.Context, c client.Reader, api discovery.DiscoveryInterface) (f Facts, err error) {
	server, err := api.ServerVersion()
	if err != nil {
		return f, fmt.Errorf("reaching the cluster: %w", err)
	}
	groups, err := api.ServerGroups()
	parsed, unparsed := version.ParseGeneric(server.GitVersion)
	if err := errors.Join(err, unparsed); err != nil {
		return f, err
	}
	f.Minor, f.Groups = parsed.Minor(), groups.Groups
	var errs []error
	list := func(into client.ObjectList, opts ...client.ListOption) client.ObjectList {
		if err := c.List(ctx, into, opts...); !meta.IsNoMatchError(err) {
			errs = append(errs, err)
		}
		return into
	}
	f.Nodes = list(&corev1.NodeList{}).(*corev1.NodeList).Items
	f.Deployments = list(&appsv1.DeploymentList{}).(*appsv1.DeploymentList).Items
	f.DaemonSets = list(&appsv1.DaemonSetList{}).(*appsv1.DaemonSetList).Items
	f.StatefulSets = list(&appsv1.StatefulSetList{}).(*appsv1.StatefulSetList).Items
	f.Pods = list(&corev1.PodList{}, lo.Ternary(len(f.harnessTaints()) > 0, nil, []client.ListOption{PartOf})...).(*corev1.PodList).Items
	f.NodePools = list(&karpv1.NodePoolList{}).(*karpv1.NodePoolList).Items
	f.NodeClaims = list(&karpv1.NodeClaimList{}).(*karpv1.NodeClaimList).Items
	f.NodeClasses = list(&awsv1.EC2NodeClassList{}).(*awsv1.EC2NodeClassList).Items
	f.Configs = list(&v1alpha1.ClusterOrchestratorConfigList{}).(*v1alpha1.ClusterOrchestratorConfigList).Items
	f.OwnCRDs, err = crd.Read(ctx, c, crd.Own)
	errs = append(errs, err)
	f.KarpenterCRDs, err = crd.Read(ctx, c, crd.Karpenter)
	errs = append(errs, err)
	f.StrangeCRDs, err = crd.Strangers(ctx, c)
	f.Leases, f.Now = list(&coordinationv1.LeaseList{}, client.MatchingFields{"metadata.name": "karpenter-leader-election"}).(*coordinationv1.LeaseList).Items, time.Now()
	if err := errors.Join(append(errs, err)...); err != nil {
		return f, fmt.Errorf("reading the cluster, which takes an administrator: %w", err)
	}
	return f, nil
}

// Rival is the other Karpenter that leads, or that the platform runs.
func (f Facts) Rival() v1alpha1.Obstacle {
	return rival.Find(f.Groups, f.Leases, cleanup.Autoscaler, f.Now)
}

// Leading reports whether Cluster Orchestrator's autoscaler is in charge.
func (f Facts) Leading() bool {
	return f.Rival().Reason == "" && rival.Find(nil, f.Leases, "", f.Now).Reason != ""
}

var (
	karpenterImage         = regexp.MustCompile(`(^|/)karpenter([/-]controller)?([:@]|$)`)
	clusterAutoscalerImage = regexp.MustCompile(`(^|/)cluster-autoscaler([:@]|$)`)
)

// Karpenters returns stock Karpenter's Deployments, running or not.
func (f Facts) Karpenters() []appsv1.Deployment { return f.named("karpenter", karpenterImage) }

func (f Facts) named(name string, image *regexp.Regexp) []appsv1.Deployment {
	return lo.Filter(f.Deployments, func(d appsv1.Deployment, _ int) bool {
		return strings.TrimPrefix(d.Labels["app.kubernetes.io/name"], "aws-") == name ||
			lo.SomeBy(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return image.MatchString(c.Image) })
	})
}

// Runs reports whether a Deployment wants pods.
func Runs(d appsv1.Deployment) bool { return lo.FromPtrOr(d.Spec.Replicas, 1) > 0 }

// Settings returns a Deployment's variables that are given as plain text.
func Settings(d appsv1.Deployment) map[string]string {
	env := lo.FlatMap(d.Spec.Template.Spec.Containers, func(c corev1.Container, _ int) []corev1.EnvVar { return c.Env })
	return lo.FilterSliceToMap(env, func(v corev1.EnvVar) (string, string, bool) { return v.Name, v.Value, v.Value != "" })
}

// Ours reports whether an object is the chart's.
func Ours(o metav1.Object) bool {
	return lo.Every(lo.Entries(o.GetLabels()), lo.Entries(PartOf))
}

func (f Facts) serves(group string) bool {
	return slices.ContainsFunc(f.Groups, func(g metav1.APIGroup) bool { return g.Name == group })
}
