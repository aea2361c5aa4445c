package fleet

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// A kubelet may report less allocatable than was predicted. Such a node is often
// useless and soon removed, so what it showed is kept on another claim of its
// NodePool. A drifted claim says nothing, since a new image may do better.

var observedResources = [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods}

// witnesses returns a NodePool's members that are not drifted.
func (v *view) witnesses(pool string) []*member {
	return lo.Filter(v.members, func(m *member, _ int) bool { return m.claim != nil && m.pool() == pool && !m.drifted() })
}

// remembered returns the shortfalls that are written on claims, and the newest node of each instance type.
func remembered(witnesses []*member) (shortfalls map[string]corev1.ResourceList, newest map[string]*member) {
	shortfalls, newest = map[string]corev1.ResourceList{}, map[string]*member{}
	for _, m := range witnesses {
		if text := m.claim.Annotations[v1alpha1.Shortfalls]; text != "" {
			var written map[string]corev1.ResourceList
			_ = json.Unmarshal([]byte(text), &written) // what cannot be read is learnt again
			maps.Copy(shortfalls, written)
		}
		name := m.claim.Labels[corev1.LabelInstanceTypeStable]
		if other := newest[name]; m.registered() && (other == nil || other.claim.CreationTimestamp.Before(&m.claim.CreationTimestamp)) {
			newest[name] = m
		}
	}
	return shortfalls, newest
}

// asObserved lowers each instance type's allocatable to what the pool's newest
// node of that type reported, so that a type that turned out too small for a pod is not bought again.
func (v *view) asObserved(pool planner.Pool) planner.Pool {
	observed, newest := remembered(v.witnesses(pool.NodePool.Name))
	for name, m := range newest {
		observed[name] = m.node.Status.Allocatable
	}
	pool.InstanceTypes = lo.Map(pool.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
		if observed[it.Name] == nil {
			return it
		}
		for name, reported := range below(observed[it.Name], it.Allocatable()) {
			overhead := *it.Overhead
			overhead.SystemReserved = lo.Assign(it.Overhead.SystemReserved)
			reserved := it.Allocatable()[name].DeepCopy()
			reserved.Sub(reported)
			reserved.Add(overhead.SystemReserved[name])
			overhead.SystemReserved[name] = reserved
			it = WithOfferings(it, it.Offerings)
			it.Overhead = &overhead
		}
		return it
	})
	return pool
}

// below returns the reported amounts that are less than predicted.
func below(reported, predicted corev1.ResourceList) corev1.ResourceList {
	short := corev1.ResourceList{}
	for _, name := range observedResources {
		if amount := reported[name]; !amount.IsZero() && amount.Cmp(predicted[name]) < 0 {
			short[name] = amount
		}
	}
	return short
}

// keepShortfalls writes each NodePool's shortfalls on one claim that is likely to stay.
func (s *search) keepShortfalls() {
	if s.Settings.DryRun {
		return
	}
	going := lo.Keyify(lo.FlatMap(s.Moves, func(m Move, _ int) []string { return m.Sources }))
	for _, pool := range s.Pools {
		witnesses := s.witnesses(pool.NodePool.Name)
		shortfalls, newest := remembered(witnesses)
		for name, m := range newest {
			if shortfalls[name] = below(m.node.Status.Allocatable, m.claim.Status.Allocatable); len(shortfalls[name]) == 0 {
				delete(shortfalls, name)
			}
		}
		holds := func(m *member) bool { return m.claim.Annotations[v1alpha1.Shortfalls] != "" }
		if len(shortfalls) == 0 && !slices.ContainsFunc(witnesses, holds) {
			continue
		}
		staying := lo.Filter(witnesses, func(m *member, _ int) bool {
			return !m.deleted() && m.record == nil && !lo.HasKey(going, m.name()) && (!m.initialized() || len(m.movable) > 0)
		})
		if len(staying) == 0 {
			continue
		}
		keeper := lo.FindOrElse(staying, staying[0], holds)
		for _, m := range witnesses {
			if m == keeper && len(shortfalls) > 0 {
				s.annotate(m.claim, v1alpha1.Shortfalls, string(lo.Must(json.Marshal(shortfalls))))
			} else if !m.deleted() {
				s.annotate(m.claim, v1alpha1.Shortfalls, "")
			}
		}
	}
}
