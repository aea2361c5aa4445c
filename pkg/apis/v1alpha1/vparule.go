package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VPARule keeps an upstream VerticalPodAutoscaler for each workload that it selects in its namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].reason`
// +kubebuilder:printcolumn:name="Hourly Saving",type=string,JSONPath=`.status.hourlySaving`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type VPARule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	Spec   VPARuleSpec   `json:"spec,omitempty"`
	Status VPARuleStatus `json:"status,omitempty"`
}

// VPARuleList is a list of them.
//
// +kubebuilder:object:root=true
type VPARuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []VPARule `json:"items"`
}

// VPARuleSpec selects the Deployments and StatefulSets that match both workloads and selector. With neither it selects all.
type VPARuleSpec struct {
	// Workloads are names.
	// +kubebuilder:validation:MinItems=1
	// +listType=set
	Workloads []string `json:"workloads,omitempty"`
	// Selector matches a workload's own labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Containers are names, and default to all.
	// +kubebuilder:validation:MinItems=1
	// +listType=set
	Containers []string `json:"containers,omitempty"`
	// Mode is "Off" to recommend only, Initial to size new pods, or Recreate or InPlaceOrRecreate to resize running pods too.
	// +kubebuilder:default="Off"
	// +kubebuilder:validation:Enum="Off";Initial;Recreate;InPlaceOrRecreate
	Mode string `json:"mode,omitempty"`
	// Resources are those to size.
	// +kubebuilder:default={cpu,memory}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Enum=cpu;memory
	// +listType=set
	Resources []corev1.ResourceName `json:"resources,omitempty"`
	// MinAllowed and MaxAllowed bound each container's requests. What the largest node holds bounds them too.
	MinAllowed corev1.ResourceList `json:"minAllowed,omitempty"`
	MaxAllowed corev1.ResourceList `json:"maxAllowed,omitempty"`
	// ControlledValues is RequestsAndLimits to keep limits in proportion, or RequestsOnly.
	// +kubebuilder:default=RequestsAndLimits
	// +kubebuilder:validation:Enum=RequestsAndLimits;RequestsOnly
	ControlledValues string `json:"controlledValues,omitempty"`
	// MinReplicas is the fewest live replicas at which a pod may be evicted to resize it. Upstream's default is 2.
	// +kubebuilder:validation:Minimum=1
	MinReplicas *int32 `json:"minReplicas,omitempty"`
}

// VPARuleStatus is what the operator has done about a rule.
type VPARuleStatus struct {
	// HourlySaving is in dollars, over the workloads that have a recommendation. It is negative if they need more.
	HourlySaving string `json:"hourlySaving,omitempty"`
	// +listType=atomic
	Workloads []SizedWorkload `json:"workloads,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// SizedWorkload is one workload that a rule has a VerticalPodAutoscaler for.
type SizedWorkload struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Requests are those of the pod template, and Recommended those of a pod with the recommendation applied.
	Requests    corev1.ResourceList `json:"requests,omitempty"`
	Recommended corev1.ResourceList `json:"recommended,omitempty"`
	// HourlyCost and RecommendedHourlyCost are dollars for all replicas, on perfectly packed nodes.
	HourlyCost            string `json:"hourlyCost,omitempty"`
	RecommendedHourlyCost string `json:"recommendedHourlyCost,omitempty"`
}
