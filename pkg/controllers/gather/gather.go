// Package gather reads a fleet.Cluster from the manager's caches.
//
// The objects in it are the caches' own, not copies, so nothing may change them.
package gather

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpcloudprovider "sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/utils/daemonset"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"
	nodeclaimutils "sigs.k8s.io/karpenter/pkg/utils/nodeclaim"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/cloudprovider"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Source is where a cluster is read from.
type Source struct {
	// Client reads from caches, and Live from the API server.
	Client   client.Client
	Live     client.Reader
	Clock    clock.Clock
	Recorder events.Recorder
	Provider *cloudprovider.CloudProvider
	// State and Provisioner are Karpenter's.
	State       *state.Cluster
	Provisioner *provisioning.Provisioner

	config      lastConfig
	memory      memory
	commitments atomic.Pointer[Commitments]
	meter       fleet.ChurnMeter
	churn       atomic.Pointer[fleet.Churn]
}

// Nodes reads the nodes, the NodeClaims and the settings.
func (s *Source) Nodes(ctx context.Context) (*fleet.Cluster, error) {
	claims, err := nodeclaimutils.ListManaged(ctx, s.Client, s.Provider, client.UnsafeDisableDeepCopy)
	var nodes corev1.NodeList
	if err := errors.Join(err, s.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy)); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	settings, config := options.FromContext(ctx), s.Config(ctx)
	return &fleet.Cluster{
		Now: s.Clock.Now(), Claims: claims, Nodes: lo.ToSlicePtr(nodes.Items), Settings: config.Settings, Discovered: s.discovered(config),
		Churn:             lo.FromPtr(s.churn.Load()),
		IgnorePreferences: settings.PreferencePolicy == options.PreferencePolicyIgnore,
		RelaxMinValues:    settings.MinValuesPolicy == options.MinValuesPolicyBestEffort,
	}, nil
}

// Held adds what fleet.Steer needs: the pods that wait, those on held nodes, and the DaemonSets.
func (s *Source) Held(ctx context.Context, c *fleet.Cluster) error {
	on := func(node string) ([]*corev1.Pod, error) {
		var pods corev1.PodList
		err := s.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}, client.UnsafeDisableDeepCopy)
		return lo.ToSlicePtr(pods.Items), err
	}
	unbound, err := on("")
	if err != nil {
		return fmt.Errorf("listing pending pods: %w", err)
	}
	for _, node := range c.Nodes {
		if fleet.IsHeld(node) {
			pods, err := on(node.Name)
			if err != nil {
				return fmt.Errorf("listing the pods on %s: %w", node.Name, err)
			}
			c.Bound = append(c.Bound, pods...)
		}
	}
	c.PendingDaemons = stillUnbound(lo.Filter(unbound, func(pod *corev1.Pod, _ int) bool { return podutils.IsOwnedByDaemonSet(pod) }), c.Bound)
	c.Pending = stillUnbound(withUntried(lo.Filter(unbound, func(pod *corev1.Pod, _ int) bool { return podutils.IsProvisionable(pod) }), unbound), c.Bound)
	return s.daemons(ctx, c)
}

// Waiting adds the pods that need a place.
func (s *Source) Waiting(ctx context.Context, c *fleet.Cluster) (err error) {
	if c.Pending, err = s.Provisioner.GetPendingPods(ctx); err != nil {
		return err
	}
	going := map[string]bool{}
	for _, claim := range c.Claims {
		going[claim.Status.NodeName] = claim.DeletionTimestamp != nil
	}
	nodes := lo.Filter(c.Nodes, func(node *corev1.Node, _ int) bool { return node.DeletionTimestamp != nil || going[node.Name] })
	if len(nodes) > 0 {
		c.Leaving, err = nodeutils.GetCurrentlyReschedulablePods(ctx, s.Client, s.Clock, s.Recorder, nodes...)
	}
	return err
}

// Rest adds all else that planning needs. Call it after [Source.Waiting], so
// that a pod that is bound in between is counted once, on its node.
func (s *Source) Rest(ctx context.Context, c *fleet.Cluster) error {
	if err := s.pods(ctx, c); err != nil {
		return err
	}
	return s.Pools(ctx, c)
}

