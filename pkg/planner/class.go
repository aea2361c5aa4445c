package planner

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// class is pods with equal requests and constraints, interchangeable in a plan.
type class struct {
	*Group   // any one of them
	requests corev1.ResourceList
	size     pack.Vector
	priority int32
	daemon   bool
	ports    []corev1.ContainerPort
	workload string // see model.workloadOf

	members []Share // the groups to place
	count   int

	terms   []term
	matches []*tally   // those that count these pods
	stay    pack.Rules // what a pod that is already on a node does to its counters
	wave    int        // see hardestFirst
	ladder  []*rung    // built on first use
	// unmodelled says why only Karpenter's scheduler can place these pods.
	unmodelled string
}

// moves reports whether the pods need another place when their node goes.
func (c *class) moves() bool { return !c.daemon && !c.Fixed }

// IsDaemon reports whether a DaemonSet owns a pod. Unlike Karpenter's test, it does not allocate.
func IsDaemon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "DaemonSet" && o.APIVersion == "apps/v1" })
}

// buildClasses sorts the input's pods into classes.
func (m *model) buildClasses() {
	k := keyer{labels: selectedLabels(m.in)}
	byKey := map[string]*class{}
	classOf := func(g *Group) *class {
		workload := m.workloadOf(g)
		k.key(g)
		k.text(workload)
		key := k.buffer
		c, ok := byKey[string(key)]
		if !ok {
			c = m.newClass(g, lo.Assign(k.requests))
			c.workload, byKey[string(key)] = workload, c
		}
		return c
	}
	for i := range m.in.Groups {
		if g := &m.in.Groups[i]; g.Count > 0 {
			c := classOf(g)
			if c.count == 0 {
				m.pending = append(m.pending, c)
			}
			c.members, c.count = append(c.members, Share{i, g.Count}), c.count+g.Count
		}
	}
	m.residents = make([][]tenancy, len(m.in.Nodes))
	for n, node := range m.in.Nodes {
		m.residents[n] = make([]tenancy, len(node.Pods))
		for i := range node.Pods {
			m.residents[n][i] = tenancy{classOf(&node.Pods[i]), node.Pods[i].Count}
		}
	}
	for _, pod := range m.in.Daemons {
		g := &Group{Pod: pod}
		k.key(g)
		m.daemons = append(m.daemons, m.newClass(g, lo.Assign(k.requests)))
	}
	m.nameResources()
}

func (m *model) newClass(g *Group, requests corev1.ResourceList) *class {
	c := &class{Group: g, requests: requests, daemon: IsDaemon(g.Pod), ports: hostPorts(g.Pod)}
	if g.Pod.Spec.Priority != nil {
		c.priority = *g.Pod.Spec.Priority
	}
	maps.DeleteFunc(requests, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.Sign() <= 0 })
	requests[corev1.ResourcePods] = quantity(corev1.ResourcePods, 1)
	for driver, n := range g.Volumes {
		requests[corev1.ResourceName(attachPrefix+driver)] = quantity("", int64(n))
	}
	m.classes = append(m.classes, c)
	return c
}

// hostPorts lists the ports that a pod holds while it runs: those of its containers and sidecars.
func hostPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	add := func(c *corev1.Container) {
		for _, p := range c.Ports {
			if p.HostPort == 0 {
				continue
			}
			if p.Protocol == "" {
				p.Protocol = corev1.ProtocolTCP
			}
			if p.HostIP == "0.0.0.0" || p.HostIP == "::" {
				p.HostIP = ""
			}
			ports = append(ports, corev1.ContainerPort{HostIP: p.HostIP, HostPort: p.HostPort, Protocol: p.Protocol})
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	return ports
}

// selectedLabels lists the pod labels that some constraint reads. Others, such
// as a StatefulSet's pod name, must not split a class.
func selectedLabels(in *Input) []string {
	keys := map[string]bool{}
	read := func(groups []Group) {
		for i := range groups {
			for c := range constraintsOf(groups[i].Pod) {
				for _, list := range [...][]string{c.matchKeys, c.mismatchKeys} {
					for _, key := range list {
						keys[key] = true
					}
				}
				if c.selector == nil {
					continue
				}
				for key := range c.selector.MatchLabels {
					keys[key] = true
				}
				for _, e := range c.selector.MatchExpressions {
					keys[e.Key] = true
				}
			}
		}
	}
	read(in.Groups)
	for i := range in.Nodes {
		read(in.Nodes[i].Pods)
	}
	return slices.Sorted(maps.Keys(keys))
}
