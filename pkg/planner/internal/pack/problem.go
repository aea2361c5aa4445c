// Package pack buys the cheapest bins for a set of items. It knows numbers
// only; the planner translates Kubernetes into a [Problem] and back.
package pack

import "math"

// Vector holds one amount for each resource. Index 0 counts pods.
type Vector []int64

// Holds reports whether size fits in v.
func (v Vector) Holds(size Vector) bool {
	for d, s := range size {
		if s > v[d] {
			return false
		}
	}
	return true
}

// Times is how many copies of size fit in v.
func (v Vector) Times(size Vector) int {
	n := int64(math.MaxInt32)
	for d, s := range size {
		if s > 0 {
			n = min(n, v[d]/s)
		}
	}
	return int(max(n, 0))
}

// Add adds n copies of size to v. A negative n subtracts.
func (v Vector) Add(size Vector, n int) {
	for d, s := range size {
		v[d] += s * int64(n)
	}
}

// Worth values the amounts at a price for each.
func (v Vector) Worth(prices []float64) (sum float64) {
	for d, p := range prices {
		sum += p * float64(v[d])
	}
	return sum
}

// Offer is a kind of node that can be bought.
type Offer struct {
	// Price is positive.
	Price float64
	Room  Vector
	Uses  []Use
	// Host is the state of the counters before any item is added.
	Host Host
	// Scarce offers are few and nearly free, so they say nothing about what resources are worth.
	Scarce bool
	// Check, unless zero, means that the offer holds only what Problem.Accept
	// accepts. Accept treats offers with the same Check alike.
	Check int
	// Pool, unless zero, indexes Diversity.Held, to which a node adds Weight.
	Pool   int32
	Weight int64

	// prepaid marks the copies that a market makes for Problem.Prepaid.
	prepaid bool
}

// Prepaid is another way to buy an offer: for next to nothing, while a quota lasts.
type Prepaid struct {
	Price float64
	Use   Use
}

// Use is what one node takes from Problem.Quotas[Quota].
type Use struct {
	Quota           int
	PerNode, PerPod int64
}

// Item is Count interchangeable units of one or more pods.
type Item struct {
	Size  Vector
	Count int
	// Rides holds the offers that the item may be on, and Opens the subset that
	// may be bought for it. Each node needs an item that opens its offer.
	// Items with equal sets should share the pointer.
	Rides, Opens *Set
	Rules        Rules
	// Spread, if set, limits the units in each domain. Items may share one.
	Spread *Spread
	// Kin is only for items without a Spread.
	Kin *Kin
	// Rank counts up from zero. Where quotas have no room for all, higher ranks go first.
	Rank int
	// Final items have nowhere else to go, so they are packed at any price.
	Final bool
}

// Spread limits units by domain, such as a zone.
type Spread struct {
	// Domain gives each offer's index in Left.
	Domain []int32
	Left   []int
}

// Problem is one purchase to decide.
type Problem struct {
	Offers []Offer
	Items  []Item
	Quotas []int64
	// Prepaid is by offer, for some that are in no pool. No offer's own Uses name the same quotas.
	Prepaid map[int][]Prepaid
	// Diversity may be nil.
	Diversity *Diversity
	// Accept has the last word on a node whose offer has a Check. It must be safe for concurrent use.
	Accept func(offer int, parts []Part, load Vector) bool
	// Work bounds the search for improvements, in steps of a few nanoseconds.
	// With none, the first valid answer is returned.
	Work int
}

// Part is Count units of Problem.Items[Item].
type Part struct {
	Item, Count int
}

// Node is one offer bought, with its contents. Nodes may share Parts.
type Node struct {
	Offer int
	Parts []Part
}
