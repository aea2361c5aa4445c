package collector

import (
	"context"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// podWatch keeps a name, a node and a shared class for each pod, in place of some ten kilobytes.
type podWatch struct {
	store toolscache.Store

	mu      sync.Mutex
	classes map[string]*telemetry.Class
}

// leanPod has metadata only to be stored.
type leanPod struct {
	metav1.PartialObjectMetadata
	pod   telemetry.Pod
	class string
}

func watchPods(ctx context.Context, config *rest.Config) (*podWatch, error) {
	config = rest.CopyConfig(config)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	w := &podWatch{classes: map[string]*telemetry.Class{}}
	source := toolscache.NewListWatchFromClient(core.RESTClient(), "pods", metav1.NamespaceAll, fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed"))
	// An API server that cannot stream the first list would send every pod at once, unless it is asked for the newest version.
	whole := source.ListWithContextFunc
	source.ListWithContextFunc = func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		page, err := whole(ctx, metav1.ListOptions{Limit: 500, Continue: o.Continue})
		if err != nil {
			return nil, err
		}
		pods := page.(*corev1.PodList)
		return &metainternalversion.List{ListMeta: pods.ListMeta, Items: lo.Map(lo.ToSlicePtr(pods.Items), func(pod *corev1.Pod, _ int) runtime.Object { return w.leanOf(pod) })}, nil
	}
	informer := toolscache.NewSharedInformer(source, &corev1.Pod{}, 0)
	if err := informer.SetTransform(w.lean); err != nil {
		return nil, err
	}
	w.store = informer.GetStore()
	go informer.RunWithContext(ctx)
	toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return w, context.Cause(ctx)
}

func (w *podWatch) lean(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		return w.leanOf(pod), nil
	}
	return object, nil
}

func (w *podWatch) leanOf(pod *corev1.Pod) *leanPod {
	key := planner.ClassOf(pod) + pod.GenerateName
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.classes[key] == nil {
		w.classes[key] = telemetry.ClassOf(pod)
	}
	return &leanPod{
		metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}},
		telemetry.Pod{Class: w.classes[key], Name: pod.Name, Node: pod.Spec.NodeName}, key,
	}
}

// list also forgets the classes that no pod has any more.
func (w *podWatch) list() (pods []telemetry.Pod) {
	used := map[string]*telemetry.Class{}
	for _, object := range w.store.List() {
		if lean, ok := object.(*leanPod); ok {
			pods, used[lean.class] = append(pods, lean.pod), lean.pod.Class
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.classes = used
	return pods
}
