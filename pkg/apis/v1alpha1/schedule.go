package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Marks of a ClusterSchedule.
const (
	// AlwaysAwake is set by users, to "true", on a workload or namespace that no schedule may touch.
	AlwaysAwake = Group + "/always-awake"
	// KeepAwakeUntil is set by users on a workload or namespace, to a time in RFC 3339.
	KeepAwakeUntil = Group + "/keep-awake-until"
	// Asleep is on each object that a schedule has changed, and says in JSON what to restore.
	Asleep = Group + "/asleep"
	// RestoreFinalizer keeps a deleted ClusterSchedule until its workloads are restored.
	RestoreFinalizer = Group + "/restore"
)

// ClusterSchedule scales workloads down outside working hours, and restores them.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Workloads",type=integer,JSONPath=`.status.workloads`
// +kubebuilder:printcolumn:name="Asleep",type=integer,JSONPath=`.status.asleep`
// +kubebuilder:printcolumn:name="Next Change",type=string,JSONPath=`.status.nextChange`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].reason`
// +kubebuilder:printcolumn:name="NodePools",type=string,JSONPath=`.spec.nodePools`,priority=1
// +kubebuilder:printcolumn:name="Namespaces",type=string,JSONPath=`.spec.namespaces`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterSchedule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ScheduleSpec   `json:"spec"`
	Status ScheduleStatus `json:"status,omitempty"`
}

// ClusterScheduleList is a list of them.
//
// +kubebuilder:object:root=true
type ClusterScheduleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterSchedule `json:"items"`
}

// ScheduleSpec covers the workloads that match all of nodePools, namespaces and selector. With none of them it covers the cluster.
//
// +kubebuilder:validation:XValidation:rule="has(self.uptime) != has(self.downtime)",message="set either uptime or downtime"
type ScheduleSpec struct {
	// Enabled is false to restore the workloads and keep the schedule.
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`
	// Uptime is when the workloads run. They sleep at all other times.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	Uptime []Window `json:"uptime,omitempty"`
	// Downtime is when they sleep.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	Downtime []Window `json:"downtime,omitempty"`
	// Replicas is what a sleeping workload keeps. Above zero, an HPA or ScaledObject gets it as its minimum and goes on scaling.
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	Replicas int32 `json:"replicas,omitempty"`
	// KeepAwakeUntil puts off sleep, and wakes what is asleep.
	KeepAwakeUntil *metav1.Time `json:"keepAwakeUntil,omitempty"`

	// NodePools covers the workloads that run on none but these.
	// +kubebuilder:validation:MinItems=1
	// +listType=set
	NodePools []string `json:"nodePools,omitempty"`
	// +kubebuilder:validation:MinItems=1
	// +listType=set
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`
	// Selector matches the labels of a Deployment, StatefulSet, CronJob or ScaledJob.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	Exclude  Exclusions            `json:"exclude,omitempty"`
}

// Exclusions leave out the workloads that match either field.
type Exclusions struct {
	// +listType=set
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string              `json:"namespaces,omitempty"`
	Selector   *metav1.LabelSelector `json:"selector,omitempty"`
}

// The values of ScheduleStatus.State.
const (
	StateAwake  = "Awake"
	StateAsleep = "Asleep"
)

// ScheduleStatus is what the operator has done about a schedule.
type ScheduleStatus struct {
	// State is Awake or Asleep.
	State string `json:"state,omitempty"`
	// NextChange is when the state changes next, if it ever does.
	NextChange *metav1.Time `json:"nextChange,omitempty"`
	// Workloads counts those that the schedule covers, and Asleep those that it holds down.
	// +optional
	// +kubebuilder:default=0
	Workloads int32 `json:"workloads"`
	// +optional
	// +kubebuilder:default=0
	Asleep int32 `json:"asleep"`
	// Records holds, by UID, copies of the annotation cluster-orch.io/asleep of Deployments, since a rollback replaces that.
	Records map[string]string `json:"records,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
