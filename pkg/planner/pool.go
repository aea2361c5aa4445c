package planner

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// pool is a NodePool, compiled.
type pool struct {
	*Pool
	name         string
	weight       int32
	policy       cost.Policy
	requirements scheduling.Requirements
	minValues    []*scheduling.Requirement
	// variants are the ways to fill in the labels that the NodePool leaves open and pods ask about.
	variants []map[string]string
	// tooOpen holds such labels if there are more than maxVariants ways. They are then left out.
	tooOpen []string
}

// maxVariants bounds the copies of a NodePool's offerings.
const maxVariants = 32

// Requirements are those of a NodePool's template, with the labels that all its nodes have once they have started.
func Requirements(np *karpv1.NodePool) scheduling.Requirements {
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(np.Spec.Template.Spec.Requirements...)
	labels := lo.Assign(np.Spec.Template.Labels, map[string]string{
		karpv1.NodePoolLabelKey: np.Name, karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true",
	})
	if ref := np.Spec.Template.Spec.NodeClassRef; ref != nil {
		labels[karpv1.NodeClassLabelKey(ref.GroupKind())] = ref.Name
	}
	requirements.Add(scheduling.NewLabelRequirements(labels).Values()...)
	return requirements
}

func (m *model) readPools() error {
	var errs []error
	for i := range m.in.Pools {
		np := m.in.Pools[i].NodePool
		if np.Spec.Replicas != nil {
			continue // a static NodePool launches for its replicas, not for pods
		}
		policy, err := cost.PolicyOf(np.Annotations)
		if err != nil {
			errs = append(errs, fmt.Errorf("NodePool %q: %w", np.Name, err))
		}
		p := &pool{Pool: &m.in.Pools[i], name: np.Name, weight: lo.FromPtr(np.Spec.Weight), policy: policy, requirements: Requirements(np)}
		for _, key := range slices.Sorted(maps.Keys(p.requirements)) {
			if r := p.requirements[key]; r.MinValues != nil {
				p.minValues = append(p.minValues, r)
			}
		}
		m.pools = append(m.pools, p)
	}
	slices.SortFunc(m.pools, func(a, b *pool) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.name, b.name)) })
	return errors.Join(errs...)
}

// askedLabels returns the node labels that pods ask about, with the values that they name.
func (m *model) askedLabels() map[string][]string {
	asked := map[string][]string{}
	for _, c := range m.classes {
		for _, r := range nodeRequirementsOf(c.Group) {
			asked[r.Key] = append(asked[r.Key], r.Values()...)
			if bound := r.NodeSelectorRequirement(); r.Operator() == corev1.NodeSelectorOpExists {
				asked[r.Key] = append(asked[r.Key], bound.Values...)
			}
		}
		for con := range constraintsOf(c.Pod) {
			asked[con.key] = append(asked[con.key], nil...)
		}
	}
	delete(asked, corev1.LabelHostname)
	return asked
}

// vary works out the pool's variants.
func (p *pool) vary(asked map[string][]string) {
	p.variants = []map[string]string{nil}
	var open []string
	for _, key := range slices.Sorted(maps.Keys(asked)) {
		values := p.choices(key, asked[key])
		if len(values) == 0 {
			continue
		}
		open = append(open, key)
		if len(p.variants)*len(values) > maxVariants {
			p.variants = nil
		}
		p.variants = lo.FlatMap(p.variants, func(variant map[string]string, _ int) []map[string]string {
			return lo.Map(values, func(v string, _ int) map[string]string { return lo.Assign(variant, map[string]string{key: v}) })
		})
	}
	if len(p.variants) == 0 {
		p.variants, p.tooOpen = []map[string]string{nil}, open
	}
}

// choices lists the values that a claim may choose for a label. There are none
// if the offering, the instance type or the NodePool settles it.
func (p *pool) choices(key string, named []string) []string {
	r, inPool := p.requirements[key]
	for _, it := range p.InstanceTypes {
		if len(it.Offerings) == 0 {
			continue
		}
		if it.Offerings[0].Requirements.Has(key) {
			return nil
		}
		if own, ok := it.Requirements[key]; ok {
			if own.Len() <= 1 {
				return nil
			}
			return allowedValues(own, p.requirements.Get(key))
		}
		break
	}
	switch {
	case !inPool || r.Len() <= 1:
		return nil
	case r.Operator() == corev1.NodeSelectorOpIn:
		return allowedValues(r, r)
	}
	// Of endless choices, those that pods name matter, and one that they do not.
	values := lo.Uniq(lo.Filter(named, func(v string, _ int) bool { return r.Has(v) }))
	slices.Sort(values)
	start := 0
	for _, bound := range (scheduling.Requirements{key: r}).NodeSelectorRequirements() {
		if bound.Operator == karpv1.NodeSelectorOpGte {
			start, _ = strconv.Atoi(bound.Values[0])
		}
	}
	for n := start; n <= start+len(named)+len(r.Values()); n++ {
		if v := strconv.Itoa(n); r.Has(v) && !slices.Contains(values, v) {
			return append([]string{v}, values...)
		}
	}
	return values
}

// allowedValues lists own's values that the limit allows, the provider's default first.
func allowedValues(own, limit *scheduling.Requirement) []string {
	values := slices.DeleteFunc(own.Values(), func(v string) bool { return !limit.Has(v) })
	slices.SortFunc(values, func(a, b string) int {
		return cmp.Or(lo.Ternary(b == "default", 1, 0)-lo.Ternary(a == "default", 1, 0), cmp.Compare(a, b))
	})
	return values
}

// admits reports whether the pool's requirements allow an instance type's or an offering's.
func admits(wanted []*scheduling.Requirement, own scheduling.Requirements) bool {
	for _, w := range wanted {
		if have, ok := own[w.Key]; ok && !have.HasIntersection(w) && (!allowsAbsence(have) || !allowsAbsence(w)) {
			return false
		}
	}
	return true
}

func allowsAbsence(r *scheduling.Requirement) bool {
	op := r.Operator()
	return op == corev1.NodeSelectorOpNotIn || op == corev1.NodeSelectorOpDoesNotExist
}
