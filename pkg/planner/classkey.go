package planner

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// ClassOf names the pods that can take one another's place on a node: those of
// one owner, with equal requests and constraints. The name is stable across restarts.
func ClassOf(pod *corev1.Pod) string {
	var k keyer
	k.key(&Group{Pod: pod})
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		k.text(string(owner.UID))
	} else {
		k.pairs(pod.Labels)
	}
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			k.text(v.PersistentVolumeClaim.ClaimName)
		}
	}
	hash := fnv.New64a()
	hash.Write(k.buffer)
	return strconv.FormatUint(hash.Sum64(), 36)
}

// keyer writes out everything about a pod that a plan depends on.
type keyer struct {
	labels   []string
	buffer   []byte
	requests corev1.ResourceList // of the last pod, and not to be changed
	sum      corev1.ResourceList
	names    []corev1.ResourceName
}

// key fills the buffer anew.
func (k *keyer) key(g *Group) {
	pod := g.Pod
	k.buffer = k.buffer[:0]
	k.text(pod.Namespace)
	for i, key := range k.labels {
		if value, ok := pod.Labels[key]; ok {
			k.number(int64(i))
			k.text(value)
		}
	}
	k.section()
	k.requests = k.requestsOf(pod)
	k.names = slices.AppendSeq(k.names[:0], maps.Keys(k.requests))
	slices.Sort(k.names)
	for _, name := range k.names {
		k.text(string(name))
		k.number(amount(name, k.requests[name]))
	}
	k.section()
	for _, p := range hostPorts(pod) {
		k.message(&p)
	}
	k.section()
	k.placement(g)
	if pod.Spec.Priority != nil {
		k.number(int64(*pod.Spec.Priority))
	}
	k.flag(g.Fixed)
	k.flag(pod.Spec.HostNetwork)
	k.flag(podutils.HasDRARequirements(pod))
}

func (k *keyer) requestsOf(pod *corev1.Pod) corev1.ResourceList {
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.Overhead)+len(pod.Status.ContainerStatuses) == 0 && spec.Resources == nil {
		return spec.Containers[0].Resources.Requests
	}
	k.sum = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true, Reuse: k.sum})
	return k.sum
}

func (k *keyer) placement(g *Group) {
	spec := &g.Pod.Spec
	daemon := IsDaemon(g.Pod)
	k.flag(daemon)
	if spec.Affinity != nil {
		affinity := *spec.Affinity
		if daemon {
			affinity.NodeAffinity = nil // it names the pod's own node
		}
		k.message(&affinity)
	}
	k.pairs(spec.NodeSelector)
	for i := range spec.TopologySpreadConstraints {
		k.message(&spec.TopologySpreadConstraints[i])
	}
	k.tolerations(spec.Tolerations)
	for _, alternative := range g.VolumeTopology {
		for _, key := range slices.Sorted(maps.Keys(alternative)) {
			k.text(requirementKey(alternative[key]))
		}
		k.section()
	}
	if len(g.Volumes) > 0 {
		for _, driver := range slices.Sorted(maps.Keys(g.Volumes)) {
			k.text(driver)
			k.number(int64(g.Volumes[driver]))
		}
	}
	k.section()
}

func (k *keyer) tolerations(tolerations []corev1.Toleration) {
	k.section()
	for i := range tolerations {
		if tolerations[i].Key != v1alpha1.HoldTaint {
			k.message(&tolerations[i])
		}
	}
	k.section()
}

func (k *keyer) section()       { k.buffer = append(k.buffer, 0xff, 0xff) }
func (k *keyer) flag(b bool)    { k.buffer = strconv.AppendBool(k.buffer, b) }
func (k *keyer) number(n int64) { k.buffer = binary.AppendVarint(k.buffer, n) }

func (k *keyer) text(s string) {
	k.number(int64(len(s)))
	k.buffer = append(k.buffer, s...)
}

func (k *keyer) pairs(pairs map[string]string) {
	k.section()
	if len(pairs) > 0 {
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			k.text(key)
			k.text(pairs[key])
		}
	}
	k.section()
}

// message appends a Kubernetes type's protobuf form, in which maps are sorted.
func (k *keyer) message(m interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
},
) {
	size := m.Size()
	k.number(int64(size))
	k.buffer = append(k.buffer, make([]byte, size)...)
	_, _ = m.MarshalToSizedBuffer(k.buffer[len(k.buffer)-size:]) // it fails only for lack of space
}
