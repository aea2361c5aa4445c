package planner

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// kind is how a constraint relates a pod to others. Preferences are given up in this order,
// with preferred node affinity before spread.
type kind int

const (
	affinity kind = iota
	antiAffinity
	spread
)

// constraint is a pod affinity term or a topology spread constraint, in one form.
type constraint struct {
	kind                    kind
	soft                    bool
	weight                  int32
	key                     string
	selector                *metav1.LabelSelector
	matchKeys, mismatchKeys []string
	pod                     *corev1.PodAffinityTerm
	spread                  *corev1.TopologySpreadConstraint
}

func (c constraint) String() string {
	name := [...]string{"pod affinity", "pod anti-affinity", "topology spread"}[c.kind]
	return fmt.Sprintf("%s on %s for pods %q", name, c.key, metav1.FormatLabelSelector(c.selector))
}

func constraintsOf(pod *corev1.Pod) iter.Seq[constraint] {
	return func(yield func(constraint) bool) {
		for i := range pod.Spec.TopologySpreadConstraints {
			s := &pod.Spec.TopologySpreadConstraints[i]
			if !yield(constraint{
				kind: spread, soft: s.WhenUnsatisfiable == corev1.ScheduleAnyway, key: s.TopologyKey,
				selector: s.LabelSelector, matchKeys: s.MatchLabelKeys, spread: s,
			}) {
				return
			}
		}
		a := pod.Spec.Affinity
		if a == nil {
			return
		}
		if p := a.PodAffinity; p != nil && !yieldTerms(yield, affinity, p.RequiredDuringSchedulingIgnoredDuringExecution, p.PreferredDuringSchedulingIgnoredDuringExecution) {
			return
		}
		if p := a.PodAntiAffinity; p != nil {
			yieldTerms(yield, antiAffinity, p.RequiredDuringSchedulingIgnoredDuringExecution, p.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
}

func yieldTerms(yield func(constraint) bool, k kind, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) bool {
	of := func(t *corev1.PodAffinityTerm, soft bool, weight int32) constraint {
		return constraint{kind: k, soft: soft, weight: weight, key: t.TopologyKey, selector: t.LabelSelector, matchKeys: t.MatchLabelKeys, mismatchKeys: t.MismatchLabelKeys, pod: t}
	}
	for i := range required {
		if !yield(of(&required[i], false, 0)) {
			return false
		}
	}
	for i := range preferred {
		if !yield(of(&preferred[i].PodAffinityTerm, true, preferred[i].Weight)) {
			return false
		}
	}
	return true
}

// The functions below keep each expression apart. Merged by key, two that
// contradict each other would read as "does not exist".

func expressionsOf(t corev1.NodeSelectorTerm) []*scheduling.Requirement {
	return lo.Map(t.MatchExpressions, func(e corev1.NodeSelectorRequirement, _ int) *scheduling.Requirement {
		return scheduling.NewRequirement(e.Key, e.Operator, slices.Clone(e.Values)...)
	})
}

func selectorOf(pod *corev1.Pod) (requirements []*scheduling.Requirement) {
	if len(pod.Spec.NodeSelector) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		requirements = append(requirements, scheduling.NewRequirement(key, corev1.NodeSelectorOpIn, pod.Spec.NodeSelector[key]))
	}
	return requirements
}

func requiredTermsOf(pod *corev1.Pod) (terms [][]*scheduling.Requirement) {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, t := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			requirements := expressionsOf(t)
			// The only field is the node's name, which is its hostname on EKS.
			for _, f := range t.MatchFields {
				requirements = append(requirements, scheduling.NewRequirement(corev1.LabelHostname, f.Operator, slices.Clone(f.Values)...))
			}
			if len(requirements) == 0 { // an empty term matches no node, and every node has a hostname
				requirements = append(requirements, scheduling.NewRequirement(corev1.LabelHostname, corev1.NodeSelectorOpDoesNotExist))
			}
			terms = append(terms, requirements)
		}
	}
	return terms
}

// preferredTermsOf returns the preferred node affinity, heaviest first.
func preferredTermsOf(pod *corev1.Pod) (terms [][]*scheduling.Requirement) {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		preferred := slices.Clone(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		slices.SortStableFunc(preferred, func(a, b corev1.PreferredSchedulingTerm) int { return cmp.Compare(b.Weight, a.Weight) })
		for _, t := range preferred {
			terms = append(terms, expressionsOf(t.Preference))
		}
	}
	return terms
}

func volumeTermsOf(g *Group) (terms [][]*scheduling.Requirement) {
	for _, alternative := range g.VolumeTopology {
		terms = append(terms, alternative.Values())
	}
	return terms
}

// nodeRequirementsOf lists all that a pod requires of or prefers in a node's labels.
func nodeRequirementsOf(g *Group) []*scheduling.Requirement {
	return append(selectorOf(g.Pod), lo.Flatten(slices.Concat(requiredTermsOf(g.Pod), preferredTermsOf(g.Pod), volumeTermsOf(g)))...)
}
