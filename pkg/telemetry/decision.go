package telemetry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/history"
)

// The types of decision that users of Harness know by name. Other events keep their own reasons.
const (
	ScaleUpPlan     = "ScaleUpPlan"
	NodeProvisioned = "NodeProvisioned"
	EvictPods       = "EvictPodsFromCandidateNode"
	Fallback        = "Fallback"
	ReverseFallback = "ReverseFallback"
	Replacement     = "InstanceReplacementDueToInterruption"
	SpotNotice      = "SpotInterruptionNotice"
	Resize          = "Resize"
)

// DecisionTypes lists them, for a filter.
var DecisionTypes = []string{ScaleUpPlan, NodeProvisioned, EvictPods, Fallback, ReverseFallback, Replacement, SpotNotice, Resize}

const vpaUpdater = "vpa-updater"

// PodEventSources are the components whose events about pods are decisions.
var PodEventSources = []string{"cluster-orch-distributor", vpaUpdater}

const longestMessage = 1000

var (
	// renamed has our autoscaler's reasons and Karpenter's. An empty type drops an event that the claim itself tells of.
	renamed = map[string]string{
		"Interrupted": SpotNotice, "SpotInterrupted": SpotNotice, "MoveStarted": EvictPods, "DisruptionTerminating": EvictPods,
		"MoveFinished": "MoveFinished", "MoveProposed": "MoveProposed", "DisruptionLaunching": "DisruptionLaunching", "TerminatingOnInterruption": "TerminatingOnInterruption",
		NodeProvisioned: "",
	}
	stayReasons = []string{"Stays", "Unconsolidatable", "DisruptionBlocked"}
)

// IsStay reports whether an event says why a NodeClaim is not consolidated.
func IsStay(e *corev1.Event) bool {
	return e.InvolvedObject.Kind == "NodeClaim" && slices.Contains(stayReasons, e.Reason)
}

// DecisionOf picks out what the add-ons did, and an autoscaler's moves and warnings.
func DecisionOf(e *corev1.Event) (history.Decision, bool) {
	d := history.Decision{
		Time: lo.Latest(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time), Type: e.Reason, Message: lo.Ellipsis(e.Message, longestMessage),
		Object: strings.Join(lo.Compact([]string{e.InvolvedObject.Kind, e.InvolvedObject.Namespace, e.InvolvedObject.Name}), "/"),
	}
	source := cmp.Or(e.Source.Component, e.ReportingController)
	if strings.HasPrefix(source, "cluster-orch-") {
		return d, !IsStay(e)
	}
	if source == vpaUpdater {
		d.Type = Resize
		return d, e.InvolvedObject.Kind == "Pod"
	}
	// Karpenter says the same of the Node.
	if source != "karpenter" || e.InvolvedObject.Kind != "NodeClaim" && e.InvolvedObject.Kind != "NodePool" || IsStay(e) {
		return d, false
	}
	name, known := renamed[e.Reason]
	switch {
	case name == EvictPods && strings.HasPrefix(e.Message, string(fleet.ReverseFallback)):
		d.Type = ReverseFallback
	case known:
		d.Type = name
	}
	return d, d.Type != "" && (known || e.Type == corev1.EventTypeWarning)
}

// DecisionsOf tells of a claim's creation and its launch. They are read from the claim, so that they are the same under any autoscaler.
func DecisionsOf(claim *karpv1.NodeClaim) []history.Decision {
	asked := ResourcesOf(claim.Spec.Resources.Requests)
	decisions := []history.Decision{{
		Time: claim.CreationTimestamp.Time, Type: ScaleUpPlan, Object: "NodeClaim/" + claim.Name,
		Message: cmp.Or(claim.Annotations[v1alpha1.PlannedReason], fmt.Sprintf("Asked for a node with %.3g CPUs and %.3g GiB", asked.CPU, asked.Memory)),
	}}
	if m := MachineOfClaim(claim); m.ID != "" && m.InstanceType != "" {
		launch := history.Decision{
			Time: m.Start, Type: NodeProvisioned, Object: "NodeClaim/" + claim.Name,
			Message: fmt.Sprintf("Launched %s (%s, %s) in NodePool %s", m.InstanceType, m.CapacityType, m.Zone, m.NodePool),
		}
		if decisions = append(decisions, launch); fleet.ReplacesInterrupted(claim) {
			launch.Type = Replacement
			decisions = append(decisions, launch)
		}
	}
	return decisions
}
