package upstream

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// resident is some pods of one group on one host.
type resident struct {
	planner.Group
	host  *host
	added bool
}

// rule is one constraint between pods. Pods that state it alike share it.
type rule struct {
	key    string
	owners []*resident
	// selected are the pods that the constraint counts.
	selected []*resident
	check    func(*rule) error
}

// domains lists the values that a host may have for a topology key.
func (h *host) domains(key string) []string {
	return lo.Uniq(lo.FilterMap(h.variants, func(labels map[string]string, _ int) (string, bool) {
		value, ok := labels[key]
		return value, ok
	}))
}

// pinned reports whether a host is in its planned domain whatever is launched.
func (h *host) pinned(key string) bool {
	return lo.EveryBy(h.variants, func(labels map[string]string) bool { return lo.HasKey(labels, key) && labels[key] == h.labels[key] })
}

// checkTopology rejects a final state that no order of binding can reach.
func (c *checker) checkTopology() error {
	var residents []*resident
	for _, h := range c.hosts {
		for i, group := range slices.Concat(h.bound, h.added) {
			residents = append(residents, &resident{Group: group, host: h, added: i >= len(h.bound)})
		}
	}
	var rules []*rule
	known := map[string]*rule{}
	for _, r := range residents {
		own := func(kind string, term corev1.PodAffinityTerm, check func(*rule) error) {
			selector, namespaces := selectorOf(term, r.Pod), c.namespacesFor(term, r.Pod)
			id := fmt.Sprint(kind, term.TopologyKey, term.LabelSelector == nil, selector, sets.List(namespaces))
			if known[id] == nil {
				known[id] = &rule{key: term.TopologyKey, check: check, selected: lo.Filter(residents, func(other *resident, _ int) bool {
					return namespaces.Has(other.Pod.Namespace) && selector.Matches(labels.Set(other.Pod.Labels))
				})}
				rules = append(rules, known[id])
			}
			known[id].owners = append(known[id].owners, r)
		}
		affinity := lo.FromPtr(r.Pod.Spec.Affinity)
		for _, term := range lo.FromPtr(affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution {
			own("anti-affinity", term, checkAntiAffinity)
		}
		if !r.added {
			continue
		}
		for _, term := range lo.FromPtr(affinity.PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution {
			own("affinity", term, checkAffinity)
		}
		for _, spread := range r.Pod.Spec.TopologySpreadConstraints {
			if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
				// Pods that may use different nodes see different counts.
				kind := lo.Must(json.Marshal(corev1.PodSpec{
					TopologySpreadConstraints: []corev1.TopologySpreadConstraint{spread}, NodeSelector: r.Pod.Spec.NodeSelector,
					Affinity: &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}, Tolerations: r.Pod.Spec.Tolerations,
				}))
				term := corev1.PodAffinityTerm{TopologyKey: spread.TopologyKey, LabelSelector: spread.LabelSelector, MatchLabelKeys: spread.MatchLabelKeys}
				own(string(kind), term, func(rule *rule) error { return c.checkSpread(rule, spread) })
			}
		}
	}
	for _, rule := range rules {
		if err := rule.check(rule); err != nil {
			return err
		}
	}
	return nil
}

func selectorOf(term corev1.PodAffinityTerm, pod *corev1.Pod) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil {
		return labels.Nothing()
	}
	own, _ := labels.SelectorFromSet(lo.PickByKeys(pod.Labels, term.MatchLabelKeys)).Requirements()
	return selector.Add(own...)
}

func (c *checker) namespacesFor(term corev1.PodAffinityTerm, pod *corev1.Pod) sets.Set[string] {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return sets.New(pod.Namespace)
	}
	namespaces := sets.New(term.Namespaces...)
	if selector, err := metav1.LabelSelectorAsSelector(term.NamespaceSelector); err == nil {
		for name, set := range c.namespaces {
			if selector.Matches(labels.Set(set)) {
				namespaces.Insert(name)
			}
		}
	}
	return namespaces
}

func checkAntiAffinity(r *rule) error {
	selected := map[string][]*resident{}
	for _, other := range r.selected {
		for _, domain := range other.host.domains(r.key) {
			selected[domain] = append(selected[domain], other)
		}
	}
	for _, owner := range r.owners {
		for _, domain := range owner.host.domains(r.key) {
			for _, other := range selected[domain] {
				if (owner.added || other.added) && (owner != other || owner.Count > 1) {
					return fmt.Errorf("the anti-affinity of %s on %s is broken by %s on %s, in %s=%s",
						owner.Workload, owner.host.name, other.Workload, other.host.name, r.key, domain)
				}
			}
		}
	}
	return nil
}

