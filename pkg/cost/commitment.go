package cost

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
)

// Kind is a kind of commitment. AWS applies them in this order.
type Kind int

// The kinds of commitment.
const (
	ZonalReserved Kind = iota
	RegionalReserved
	InstancePlan
	ComputePlan
)

func (k Kind) String() string {
	return [...]string{"ZonalReservedInstances", "RegionalReservedInstances", "EC2InstanceSavingsPlan", "ComputeSavingsPlan"}[k]
}

// IsPlan is true for Savings Plans.
func (k Kind) IsPlan() bool { return k >= InstancePlan }

// Commitment is Reserved Instances or a Savings Plan, paid for whether used or not.
type Commitment struct {
	ID   string
	Kind Kind
	// HourlyFee is owed for all of it. For a plan it is also the amount, in dollars at plan rates.
	HourlyFee float64
	// Start and End may be zero.
	Start, End time.Time
	// Owner is the account that is served first. It is for bills of several accounts: one cluster's usage is all in one, and leaves it empty.
	Owner string

	// InstanceType, Zone, Platform and Count describe Reserved Instances. See [PlatformOf].
	InstanceType, Zone, Platform string
	Count                        int

	// Family is that of an InstancePlan.
	Family string
	// Rates is a plan's price for Linux by instance type. Other usage gets Discount, a fraction, or with none is not covered.
	Rates    map[string]float64
	Discount float64

	// Elsewhere is the fraction that others use, and Withheld a further fraction that this cluster must leave alone.
	Elsewhere, Withheld float64
	// Closed commitments cover what runs, but nothing is bought for them.
	Closed bool
}

// Usage is on-demand instances of one kind. Spot is never covered.
type Usage struct {
	InstanceType, Zone, Platform, Account string
	// Price is the on-demand price of one, and Hours how many instance-hours fall in the clock hour.
	Price, Hours float64
	// Empty marks the unused slots of a capacity reservation.
	Empty bool
}

// PlatformOf names an operating system and tenancy. It is empty for Linux on shared hosts.
func PlatformOf(os, tenancy string) string {
	return strings.Join(lo.Without([]string{strings.ToLower(os), tenancy}, "", "linux", "default"), "/")
}

// Scope is what a commitment can cover. Those with the same scope stand in for each other.
type Scope struct {
	Kind Kind
	// Of is an instance type, a family, or empty for all.
	Of, Zone, Platform string
}

func (s Scope) String() string {
	return strings.Join(lo.Compact([]string{s.Kind.String(), s.Of, s.Zone, s.Platform}), "/")
}

// Scope returns what it can cover.
func (c *Commitment) Scope() Scope {
	return Usage{InstanceType: lo.CoalesceOrEmpty(c.InstanceType, c.Family), Zone: c.Zone, Platform: c.Platform}.scope(c.Kind)
}

func (u Usage) scope(kind Kind) Scope {
	family, _, _ := strings.Cut(u.InstanceType, ".")
	switch kind {
	case ZonalReserved:
		return Scope{kind, u.InstanceType, u.Zone, u.Platform}
	case RegionalReserved:
		flexible := u.Platform == "" && !slices.Contains(inflexible, family) && sizeFactor(u.InstanceType) > 0
		return Scope{Kind: kind, Of: lo.Ternary(flexible, family, u.InstanceType), Platform: u.Platform}
	case InstancePlan:
		return Scope{Kind: kind, Of: family}
	}
	return Scope{Kind: kind}
}

// Amount is how much there is in an hour: dollars for a plan, and size units for Reserved Instances.
func (c *Commitment) Amount() float64 {
	if c.Kind.IsPlan() {
		return c.HourlyFee
	}
	return float64(c.Count) * units(c.InstanceType)
}

// rate is how much of the Amount one instance-hour in the commitment's scope takes. It is zero if that is not covered.
func (c *Commitment) rate(u Usage) float64 {
	if !c.Kind.IsPlan() {
		return units(u.InstanceType)
	}
	if rate, ok := c.Rates[u.InstanceType]; ok && u.Platform == "" {
		return rate
	}
	return lo.Ternary(c.Discount > 0, u.Price*(1-c.Discount), 0)
}

// lastCall is how long before its end a commitment is closed. A node bought later would soon have to move again.
const lastCall = time.Hour

// InForce returns the commitments whose term includes a time, with at most a share of each left to this cluster.
func InForce(commitments []Commitment, now time.Time, share float64) []Commitment {
	return lo.FilterMap(commitments, func(c Commitment, _ int) (Commitment, bool) {
		c.Closed = c.Closed || !c.End.IsZero() && c.End.Sub(now) < lastCall
		return c.LimitedTo(share), !c.Start.After(now) && (c.End.IsZero() || c.End.After(now))
	})
}

// LimitedTo returns the commitment with at most a share of it left to this cluster.
func (c Commitment) LimitedTo(share float64) Commitment {
	c.Withheld = max(c.Withheld, 1-c.Elsewhere-share)
	return c
}

// AsBilled returns the commitments with nothing withheld, since AWS knows nothing of that.
func AsBilled(commitments []Commitment) []Commitment {
	return lo.Map(commitments, func(c Commitment, _ int) Commitment {
		c.Withheld = 0
		return c
	})
}

// inflexible lists the families whose Reserved Instances cover one size only.
var inflexible = []string{"g4ad", "g4dn", "g5", "g5g", "g6", "g6e", "g6f", "gr6", "gr6f", "hpc7a", "p5", "inf1", "inf2", "u7i-6tb", "u7i-8tb"}

var (
	smallSizes = map[string]float64{"nano": 0.25, "micro": 0.5, "small": 1, "medium": 2, "large": 4, "xlarge": 8}
	// metalSizes goes by the start of a family's name. The first match counts.
	metalSizes = []struct {
		factor   float64
		families []string
	}{
		{32, []string{"a1"}},
		{96, []string{"m5zn", "x2iezn", "z1d"}},
		{192, []string{"c5", "i3en", "m5", "r5"}},
		{128, []string{"c6g", "c7g", "i3", "m6g", "m7g", "r6g", "r7g", "x2gd"}},
		{256, []string{"c6i", "i4i", "m6i", "r6i", "x2i"}},
		{384, []string{"c6a", "c7a", "m6a", "m7a", "r6a", "r7a"}},
	}
)

// sizeFactor is AWS's normalisation factor, or zero if it is not known.
func sizeFactor(instanceType string) float64 {
	family, size, _ := strings.Cut(instanceType, ".")
	switch {
	case smallSizes[size] > 0:
		return smallSizes[size]
	case instanceType == "c5n.metal":
		return 144
	case size == "metal":
		for _, m := range metalSizes {
			if slices.ContainsFunc(m.families, func(start string) bool { return strings.HasPrefix(family, start) }) {
				return m.factor
			}
		}
		return 0
	}
	// 12xlarge, or metal-24xl.
	number, _, _ := strings.Cut(strings.TrimPrefix(size, "metal-"), "xl")
	n, _ := strconv.Atoi(number)
	return 8 * float64(n)
}

func units(instanceType string) float64 { return lo.CoalesceOrEmpty(sizeFactor(instanceType), 1) }
