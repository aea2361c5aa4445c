package shape

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const rack = "example.com/rack"

var families = []string{"m5", "m6i", "c5", "c6a", "r5", "r6a", "m7g", "c7g"}

// tangler makes one random input.
type tangler struct {
	dice
	zones []string
	apps  []string
	// fresh leaves out what a new cluster cannot have: nodes, volumes and other namespaces.
	fresh bool
}

// Tangle makes a small input in which every kind of constraint may appear. With
// fresh, it can be applied to an empty cluster.
func Tangle(seed uint64, fresh bool, instanceTypes []*cloudprovider.InstanceType) planner.Input {
	instanceTypes = lo.Filter(instanceTypes, func(it *cloudprovider.InstanceType, _ int) bool {
		return slices.ContainsFunc(families, it.Requirements.Get(Family).Has) && it.Capacity.Cpu().Value() <= 32
	})
	t := tangler{dice: newDice(seed), fresh: fresh, zones: instanceTypes[0].Requirements.Get(Zone).Values()}
	slices.Sort(t.zones)
	in := planner.Input{Namespaces: map[string]map[string]string{"default": {"team": "a"}, "other": {"team": "b"}}}
	if !fresh {
		in.IgnorePreferences, in.RelaxMinValues = t.chance(0.15), t.chance(0.15)
	}
	for p := range 1 + t.IntN(3) {
		in.Pools = append(in.Pools, planner.Pool{
			NodePool: t.nodePool(p), InstanceTypes: instanceTypes,
			AttachLimits: lo.SliceToMap(instanceTypes, func(it *cloudprovider.InstanceType) (string, int) { return it.Name, 6 }),
		})
	}
	for d := range t.IntN(3) {
		in.Daemons = append(in.Daemons, Daemon(fmt.Sprintf("daemon-%d", d), t.size(50, 400, 1, 3),
			oneOf(t.dice, Tolerating(""), On(Arch, "amd64"), On(Zone, t.zones[0]), HostPort(9100+int32(d)))))
	}
	t.apps = lo.Times(1+t.IntN(6), func(w int) string { return fmt.Sprintf("w%d", w) })
	for _, app := range t.apps {
		in.Groups = append(in.Groups, t.group(app))
	}
	for n := range lo.Ternary(fresh, 0, t.IntN(4)) {
		in.Nodes = append(in.Nodes, t.node(n, in, oneOf(t.dice, instanceTypes...)))
	}
	return in
}

func (t tangler) nodePool(index int) *karpv1.NodePool {
	np := NodePool(fmt.Sprintf("pool-%d", index), In(Family, families[:4+t.IntN(5)]...),
		In(CapacityType, oneOf(t.dice, []string{"on-demand"}, []string{"spot"}, []string{"spot", "on-demand"})...))
	spec := &np.Spec.Template.Spec
	if t.chance(0.15) {
		spec.Requirements[0].MinValues = new(2 + t.IntN(3))
	}
	if t.chance(0.2) {
		spec.Requirements = append(spec.Requirements, In(Zone, t.zones[:1+t.IntN(2)]...))
	}
	if t.chance(0.4) {
		spec.Requirements = append(spec.Requirements, In(rack, oneOf(t.dice, []string{"1"}, []string{"1", "2"}, []string{"2", "3"})...))
	}
	if index > 0 && t.chance(0.4) {
		spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: oneOf(t.dice, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule)}}
	}
	if t.chance(0.4) {
		np.Spec.Weight = new(int32(1 + t.IntN(3)))
	}
	if t.chance(0.15) {
		np.Spec.Limits = karpv1.Limits{oneOf[corev1.ResourceName](t.dice, corev1.ResourceCPU, "nodes"): *resource.NewQuantity(int64(t.between(2, 40)), resource.DecimalSI)}
	}
	if t.chance(0.15) {
		np.Annotations[v1alpha1.NodeSurcharge] = "0.05"
	}
	return np
}

func (t tangler) group(app string) planner.Group {
	g := Group(app, t.between(1, 14), t.size(100, 4000, 0.5, 8))
	for range t.IntN(3) {
		t.option(app)(g.Pod)
	}
	if t.fresh {
		return g
	}
	if t.chance(0.1) {
		g.Pod.Namespace = "other"
	}
	if t.chance(0.15) {
		g.Volumes = map[string]int{planner.EBSDriver: 1 + t.IntN(3)}
		g.VolumeTopology = []scheduling.Requirements{scheduling.NewLabelRequirements(map[string]string{Zone: oneOf(t.dice, t.zones...)})}
	}
	if t.chance(0.2) {
		Priority(int32(t.IntN(3)))(g.Pod)
	}
	return g
}

