package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

// kind is one kind of object that a snapshot holds.
type kind struct {
	apiVersion, name, resource string
	namespaced                 bool
	keeper
}

type keeper struct {
	zero func() metav1.Object
	keep func(*Snapshot, metav1.Object)
}

type pointerTo[T any] interface {
	*T
	metav1.Object
}

// into keeps objects in one of the snapshot's lists.
func into[T any, P pointerTo[T]](list func(*Snapshot) *[]P) keeper {
	return keeper{
		zero: func() metav1.Object { return P(new(T)) },
		keep: func(s *Snapshot, o metav1.Object) { *list(s) = append(*list(s), o.(P)) },
	}
}

// asWorkload keeps objects in the form that all workloads share.
func asWorkload[T any, P pointerTo[T]](convert func(P) *workload) keeper {
	return keeper{
		zero: func() metav1.Object { return P(new(T)) },
		keep: func(s *Snapshot, o metav1.Object) {
			w := convert(o.(P))
			w.Object, w.origin = o, s.origins[o]
			s.workloads = append(s.workloads, w)
		},
	}
}

var kinds = []kind{
	{"karpenter.sh/v1", "NodePool", "nodepools", false, into(func(s *Snapshot) *[]*karpv1.NodePool { return &s.NodePools })},
	{"karpenter.sh/v1", "NodeClaim", "nodeclaims", false, into(func(s *Snapshot) *[]*karpv1.NodeClaim { return &s.NodeClaims })},
	{"karpenter.sh/v1alpha1", "NodeOverlay", "nodeoverlays", false, into(func(s *Snapshot) *[]*karpv1alpha1.NodeOverlay { return &s.Overlays })},
	{"karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses", false, into(func(s *Snapshot) *[]*awsv1.EC2NodeClass { return &s.NodeClasses })},
	{v1alpha1.Group + "/v1alpha1", "ClusterOrchestratorConfig", "clusterorchestratorconfigs", false, into(func(s *Snapshot) *[]*v1alpha1.ClusterOrchestratorConfig { return &s.configs })},

	{"apps/v1", "Deployment", "deployments", true, asWorkload(fromDeployment)},
	{"apps/v1", "StatefulSet", "statefulsets", true, asWorkload(fromStatefulSet)},
	{"apps/v1", "ReplicaSet", "replicasets", true, asWorkload(fromReplicaSet)},
	{"apps/v1", "DaemonSet", "daemonsets", true, asWorkload(fromDaemonSet)},
	{"batch/v1", "Job", "jobs", true, asWorkload(fromJob)},
	{"v1", "ReplicationController", "replicationcontrollers", true, asWorkload(fromReplicationController)},
	{"argoproj.io/v1alpha1", "Rollout", "rollouts", true, asWorkload(fromRollout)},
	{"v1", "Pod", "pods", true, into(func(s *Snapshot) *[]*corev1.Pod { return &s.Pods })},
	{"autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true, into(func(s *Snapshot) *[]*autoscaler { return &s.autoscalers })},

	{"v1", "Node", "nodes", false, into(func(s *Snapshot) *[]*corev1.Node { return &s.Nodes })},
	{"v1", "Namespace", "namespaces", false, into(func(s *Snapshot) *[]*corev1.Namespace { return &s.namespaces })},
	{"v1", "LimitRange", "limitranges", true, into(func(s *Snapshot) *[]*corev1.LimitRange { return &s.limitRanges })},
	{"v1", "PersistentVolume", "persistentvolumes", false, into(func(s *Snapshot) *[]*corev1.PersistentVolume { return &s.volumes })},
	{"v1", "PersistentVolumeClaim", "persistentvolumeclaims", true, into(func(s *Snapshot) *[]*corev1.PersistentVolumeClaim { return &s.volumeClaims })},
	{"storage.k8s.io/v1", "StorageClass", "storageclasses", false, into(func(s *Snapshot) *[]*storagev1.StorageClass { return &s.storageClasses })},
	{"scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", false, into(func(s *Snapshot) *[]*schedulingv1.PriorityClass { return &s.priorityClasses })},
	{"node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false, into(func(s *Snapshot) *[]*nodev1.RuntimeClass { return &s.runtimeClasses })},
	{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true, into(func(s *Snapshot) *[]*policyv1.PodDisruptionBudget { return &s.DisruptionBudgets })},
}

// NotAWorkload is the reason given for kinds that neither run pods nor shape a plan.
const NotAWorkload = "plays no part in a plan"

const migrate = "convert it to karpenter.sh/v1 NodePool and karpenter.k8s.aws/v1 EC2NodeClass, as Karpenter's migration guide describes"

var kindName = regexp.MustCompile(`^[A-Za-z0-9]+$`)

func groupOf(apiVersion string) string {
	group, _, grouped := strings.Cut(apiVersion, "/")
	return lo.Ternary(grouped, group, "")
}

// kindOf returns nil for an unrelated object, and an error for one that was meant to be related.
func kindOf(o *manifest.Object) (*kind, error) {
	group := groupOf(o.APIVersion)
	karpenter := group == "karpenter.sh" || group == "karpenter.k8s.aws"
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == o.Kind })
	switch {
	case o.APIVersion == "":
		return nil, nil
	case i >= 0 && kinds[i].apiVersion == o.APIVersion:
		return &kinds[i], nil
	case i >= 0 && slices.Contains([]string{"autoscaling", "policy", "storage.k8s.io", "scheduling.k8s.io", "node.k8s.io"}, group) && group == groupOf(kinds[i].apiVersion):
		// Their versions agree on the fields that a plan reads.
		return &kinds[i], nil
	case karpenter && (strings.HasSuffix(o.APIVersion, "/v1beta1") || o.Kind == "Provisioner" || o.Kind == "AWSNodeTemplate"):
		return nil, o.Error("apiVersion", fmt.Sprintf("%q is a format that Karpenter no longer reads", o.APIVersion), migrate)
	case i >= 0 && (karpenter || !strings.Contains(group, ".") || group == groupOf(kinds[i].apiVersion)):
		return nil, o.Error("apiVersion", fmt.Sprintf("%q is not served for this kind", o.APIVersion), fmt.Sprintf("write %q", kinds[i].apiVersion))
	}
	siblings := lo.FilterMap(kinds, func(k kind, _ int) (string, bool) { return k.name, k.apiVersion == o.APIVersion })
	if meant, ok := manifest.Nearest(o.Kind, siblings); ok {
		return nil, o.Error("kind", fmt.Sprintf("there is no %q in %s", o.Kind, o.APIVersion), fmt.Sprintf("write %q", meant))
	}
	if len(siblings) > 0 && !kindName.MatchString(o.Kind) {
		return nil, o.Error("kind", fmt.Sprintf("%+q is not the name of a kind", o.Kind), "type it again in plain letters")
	}
	return nil, nil
}