// ForMoves adds all that fleet.Tend needs and, with pools, all that fleet.Consolidate does.
func (s *Source) ForMoves(ctx context.Context, c *fleet.Cluster, pools bool) (err error) {
	var budgets policyv1.PodDisruptionBudgetList
	c.NodePools, err = nodepoolutils.ListManaged(ctx, s.Client, s.Provider)
	if err := errors.Join(err, s.Waiting(ctx, c), s.pods(ctx, c), s.Client.List(ctx, &budgets, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	c.DisruptionBudgets = lo.ToSlicePtr(budgets.Items)
	// The first list waits for a new cache, which a replacement must not.
	if !pools && fleet.Doomed(c) || slices.ContainsFunc(c.Bound, func(pod *corev1.Pod) bool { return fleet.WantsSurge(pod, c.Settings) }) {
		var deployments appsv1.DeploymentList
		if err := s.Client.List(ctx, &deployments, client.UnsafeDisableDeepCopy); err != nil {
			return fmt.Errorf("listing Deployments: %w", err)
		}
		c.Deployments = lo.ToSlicePtr(deployments.Items)
	}
	if pools {
		s.pools(ctx, c, c.NodePools)
	}
	return nil
}

// MeasureChurn observes a cluster from [Source.ForMoves], for it and for those read later. Only one loop may call it.
func (s *Source) MeasureChurn(c *fleet.Cluster) {
	c.Churn = s.meter.Observe(c)
	s.churn.Store(new(c.Churn))
}

func (s *Source) pods(ctx context.Context, c *fleet.Cluster) error {
	var pods corev1.PodList
	var namespaces corev1.NamespaceList
	if err := errors.Join(s.Client.List(ctx, &pods, client.UnsafeDisableDeepCopy), s.Client.List(ctx, &namespaces, client.UnsafeDisableDeepCopy)); err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	c.Bound = lo.Filter(lo.ToSlicePtr(pods.Items), func(pod *corev1.Pod, _ int) bool { return podutils.IsScheduled(pod) })
	c.Pending = stillUnbound(withUntried(c.Pending, lo.ToSlicePtr(pods.Items)), c.Bound)
	c.Namespaces = lo.SliceToMap(namespaces.Items, func(ns corev1.Namespace) (string, map[string]string) { return ns.Name, ns.Labels })
	if err := s.storage(ctx, c); err != nil {
		return err
	}
	return s.daemons(ctx, c)
}

// withUntried adds the pods that the scheduler has not yet come to, if it has found no node
// for one of their class. They will fare no better, and a whole rollout packs tighter than its pieces.
func withUntried(pending, all []*corev1.Pod) []*corev1.Pod {
	untried := lo.Filter(all, func(pod *corev1.Pod, _ int) bool {
		return !podutils.IsScheduled(pod) && len(pod.Status.Conditions) == 0 && len(pod.Spec.SchedulingGates) == 0
	})
	if len(untried) == 0 {
		return pending
	}
	refused := lo.Keyify(lo.Map(pending, func(pod *corev1.Pod, _ int) string { return planner.ClassOf(pod) }))
	return append(pending, lo.Filter(untried, func(pod *corev1.Pod, _ int) bool { return lo.HasKey(refused, planner.ClassOf(pod)) })...)
}

func stillUnbound(pending, bound []*corev1.Pod) []*corev1.Pod {
	if len(pending) == 0 {
		return nil
	}
	isBound := lo.SliceToMap(bound, func(pod *corev1.Pod) (types.UID, bool) { return pod.UID, true })
	return slices.DeleteFunc(pending, func(pod *corev1.Pod) bool { return isBound[pod.UID] || podutils.IsTerminating(pod) })
}

// daemons prefers a DaemonSet's live pod, which has what webhooks and LimitRanges add.
func (s *Source) daemons(ctx context.Context, c *fleet.Cluster) error {
	var sets appsv1.DaemonSetList
	if err := s.Client.List(ctx, &sets); err != nil {
		return fmt.Errorf("listing DaemonSets: %w", err)
	}
	for i := range sets.Items {
		set := &sets.Items[i]
		pod := s.State.GetDaemonSetPod(set)
		if pod == nil {
			pod = daemonset.PodForDaemonSet(set)
		}
		pod.Spec.Affinity = set.Spec.Template.Spec.Affinity // a live pod's names its own node
		c.Daemons = append(c.Daemons, pod)
	}
	return nil
}

func (s *Source) pools(ctx context.Context, c *fleet.Cluster, nodePools []*karpv1.NodePool) {
	for _, np := range nodePools {
		if nodepoolutils.IsStatic(np) || np.DeletionTimestamp != nil || !np.StatusConditions().IsTrue(status.ConditionReady) {
			continue
		}
		switch pool, err := s.Provider.Pool(ctx, np, len(c.Storage) > 0); {
		case err == nil:
			c.Pools = append(c.Pools, pool)
		case !karpcloudprovider.IsUnevaluatedNodePoolError(err):
			log.FromContext(ctx).Error(err, "planning without a NodePool", "NodePool", np.Name)
		}
	}
	if c.Settings.ReturnAfter > 0 {
		s.Provider.Shortages.Hasten(c.Settings.ReturnAfter, c.Now)
	}
	c.Shortages, c.Interruptions = s.Provider.Shortages.At(c.Now), s.interruptions(ctx)
	c.Advice, _ = s.Provider.Advisor.Advice() // the config's conditions report what is missing
}
