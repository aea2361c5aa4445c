package split

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// Policy says which rule each namespace has. The zero value splits nothing.
type Policy struct {
	// PreferSpot never pins a pod to spot.
	PreferSpot bool
	// Excluded namespaces are left alone, besides those of the system.
	Excluded []string
	// Ignored is by name, for each WorkloadDistributionRule that has no effect.
	Ignored map[string]v1alpha1.Obstacle

	// A nil rule is the selector None.
	cluster    *Rule
	namespaces map[string]*Rule
}

// PolicyOf lays the rules over the cluster's setting. protected has the namespace that Cluster Orchestrator runs in, and any that its install excludes.
func PolicyOf(spec *v1alpha1.ConfigSpec, rules []*harness.WorkloadDistributionRule, protected ...string) Policy {
	d := lo.FromPtr(spec.Distribution)
	p := Policy{
		PreferSpot: d.SpotPlacement == v1alpha1.SpotPreferred,
		Excluded:   lo.Filter(slices.Concat(protected, d.ExcludedNamespaces), func(name string, _ int) bool { return v1alpha1.IsNamespaceName(name) }),
		Ignored:    map[string]v1alpha1.Obstacle{}, namespaces: map[string]*Rule{},
	}
	paused := spec.Paused()
	if spec.Distribution != nil && paused.Reason == "" {
		p.cluster = ruleOf(d.Selector, d.OnDemandCounts, d.OnDemandReplicaPercentage)
	}
	taken := map[string]string{}
	for _, r := range slices.SortedFunc(slices.Values(rules), func(a, b *harness.WorkloadDistributionRule) int { return v1alpha1.Older(a, b) }) {
		shares, namespace, forCluster := r.Spec.Distribution, r.Spec.Namespace, r.Name == harness.ClusterRuleName
		onDemand := lo.FromPtrOr(shares.OnDemand, 100-lo.FromPtr(shares.Spot))
		sum := onDemand + lo.FromPtrOr(shares.Spot, 100-onDemand)
		ignore := func(reason, format string, args ...any) {
			p.Ignored[r.Name] = v1alpha1.Obstacle{Reason: reason, Message: fmt.Sprintf(format, args...)}
		}
		switch rule := ruleOf(r.Spec.Selector, r.Spec.OnDemandCounts, onDemand); {
		case rule != nil && shares == harness.Shares{}:
			ignore("Invalid", "spec.distribution is empty; give spot and ondemand in percent")
		case rule != nil && sum != 100:
			ignore("Invalid", "spec.distribution: spot and ondemand add up to %d; make that 100", sum)
		case !forCluster && !v1alpha1.IsNamespaceName(namespace):
			ignore("Invalid", "spec.namespace: %q is not a namespace's name; give one name, without wildcards", namespace)
		case paused.Reason != "":
			p.Ignored[r.Name] = paused
		case forCluster && spec.Distribution != nil:
			ignore("Superseded", "spec.distribution of the ClusterOrchestratorConfig is the cluster's split")
		case forCluster:
			p.cluster = rule
		case p.protects(namespace):
			ignore("ProtectedNamespace", "spec.namespace: %q is a system or excluded namespace, which is never split", namespace)
		case taken[namespace] != "":
			ignore("Superseded", "spec.namespace: the older rule %q is for %q too", taken[namespace], namespace)
		default:
			taken[namespace], p.namespaces[namespace] = r.Name, rule
		}
	}
	return p
}

func ruleOf(selector string, counts v1alpha1.OnDemandCounts, percent int32) *Rule {
	if selector == v1alpha1.SelectNone {
		return nil
	}
	return &Rule{
		Base: int(counts.BaseOnDemandCapacity), Min: int(counts.MinOnDemandReplicas), Percent: int(percent),
		SpotReady: selector == v1alpha1.SelectSpotReady || selector == "",
	}
}

func (p Policy) protects(namespace string) bool {
	return v1alpha1.IsSystemNamespace(namespace) || slices.Contains(p.Excluded, namespace)
}

// For returns a namespace's rule, or nil if it is left alone.
func (p Policy) For(namespace string) *Rule {
	if p.protects(namespace) {
		return nil
	}
	return lo.ValueOr(p.namespaces, namespace, p.cluster)
}

// Reach says whether the cluster as a whole has a split, and names the namespaces that have their own.
func (p Policy) Reach() (cluster bool, namespaces []string) {
	return p.cluster != nil, slices.Sorted(maps.Keys(lo.OmitByValues(p.namespaces, []*Rule{nil})))
}

// Idle reports whether no pod is split.
func (p Policy) Idle() bool {
	cluster, namespaces := p.Reach()
	return !cluster && len(namespaces) == 0
}