// decoded is an object with its kind. Both are nil for an unrelated one.
type decoded struct {
	metav1.Object
	kind *kind
}

func decodeOne(ctx context.Context, o *manifest.Object, namespace string) (decoded, error) {
	k, err := kindOf(o)
	if k == nil {
		return decoded{}, err
	}
	object := k.zero()
	if err := o.Decode(object); err != nil {
		return decoded{}, err
	}
	if o.Name == "" {
		return decoded{}, o.Error("metadata.name", "it is missing", "name the object")
	}
	object.SetManagedFields(nil)
	object.SetNamespace(lo.Ternary(k.namespaced, cmp.Or(object.GetNamespace(), namespace, metav1.NamespaceDefault), ""))
	err = validateObject(ctx, o, object)
	if pool, ok := object.(*karpv1.NodePool); ok {
		defaultDelay(pool, o)
	}
	o.JSON = nil
	return decoded{object, k}, err
}

func decode(ctx context.Context, objects []manifest.Object, namespace string) (*Snapshot, error) {
	all, errs := make([]decoded, len(objects)), make([]error, len(objects))
	workqueue.ParallelizeUntil(ctx, runtime.GOMAXPROCS(0), len(objects), func(i int) { all[i], errs[i] = decodeOne(ctx, &objects[i], namespace) })
	if err := manifest.Join(append(errs, ctx.Err())); err != nil {
		return nil, err
	}
	last := make(map[reference]int, len(all))
	for i, d := range all {
		if d.kind == nil {
			continue
		}
		if d.GetName() == "" {
			// Each object with generateName is a new one.
			name := d.GetGenerateName()
			d.SetName(lo.Ternary(lo.HasKey(last, reference{d.GetNamespace(), d.kind.name, name}), fmt.Sprint(name, i), name))
		}
		last[reference{d.GetNamespace(), d.kind.name, d.GetName()}] = i
	}
	s := &Snapshot{origins: make(map[metav1.Object]*manifest.Object, len(last))}
	for i, d := range all {
		switch o := &objects[i]; {
		case d.kind == nil:
			s.remarks.skipUnrelated(o)
		case last[reference{d.GetNamespace(), d.kind.name, d.GetName()}] != i:
			s.remarks.skip(o.Kind, o.Name, "replaced by a later object of the same name")
		default:
			s.origins[d.Object] = o
			d.kind.keep(s, d.Object)
		}
	}
	return s, nil
}

func (r *remarks) skipUnrelated(o *manifest.Object) {
	group := groupOf(o.APIVersion)
	switch {
	case o.Kind == "" || o.APIVersion == "":
		r.skip("document", o.Source, "not a Kubernetes object")
	case o.Kind == "CronJob":
		r.skip(o.Kind, o.Name, "runs only at times")
	case o.Kind == "Kustomization":
		r.skip(o.Kind, o.Source, `not applied; pipe in "kustomize build" for its result`)
	case strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io"):
		r.skip(o.Kind, o.Name, "a custom resource, so any pods that its operator would create are not counted")
	default:
		r.skip(o.Kind, o.Name, NotAWorkload)
	}
}
