package v1alpha1

// Group is the API group, and the prefix of every annotation and taint.
const Group = "cluster-orch.io"

// Annotations that users set on a NodePool.
const (
	// NodeSurcharge is dollars an hour that each node costs on top of its instance.
	NodeSurcharge = Group + "/node-surcharge"
	// MaxNodeCPU is the most vCPUs that one node may have.
	MaxNodeCPU = Group + "/max-node-cpu"
	// PriceMargin is how much dearer than the planned offering an alternative may be, such as "10%".
	PriceMargin = Group + "/price-margin"
)

// Annotations that the autoscaler writes on a NodeClaim.
const (
	// PlannedOffering is "<instance type>/<zone>/<capacity type>".
	PlannedOffering = Group + "/planned-offering"
	// PlannedHourlyCost is in dollars, surcharge included.
	PlannedHourlyCost = Group + "/planned-hourly-cost"
	// PlannedReason says, for people, why that offering was chosen.
	PlannedReason = Group + "/planned-reason"
	// MaxPrice is the dearest offering that may be launched, in dollars an hour.
	MaxPrice = Group + "/max-price"
	// ExcludedOfferings lists those that must not be launched although they are cheap enough, with commas between.
	ExcludedOfferings = Group + "/excluded-offerings"
	// PromisedPods lists the pod classes that the node is for, as "<class>=<count>,...".
	// It is removed when the node is released.
	PromisedPods = Group + "/promised-pods"
	// LastResort is on a claim for an offering that is thought to be sold out or unsafe, since its pods have no other place.
	LastResort = Group + "/last-resort"
	// Rebalanced is on a claim that replaces one with a rebalance recommendation.
	Rebalanced = Group + "/rebalanced"
	// Shortfalls is on one NodeClaim of a NodePool. It gives, in JSON, the allocatable of each
	// instance type whose nodes turned out smaller than predicted.
	Shortfalls = Group + "/shortfalls"
)

// Fallback labels the on-demand NodeClaims and Nodes that were bought because spot could not be had.
const Fallback = Group + "/fallback"

// Marks on a Node that is held for its pods.
const (
	// HoldTaint has the NodeClaim's name as its value, and the effect NoSchedule.
	HoldTaint = Group + "/hold"
	// HoldDeadline is when anyone may lift the hold, in RFC 3339.
	HoldDeadline = Group + "/hold-deadline"
	// HoldCordon is present while the node's cordon is ours.
	HoldCordon = Group + "/hold-cordon"
)

// Marks of a move.
const (
	// Move is on each NodeClaim that a move empties, and says in JSON where its pods go.
	Move = Group + "/move"
	// Replaces is on each NodeClaim that a move launched, as "<move>/<number>".
	Replaces = Group + "/replaces"
	// Unused is on a replacement whose move ended before it got a pod. It is removed without waiting for consolidateAfter.
	Unused = Group + "/unused"
	// MoveRetry is on a NodeClaim whose move failed, as "<failures> <earliest next try>".
	MoveRetry = Group + "/move-retry"
	// DeletionCost, on a pod, repeats the deletion cost that the autoscaler gave it, to tell that from one of the user's own.
	DeletionCost = Group + "/deletion-cost"
	// AvoidTaint, with the effect PreferNoSchedule, turns recreated pods away from a node while a move steers them to another.
	AvoidTaint = Group + "/avoid"
	// Surge is set by users on a Deployment's pod template, to "true" or "false", and overrides the cluster's setting.
	Surge = Group + "/surge"
	// Detached is on a pod that was taken out of its ReplicaSet so that its successor
	// starts first, as "<ReplicaSet UID> <pod-template-hash> <time> <replicas>".
	Detached = Group + "/detached"
)
