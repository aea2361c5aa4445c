package simulation

import (
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const (
	// startTime runs from binding until Ready, and stopTime from deletion until the pod's room is free.
	startTime = 10 * time.Second
	stopTime  = 3 * time.Second
)

type pod struct {
	*corev1.Pod
	workload *Workload
	// node is where the pod is bound, and pinned the only node that a DaemonSet's pod may have.
	node, pinned *Node
	readyAt      time.Time
	// past has an entry for each eviction of the pod's predecessors: the move, or nil for a drain.
	past []*Move
	gone bool
}

func (p *pod) active() bool  { return p.DeletionTimestamp == nil && !p.gone }
func (p *pod) serving() bool { return p.active() && !p.readyAt.IsZero() }

// released reports whether a Deployment's pod is outside its ReplicaSet's selector.
func (p *pod) released() bool {
	return p.workload.Kind == Deployment && p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != templateHash
}

func (s *Simulation) doNotDisrupt(p *pod) bool {
	value := p.Annotations[karpv1.DoNotDisruptAnnotationKey]
	span, err := time.ParseDuration(value)
	return p.active() && (value == "true" || (err == nil && p.Status.StartTime != nil && s.now.Sub(p.Status.StartTime.Time) < span))
}

// AddPod adds a replica that is Ready on a node at once, whatever the node's taints and room.
func (s *Simulation) AddPod(w *Workload, n *Node) {
	w.replicas++
	s.run(s.createPod(w, nil), n)
}

func (s *Simulation) run(p *pod, n *Node) {
	s.queue = slices.DeleteFunc(s.queue, func(other *pod) bool { return other == p })
	s.bind(p, n)
	s.turnPodReady(p)
}

func (s *Simulation) createPod(w *Workload, pinned *Node) *pod {
	p := &pod{Pod: w.template.DeepCopy(), workload: w, pinned: pinned}
	p.Name, p.UID, p.CreationTimestamp, p.Status.Phase = s.name(w.Name), s.uid(), s.stamp(), corev1.PodPending
	for ordinal := 0; w.Kind == StatefulSet; ordinal++ {
		if p.Name = w.Name + "-" + strconv.Itoa(ordinal); !slices.ContainsFunc(w.pods, func(other *pod) bool { return other.Name == p.Name }) {
			break
		}
	}
	if pinned != nil {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{pinned.Name}},
			}}},
		}}}
	}
	if len(w.vacancies) > 0 {
		p.past, w.vacancies = w.vacancies[0], w.vacancies[1:]
	}
	w.pods, s.pods[p.UID] = append(w.pods, p), p
	if w.Kind == Buffer {
		s.markUnschedulable(p)
	} else {
		s.queue = append(s.queue, p)
	}
	s.stir()
	return p
}

func (s *Simulation) markUnschedulable(p *pod) {
	if len(p.Status.Conditions) > 0 {
		return
	}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	if p.pinned == nil {
		s.trace("%s is pending", p.Name)
		s.autoscaler.trigger(s.now)
	}
}

func (s *Simulation) bind(p *pod, n *Node) {
	p.node, p.Spec.NodeName, p.Status.StartTime = n, n.Name, new(s.stamp())
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: s.stamp()}}
	n.pods = append(n.pods, p)
	n.used.add(p.workload.requests, 1)
	s.podEvent(p)
	s.stir()
}

func (s *Simulation) turnPodReady(p *pod) {
	if !p.active() {
		return
	}
	p.readyAt, p.Status.Phase = s.now, corev1.PodRunning
	p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	if w := p.workload; w.Kind == Job {
		s.After(w.RunTime, func() {
			if p.active() {
				w.replicas--
				s.podEvent(p)
				s.removePod(p)
			}
		})
	}
	s.stir()
}

func (s *Simulation) deletePod(p *pod) {
	if p.node == nil {
		s.removePod(p)
		return
	}
	p.DeletionTimestamp, p.workload.unsettled = new(s.stamp()), true
	s.podEvent(p)
	s.After(stopTime, func() { s.removePod(p) })
	s.stir()
}

func (s *Simulation) removePod(p *pod) {
	if p.gone {
		return
	}
	is := func(other *pod) bool { return other == p }
	p.gone, p.workload.pods = true, slices.DeleteFunc(p.workload.pods, is)
	p.workload.unsettled = true
	delete(s.pods, p.UID)
	if n := p.node; n != nil {
		n.pods = slices.DeleteFunc(n.pods, is)
		n.used.add(p.workload.requests, -1)
	} else {
		s.queue = slices.DeleteFunc(s.queue, is)
	}
	s.stir()
}

// amounts holds thousandths of each resource.
type amounts map[corev1.ResourceName]int64

func amountsOf(list corev1.ResourceList) amounts {
	return lo.SliceToMap(lo.Keys(list), func(name corev1.ResourceName) (corev1.ResourceName, int64) {
		return name, list.Name(name, "").MilliValue()
	})
}

func (a amounts) add(other amounts, times int64) {
	for name, amount := range other {
		a[name] += times * amount
	}
}
