package v1alpha1

// The values of Spot.Strategy.
const (
	CostOptimized    = "CostOptimized"
	LeastInterrupted = "LeastInterrupted"
)

// Spot says which spot pools are used, and what is done about EC2's notices. A pool is an instance type in a zone.
type Spot struct {
	// Strategy weighs a pool's risk of interruption against its price. LeastInterrupted weighs it five times as much.
	// +kubebuilder:default=CostOptimized
	// +kubebuilder:validation:Enum=CostOptimized;LeastInterrupted
	Strategy string `json:"strategy,omitempty"`
	// MaxPoolSharePercent is the most of the spot vCPUs that one pool may hold, beyond 16. The default is a third, and 100 is no limit.
	// +kubebuilder:validation:Minimum=5
	// +kubebuilder:validation:Maximum=100
	MaxPoolSharePercent *int32 `json:"maxPoolSharePercent,omitempty"`
	// MinPoolsPerWorkload is how many pools the spot replicas of one workload span.
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2
	MinPoolsPerWorkload *int32 `json:"minPoolsPerWorkload,omitempty"`
	// PlacementScores asks EC2 which zones have the most spot capacity. It needs ec2:GetSpotPlacementScores.
	// +kubebuilder:default=false
	PlacementScores bool `json:"placementScores,omitempty"`
	// Rebalance replaces a node that EC2 recommends leaving, if there is a safer pool, under the Drifted budget.
	// +kubebuilder:default=true
	Rebalance *bool `json:"rebalance,omitempty"`
	// SurgeReplicas starts the successor of an interrupted pod before the pod goes, in a Deployment of several replicas
	// whose rolling update allows a surge. The pod annotation cluster-orch.io/surge overrides it.
	// +kubebuilder:default=true
	SurgeReplicas *bool `json:"surgeReplicas,omitempty"`
	// DeleteBlockedPods deletes a pod of an interrupted node that a PodDisruptionBudget or do-not-disrupt holds,
	// at the last moment that leaves it its grace period. Otherwise it runs until the instance is gone.
	// +kubebuilder:default=false
	DeleteBlockedPods bool `json:"deleteBlockedPods,omitempty"`
}