// checkAffinity wants a selected pod in each owner's domain that does not itself wait
// on the rule. The exception is one domain for a set of pods that starts from nothing.
func checkAffinity(r *rule) error {
	owners := sets.New(r.owners...)
	place := func(h *host) string { return lo.Ternary(h.pinned(r.key), "="+h.labels[r.key], " of "+h.name) }
	anchored, founders := sets.New[string](), sets.New[string]()
	for _, other := range r.selected {
		lo.Ternary(owners.Has(other), founders, anchored).Insert(place(other.host))
	}
	mayFound := !slices.ContainsFunc(r.selected, func(other *resident) bool { return !other.added && lo.HasKey(other.host.labels, r.key) })
	for _, owner := range r.owners {
		domain := place(owner.host)
		switch {
		case !lo.HasKey(owner.host.labels, r.key):
			return fmt.Errorf("the affinity of %s needs label %s, which %s lacks", owner.Workload, r.key, owner.host.name)
		case anchored.Has(domain):
		case mayFound && founders.Has(domain):
			mayFound = false
			anchored.Insert(domain)
		default:
			return fmt.Errorf("the affinity of %s on %s finds no pod in %s%s", owner.Workload, owner.host.name, r.key, domain)
		}
	}
	return nil
}

// checkSpread lets pods that the rule counts but does not bind arrive at the best time:
// first where they raise the minimum, last where they would raise the skew.
func (c *checker) checkSpread(r *rule, spread corev1.TopologySpreadConstraint) error {
	pod := r.owners[0].Pod
	eligible := map[*host]bool{}
	final := map[string]int{}
	for _, h := range c.hosts {
		eligible[h] = lo.HasKey(h.labels, r.key) &&
			(lo.FromPtr(spread.NodeTaintsPolicy) != corev1.NodeInclusionPolicyHonor || tolerates(pod, h.taints)) &&
			(lo.FromPtr(spread.NodeAffinityPolicy) == corev1.NodeInclusionPolicyIgnore || c.selects(pod, h))
		if eligible[h] {
			final[h.labels[r.key]] = 0
		}
	}
	for _, domain := range c.launchableDomains(pod, r.key) {
		final[domain] = 0
	}
	owners, unavoidable := sets.New(r.owners...), map[string]int{}
	for _, other := range r.selected {
		if eligible[other.host] {
			final[other.host.labels[r.key]] += other.Count
			if !other.added || owners.Has(other) {
				unavoidable[other.host.labels[r.key]] += other.Count
			}
		}
	}
	least := lo.Min(lo.Values(final))
	// Karpenter can always add an empty host, so it takes the minimum over hosts as zero.
	if r.key == corev1.LabelHostname || len(final) < int(lo.FromPtr(spread.MinDomains)) {
		least = 0
	}
	for _, owner := range r.owners {
		domain := owner.host.labels[r.key]
		if !owner.host.pinned(r.key) {
			return fmt.Errorf("%s spreads over %s, which %s lacks or leaves open", owner.Workload, r.key, owner.host.name)
		}
		if unavoidable[domain]-least > int(spread.MaxSkew) {
			return fmt.Errorf("the spread of %s has %d pods in %s=%s and %d elsewhere, past a skew of %d",
				owner.Workload, unavoidable[domain], r.key, domain, least, spread.MaxSkew)
		}
	}
	return nil
}

func (c *checker) selects(pod *corev1.Pod, h *host) bool {
	if h.requirements == nil {
		h.requirements = scheduling.NewLabelRequirements(h.labels)
	}
	return meetsOne(h.requirements, c.needsOf(pod).terms)
}

// launchableDomains lists the domains in which some NodePool could launch a node for
// the pod. Karpenter spreads over them even while they have no node.
func (c *checker) launchableDomains(pod *corev1.Pod, key string) []string {
	domains := sets.New[string]()
	for _, pool := range c.in.Pools {
		if key == corev1.LabelHostname || pool.NodePool.Spec.Replicas != nil || !tolerates(pod, pool.NodePool.Spec.Template.Spec.Taints) {
			continue
		}
		// Karpenter tries a pod's later terms only when the first cannot be met.
		term := c.needsOf(pod).terms[0]
		id := pool.NodePool.Name + " " + key + string(lo.Must(json.Marshal(corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector,
			Affinity: &corev1.Affinity{NodeAffinity: lo.FromPtr(pod.Spec.Affinity).NodeAffinity}})))
		if _, ok := c.launchable[id]; !ok {
			c.launchable[id] = domainsOf(pool, term, key)
		}
		domains.Insert(c.launchable[id]...)
	}
	return sets.List(domains)
}

func domainsOf(pool planner.Pool, term scheduling.Requirements, key string) []string {
	requirements := scheduler.NewNodeClaimTemplate(pool.NodePool).Requirements
	if !requirements.IsCompatible(term, scheduling.AllowUndefinedWellKnownLabels) {
		return nil
	}
	requirements.Add(term.Values()...)
	domains := sets.New[string]()
	for _, option := range choices(pool.InstanceTypes, requirements) {
		values := requirements.Get(key).Intersection(option.instanceType.Requirements.Get(key)).Intersection(option.Requirements.Get(key))
		if values.Operator() == corev1.NodeSelectorOpIn {
			domains.Insert(values.Values()...)
		}
	}
	return sets.List(domains)
}
