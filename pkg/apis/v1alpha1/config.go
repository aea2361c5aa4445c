package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConfigName is the only name that a ClusterOrchestratorConfig may have.
const ConfigName = "default"

// ClusterOrchestratorConfig holds the settings of a whole cluster. Without one, the defaults apply.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=orchconfig
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="a cluster has one ClusterOrchestratorConfig; name it default"
// +kubebuilder:printcolumn:name="Valid",type=string,JSONPath=`.status.conditions[?(@.type=="Valid")].status`
// +kubebuilder:printcolumn:name="Consolidation",type=string,JSONPath=`.status.conditions[?(@.type=="Consolidation")].reason`
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.replacementSchedule.windowType`
// +kubebuilder:printcolumn:name="Next Opening",type=string,JSONPath=`.status.nextOpening`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterOrchestratorConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	Spec   ConfigSpec   `json:"spec,omitempty"`
	Status ConfigStatus `json:"status,omitempty"`
}

// ClusterOrchestratorConfigList has at most one item.
//
// +kubebuilder:object:root=true
type ClusterOrchestratorConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterOrchestratorConfig `json:"items"`
}

// ConfigSpec is the settings. Changes apply within seconds.
type ConfigSpec struct {
	// Disabled pauses every voluntary action and calls off the moves under way. Pending pods and interruption notices are still served.
	// +kubebuilder:default=false
	Disabled bool `json:"disabled,omitempty"`
	// DryRun reports moves as events and metrics, and makes none. Pending pods and interruption notices are still served.
	// +kubebuilder:default=false
	DryRun bool `json:"dryRun,omitempty"`
	// +kubebuilder:default={}
	Binpacking Binpacking `json:"binpacking,omitempty"`
	// +kubebuilder:default={}
	NodePreferences NodePreferences `json:"nodePreferences,omitempty"`
	// +kubebuilder:default={}
	Spot Spot `json:"spot,omitempty"`
	// Commitments is empty to plan at list prices.
	Commitments Commitments `json:"commitments,omitempty"`
	// +kubebuilder:default={windowType: Always}
	ReplacementSchedule ReplacementSchedule `json:"replacementSchedule,omitempty"`
	// Distribution is unset to split only the namespaces that have a WorkloadDistributionRule.
	Distribution *Distribution `json:"distribution,omitempty"`
	// +kubebuilder:default={}
	VPA VPA `json:"vpa,omitempty"`
}

// Binpacking says when pods are moved to save money.
type Binpacking struct {
	Disruption Disruption `json:"disruption,omitempty"`
	// PodEviction is off while it is unset.
	PodEviction *PodEviction `json:"podEviction,omitempty"`
	// MinSavingPercent is the least that a move must save, as a share of the cost of the nodes that it removes.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MinSavingPercent *int32 `json:"minSavingPercent,omitempty"`
	// EnableSpotToSpot lets cheaper spot nodes replace spot nodes.
	// +kubebuilder:default=true
	EnableSpotToSpot *bool `json:"enableSpotToSpot,omitempty"`
	// MinSpotSavingPercent is the least that a move from spot nodes to new spot nodes must save.
	// +kubebuilder:default=15
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MinSpotSavingPercent *int32 `json:"minSpotSavingPercent,omitempty"`
	// EvictionCost is what evicting an ordinary pod is taken to cost, in dollars. A higher one means fewer moves.
	// +kubebuilder:default="0.01"
	// +kubebuilder:validation:Pattern=`^[0-9]{1,6}(\.[0-9]{1,9})?$`
	EvictionCost string `json:"evictionCost,omitempty"`
	// OrderScaleDowns gives deletion costs to the pods of ReplicaSets that keep growing and shrinking, so that the smallest nodes empty first.
	// +kubebuilder:default=true
	OrderScaleDowns *bool `json:"orderScaleDowns,omitempty"`
	// SurgeSingleReplicas starts the new pod of a one-replica Deployment, and waits until it is
	// Ready, before the old one goes. The pod annotation cluster-orch.io/surge overrides it.
	// +kubebuilder:default=false
	SurgeSingleReplicas bool `json:"surgeSingleReplicas,omitempty"`
}

// Disruption applies on top of every NodePool's own. The stricter of the two wins.
type Disruption struct {
	// Criteria is a consolidationPolicy. WhenEmpty is the strictest, then Balanced.
	// +kubebuilder:validation:Enum=WhenEmpty;Balanced;WhenEmptyOrUnderutilized
	Criteria string `json:"criteria,omitempty"`
	// Delay is a consolidateAfter, such as "10m".
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}[hms]){1,3}$`
	Delay string `json:"delay,omitempty"`
	// Budgets are added to those of each NodePool, and count its nodes alone.
	// +kubebuilder:validation:MaxItems=50
	// +listType=atomic
	Budgets []Budget `json:"budgets,omitempty"`
}

