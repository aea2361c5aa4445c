// Package shape builds NodePools and workloads for tests and benchmarks, by hand or from a seed.
package shape

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Short names for labels.
const (
	Zone         = corev1.LabelTopologyZone
	Host         = corev1.LabelHostname
	Type         = corev1.LabelInstanceTypeStable
	Arch         = corev1.LabelArchStable
	CapacityType = karpv1.CapacityTypeLabelKey
	Family       = "karpenter.k8s.aws/instance-family"
	Category     = "karpenter.k8s.aws/instance-category"
	Size         = "karpenter.k8s.aws/instance-size"
	GPU          = "nvidia.com/gpu"
)

// Requirement is one requirement of a NodePool.
type Requirement = karpv1.NodeSelectorRequirementWithMinValues

// In requires one of the values.
func In(key string, values ...string) Requirement {
	return Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// NodePool is on-demand and on the node class "default", unless the requirements name a capacity type.
func NodePool(name string, requirements ...Requirement) *karpv1.NodePool {
	np := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{}}}
	np.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	np.Spec.Template.Spec.Requirements = requirements
	np.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("720h")
	np.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("1m")
	np.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized
	np.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "100%"}}
	for _, r := range requirements {
		if r.Key == CapacityType {
			return np
		}
	}
	np.Spec.Template.Spec.Requirements = append(requirements, In(CapacityType, karpv1.CapacityTypeOnDemand))
	return np
}

// Option changes a pod.
type Option func(*corev1.Pod)

// Pod has the label app=name. size is "CPU/memory", such as "500m/2Gi".
func Pod(name, size string, options ...Option) *corev1.Pod {
	cpu, memory, _ := strings.Cut(size, "/")
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default", Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "pause", Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)},
		}}}},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

// Group is count copies of [Pod].
func Group(name string, count int, size string, options ...Option) planner.Group {
	return planner.Group{Workload: "default/Deployment/" + name, Pod: Pod(name, size, options...), Count: count}
}

// Daemon is a DaemonSet's pod.
func Daemon(name, size string, options ...Option) *corev1.Pod {
	pod := Pod(name, size, options...)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: name, UID: types.UID(name), Controller: new(true)}}
	return pod
}

// OneByOne gives each pod a group and an object of its own, as a controller finds them.
func OneByOne(groups []planner.Group) (all []planner.Group) {
	for _, g := range groups {
		for i := range g.Count {
			one := g
			one.Pod, one.Count = g.Pod.DeepCopy(), 1
			one.Pod.Name = fmt.Sprintf("%s-%d", g.Pod.Name, i)
			all = append(all, one)
		}
	}
	return all
}

// Requesting adds an extended resource.
func Requesting(name corev1.ResourceName, n int64) Option {
	return func(pod *corev1.Pod) {
		r := &pod.Spec.Containers[0].Resources
		r.Requests[name] = *resource.NewQuantity(n, resource.DecimalSI)
		r.Limits = corev1.ResourceList{name: r.Requests[name]}
	}
}

// On adds to the node selector.
func On(key, value string) Option {
	return func(pod *corev1.Pod) {
		if pod.Spec.NodeSelector == nil {
			pod.Spec.NodeSelector = map[string]string{}
		}
		pod.Spec.NodeSelector[key] = value
	}
}

// Tolerating tolerates every taint with the key.
func Tolerating(key string) Option {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// Priority sets the pod's priority.
func Priority(p int32) Option { return func(pod *corev1.Pod) { pod.Spec.Priority = &p } }

// HostPort takes a TCP port on every address.
func HostPort(port int32) Option {
	return func(pod *corev1.Pod) {
		c := &pod.Spec.Containers[0]
		c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: port, HostPort: port, Protocol: corev1.ProtocolTCP})
	}
}

// App selects the pods of one [Group].
func App(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// Spread spreads the pod's own app, with a skew of 1 unless a change says otherwise.
func Spread(key string, changes ...func(*corev1.TopologySpreadConstraint)) Option {
	return func(pod *corev1.Pod) {
		c := corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: App(pod.Labels["app"])}
		for _, change := range changes {
			change(&c)
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, c)
	}
}

// Anyway makes a spread a preference.
func Anyway(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }

func affinityOf(pod *corev1.Pod) *corev1.Affinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	return pod.Spec.Affinity
}

func addTerm(required *[]corev1.PodAffinityTerm, preferred *[]corev1.WeightedPodAffinityTerm, key, app string, weight int32) {
	term := corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: App(app)}
	if weight == 0 {
		*required = append(*required, term)
	} else {
		*preferred = append(*preferred, corev1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: term})
	}
}

// Apart is anti-affinity to an app: required if weight is zero, else preferred.
func Apart(key, app string, weight int32) Option {
	return func(pod *corev1.Pod) {
		if affinityOf(pod).PodAntiAffinity == nil {
			pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{}
		}
		a := pod.Spec.Affinity.PodAntiAffinity
		addTerm(&a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution, key, app, weight)
	}
}

// Near is affinity to an app: required if weight is zero, else preferred.
func Near(key, app string, weight int32) Option {
	return func(pod *corev1.Pod) {
		if affinityOf(pod).PodAffinity == nil {
			pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{}
		}
		a := pod.Spec.Affinity.PodAffinity
		addTerm(&a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution, key, app, weight)
	}
}

// NodeTerm adds a node affinity term: a required alternative if weight is zero, else a preference.
func NodeTerm(weight int32, key string, op corev1.NodeSelectorOperator, values ...string) Option {
	return func(pod *corev1.Pod) {
		if affinityOf(pod).NodeAffinity == nil {
			pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
		}
		a := pod.Spec.Affinity.NodeAffinity
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: op, Values: values}}}
		if weight > 0 {
			a.PreferredDuringSchedulingIgnoredDuringExecution = append(a.PreferredDuringSchedulingIgnoredDuringExecution, corev1.PreferredSchedulingTerm{Weight: weight, Preference: term})
			return
		}
		if a.RequiredDuringSchedulingIgnoredDuringExecution == nil {
			a.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{}
		}
		a.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms = append(a.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, term)
	}
}
