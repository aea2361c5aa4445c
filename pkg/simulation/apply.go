package simulation

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// Write is a kind of request from the autoscaler to the API server.
type Write string

// The kinds, in the order in which one decision's writes are made.
const (
	PatchClaim  Write = "PatchClaim"
	PatchNode   Write = "PatchNode"
	Tolerate    Write = "Tolerate"
	CreateClaim Write = "CreateClaim"
	PatchPod    Write = "PatchPod"
	Evict       Write = "Evict"
	Stop        Write = "Stop"
	DeleteClaim Write = "DeleteClaim"
)

// RestartAtRandom has the autoscaler die before each write with some chance, and stay down for up to a minute.
func (s *Simulation) RestartAtRandom(chance float64) {
	s.BeforeWrite = func(Write) {
		if s.random.Float64() < chance {
			s.Restart(time.Duration(1+s.random.IntN(60)) * time.Second)
		}
	}
}

func (s *Simulation) apply(c fleet.Changes) {
	write(s, PatchClaim, c.Claims, s.patchClaim)
	write(s, PatchNode, c.Nodes, s.patchNode)
	s.checkBudgets(c.Nodes)
	write(s, Tolerate, c.Tolerate, s.tolerate)
	write(s, CreateClaim, c.Create, s.createClaim)
	write(s, PatchPod, c.Pods, s.patchPod)
	write(s, Evict, c.Evict, s.requestEviction)
	write(s, Stop, c.Stop, s.stop)
	write(s, DeleteClaim, c.Delete, s.requestDeletion)
	write(s, DeleteClaim, c.HandOver, s.handOver)
	for _, e := range lo.Ternary(s.down(), nil, c.Events) {
		s.trace("%s: %s", e.Reason, e.Message)
		s.Events = append(s.Events, e)
	}
	s.react()
}

// write makes the requests of one kind. They are sent in parallel, so they land in any order.
func write[T any](s *Simulation, kind Write, items []T, do func(T)) {
	if items = slices.Clone(items); kind != Tolerate {
		s.random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	}
	for _, item := range items {
		if !s.down() && s.BeforeWrite != nil {
			s.BeforeWrite(kind)
		}
		if s.down() {
			return
		}
		s.Writes++
		do(item)
		s.stir()
	}
}

func (s *Simulation) node(name string) *Node {
	n, _ := lo.Find(s.nodes, func(n *Node) bool { return n.Name == name })
	return n
}

func (s *Simulation) patchClaim(e fleet.Edit[*karpv1.NodeClaim]) {
	n := s.node(e.Before.Name)
	n.Claim.Annotations = e.After.Annotations
	switch recorded := n.Claim.Annotations[v1alpha1.Move] != ""; {
	case n.doomed:
		n.move = nil
	case recorded && n.move == nil:
		s.joinMove(n)
	case !recorded && n.move != nil:
		n.move.Abandoned++
		n.move, n.drained = nil, false
	}
}

// joinMove finds the move that the last search made a node a source of.
func (s *Simulation) joinMove(n *Node) {
	planned, ok := lo.Find(s.LastSearch.Moves, func(m fleet.Move) bool { return slices.Contains(m.Sources, n.Name) })
	if !ok {
		s.violate("%s was put in a move that no search reported", n.Name)
	}
	if n.move, ok = lo.Find(s.Moves, func(m *Move) bool { return m.ID == planned.ID }); !ok {
		n.move = &Move{Move: planned, Started: s.now}
		s.Moves = append(s.Moves, n.move)
	}
	s.checkOpen(n)
}

func (s *Simulation) patchNode(e fleet.Edit[*corev1.Node]) {
	n := s.node(e.Before.Name)
	if n.Claim == nil {
		s.violate("%s was changed, but is not ours", n.Name)
	}
	n.Object = e.After
}

func (s *Simulation) createClaim(template *scheduler.NodeClaim) {
	for _, object := range template.Pods {
		if p := s.pods[object.UID]; p != nil && p.node == nil && lo.LastOrEmpty(p.past) != nil {
			lo.LastOrEmpty(p.past).ExtraLaunch = true
		}
	}
	s.request(template.ToNodeClaim().DeepCopy())
}

// tolerate also sends the pod to the back of the scheduler's queue.
func (s *Simulation) tolerate(t fleet.Toleration) {
	p := s.pods[t.Pod.UID]
	p.Spec.Tolerations = append(p.Spec.Tolerations, t.For())
	if i := slices.Index(s.queue, p); i >= 0 {
		s.queue = append(slices.Delete(s.queue, i, i+1), p)
	}
}

func (s *Simulation) patchPod(e fleet.Edit[*corev1.Pod]) {
	p := s.pods[e.Before.UID]
	was := p.released()
	p.workload.unsettled = true
	if p.Pod = e.After; p.released() && !was {
		s.trace("%s leaves its ReplicaSet", p.Name)
		s.checkTaking(p)
		p.vacate(p.node.move)
	}
}

func (s *Simulation) requestEviction(object *corev1.Pod) {
	p := s.pods[object.UID]
	if s.checkTaking(p); !s.evict(p, p.node.move) {
		s.Refusals++
	}
}

func (s *Simulation) stop(object *corev1.Pod) {
	p := s.pods[object.UID]
	if !p.node.doomed || !s.Settings.DeleteBlocked {
		s.violate("%s was deleted without an eviction", p.Name)
	}
	s.take(p, nil)
}

// requestDeletion looks at the node's pods once more, as the real writer does.
func (s *Simulation) requestDeletion(claim *karpv1.NodeClaim) {
	if !slices.ContainsFunc(s.node(claim.Name).pods, func(p *pod) bool { return fleet.AwaitsEviction(p.Pod) }) {
		s.handOver(claim)
	}
}

func (s *Simulation) handOver(claim *karpv1.NodeClaim) {
	n := s.node(claim.Name)
	s.checkDeletion(n)
	if n.move != nil && !n.deleted() {
		n.move.Emptied++
	}
	s.deleteClaim(n)
}
