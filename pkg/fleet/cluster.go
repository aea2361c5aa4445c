// Package fleet decides what to do to a cluster: which NodeClaims to create
// ([Launch]), how to hold new nodes for their pods ([Steer]), which nodes to
// empty ([Consolidate]), where the pods of interrupted nodes go ([Evacuate]) and which pods to evict next ([Tend]).
//
// It touches no cluster, cloud or clock. A decision takes a [Cluster] and
// returns [Changes]; controllers gather the one and apply the other. All that
// must survive a restart is written on the objects themselves.
package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
)

// Cluster is a cluster at one moment. Decisions never change its objects.
type Cluster struct {
	Now time.Time
	// Pools are the NodePools that can launch now.
	Pools  []planner.Pool
	Claims []*karpv1.NodeClaim
	Nodes  []*corev1.Node
	// Bound holds the pods that have a node.
	Bound []*corev1.Pod
	// Pending holds the pods that wait for capacity, with those that stand for capacity buffers.
	Pending []*corev1.Pod
	// PendingDaemons holds the DaemonSet pods that are not yet bound.
	PendingDaemons []*corev1.Pod
	// Leaving holds the bound pods that are about to be evicted from a deleted node.
	Leaving []*corev1.Pod
	// Daemons holds one pod for each DaemonSet.
	Daemons    []*corev1.Pod
	Namespaces map[string]map[string]string
	// Storage is by pod, for those with volumes.
	Storage map[types.UID]Storage
	// AttachLimits is by node name and CSI driver.
	AttachLimits map[string]map[string]int

	IgnorePreferences, RelaxMinValues bool
	Settings                          Settings
	// Shortages is what EC2 has lately refused, and Interruptions what it has taken back. See [Remember].
	Shortages     shortage.State
	Interruptions cost.Interruptions
	Advice        cost.Advice
	// Churn is as the last search for moves found it. See [ChurnMeter].
	Churn Churn
	// Discovered adds to the commitments that the Settings declare.
	Discovered Discovered

	// The rest is needed only for moves. NodePools holds all of them, and Deployments those whose pods want a surge or are on a doomed node.
	NodePools         []*karpv1.NodePool
	DisruptionBudgets []*policyv1.PodDisruptionBudget
	Deployments       []*appsv1.Deployment
	// Prices holds the spot prices of the last hour. See [ObservePrices].
	Prices cost.History
	// LastSearch is the Recall of the last [Consolidation], if any.
	LastSearch Recall
}

// Storage is what a pod's volumes ask of its node. See [planner.Group].
type Storage struct {
	Topology []scheduling.Requirements
	Volumes  map[string]int
}

// member is a node, a NodeClaim, or both.
type member struct {
	claim *karpv1.NodeClaim
	node  *corev1.Node
	pods  []*corev1.Pod // bound and not finished
	// movable holds those of them that need another place if the node goes.
	movable []*corev1.Pod
	// promised holds the pending and leaving pods that the claim was bought for.
	promised []*corev1.Pod

	// notice is what EC2 has announced, and doomed is set if that leaves no choice but to go.
	notice notice.Notice
	doomed bool

	// record, move and targets are set for the source of a move, awaited for its targets, and receiving for those and its replacements.
	record             *record
	move               *move
	targets            map[*corev1.Pod]*member
	awaited, receiving bool
}

// view is a Cluster with its objects joined.
type view struct {
	*Cluster
	members []*member // those that can take pods now come first
	byClaim map[string]*member
	byNode  map[string]*member
	// unpromised holds the pending and leaving pods that no claim was bought for.
	unpromised []*corev1.Pod
	// pendingDaemons is by the name of the node that each is for.
	pendingDaemons map[string][]*corev1.Pod
	// admitted holds the outranking pods that this step has let onto a held node.
	admitted map[*corev1.Pod]bool
	// patience is how long to wait for a terminating pod's room rather than count it as taken.
	patience time.Duration
	// nodePools has the settings applied.
	nodePools map[string]*karpv1.NodePool
	moves     []*move

	// These fill in on first use.
	budgets       map[budgetKey]budget
	budgetsIn     map[string][]*podBudget
	instanceTypes map[string]map[string]*cloudprovider.InstanceType
	owned         map[types.UID]int
}

