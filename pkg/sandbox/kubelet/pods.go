package kubelet

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// RemovesTaint is a pod annotation that names a taint key. When the pod starts,
// that taint leaves its node, the way a network agent lifts a startup taint.
const RemovesTaint = "sandbox.cluster-orch.io/removes-taint"

const (
	byNode      = "spec.nodeName"
	runtimePoll = 200 * time.Millisecond
)

// podStep is the start or the stop of one pod.
type podStep struct {
	pod      types.UID
	stopping bool
}

func (k *Kubelets) watchPods(ctx context.Context) error {
	if err := k.Cache.IndexField(ctx, &corev1.Pod{}, byNode, func(o client.Object) []string {
		return []string{o.(*corev1.Pod).Spec.NodeName}
	}); err != nil {
		return err
	}
	informer, err := k.Cache.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { k.enqueue(o.(*corev1.Pod)) },
		UpdateFunc: func(_, o any) { k.enqueue(o.(*corev1.Pod)) },
		DeleteFunc: func(o any) {
			if pod, ok := o.(*corev1.Pod); ok {
				k.Runtime.Stop(pod.UID)
				k.mu.Lock()
				defer k.mu.Unlock()
				delete(k.due, podStep{pod.UID, false})
				delete(k.due, podStep{pod.UID, true})
			}
		},
	})
	return err
}

func (k *Kubelets) enqueue(pod *corev1.Pod) {
	if pod.Spec.NodeName != "" && (pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil) {
		k.queue.Add(client.ObjectKeyFromObject(pod))
	}
}

func (k *Kubelets) enqueuePodsOf(ctx context.Context, node string) error {
	var pods corev1.PodList
	err := k.Cache.List(ctx, &pods, client.MatchingFields{byNode: node})
	for i := range pods.Items {
		k.queue.Add(client.ObjectKeyFromObject(&pods.Items[i]))
	}
	return err
}

func (k *Kubelets) work(ctx context.Context) {
	for {
		key, shutDown := k.queue.Get()
		if shutDown {
			return
		}
		if err := client.IgnoreNotFound(k.sync(ctx, key)); err == nil || ctx.Err() != nil {
			k.queue.Forget(key)
		} else {
			if !apierrors.IsConflict(err) {
				k.Log.Warn("pod not synced", "pod", key, "error", err)
			}
			k.queue.AddRateLimited(key)
		}
		k.queue.Done(key)
	}
}

func (k *Kubelets) sync(ctx context.Context, key types.NamespacedName) error {
	pod := &corev1.Pod{}
	if err := k.Cache.Get(ctx, key, pod); err != nil {
		return err
	}
	k.mu.Lock()
	devices, running := k.nodes[pod.Spec.NodeName]
	lost := k.lost.Has(pod.Spec.NodeName)
	k.mu.Unlock()
	switch {
	case lost && IsReady(pod):
		markNotReady(pod)
		return k.Client.Status().Update(ctx, pod)
	case !running:
	case pod.DeletionTimestamp != nil && !k.Runtime.Stop(pod.UID):
		k.queue.AddAfter(key, runtimePoll)
	case pod.DeletionTimestamp != nil:
		grace := time.Duration(lo.FromPtr(pod.DeletionGracePeriodSeconds)) * time.Second
		if k.isDue(pod, min(k.PodStopTime, grace)) {
			return k.Client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		}
	case pod.Status.Phase == corev1.PodPending && k.isDue(pod, k.PodStartTime):
		phase, message, err := k.Runtime.Start(ctx, pod)
		if err != nil || phase == corev1.PodPending {
			k.queue.AddAfter(key, lo.Ternary(err == nil, runtimePoll, time.Minute))
			return err
		}
		if err := k.actOnNode(ctx, pod, devices); err != nil {
			return err
		}
		if markRunning(pod); phase != corev1.PodRunning {
			markEnded(pod, phase, message)
		}
		return k.Client.Status().Update(ctx, pod)
	}
	return nil
}

// isDue says whether the pod's present step has taken its time, and otherwise
// brings the pod back when it has.
func (k *Kubelets) isDue(pod *corev1.Pod, takes time.Duration) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	step := podStep{pod.UID, pod.DeletionTimestamp != nil}
	if _, ok := k.due[step]; !ok {
		k.due[step] = time.Now().Add(takes)
	}
	left := time.Until(k.due[step])
	if left > 0 {
		k.queue.AddAfter(client.ObjectKeyFromObject(pod), left)
	}
	return left <= 0
}

// actOnNode does to the node what the pod's containers would.
func (k *Kubelets) actOnNode(ctx context.Context, pod *corev1.Pod, devices corev1.ResourceList) error {
	if len(devices) > 0 && isDevicePlugin(pod) {
		if err := k.changeNode(ctx, pod.Spec.NodeName, func(node *corev1.Node) error {
			maps.Copy(node.Status.Capacity, devices.DeepCopy())
			maps.Copy(node.Status.Allocatable, devices.DeepCopy())
			return k.Client.Status().Update(ctx, node)
		}); err != nil {
			return err
		}
	}
	key, ok := pod.Annotations[RemovesTaint]
	if !ok {
		return nil
	}
	return k.changeNode(ctx, pod.Spec.NodeName, func(node *corev1.Node) error {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
		return k.Client.Update(ctx, node)
	})
}

func isDevicePlugin(pod *corev1.Pod) bool {
	const mark = "device-plugin"
	return podutil.IsOwnedByDaemonSet(pod) && (strings.Contains(pod.Name, mark) ||
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, mark) }))
}

// IsReady reads a pod's Ready condition.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func markNotReady(pod *corev1.Pod) {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.PodReady {
			c.Status, c.LastTransitionTime = corev1.ConditionFalse, metav1.Now()
		}
	}
}

func markRunning(pod *corev1.Pod) {
	now := metav1.Now()
	pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, &now
	for _, kind := range []corev1.PodConditionType{corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	pod.Status.ContainerStatuses = lo.Map(pod.Spec.Containers, func(c corev1.Container, _ int) corev1.ContainerStatus {
		return corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		}
	})
}

func markEnded(pod *corev1.Pod, phase corev1.PodPhase, message string) {
	markNotReady(pod)
	status := &pod.Status.ContainerStatuses[0]
	pod.Status.Phase, status.Ready, status.Started = phase, false, new(false)
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: lo.Ternary[int32](phase == corev1.PodFailed, 1, 0), Message: message}}
}