func (t tangler) option(app string) Option {
	other, weight := oneOf(t.dice, t.apps...), oneOf[int32](t.dice, 0, 0, 50)
	key := oneOf(t.dice, Zone, Zone, Host, Host, CapacityType, rack)
	switch t.IntN(12) {
	case 0, 1, 2:
		return func(pod *corev1.Pod) {
			// The API server allows one spread for each key.
			if !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey == key }) {
				Spread(key, t.varySpread)(pod)
			}
		}
	case 3:
		return Apart(oneOf(t.dice, Host, Host, Zone), app, weight)
	case 4:
		return func(pod *corev1.Pod) {
			Apart(oneOf(t.dice, Host, Zone), other, weight)(pod)
			if terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution; len(terms) > 0 && t.chance(0.3) {
				terms[0].NamespaceSelector = oneOf(t.dice, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: map[string]string{"team": "b"}})
			}
		}
	case 5:
		return Near(oneOf(t.dice, Host, Zone), other, weight)
	case 6:
		return oneOf(t.dice, On(Arch, "arm64"), On(Zone, oneOf(t.dice, t.zones...)), On(CapacityType, "spot"), On(rack, "2"), On(Category, "m"))
	case 7:
		return func(pod *corev1.Pod) {
			for range 1 + t.IntN(2) {
				NodeTerm(weight, Family, oneOf(t.dice, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), oneOf(t.dice, families...), oneOf(t.dice, families...))(pod)
			}
		}
	case 8:
		return oneOf(t.dice, NodeTerm(weight, Zone, corev1.NodeSelectorOpIn, t.zones[1:]...), NodeTerm(weight, "karpenter.k8s.aws/instance-cpu", corev1.NodeSelectorOpGt, "4"))
	case 9:
		return Tolerating("dedicated")
	case 10:
		return func(pod *corev1.Pod) {
			if len(pod.Spec.Containers[0].Ports) == 0 {
				HostPort(oneOf[int32](t.dice, 80, 443, 9100))(pod)
			}
		}
	}
	return func(pod *corev1.Pod) {
		init := Pod("init", t.size(100, 3000, 1, 2)).Spec.Containers[0]
		init.Name = fmt.Sprintf("init-%d", len(pod.Spec.InitContainers))
		init.RestartPolicy = oneOf(t.dice, nil, new(corev1.ContainerRestartPolicyAlways))
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, init)
	}
}

func (t tangler) varySpread(c *corev1.TopologySpreadConstraint) {
	c.MaxSkew = oneOf[int32](t.dice, 1, 1, 2, 3)
	switch t.IntN(10) {
	case 0, 1:
		Anyway(c)
	case 2:
		c.MinDomains = new(oneOf[int32](t.dice, 2, 3, 4))
	case 3:
		c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	case 4:
		c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
	case 5:
		c.LabelSelector, c.MatchLabelKeys = &metav1.LabelSelector{}, []string{"app"}
	case 6:
		c.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpExists}}}
	}
}

// node is not in any NodePool, and may hold one pod that has no required affinity.
func (t tangler) node(index int, in planner.Input, it *cloudprovider.InstanceType) planner.Node {
	n := planner.Node{
		Name: fmt.Sprintf("node-%d", index), Capacity: it.Capacity, Allocatable: it.Allocatable(), AttachLimits: map[string]int{planner.EBSDriver: 4},
		Labels: map[string]string{Zone: oneOf(t.dice, t.zones...), CapacityType: "on-demand", Arch: it.Requirements.Get(Arch).Any(), Family: it.Requirements.Get(Family).Any()},
	}
	n.Labels[Host] = n.Name
	if g := oneOf(t.dice, in.Groups...); it.Capacity.Cpu().Value() >= 16 && (g.Pod.Spec.Affinity == nil || g.Pod.Spec.Affinity.PodAffinity == nil) {
		g.Count = 1
		n.Pods = append(n.Pods, g)
	}
	return n
}
