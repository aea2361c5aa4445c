package telemetry

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

// minimumCharge is what EC2 bills for an instance, however soon it ends.
const minimumCharge = time.Minute

// Machine is the life of an instance.
type Machine struct {
	// ID is the provider ID, and Name that of the NodeClaim or, with none, the Node.
	ID, Name, NodePool string
	cost.Offering
	// Platform is as in a cost.Usage.
	Platform string
	// End is zero while it runs. Deadline is that of an interruption notice.
	Start, End, Deadline time.Time

	// claimed is set if it ever had a claim. hasClaim and hasNode say which of its objects exist.
	claimed, hasClaim, hasNode bool
	tab                        tab
}

// tab is what a machine has been billed so far.
type tab struct {
	ran, billed time.Duration
	// charged is given back if EC2 takes a spot instance in its first hour.
	charged float64
}

func conditionOf(claim *karpv1.NodeClaim, conditionType string) (since time.Time, holds bool) {
	c, _ := lo.Find(claim.Status.Conditions, func(c status.Condition) bool { return c.Type == conditionType })
	return c.LastTransitionTime.Time, c.Status == metav1.ConditionTrue
}

func terminated(claim *karpv1.NodeClaim) bool {
	_, holds := conditionOf(claim, karpv1.ConditionTypeInstanceTerminating)
	return holds
}

func platformOf(object metav1.Object) string {
	return cost.PlatformOf(object.GetLabels()[corev1.LabelOSStable], object.GetLabels()["karpenter.k8s.aws/instance-tenancy"])
}

func deadlineOn(object metav1.Object) time.Time {
	n := fleet.NoticeOn(object)
	return lo.Ternary(n.Kind == notice.Interruption, n.Time, time.Time{})
}

// MachineOfClaim has no ID until the claim is launched.
func MachineOfClaim(claim *karpv1.NodeClaim) Machine {
	m := Machine{
		ID: claim.Status.ProviderID, Name: claim.Name, NodePool: claim.Labels[karpv1.NodePoolLabelKey], Offering: cost.OfferingOf(claim.Labels),
		Start: claim.CreationTimestamp.Time, Platform: platformOf(claim), Deadline: deadlineOn(claim), claimed: true,
	}
	if at, ok := conditionOf(claim, karpv1.ConditionTypeLaunched); ok {
		m.Start = at
	}
	if at, ok := conditionOf(claim, karpv1.ConditionTypeInstanceTerminating); ok {
		m.End = at
	}
	return m
}

// MachineOfNode takes a node for on-demand unless Karpenter's label, or that of an EKS node group, says otherwise.
func MachineOfNode(node *corev1.Node) Machine {
	m := Machine{ID: cmp.Or(node.Spec.ProviderID, node.Name), Name: node.Name, Offering: cost.OfferingOf(node.Labels), Start: node.CreationTimestamp.Time, Platform: platformOf(node), Deadline: deadlineOn(node)}
	if m.CapacityType == "" {
		m.CapacityType = lo.Ternary(strings.EqualFold(node.Labels["eks.amazonaws.com/capacityType"], karpv1.CapacityTypeSpot), karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand)
	}
	return m
}

// Machines follows instances through their NodeClaims and Nodes, so that one that lives between two samples is counted too.
type Machines map[string]*Machine

// See notes an object's latest state. The claim says more than the node.
func (ms Machines) See(seen Machine, now time.Time) {
	// A timestamp has whole seconds.
	exact := func(stamp time.Time) time.Time {
		if stamp.IsZero() {
			return stamp
		}
		return lo.Ternary(now.Truncate(time.Second).Equal(stamp), now, stamp.Add(time.Second/2))
	}
	m := ms[seen.ID]
	switch {
	case seen.ID == "":
		return
	case m == nil:
		m = &seen
		ms[seen.ID], m.Start, m.End = m, exact(seen.Start), exact(seen.End)
	case seen.claimed && !m.claimed:
		m.Name, m.NodePool, m.Start, m.claimed = seen.Name, seen.NodePool, seen.Start, true
	case !m.claimed && !m.hasNode: // its kubelet has registered again
		m.End = time.Time{}
	}
	m.hasClaim, m.hasNode = m.hasClaim || seen.claimed, m.hasNode || !seen.claimed
	// A claim's labels may come after its provider ID, and change when a capacity reservation ends.
	if seen.InstanceType != "" && seen.claimed == m.claimed {
		m.Offering, m.Platform = seen.Offering, seen.Platform
	}
	m.End, m.Deadline = lo.CoalesceOrEmpty(m.End, exact(seen.End)), lo.CoalesceOrEmpty(m.Deadline, seen.Deadline)
}

// Lose notes that an object was deleted. A node may outlive its claim or the other way round, and neither outlives the instance for long.
func (ms Machines) Lose(seen Machine, now time.Time) {
	if m := ms[seen.ID]; m != nil {
		m.End, m.hasClaim, m.hasNode = lo.CoalesceOrEmpty(m.End, now), m.hasClaim && !seen.claimed, m.hasNode && seen.claimed
	}
}

// Identify follows a node that is given its provider ID after it has registered.
func (ms Machines) Identify(before, after Machine) {
	if m := ms[before.ID]; m != nil && before.ID != after.ID {
		delete(ms, before.ID)
		m.ID, ms[after.ID] = after.ID, lo.CoalesceOrEmpty(ms[after.ID], m)
	}
}

// forget drops the machines that ended well before a time, and whose objects are gone.
func (ms Machines) forget(now time.Time) {
	maps.DeleteFunc(ms, func(_ string, m *Machine) bool { return !m.hasClaim && !m.hasNode && now.Sub(m.End) > time.Hour })
}

// end is when billing stops, if it has by some time. reclaimed says that EC2 ended it.
func (m *Machine) end(now time.Time) (end time.Time, reclaimed bool) {
	if !m.Deadline.IsZero() && !now.Before(m.Deadline) && (m.End.IsZero() || !m.End.Before(m.Deadline)) {
		return m.Deadline, true
	}
	return lo.Ternary(m.End.After(now), time.Time{}, m.End), false
}

// ran is how long it had run by a time, and billed how long it had been billed for.
func (m *Machine) ran(now time.Time) (ran, billed time.Duration) {
	end, _ := m.end(now)
	if ran = lo.CoalesceOrEmpty(end, now).Sub(m.Start); ran <= 0 {
		return 0, 0
	}
	return ran, lo.Ternary(end.IsZero(), ran, max(ran, minimumCharge))
}
