package simulation

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

const (
	// launchTime runs from a claim's creation, and joinTime and readyTime from its launch.
	launchTime = 2 * time.Second
	joinTime   = 35 * time.Second
	readyTime  = 45 * time.Second
	// shutdownTime runs from the end of the bill until the claim is gone.
	shutdownTime        = 10 * time.Second
	registrationTimeout = 15 * time.Minute
)

// Boot is how an instance differs from a healthy one.
type Boot struct {
	Delay                              time.Duration
	NeverRegisters, KeepsStartupTaints bool
	// Allocatable overrides what the kubelet reports.
	Allocatable corev1.ResourceList
}

// request adds a claim, which is launched soon after.
func (s *Simulation) request(claim *karpv1.NodeClaim) *Node {
	s.Claims++
	n := s.addClaim(claim)
	s.whileWanted(n, launchTime, func() { s.launch(n) })
	return n
}

func (s *Simulation) addClaim(claim *karpv1.NodeClaim) *Node {
	claim.Name, claim.UID, claim.CreationTimestamp = s.name(lo.CoalesceOrEmpty(claim.Labels[karpv1.NodePoolLabelKey], "foreign")), s.uid(), s.stamp()
	n := &Node{Name: claim.Name, Claim: claim, used: amounts{}}
	s.nodes = append(s.nodes, n)
	if life := claim.Spec.ExpireAfter.Duration; life != nil {
		s.After(*life, func() {
			if !n.gone && !n.deleted() {
				s.Expired++
				s.trace("%s expires", n.Name)
				s.deleteClaim(n)
			}
		})
	}
	s.stir()
	return n
}

// whileWanted runs do after a delay, unless the claim has been deleted by then.
func (s *Simulation) whileWanted(n *Node, delay time.Duration, do func()) {
	s.After(delay, func() {
		if !n.deleted() {
			do()
			s.stir()
		}
	})
}

func (s *Simulation) launch(n *Node) {
	c, ok := s.buy(n.Claim)
	if !ok {
		s.trace("%s finds no capacity", n.Name)
		s.deleteClaim(n)
		s.autoscaler.trigger(s.now)
		return
	}
	s.start(n, c)
	s.Launched = append(s.Launched, n)
	s.trace("%s launches as %v at $%.4f/h", n.Name, n.Offering, c.Price)
	var boot Boot
	if s.Boot != nil {
		boot = s.Boot(n)
	}
	if boot.NeverRegisters {
		s.whileWanted(n, registrationTimeout, func() { s.deleteClaim(n) })
		return
	}
	s.whileWanted(n, boot.Delay+joinTime, func() { s.register(n, boot) })
	s.whileWanted(n, boot.Delay+readyTime, func() { s.turnReady(n, boot) })
}

func (s *Simulation) start(n *Node, c choice) {
	n.Offering, n.Price, n.LaunchedAt = c.id(), c.Price, s.now
	n.Claim.Labels = lo.Assign(c.labels(), n.Claim.Labels)
	n.Claim.Status.ProviderID, n.Claim.Status.Capacity, n.Claim.Status.Allocatable = "aws:///"+n.Name, c.instanceType.Capacity, c.instanceType.Allocatable()
	s.setCondition(n, karpv1.ConditionTypeLaunched)
	s.PeakInstances = max(s.PeakInstances, lo.CountBy(s.nodes, (*Node).running))
}

var notReady = corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}

// register joins the kubelet, runs the registration hook, and copies the claim's labels and annotations as Karpenter does.
func (s *Simulation) register(n *Node, boot Boot) {
	claim, node := n.Claim, &corev1.Node{}
	node.Name, node.UID, node.CreationTimestamp = n.Name, s.uid(), s.stamp()
	node.Labels = lo.Assign(catalog.WithAliases(claim.Labels), map[string]string{corev1.LabelHostname: n.Name})
	node.Spec = corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints, []corev1.Taint{notReady})}
	node.Status.Capacity, node.Status.Allocatable = claim.Status.Capacity, lo.Assign(claim.Status.Allocatable, boot.Allocatable)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
	node = lo.CoalesceOrEmpty(fleet.BeginHold(claim, node, s.now), node)
	node.Annotations = lo.Assign(node.Annotations, claim.Annotations)
	node.Labels[karpv1.NodeRegisteredLabelKey] = "true"
	n.Object, n.allocatable, claim.Status.NodeName = node, amountsOf(node.Status.Allocatable), n.Name
	s.setCondition(n, karpv1.ConditionTypeRegistered)
}

func (s *Simulation) turnReady(n *Node, boot Boot) {
	node := n.Object
	node.Status.Conditions[0].Status = corev1.ConditionTrue
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t == notReady || (!boot.KeepsStartupTaints && slices.Contains(n.Claim.Spec.StartupTaints, t))
	})
	if !boot.KeepsStartupTaints {
		node.Labels[karpv1.NodeInitializedLabelKey], n.ReadyAt = "true", s.now
		s.setCondition(n, karpv1.ConditionTypeInitialized)
	}
}

func (s *Simulation) deleteClaim(n *Node) {
	if n.deleted() {
		return
	}
	n.Claim.DeletionTimestamp = new(s.stamp())
	if n.Object != nil {
		n.Object.DeletionTimestamp = n.Claim.DeletionTimestamp
		if !n.Tainted(karpv1.DisruptedTaintKey) {
			n.Object.Spec.Taints = append(n.Object.Spec.Taints, karpv1.DisruptedNoScheduleTaint)
		}
	}
	s.stir()
}

// drain is Karpenter's termination: it evicts all that may be evicted at once, and then ends the instance.
func (s *Simulation) drain() {
	for _, n := range slices.Clone(s.nodes) {
		if !n.deleted() || !n.TerminatedAt.IsZero() {
			continue
		}
		waiting := lo.Filter(n.pods, func(p *pod, _ int) bool {
			return p.workload.Kind != DaemonSet && !podutils.ToleratesDisruptedNoScheduleTaint(p.Pod)
		})
		for _, p := range waiting {
			if p.active() && !s.doNotDisrupt(p) {
				s.evict(p, nil)
			}
		}
		if len(waiting) > 0 {
			continue
		}
		n.TerminatedAt = s.now
		s.setCondition(n, karpv1.ConditionTypeInstanceTerminating)
		s.After(lo.Ternary(n.LaunchedAt.IsZero(), 0, shutdownTime), func() { s.removeNode(n) })
	}
}

func (s *Simulation) removeNode(n *Node) {
	s.trace("%s is gone", n.Name)
	for _, p := range slices.Concat(n.pods, lo.Filter(s.queue, func(p *pod, _ int) bool { return p.pinned == n })) {
		s.removePod(p)
	}
	n.gone, s.nodes = true, lo.Without(s.nodes, n)
	s.stir()
}

// podEvent sets the claim's LastPodEventTime, at most once in ten seconds as Karpenter does.
func (s *Simulation) podEvent(p *pod) {
	if n := p.node; n != nil && n.Claim != nil && p.workload.Kind != DaemonSet && s.now.Sub(n.Claim.Status.LastPodEventTime.Time) >= 10*time.Second {
		n.Claim.Status.LastPodEventTime = s.stamp()
	}
}
