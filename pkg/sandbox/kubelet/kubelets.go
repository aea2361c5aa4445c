// Package kubelet stands in for the kubelets of a cluster, and for the cloud
// controller that removes the Node of a terminated instance. No container runs.
//
// All nodes share one pod watch and one work queue. Begin at [Start].
package kubelet

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

const (
	leaseInterval = 30 * time.Second
	podWorkers    = 8
)

// Options configure every kubelet.
type Options struct {
	Client client.Client
	// Cache supplies the pod watch.
	Cache cache.Cache
	Log   *slog.Logger
	// PodStartTime runs from a pod's binding until it is ready. PodStopTime runs
	// from its deletion until it is gone, unless its grace period is shorter.
	PodStartTime, PodStopTime time.Duration
	// Agent, if set, is started on each instance once its node has registered. Its context ends with the instance.
	Agent func(context.Context, fakeaws.Instance)
	// Runtime runs the few pods whose programs are at hand.
	Runtime Runtime
}

// Runtime is asked again and again, and must not block for long.
type Runtime interface {
	// Start returns Pending until the pod is ready or has ended, and then any last words.
	Start(context.Context, *corev1.Pod) (corev1.PodPhase, string, error)
	// Stop reports whether the pod's program is gone.
	Stop(types.UID) bool
}

// Kubelets are all the kubelets of one cluster.
type Kubelets struct {
	Options
	queue workqueue.TypedRateLimitingInterface[types.NamespacedName]

	mu          sync.Mutex
	nodes       map[string]corev1.ResourceList // the devices of each running node
	lost        sets.Set[string]               // the nodes whose instance has ended
	due         map[podStep]time.Time
	allocatable map[string]corev1.ResourceList // by instance type
}

// Start runs pods on the nodes that are later added, until the context ends.
func Start(ctx context.Context, opts Options) (*Kubelets, error) {
	k := &Kubelets{
		Options:     opts,
		queue:       workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[types.NamespacedName]()),
		nodes:       map[string]corev1.ResourceList{},
		lost:        sets.New[string](),
		due:         map[podStep]time.Time{},
		allocatable: map[string]corev1.ResourceList{},
	}
	context.AfterFunc(ctx, k.queue.ShutDown)
	if err := k.watchPods(ctx); err != nil {
		return nil, fmt.Errorf("watching pods: %w", err)
	}
	for range podWorkers {
		go k.work(ctx)
	}
	return k, nil
}

// SetAllocatable makes later nodes of a type report these amounts. Their
// capacity moves by as much, as it would on a machine that is smaller than listed.
func (k *Kubelets) SetAllocatable(instanceType string, amounts corev1.ResourceList) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.allocatable[instanceType] = amounts.DeepCopy()
}

// Boot is an instance's whole life. It returns when the instance or the context ends.
func (k *Kubelets) Boot(ctx context.Context, i fakeaws.Instance) {
	if i.NeverRegisters {
		return
	}
	select {
	case <-time.After(i.BootTime):
	case <-i.Terminated:
		return
	case <-ctx.Done():
		return
	}
	node, devices, err := NodeOf(ctx, i)
	if err == nil {
		k.resize(node, i.InstanceType)
		err = k.register(ctx, node, devices)
	}
	if err == nil {
		running, stop := context.WithCancel(ctx)
		if k.Agent != nil {
			go k.Agent(running, i)
		}
		k.keepLease(ctx, node, i.Terminated)
		stop()
		err = k.remove(ctx, node.Name)
	}
	if err != nil && ctx.Err() == nil {
		k.Log.Error("kubelet failed", "instance", i.ID, "error", err)
	}
}

// Join registers a node that has no instance, and runs it until the context ends.
func (k *Kubelets) Join(ctx context.Context, node *corev1.Node) error {
	if err := k.register(ctx, node, nil); err != nil {
		return err
	}
	go k.keepLease(ctx, node.DeepCopy(), nil)
	return nil
}

func (k *Kubelets) resize(node *corev1.Node, instanceType string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, amount := range k.allocatable[instanceType] {
		capacity := node.Status.Capacity[name].DeepCopy()
		capacity.Sub(node.Status.Allocatable[name])
		capacity.Add(amount)
		node.Status.Capacity[name], node.Status.Allocatable[name] = capacity, amount.DeepCopy()
	}
}

func (k *Kubelets) register(ctx context.Context, node *corev1.Node, devices corev1.ResourceList) error {
	node.Status.Conditions = conditions(corev1.ConditionTrue, "KubeletReady")
	// Known first, so that no pod can be bound to a node that we would ignore.
	k.mu.Lock()
	k.nodes[node.Name] = devices
	k.lost.Delete(node.Name)
	k.mu.Unlock()
	if err := k.Client.Create(ctx, node); err != nil {
		return fmt.Errorf("registering node %s: %w", node.Name, err)
	}
	return k.enqueuePodsOf(ctx, node.Name)
}

func (k *Kubelets) keepLease(ctx context.Context, node *corev1.Node, stop <-chan struct{}) {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, Namespace: corev1.NamespaceNodeLease,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(4 * leaseInterval.Seconds()))},
	}
	for {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		// A lease is the one object that an update creates. The next round tries again.
		if err := k.Client.Update(ctx, lease); err != nil && ctx.Err() == nil {
			k.Log.Warn("lease not renewed", "node", node.Name, "error", err)
			_ = k.Client.Get(ctx, client.ObjectKeyFromObject(lease), lease)
		}
		select {
		case <-time.After(wait.Jitter(leaseInterval, 0.1)):
		case <-stop:
			return
		case <-ctx.Done():
			return
		}
	}
}

// remove leaves the node's pods, no longer ready, to the garbage collector, as a machine that vanishes does.
func (k *Kubelets) remove(ctx context.Context, name string) error {
	k.mu.Lock()
	delete(k.nodes, name)
	k.lost.Insert(name)
	k.mu.Unlock()
	if err := k.enqueuePodsOf(ctx, name); err != nil {
		return err
	}
	if err := k.changeNode(ctx, name, func(node *corev1.Node) error {
		node.Status.Conditions = conditions(corev1.ConditionUnknown, "NodeStatusUnknown")
		return k.Client.Status().Update(ctx, node)
	}); err != nil {
		return err
	}
	return client.IgnoreNotFound(k.Client.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

func (k *Kubelets) changeNode(ctx context.Context, name string, write func(*corev1.Node) error) error {
	backoff := wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Jitter: 1}
	return client.IgnoreNotFound(retry.RetryOnConflict(backoff, func() error {
		node := &corev1.Node{}
		if err := k.Client.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
			return err
		}
		return write(node)
	}))
}

func conditions(ready corev1.ConditionStatus, reason string) []corev1.NodeCondition {
	now := metav1.Now()
	all := []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, Reason: reason, LastHeartbeatTime: now, LastTransitionTime: now}}
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		all = append(all, corev1.NodeCondition{Type: pressure, Status: corev1.ConditionFalse, LastHeartbeatTime: now, LastTransitionTime: now})
	}
	return all
}