// Budget limits how many of a NodePool's nodes are disrupted at once.
//
// +kubebuilder:validation:XValidation:rule="has(self.schedule) == has(self.duration)",message="set schedule and duration together, or neither"
type Budget struct {
	// Nodes is a number such as "2", or a percentage such as "10%", which is rounded up.
	// +kubebuilder:validation:Pattern=`^((100|[0-9]{1,2})%|[0-9]{1,9})$`
	Nodes string `json:"nodes"`
	// Reasons defaults to all three. Replacing a node for its age, its maintenance or
	// a rebalance recommendation counts as Drifted, and returning to spot as Underutilized.
	// +kubebuilder:validation:items:Enum=Drifted;Underutilized;Empty
	// +kubebuilder:validation:MinItems=1
	// +listType=set
	Reasons []string `json:"reasons,omitempty"`
	// Schedule is when the budget comes into force, as a cron expression in UTC. Without one it always is.
	// +kubebuilder:validation:Pattern=`^(@(hourly|midnight|daily|weekly|monthly|annually|yearly)|\S+( +\S+){4})$`
	Schedule string `json:"schedule,omitempty"`
	// Duration is how long it then stays in force, such as "8h".
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}[hm]){1,2}$`
	Duration string `json:"duration,omitempty"`
}

// NodePreferences bounds the age of nodes and the size of NodePools.
type NodePreferences struct {
	// TTL is the age at which a node is replaced gracefully, under the Drifted budget. A NodePool's expireAfter still applies.
	// +kubebuilder:default=Never
	// +kubebuilder:validation:MaxLength=21
	// +kubebuilder:validation:Pattern=`^(Never|([0-9]{1,6}[hms]){1,3})$`
	// +kubebuilder:validation:XValidation:rule="self == 'Never' || duration(self) >= duration('10m')",message="write Never, or a duration of at least 10m"
	TTL string `json:"ttl,omitempty"`
	// ReverseFallbackInterval is how long a fallback node stays before it returns to spot, also under
	// WhenEmpty, and how long it waits after a failed attempt. Without one it returns as consolidation allows.
	// +kubebuilder:validation:MaxLength=21
	// +kubebuilder:validation:Pattern=`^([0-9]{1,6}[hms]){1,3}$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m')",message="write a duration of at least 1m"
	ReverseFallbackInterval string `json:"reverseFallbackInterval,omitempty"`
	// NodePoolLimits caps each NodePool, for every resource that it has no limit of its own on.
	NodePoolLimits corev1.ResourceList `json:"nodePoolLimits,omitempty"`
}

// The values of ReplacementSchedule.WindowType.
const (
	Always = "Always"
	Never  = "Never"
	Custom = "Custom"
)

// ReplacementSchedule says when moves may start. Empty nodes never wait for it.
//
// +kubebuilder:validation:XValidation:rule="self.windowType != 'Custom' || has(self.windows)",message="windowType Custom needs at least one entry in windows"
// +kubebuilder:validation:XValidation:rule="self.windowType != 'Always' || !has(self.windows)",message="windows have no effect while windowType is Always; set it to Custom"
type ReplacementSchedule struct {
	// WindowType is Always, Never, or Custom for the times in windows.
	// +kubebuilder:default=Always
	// +kubebuilder:validation:Enum=Always;Never;Custom
	WindowType string `json:"windowType,omitempty"`
	// +kubebuilder:default={}
	AppliesTo AppliesTo `json:"appliesTo,omitempty"`
	// Windows are the times at which a Custom schedule is open.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	Windows []Window `json:"windows,omitempty"`
}

// AppliesTo picks the moves that wait for the schedule. The others may start at any time.
type AppliesTo struct {
	// Consolidation covers moves that save money, spot-to-spot included.
	// +kubebuilder:default=true
	Consolidation *bool `json:"consolidation,omitempty"`
	// PodEviction covers the pod evictor.
	// +kubebuilder:default=true
	PodEviction *bool `json:"podEviction,omitempty"`
	// ReverseFallback covers returning to spot at nodePreferences.reverseFallbackInterval.
	// +kubebuilder:default=true
	ReverseFallback *bool `json:"reverseFallback,omitempty"`
	// Drift covers replacing drifted nodes.
	// +kubebuilder:default=false
	Drift bool `json:"drift,omitempty"`
	// Age covers replacing nodes at their ttl, or ahead of expireAfter.
	// +kubebuilder:default=false
	Age bool `json:"age,omitempty"`
}

// Window is a span of local time on some days of the week.
type Window struct {
	// Days are those on which the window opens.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Enum=SUN;MON;TUE;WED;THU;FRI;SAT
	// +listType=set
	Days []string `json:"days"`
	// TimeZone is an IANA name such as "Europe/Berlin". An unknown one closes the whole schedule.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone"`
	// StartTime is HH:MM, and is included.
	// +kubebuilder:default="00:00"
	// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
	StartTime string `json:"startTime,omitempty"`
	// EndTime is HH:MM, and is excluded. At or before startTime, it is on the next day.
	// +kubebuilder:default="24:00"
	// +kubebuilder:validation:Pattern=`^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$`
	EndTime string `json:"endTime,omitempty"`
}
