package upstream

import (
	"context"
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// store answers the reads of Karpenter's scheduler from memory. It copies less
// than an informer cache does, so it adds nothing to Karpenter's solve time.
type store struct {
	client.Client // nil: the scheduler only calls Get and List
	in            planner.Input
	nodes         []*corev1.Node
	nodeIndex     map[string]int
	// podsOn and podsIn hold the bound pods by node and by namespace.
	podsOn, podsIn map[string][]*corev1.Pod
	namespaces     map[string]map[string]string
}

func newStore(in planner.Input) *store {
	s := &store{in: in, nodeIndex: map[string]int{}, podsOn: map[string][]*corev1.Pod{}, podsIn: map[string][]*corev1.Pod{}, namespaces: namespacesOf(in)}
	for i, node := range in.Nodes {
		s.nodeIndex[node.Name] = i
		s.nodes = append(s.nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: lo.Assign(
				map[string]string{corev1.LabelHostname: node.Name, karpv1.NodeInitializedLabelKey: "true"}, node.Labels)},
			Spec: corev1.NodeSpec{ProviderID: node.Name, Taints: node.Taints},
			// With nothing allocatable, a closed node takes no pod whatever it tolerates.
			Status: corev1.NodeStatus{Capacity: node.Capacity, Allocatable: lo.Ternary(node.Closed, nil, node.Allocatable)},
		})
		for j, group := range node.Pods {
			pods := podsOf(group, fmt.Sprintf("bound-%d-%d", i, j), node.Name)
			s.podsOn[node.Name] = append(s.podsOn[node.Name], pods...)
			s.podsIn[group.Pod.Namespace] = append(s.podsIn[group.Pod.Namespace], pods...)
		}
	}
	return s
}

// namespacesOf gives the labels of every namespace that is listed or has a pod.
func namespacesOf(in planner.Input) map[string]map[string]string {
	namespaces := map[string]map[string]string{}
	add := func(name string) {
		if namespaces[name] == nil {
			namespaces[name] = lo.Assign(in.Namespaces[name], map[string]string{corev1.LabelMetadataName: name})
		}
	}
	for name := range in.Namespaces {
		add(name)
	}
	for _, group := range in.Groups {
		add(group.Pod.Namespace)
	}
	for _, node := range in.Nodes {
		for _, group := range node.Pods {
			add(group.Pod.Namespace)
		}
	}
	return namespaces
}

func (s *store) fill(ctx context.Context, cluster *state.Cluster) error {
	for _, node := range s.nodes {
		if err := cluster.UpdateNode(ctx, node); err != nil {
			return err
		}
		for _, pod := range s.podsOn[node.Name] {
			if err := cluster.UpdatePod(ctx, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// podsOf expands a group into pods with distinct names. Their volumes are replaced
// by one PVC for each attachment, with the driver at the front of the PVC's name.
func podsOf(group planner.Group, prefix, nodeName string) []*corev1.Pod {
	template := group.Pod.DeepCopy()
	template.Spec.NodeName, template.Spec.Volumes, template.DeletionTimestamp = nodeName, nil, nil
	template.Status.Phase = lo.Ternary(nodeName == "", corev1.PodPending, corev1.PodRunning)
	if isDaemon(group) {
		template.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet"}}
	}
	return lo.Times(max(group.Count, 0), func(i int) *corev1.Pod {
		pod := *template
		pod.Name = fmt.Sprintf("%s-%07d", prefix, i)
		pod.UID = types.UID(pod.Name)
		for driver, count := range group.Volumes {
			for n := range count {
				claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: fmt.Sprintf("%s %s-%d", driver, pod.Name, n)}
				pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
			}
		}
		return &pod
	})
}

func isDaemon(group planner.Group) bool {
	return strings.Contains(group.Workload, "/DaemonSet/") ||
		lo.ContainsBy(group.Pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "DaemonSet" })
}

func (s *store) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	switch into := into.(type) {
	case *corev1.Node:
		*into = *s.nodes[s.nodeIndex[key.Name]]
	case *storagev1.CSINode:
		for driver, limit := range s.in.Nodes[s.nodeIndex[key.Name]].AttachLimits {
			into.Spec.Drivers = append(into.Spec.Drivers, storagev1.CSINodeDriver{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(limit))}})
		}
	case *corev1.PersistentVolumeClaim:
		driver, _, _ := strings.Cut(key.Name, " ")
		into.Namespace, into.Name, into.Spec.StorageClassName = key.Namespace, key.Name, &driver
	case *storagev1.StorageClass:
		into.Provisioner = key.Name
	default:
		return fmt.Errorf("no %T is kept offline", into)
	}
	return nil
}

func (s *store) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	query := (&client.ListOptions{LabelSelector: labels.Everything()}).ApplyOptions(opts)
	switch into := into.(type) {
	case *corev1.PodList:
		pods := s.podsIn[query.Namespace]
		if query.FieldSelector != nil {
			name, _ := query.FieldSelector.RequiresExactMatch("spec.nodeName")
			pods = s.podsOn[name]
		}
		into.Items = nil
		for _, pod := range pods {
			if query.LabelSelector.Matches(labels.Set(pod.Labels)) {
				into.Items = append(into.Items, *pod)
			}
		}
	case *corev1.NamespaceList:
		for name, set := range s.namespaces {
			if query.LabelSelector.Matches(labels.Set(set)) {
				into.Items = append(into.Items, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: set}})
			}
		}
	default:
		return fmt.Errorf("no %T is kept offline", into)
	}
	return nil
}