// join pairs the claims with their nodes, and no more.
func join(c *Cluster) *view {
	v := &view{Cluster: c, byClaim: map[string]*member{}, byNode: map[string]*member{}}
	byProviderID := map[string]*member{}
	for _, claim := range c.Claims {
		m := &member{claim: claim}
		v.members, v.byClaim[claim.Name], byProviderID[claim.Status.ProviderID] = append(v.members, m), m, m
	}
	delete(byProviderID, "")
	for _, node := range c.Nodes {
		m := byProviderID[node.Spec.ProviderID]
		if m == nil {
			m = &member{}
			v.members = append(v.members, m)
		}
		m.node, v.byNode[node.Name] = node, m
	}
	for _, m := range v.members {
		m.readNotice(c.Now)
	}
	return v
}

func newView(c *Cluster) *view {
	v := join(c)
	for _, pod := range c.Bound {
		if m := v.byNode[pod.Spec.NodeName]; m != nil && !podutils.IsTerminal(pod) {
			if m.doomed {
				pod = fallingBack(pod)
			}
			m.pods = append(m.pods, pod)
		}
	}
	for _, m := range v.members {
		slices.SortFunc(m.pods, comparePods)
		m.movable = slices.Clip(lo.Filter(m.pods, func(pod *corev1.Pod, _ int) bool { return needsPlace(pod) }))
	}
	slices.SortFunc(v.members, func(a, b *member) int {
		if a.initialized() != b.initialized() {
			return lo.Ternary(a.initialized(), -1, 1)
		}
		return cmp.Compare(a.name(), b.name())
	})
	v.pendingDaemons = lo.GroupBy(c.PendingDaemons, targetOf)
	v.nodePools = lo.SliceToMap(c.NodePools, func(np *karpv1.NodePool) (string, *karpv1.NodePool) { return np.Name, c.Settings.effective(np) })
	v.matchPromises()
	v.readMoves()
	return v
}

// targetOf reads the node that the DaemonSet controller wrote into a pod's affinity.
func targetOf(pod *corev1.Pod) string {
	required := lo.FromPtr(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
	return lo.FirstOrEmpty(lo.FirstOrEmpty(lo.FirstOrEmpty(required.NodeSelectorTerms).MatchFields).Values)
}

// condition returns one of the claim's conditions, or an empty one. The claim's own accessor would write to it.
func (m *member) condition(conditionType string) status.Condition {
	c, _ := lo.Find(m.claim.Status.Conditions, func(c status.Condition) bool { return c.Type == conditionType })
	return c
}

func (m *member) drifted() bool {
	return m.condition(karpv1.ConditionTypeDrifted).Status == metav1.ConditionTrue
}

// comparePods puts older pods first. Caches list them in no fixed order.
func comparePods(a, b *corev1.Pod) int {
	if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
		return order
	}
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return strings.Compare(a.Namespace, b.Namespace)
}

func (m *member) name() string {
	if m.node != nil {
		return m.node.Name
	}
	return m.claim.Name
}

func (m *member) registered() bool {
	return m.node != nil && (m.claim == nil || m.node.Labels[karpv1.NodeRegisteredLabelKey] == "true")
}

func (m *member) initialized() bool {
	return m.node != nil && (m.claim == nil || m.node.Labels[karpv1.NodeInitializedLabelKey] == "true")
}

func (m *member) deleted() bool {
	return (m.claim != nil && m.claim.DeletionTimestamp != nil) || (m.node != nil && m.node.DeletionTimestamp != nil)
}
