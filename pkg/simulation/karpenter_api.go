package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// api is the simulated cluster as Karpenter's client sees it. It has only the calls that the controllers make.
type api struct {
	client.Client
	mu sync.Mutex
	s  *Simulation
}

func (a *api) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := lo.FromPtr(a.s.node(key.Name))
	switch into := into.(type) {
	case *corev1.Node:
		if n.Object != nil {
			*into = *n.Object
			into.Spec.Taints = slices.Clone(into.Spec.Taints)
			return nil
		}
	case *karpv1.NodeClaim:
		if n.Claim != nil {
			*into = *n.Claim
			into.Status.Conditions = slices.Clone(into.Status.Conditions)
			return nil
		}
	case *karpv1.NodePool:
		if pool := a.s.market.pool(key.Name).NodePool; pool != nil {
			*into = ready(pool)
			return nil
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{Resource: fmt.Sprintf("%T", into)}, key.Name)
}

func ready(pool *karpv1.NodePool) karpv1.NodePool {
	copied := pool.DeepCopy()
	copied.Status.Conditions = []status.Condition{{Type: status.ConditionReady, Status: metav1.ConditionTrue}}
	for _, name := range []string{karpv1.ConditionTypeValidationSucceeded, karpv1.ConditionTypeNodeClassReady} {
		copied.Status.Conditions = append(copied.Status.Conditions, status.Condition{Type: name, Status: metav1.ConditionTrue})
	}
	return *copied
}

func (a *api) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, query := a.s, (&client.ListOptions{LabelSelector: labels.Everything()}).ApplyOptions(opts)
	switch into := into.(type) {
	case *corev1.PodList:
		into.Items = lo.Map(a.pods(query), func(p *pod, _ int) corev1.Pod {
			// Karpenter adds to the selectors of the pods that it schedules.
			if slices.ContainsFunc(p.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return len(c.MatchLabelKeys) > 0 }) {
				return *p.DeepCopy()
			}
			return *p.Pod
		})
	case *corev1.NodeList:
		into.Items = lo.FromSlicePtr(s.bare().Nodes)
	case *karpv1.NodeClaimList:
		into.Items = lo.FromSlicePtr(s.bare().Claims)
	case *karpv1.NodePoolList:
		for _, pool := range s.market.pools {
			into.Items = append(into.Items, ready(pool.NodePool))
		}
	case *appsv1.DaemonSetList:
		for _, t := range s.bare().Daemons {
			into.Items = append(into.Items, appsv1.DaemonSet{ObjectMeta: t.ObjectMeta, Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: t.ObjectMeta, Spec: *t.Spec.DeepCopy()}}})
		}
	case *policyv1.PodDisruptionBudgetList:
		for _, pdb := range s.budgets {
			s.updateStatus(pdb)
			into.Items = append(into.Items, *pdb)
		}
	case *corev1.NamespaceList:
		for name, set := range s.namespaces {
			if query.LabelSelector.Matches(labels.Set(set)) {
				into.Items = append(into.Items, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: set}})
			}
		}
	default:
		return fmt.Errorf("the simulation has no %T", into)
	}
	return nil
}

// pods answers a query by node, or else by labels.
func (a *api) pods(query *client.ListOptions) []*pod {
	if query.FieldSelector != nil {
		if name, _ := query.FieldSelector.RequiresExactMatch("spec.nodeName"); name != "" {
			return lo.FromPtr(a.s.node(name)).pods
		}
		return a.s.queue
	}
	return lo.FlatMap(a.s.workloads, func(w *Workload, _ int) []*pod {
		return lo.Ternary(lo.CoalesceOrEmpty(query.Namespace, w.template.Namespace) == w.template.Namespace && query.LabelSelector.Matches(labels.Set(w.template.Labels)), w.pods, nil)
	})
}

func (a *api) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	object.SetName(a.s.request(object.(*karpv1.NodeClaim).DeepCopy()).Name)
	return nil
}

func (a *api) Delete(_ context.Context, claim client.Object, _ ...client.DeleteOption) error {
	return a.change(claim, a.s.deleteClaim)
}

func (a *api) Patch(_ context.Context, node client.Object, _ client.Patch, _ ...client.PatchOption) error {
	return a.change(node, func(n *Node) { n.Object.Spec.Taints = node.(*corev1.Node).Spec.Taints })
}

func (a *api) Status() client.SubResourceWriter { return claimStatus{api: a} }

type claimStatus struct {
	client.SubResourceWriter
	api *api
}

func (c claimStatus) Patch(_ context.Context, claim client.Object, _ client.Patch, _ ...client.SubResourcePatchOption) error {
	return c.api.change(claim, func(n *Node) { n.Claim.Status.Conditions = claim.(*karpv1.NodeClaim).Status.Conditions })
}

func (a *api) change(object client.Object, do func(*Node)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := a.s.node(object.GetName())
	if n == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, object.GetName())
	}
	a.s.Writes++
	do(n)
	a.s.stir()
	return nil
}
