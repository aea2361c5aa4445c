package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ConfigStatus is what the autoscaler makes of the settings.
type ConfigStatus struct {
	// Conditions has one for each feature, which is True while it is active, and Valid and NodePoolsValid.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// NextOpening is when the replacement schedule next goes from closed to open, if it ever does.
	NextOpening *metav1.Time `json:"nextOpening,omitempty"`
	// Commitments lists those in force, most idle dollars first, up to 100.
	Commitments []CommitmentStatus `json:"commitments,omitempty"`
	// ShadowPlan is written in coexist mode only.
	ShadowPlan *ShadowPlan `json:"shadowPlan,omitempty"`
}

// The types of a ClusterOrchestratorConfig's conditions.
const (
	// ConditionValid is False if a setting that passed the schema cannot be used.
	ConditionValid = "Valid"
	// ConditionNodePoolsValid is False if a NodePool has a cluster-orch.io annotation that is ignored.
	ConditionNodePoolsValid = "NodePoolsValid"
	// ConditionEmptyNodeRemoval is True while empty nodes may be removed.
	ConditionEmptyNodeRemoval = "EmptyNodeRemoval"
	// ConditionConsolidation is True while pods may be moved to save money.
	ConditionConsolidation = "Consolidation"
	// ConditionSpotToSpot is True while such a move may replace spot nodes with others.
	ConditionSpotToSpot = "SpotToSpot"
	// ConditionDriftReplacement is True while drifted nodes may be replaced.
	ConditionDriftReplacement = "DriftReplacement"
	// ConditionAgeReplacement is True while nodes may be replaced at their ttl or ahead of expireAfter.
	ConditionAgeReplacement = "AgeReplacement"
	// ConditionSpotOrchestration is True while notices are acted on and all the spot advice that was asked for is in use.
	ConditionSpotOrchestration = "SpotOrchestration"
	// ConditionFallback is False while something in the account, such as a quota or a missing role, keeps launches from their first choice.
	ConditionFallback = "Fallback"
	// ConditionReverseFallback is True while fallback nodes may return to spot.
	ConditionReverseFallback = "ReverseFallback"
	// ConditionSurge is True while one-replica Deployments are moved without a gap by default.
	ConditionSurge = "Surge"
)
