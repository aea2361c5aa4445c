package fleet

import (
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

const (
	// WarningTime runs from a spot notice to its deadline.
	WarningTime = 2 * time.Minute
	// maintenanceLead is how long before its maintenance a node stops waiting for a disruption budget.
	maintenanceLead = 15 * time.Minute
)

// NoticeOn returns the notice on a Node or NodeClaim. One that cannot be read counts as none.
func NoticeOn(object metav1.Object) notice.Notice {
	if text := object.GetAnnotations()[notice.Annotation]; text != "" {
		n, _ := notice.Parse(text)
		return n
	}
	return notice.Notice{}
}

// readNotice takes the more urgent of the queue's, on the claim, and the listener's, on the node.
func (m *member) readNotice(now time.Time) {
	if m.claim == nil {
		return
	}
	if m.notice = NoticeOn(m.claim); m.node != nil && NoticeOn(m.node).Supersedes(m.notice) {
		m.notice = NoticeOn(m.node)
	}
	m.doomed = m.notice.Kind == notice.Interruption || m.notice.Kind == notice.Maintenance && m.notice.Time.Sub(now) < maintenanceLead
}

// warned reports whether a rebalance recommendation is to be heeded. One that meets
// the replacement for another in its first hour is not, so that they cannot loop.
func (m *member) warned(now time.Time) bool {
	return m.notice.Kind == notice.Rebalance && now.Sub(m.notice.Time) < cost.WarningLife && m.offering().CapacityType == karpv1.CapacityTypeSpot &&
		(m.claim.Annotations[v1alpha1.Rebalanced] == "" || m.notice.Time.Sub(m.claim.CreationTimestamp.Time) > cost.WarningLife)
}

// Doomed reports whether [Evacuate] has anything to look at, going by the nodes and NodeClaims alone.
func Doomed(c *Cluster) bool {
	return slices.ContainsFunc(join(c).members, func(m *member) bool { return m.doomed && !m.deleted() })
}

// Remember returns the cluster's memory of interruptions, with the notices that are on its spot nodes now.
func Remember(c *Cluster) cost.Interruptions { return join(c).memory() }

func (v *view) memory() cost.Interruptions {
	return v.Interruptions.With(v.Now, lo.FilterMap(v.members, func(m *member, _ int) (cost.Interruption, bool) {
		if m.notice.Kind != notice.Interruption && m.notice.Kind != notice.Rebalance {
			return cost.Interruption{}, false
		}
		i := cost.Interruption{Offering: m.offering(), Instance: m.claim.Status.ProviderID, At: m.notice.Time, Warning: m.notice.Kind == notice.Rebalance}
		if !i.Warning {
			i.At = i.At.Add(-WarningTime)
		}
		return i, i.CapacityType == karpv1.CapacityTypeSpot
	})...)
}
