package fleet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// start records a move on its sources, taints those that have their turn, and launches its replacements.
func (s *search) start(reason Reason, planned planner.Move) {
	sources := lo.Map(planned.Sources, func(node, _ int) *member { return s.members[node] })
	move := Move{
		ID: sources[0].claim.Name + "." + strconv.FormatInt(s.Now.Unix(), 36), NodePool: sources[0].pool(), Reason: reason,
		Replacements: planned.Claims, Before: -planned.Forfeit, After: planned.HourlyCost - planned.Covered, forfeit: planned.Forfeit,
	}
	routes := map[*corev1.Pod]string{}
	route := func(shares []planner.Share, target string) {
		for _, share := range shares {
			routes[planned.Groups[share.Group].Pod] = target
		}
	}
	for _, p := range planned.Placements {
		route(p.Pods, s.members[p.Node].name())
	}
	for n, claim := range planned.Claims {
		route(claim.Pods, replacementName(n))
	}
	for _, m := range sources {
		delete(s.Stays, m.claim.Name)
		price, _, _ := s.hourlyCost(m)
		move.Sources, move.Pods, move.Before = append(move.Sources, m.name()), move.Pods+len(m.movable), move.Before+price
	}
	slots, _ := s.slots(move.NodePool, reason)
	s.Moves, s.started[move.NodePool] = append(s.Moves, move), s.started[move.NodePool]+len(sources)

	for turn, m := range sources {
		if s.Settings.DryRun {
			s.say(m, "MoveProposed", "Dry run. "+move.String())
			continue
		}
		r := record{ID: move.ID, Reason: reason, Started: s.Now.UTC(), Turn: turn, Replacements: len(planned.Claims)}
		for _, pod := range m.movable {
			r.route(routes[pod], pod)
		}
		s.annotate(m.claim, v1alpha1.Move, r.String())
		if turn < slots {
			s.beginDraining(m)
		}
		s.say(m, "MoveStarted", move.String())
	}
	for n, claim := range lo.Ternary(s.Settings.DryRun, nil, planned.Claims) {
		created := s.nodeClaim(claim, nil)
		created.Annotations[v1alpha1.Replaces] = fmt.Sprintf("%s/%d", move.ID, n)
		if reason == Rebalanced {
			created.Annotations[v1alpha1.Rebalanced] = "true"
		}
		if isOnDemand(claim) && !claim.Committed && slices.ContainsFunc(sources, func(m *member) bool {
			return m.fallback() || s.short && m.offering().CapacityType == karpv1.CapacityTypeSpot
		}) {
			s.markFallback(&s.Changes, created)
		}
		s.Create = append(s.Create, created)
	}
}

// beginDraining uses Karpenter's taint, which other tools know to mean that a node is going.
func (c *Changes) beginDraining(m *member) {
	if !m.draining() {
		node := c.edit(m.node)
		node.Spec.Taints = append(node.Spec.Taints, karpv1.DisruptedNoScheduleTaint)
	}
}

// say adds an event on a node's claim.
func (c *Changes) say(m *member, reason, message string) {
	c.Events = append(c.Events, events.Event{
		InvolvedObject: m.claim, Type: corev1.EventTypeNormal, Reason: reason, Message: message, DedupeValues: []string{m.claim.Name, message},
	})
}

// StayEvent tells why a claim's node stays, at most twice an hour.
func StayEvent(claim *karpv1.NodeClaim, why Stay) events.Event {
	return events.Event{
		InvolvedObject: claim, Type: corev1.EventTypeNormal, Reason: "Stays", Message: why.Reason + ": " + why.Message,
		DedupeValues: []string{claim.Name, why.Reason}, DedupeTimeout: 30 * time.Minute,
	}
}

func (c *Changes) warn(m *member, reason, message string) {
	c.say(m, reason, message)
	c.Events[len(c.Events)-1].Type = corev1.EventTypeWarning
}

// listed names things once each, with their counts, and cuts a long list short.
func listed(names []string) string {
	counts := lo.CountValues(names)
	parts := lo.Map(lo.Uniq(names), func(name string, _ int) string {
		return lo.Ternary(counts[name] > 1, strconv.Itoa(counts[name])+" x ", "") + name
	})
	if len(parts) > 6 {
		parts = append(slices.Clip(parts[:5]), fmt.Sprintf("%d more", len(parts)-5))
	}
	return strings.Join(parts, ", ")
}
