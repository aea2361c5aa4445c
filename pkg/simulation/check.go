package simulation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

func (s *Simulation) violate(format string, args ...any) {
	s.trace("VIOLATION: "+format, args...)
	s.Violations = append(s.Violations, s.now.UTC().Format("Jan 2 15:04:05 ")+fmt.Sprintf(format, args...))
}

// checkOpen is for a move's start, and for its first step against each source.
func (s *Simulation) checkOpen(n *Node) {
	schedule := map[fleet.Reason]window.Schedule{
		fleet.Underutilized: s.Settings.ConsolidationWindow, fleet.Drifted: s.Settings.DriftWindow, fleet.Aged: s.Settings.AgeWindow,
		fleet.ReverseFallback: s.Settings.ReturnWindow,
		fleet.PodEviction:     s.Settings.EvictorWindow,
	}[n.move.Reason]
	if s.Settings.Disabled || s.Settings.DryRun || !schedule.Open(s.now) {
		s.violate("%s was disrupted as %s while moves were off or their window was closed", n.Name, n.move.Reason)
	}
}

// checkBudgets looks at the nodes that these edits began to drain.
func (s *Simulation) checkBudgets(edits []fleet.Edit[*corev1.Node]) {
	for _, e := range edits {
		n := s.node(e.Before.Name)
		if n.doomed || !n.draining() || (&Node{Object: e.Before}).Tainted(karpv1.DisruptedTaintKey) {
			continue
		}
		if n.move == nil {
			s.violate("%s was tainted outside a move", n.Name)
			continue
		}
		peers := lo.Filter(s.nodes, func(peer *Node, _ int) bool {
			return peer.running() && !peer.ReadyAt.IsZero() && peer.pool() == n.pool()
		})
		reason := n.move.Reason.Budget()
		for _, budgets := range [][]karpv1.Budget{s.market.pool(n.pool()).NodePool.Spec.Disruption.Budgets, s.Settings.Budgets} {
			np := karpv1.NodePool{Spec: karpv1.NodePoolSpec{Disruption: karpv1.Disruption{Budgets: budgets}}}
			if allowed, taken := np.MustGetAllowedDisruptions(clocktesting.NewFakeClock(s.now), len(peers), reason), lo.CountBy(peers, (*Node).draining); taken > allowed {
				s.violate("%s makes %d nodes that drain, and the budget for %s is %d", n.Name, taken, reason, allowed)
			}
		}
	}
}

// checkTaking is for each pod that is evicted or taken out of its ReplicaSet.
func (s *Simulation) checkTaking(p *pod) {
	n := p.node
	if n.doomed {
		if s.doNotDisrupt(p) {
			s.violate("%s was evicted against its own annotation", p.Name)
		}
		return
	}
	if n.move == nil || !n.draining() {
		s.violate("%s was taken from %s, which is not being drained", p.Name, n.Name)
		return
	}
	if !n.drained || s.Settings.Disabled || s.Settings.DryRun {
		s.checkOpen(n)
	}
	n.drained = true
	s.checkProtection(n)
	if slices.Contains(p.past, n.move) {
		s.violate("%s was evicted twice by move %s", p.Name, n.move.ID)
	}
	ready := lo.CountBy(s.nodes, func(other *Node) bool {
		return other.running() && !other.ReadyAt.IsZero() && strings.HasPrefix(other.Claim.Annotations[v1alpha1.Replaces], n.move.ID+"/")
	})
	if ready < len(n.move.Replacements) {
		s.violate("%s was evicted with %d of %d replacements Ready", p.Name, ready, len(n.move.Replacements))
	}
}

func (s *Simulation) checkDeletion(n *Node) {
	if n.ReadyAt.IsZero() || n.doomed {
		return
	}
	if n.move == nil || !n.draining() {
		s.violate("%s was deleted without being drained", n.Name)
	} else if !n.drained {
		s.checkOpen(n)
	}
	s.checkProtection(n)
}

func (s *Simulation) checkProtection(n *Node) {
	if n.Object.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" {
		s.violate("%s was disrupted against its own annotation", n.Name)
	}
	if n.move != nil && n.move.Reason == fleet.Drifted && n.Claim.Spec.TerminationGracePeriod != nil {
		return // its pods may delay drift but not prevent it
	}
	for _, p := range n.pods {
		if s.doNotDisrupt(p) || (p.workload.Kind == Bare && p.active()) {
			s.violate("%s was disrupted with %s on it", n.Name, p.Name)
		}
	}
}

// Leftovers describes all that a cluster at rest should not have: marks of holds and moves, and claims without a working instance.
func (s *Simulation) Leftovers() (found []string) {
	passing := []string{v1alpha1.PromisedPods, v1alpha1.HoldDeadline, v1alpha1.HoldCordon, v1alpha1.Move, v1alpha1.Replaces, v1alpha1.Detached}
	marks := func(object string, annotations map[string]string) {
		for _, key := range passing {
			if lo.HasKey(annotations, key) {
				found = append(found, object+" is annotated "+key)
			}
		}
	}
	for _, n := range s.nodes {
		for _, p := range n.pods {
			marks("pod "+p.Name, p.Annotations)
		}
		if n.Claim == nil {
			continue
		}
		marks("claim "+n.Name, n.Claim.Annotations)
		if n.ReadyAt.IsZero() || n.deleted() {
			found = append(found, "claim "+n.Name+" has no working instance")
			continue
		}
		marks("node "+n.Name, n.Object.Annotations)
		if n.Object.Spec.Unschedulable || len(n.Object.Spec.Taints) > len(n.Claim.Spec.Taints) {
			found = append(found, fmt.Sprintf("node %s is cordoned or tainted: %v", n.Name, n.Object.Spec.Taints))
		}
	}
	return found
}
