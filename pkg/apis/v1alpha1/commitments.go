package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionCommitments is True while Reserved Instances or Savings Plans are known, and all figures for them are fresh.
const ConditionCommitments = "Commitments"

// The values of SavingsPlan.Type.
const (
	ComputePlan     = "Compute"
	EC2InstancePlan = "EC2Instance"
)

// Commitments says which Reserved Instances and Savings Plans the cluster fills before it buys spot.
type Commitments struct {
	// Discover reads them from AWS, every hour.
	Discover bool `json:"discover,omitempty"`
	// CostExplorer asks how much of the discovered ones the rest of the organisation uses. AWS charges $0.01 for each request.
	CostExplorer bool `json:"costExplorer,omitempty"`
	// MaxPaidRequestsPerDay limits the requests to Cost Explorer. The default is 20.
	// +kubebuilder:validation:Minimum=1
	MaxPaidRequestsPerDay *int32 `json:"maxPaidRequestsPerDay,omitempty"`
	// PayerRoleARN is a role in the management account, for its commitments and for Cost Explorer.
	PayerRoleARN string `json:"payerRoleARN,omitempty"`
	// OwnerRoleARNs are roles in further accounts that share their commitments.
	OwnerRoleARNs []string `json:"ownerRoleARNs,omitempty"`
	// SharePercent is the most of each commitment that this cluster counts on. The default is 100.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	SharePercent *int32 `json:"sharePercent,omitempty"`
	// ReservedInstances are declared, and need no AWS permission.
	ReservedInstances []ReservedInstances `json:"reservedInstances,omitempty"`
	// SavingsPlans are declared, and need no AWS permission.
	SavingsPlans []SavingsPlan `json:"savingsPlans,omitempty"`
}

// Term names a declared commitment and says when it applies.
type Term struct {
	// Name is unique. A discovered commitment with this ID is replaced by the declared one.
	Name string `json:"name"`
	// Start is a date or an RFC 3339 time. A date means midnight UTC.
	Start string `json:"start,omitempty"`
	// End is like Start. Without it the commitment never ends.
	End string `json:"end,omitempty"`
}

// ReservedInstances is one purchase of them, with default tenancy.
type ReservedInstances struct {
	Term         `json:",inline"`
	InstanceType string `json:"instanceType"`
	// +kubebuilder:validation:Minimum=1
	Count int32 `json:"count"`
	// Zone is unset for regional ones.
	Zone string `json:"zone,omitempty"`
	// Platform defaults to Linux.
	// +kubebuilder:validation:Enum=Linux;Windows
	Platform string `json:"platform,omitempty"`
	// HourlyFee is the dollars that one costs, with any upfront payment spread over the term. It is only reported.
	HourlyFee *resource.Quantity `json:"hourlyFee,omitempty"`
	// UsedElsewhere is how many of them are used outside this cluster.
	UsedElsewhere *resource.Quantity `json:"usedElsewhere,omitempty"`
}

// SavingsPlan needs DiscountPercent, Rates or both.
type SavingsPlan struct {
	Term `json:",inline"`
	// +kubebuilder:validation:Enum=Compute;EC2Instance
	Type string `json:"type"`
	// Family is that of an EC2Instance plan, such as m6i.
	Family string `json:"family,omitempty"`
	// HourlyCommitment is in dollars at the plan's rates.
	HourlyCommitment resource.Quantity `json:"hourlyCommitment"`
	// Rates are the plan's dollars an hour for Linux, by instance type.
	Rates map[string]resource.Quantity `json:"rates,omitempty"`
	// DiscountPercent is taken off the on-demand price of the types that have no rate.
	DiscountPercent *resource.Quantity `json:"discountPercent,omitempty"`
	// UsedElsewhere is the dollars of HourlyCommitment that are used outside this cluster.
	UsedElsewhere *resource.Quantity `json:"usedElsewhere,omitempty"`
}

// CommitmentStatus is how one commitment fares now.
type CommitmentStatus struct {
	Name string `json:"name"`
	// Scope is its kind and what it can cover.
	Scope string       `json:"scope"`
	End   *metav1.Time `json:"end,omitempty"`
	// UtilisationPercent counts this cluster's use and what is known of the use elsewhere.
	UtilisationPercent int32 `json:"utilisationPercent"`
	// ElsewherePercent is the part that is used outside this cluster.
	ElsewherePercent int32 `json:"elsewherePercent"`
	// CoveragePercent is the part of the cluster's on-demand cost that it covers.
	CoveragePercent int32 `json:"coveragePercent"`
	// IdleHourlyCost is the dollars an hour that buy nothing.
	IdleHourlyCost string `json:"idleHourlyCost"`
}
