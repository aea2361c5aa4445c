package harness

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// ClusterRuleName names the rule for the whole cluster, whatever its namespace field says.
const ClusterRuleName = "cluster-master"

// WorkloadDistributionRule sets the split between spot and on-demand for one namespace, in place of the cluster's.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster-master' || has(self.spec.__namespace__)",message="spec.namespace is required, unless the rule is named cluster-master"
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.namespace`
// +kubebuilder:printcolumn:name="Spot",type=integer,JSONPath=`.spec.distribution.spot`
// +kubebuilder:printcolumn:name="On-Demand",type=integer,JSONPath=`.spec.distribution.ondemand`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type WorkloadDistributionRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec may have keys that Harness knows and this project does not. They are kept and ignored.
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec   RuleSpec   `json:"spec"`
	Status RuleStatus `json:"status,omitempty"`
}

// WorkloadDistributionRuleList is a list of them.
//
// +kubebuilder:object:root=true
type WorkloadDistributionRuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []WorkloadDistributionRule `json:"items"`
}

// RuleSpec is Harness's, with this project's on-demand counts added.
type RuleSpec struct {
	// Namespace is the one that the rule is for.
	Namespace string `json:"namespace,omitempty"`
	// Selector is All, SpotReady to keep workloads of one replica on-demand, or None to leave the namespace alone.
	// +kubebuilder:default=SpotReady
	// +kubebuilder:validation:Enum=All;ALL;SpotReady;None
	Selector string `json:"selector,omitempty"`
	// +kubebuilder:pruning:PreserveUnknownFields
	Distribution            Shares `json:"distribution,omitempty"`
	v1alpha1.OnDemandCounts `json:",inline"`
}

// Shares are percentages that add up to 100. One may be left out.
type Shares struct {
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Spot *int32 `json:"spot,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	OnDemand *int32 `json:"ondemand,omitempty"`
}

// RuleStatus says whether the rule is in force.
type RuleStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
