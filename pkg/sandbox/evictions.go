package sandbox

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// Evictions counts the pods that the eviction API has removed, those of
// DaemonSets aside. Refused requests and plain deletions do not count.
func (s *Sandbox) Evictions() int {
	s.evictions.mu.Lock()
	defer s.evictions.mu.Unlock()
	return s.evictions.pods.Len()
}

type evictions struct {
	mu   sync.Mutex
	pods sets.Set[types.UID]
}

func (e *evictions) watch(ctx context.Context, c cache.Cache) error {
	e.pods = sets.New[types.UID]()
	informer, err := c.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		UpdateFunc: func(_, o any) { e.note(o.(*corev1.Pod)) },
	})
	return err
}

func (e *evictions) note(pod *corev1.Pod) {
	if !podutil.IsOwnedByDaemonSet(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == "EvictionByEvictionAPI"
	}) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.pods.Insert(pod.UID)
	}
}
