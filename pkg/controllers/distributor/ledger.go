package distributor

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

// promiseLife is how long an admitted pod may take to show up. One that a later check refused never does.
const promiseLife = 15 * time.Second

// ledger counts each workload's pods: those that the watch has shown, and those admitted that it has not yet.
type ledger struct {
	watches []toolscache.ResourceEventHandlerRegistration

	mu       sync.Mutex
	accounts map[types.UID]*account
	nodes    map[string]node
	// nodeGroupSpot holds the names of managed node groups' spot nodes.
	nodeGroupSpot map[string]bool
	// admitted is when the webhook last placed a pod.
	admitted time.Time
}

type node struct {
	side split.Side
	// protected is set if its pods must stay, or are leaving anyway.
	protected bool
}

// account is one workload's.
type account struct {
	namespace string
	owner     *metav1.OwnerReference
	pods      map[types.UID]*corev1.Pod
	// promises is by admission request.
	promises map[string]promise
	// short holds when each side was last found short.
	short map[split.Side]time.Time
}

type promise struct {
	split.Member
	at time.Time
}

func newLedger() *ledger {
	return &ledger{accounts: map[types.UID]*account{}, nodes: map[string]node{}, nodeGroupSpot: map[string]bool{}}
}

// watch also starts the caches that the webhook reads, so that no request waits for one.
func (l *ledger) watch(ctx context.Context, c cache.Cache) error {
	for _, kind := range []client.Object{&corev1.Node{}, &corev1.Pod{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &batchv1.Job{}, &karpv1.NodePool{}} {
		informer, err := c.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(o any) { l.replace(nil, o) },
			UpdateFunc: l.replace,
			DeleteFunc: func(o any) {
				if unknown, ok := o.(toolscache.DeletedFinalStateUnknown); ok {
					o = unknown.Obj
				}
				l.replace(o, nil)
			},
		})
		if err != nil {
			return err
		}
		l.watches = append(l.watches, registration)
	}
	return nil
}

func (l *ledger) synced() bool {
	return lo.EveryBy(l.watches, toolscache.ResourceEventHandlerRegistration.HasSynced)
}

func (l *ledger) replace(before, after any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch o := before.(type) {
	case *corev1.Node:
		delete(l.nodes, o.Name)
		delete(l.nodeGroupSpot, o.Name)
	case *corev1.Pod:
		if a := l.accounts[lo.FromPtr(metav1.GetControllerOfNoCopy(o)).UID]; a != nil {
			delete(a.pods, o.UID)
		}
	}
	switch o := after.(type) {
	case *corev1.Node:
		l.nodes[o.Name] = node{side: split.SideOf(o), protected: o.DeletionTimestamp != nil || o.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" ||
			lo.SomeBy(o.Spec.Taints, func(t corev1.Taint) bool { return t.Key == karpv1.DisruptedTaintKey || t.Key == v1alpha1.DrainingTaint })}
		if split.IsNodeGroupSpot(o) {
			l.nodeGroupSpot[o.Name] = true
		}
	case *corev1.Pod:
		if owner := split.OwnerOf(o); owner != nil {
			a := l.account(o.Namespace, owner)
			if delete(a.promises, o.Annotations[v1alpha1.Admission]); podutils.IsActive(o) {
				a.pods[o.UID] = o
			}
		}
	}
}

func (l *ledger) account(namespace string, owner *metav1.OwnerReference) *account {
	if l.accounts[owner.UID] == nil {
		l.accounts[owner.UID] = &account{
			namespace: namespace, owner: owner.DeepCopy(),
			pods: map[types.UID]*corev1.Pod{}, promises: map[string]promise{}, short: map[split.Side]time.Time{},
		}
	}
	return l.accounts[owner.UID]
}

func (l *ledger) members(a *account) []split.Member {
	members := make([]split.Member, 0, len(a.pods)+len(a.promises))
	for _, pod := range a.pods {
		members = append(members, split.MemberOf(pod, l.nodes[pod.Spec.NodeName].side))
	}
	for _, p := range a.promises {
		members = append(members, p.Member)
	}
	return members
}

// promise finds a new pod's place, and keeps it for the pod. If the workload seems full, the
// watches are behind its controller, or a promise was broken; then ok is false unless it insists.
func (l *ledger) promise(id string, pod *corev1.Pod, w split.Workload, insist bool, now time.Time) (at split.Member, short, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(pod.Namespace, metav1.GetControllerOfNoCopy(pod))
	if len(a.pods)+len(a.promises) >= w.Replicas {
		if !insist {
			return at, false, false
		}
		maps.DeleteFunc(a.promises, func(_ string, p promise) bool { return now.Sub(p.at) > time.Second })
	}
	w.Members = l.members(a)
	at = w.Next(pod)
	a.promises[id], l.admitted = promise{at, now}, now
	return at, now.Sub(a.short[at.Side]) < split.ShortFor, true
}

// entry is a copy of an account.
type entry struct {
	namespace string
	owner     *metav1.OwnerReference
	members   []split.Member
}

// read returns the accounts that have pods. It holds up admissions for one account at a time.
func (l *ledger) read() []entry {
	l.mu.Lock()
	owners := lo.Keys(l.accounts)
	l.mu.Unlock()
	return lo.FilterMap(owners, func(owner types.UID, _ int) (entry, bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		a := l.accounts[owner]
		if a == nil || len(a.pods) == 0 {
			return entry{}, false
		}
		return entry{a.namespace, a.owner, l.members(a)}, true
	})
}

// expire forgets old promises and shortages, and the workloads that have nothing else.
func (l *ledger) expire(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.accounts, func(_ types.UID, a *account) bool {
		maps.DeleteFunc(a.promises, func(_ string, p promise) bool { return now.Sub(p.at) > promiseLife })
		maps.DeleteFunc(a.short, func(_ split.Side, at time.Time) bool { return now.Sub(at) > split.ShortFor })
		return len(a.pods)+len(a.promises)+len(a.short) == 0
	})
}

// fallShort lets the successors of a pod go unpinned.
func (l *ledger) fallShort(pod *corev1.Pod, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.account(pod.Namespace, metav1.GetControllerOfNoCopy(pod)).short[split.Side(pod.Labels[v1alpha1.Capacity])] = now
}

func (l *ledger) protects(node string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.nodes[node].protected
}

func (l *ledger) hasNodeGroupSpot() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.nodeGroupSpot) > 0
}

func (l *ledger) lastAdmission() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.admitted
}
