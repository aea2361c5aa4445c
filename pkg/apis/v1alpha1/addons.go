package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// IsSystemNamespace reports whether a namespace is the platform's, so that no split or schedule applies to it.
func IsSystemNamespace(name string) bool {
	return strings.HasPrefix(name, "kube-") || strings.HasPrefix(name, "openshift-") ||
		name == "openshift" || name == "karpenter" || name == "karpenter-system"
}

// IsNamespaceName reports whether a namespace could have a name. A pattern is none.
func IsNamespaceName(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// The values of Distribution.Selector.
const (
	SelectAll       = "All"
	SelectSpotReady = "SpotReady"
	SelectNone      = "None"
)

// The values of Distribution.SpotPlacement.
const (
	SpotRequired  = "Required"
	SpotPreferred = "Preferred"
)

// Distribution splits each workload's replicas between on-demand and spot nodes.
type Distribution struct {
	// OnDemandReplicaPercentage is the share of the replicas beyond the base that run on-demand, rounded up.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	OnDemandReplicaPercentage int32 `json:"onDemandReplicaPercentage"`
	OnDemandCounts            `json:",inline"`
	// Selector is All, SpotReady to keep workloads of one replica on-demand, or None to split only the namespaces that have a rule.
	// +kubebuilder:default=SpotReady
	// +kubebuilder:validation:Enum=All;ALL;SpotReady;None
	Selector string `json:"selector,omitempty"`
	// SpotPlacement is Required to pin pods to spot until it proves short, or Preferred to let them take any free room.
	// +kubebuilder:default=Required
	// +kubebuilder:validation:Enum=Required;Preferred
	SpotPlacement string `json:"spotPlacement,omitempty"`
	// ExcludedNamespaces are left alone, as system namespaces are.
	// +listType=set
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ExcludedNamespaces []string `json:"excludedNamespaces,omitempty"`
}

// OnDemandCounts are numbers of replicas of each workload.
type OnDemandCounts struct {
	// BaseOnDemandCapacity replicas run on-demand before the percentage applies to the rest.
	// +kubebuilder:validation:Minimum=0
	BaseOnDemandCapacity int32 `json:"baseOnDemandCapacity,omitempty"`
	// MinOnDemandReplicas is a floor under the result. Unlike the base, it counts towards the percentage.
	// +kubebuilder:validation:Minimum=0
	MinOnDemandReplicas int32 `json:"minOnDemandReplicas,omitempty"`
}

// PodEviction empties little-used nodes of WhenEmpty NodePools onto the other nodes.
type PodEviction struct {
	Threshold Threshold `json:"threshold"`
	// EvictSingleReplicas allows evicting the only pod of a workload.
	// +kubebuilder:default=false
	EvictSingleReplicas bool `json:"evictSingleReplicas,omitempty"`
	// MaxEvictions is the most pods in one run. The next run starts when the last has ended.
	// +kubebuilder:default=20
	// +kubebuilder:validation:Minimum=0
	MaxEvictions *int32 `json:"maxEvictions,omitempty"`
	// ExcludedNamespaces keep the nodes that their pods run on.
	// +listType=set
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ExcludedNamespaces []string `json:"excludedNamespaces,omitempty"`
}

// Threshold is in percent of a node's allocatable. A node whose requests are below both may be emptied.
type Threshold struct {
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CPU int32 `json:"cpu"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Memory int32 `json:"memory"`
}

// VPA switches the VPARules on.
type VPA struct {
	// Enabled needs upstream's Vertical Pod Autoscaler to be installed.
	// +kubebuilder:default=false
	Enabled bool `json:"enabled,omitempty"`
}

// ShadowPlan is what the autoscaler would make of a cluster that another Karpenter runs. Costs are dollars an hour, at list prices.
type ShadowPlan struct {
	Time       metav1.Time `json:"time"`
	HourlyCost string      `json:"hourlyCost"`
	// ReachableHourlyCost is the cost after the moves that would pay, under today's NodePools and budgets.
	ReachableHourlyCost string `json:"reachableHourlyCost"`
	Moves               int32  `json:"moves"`
	Evictions           int32  `json:"evictions"`
	// UnconstrainedHourlyCost is the same if every NodePool's consolidationPolicy were WhenEmptyOrUnderutilized.
	UnconstrainedHourlyCost string `json:"unconstrainedHourlyCost"`
}

// The types of the add-ons' conditions on a ClusterOrchestratorConfig.
const (
	// ConditionDistribution is True while pods are split between spot and on-demand.
	ConditionDistribution = "Distribution"
	// ConditionPodEviction is True while nodes under the thresholds may be emptied.
	ConditionPodEviction = "PodEviction"
	// ConditionSchedules is True while ClusterSchedules are obeyed.
	ConditionSchedules = "ClusterSchedules"
	// ConditionVPA is True while VPARules are obeyed.
	ConditionVPA = "VPA"
	// ConditionShadowPlan is True if status.shadowPlan is current. Only coexist mode has it.
	ConditionShadowPlan = "ShadowPlan"
	// ConditionSoleAutoscaler is False while the autoscaler refuses to act beside another Karpenter.
	ConditionSoleAutoscaler = "SoleAutoscaler"
)

// ConditionActive is True on a rule or schedule that takes effect in full.
const ConditionActive = "Active"

// Marks of a split, on a pod.
const (
	// Distribute is set by users on a pod template, to "false", to leave the workload alone.
	Distribute = Group + "/distribute"
	// Capacity is a label: the side that the pod was admitted for, spot or on-demand.
	Capacity = Group + "/capacity"
	// Placement says how firmly: Pinned, Preferred, or Fallback if a pin had proved too firm.
	Placement = Group + "/placement"
	// Slot is the pod's place in its workload, from 1. The first n slots make an exact split of n replicas.
	Slot = Group + "/slot"
	// Admission names the request that admitted the pod, which has no UID at that time.
	Admission = Group + "/admission"
)

// Marks of the pod evictor. Beside another Karpenter, those of a move are on the Node too.
const (
	// DrainingTaint, with the effect NoSchedule, is on a node that is emptied for another Karpenter to remove.
	DrainingTaint = Group + "/draining"
	// Emptied is on such a node once it is empty, and says since when.
	Emptied = Group + "/emptied"
	// Strays says in JSON, by owner UID, until when a workload is left alone because an evicted pod found no place.
	Strays = Group + "/strays"
)
