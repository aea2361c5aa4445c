package fakeaws

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
)

// Commitment is Reserved Instances for Linux if it has an InstanceType, and otherwise a Savings Plan.
type Commitment struct {
	InstanceType string
	Count        int
	// Zone is empty for regional Reserved Instances, and Family for a Compute Savings Plan.
	Zone, Family string
	// HourlyCost is owed for the whole commitment.
	HourlyCost float64
	// A plan's rate for an instance type is in Rates, or else is Discount, a fraction, off the on-demand price.
	Rates    map[string]float64
	Discount float64
	// End defaults to a year from now.
	End time.Time
	// InPayer hides the commitment from callers that have assumed no role.
	InPayer bool
	// NoLease has Cost Explorer list Reserved Instances without their ID.
	NoLease bool
}

type commitment struct {
	Commitment
	id    string
	start time.Time
}

// outsider is on-demand use by the rest of the organisation.
type outsider struct {
	instanceType string
	count        float64
	start, end   time.Time
}

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Commit buys a commitment, which starts now, and returns its id.
func (c *Cloud) Commit(bought Commitment) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if bought.InstanceType != "" && c.onDemand[bought.InstanceType] == 0 {
		return "", fmt.Errorf("the catalogue has no %s", bought.InstanceType)
	}
	bought.End = cmp.Or(bought.End, c.now().AddDate(1, 0, 0))
	id := c.newID(lo.Ternary(bought.InstanceType != "", "ri", "sp"))
	c.commitments = append(c.commitments, &commitment{bought, id, c.now()})
	return id, nil
}

// RunElsewhere sets how many on-demand instances of a type the rest of the organisation runs from now on.
// They compete for regional commitments and are on the bill, but EC2 does not list them.
func (c *Cloud) RunElsewhere(instanceType string, count float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.outsiders {
		if o.instanceType == instanceType {
			o.end = lo.Earliest(o.end, c.now())
		}
	}
	c.outsiders = append(c.outsiders, &outsider{instanceType, count, c.now(), endOfTime})
}

// charge is instance-hours at the on-demand price, of which open are not yet covered.
type charge struct {
	instanceType, zone string
	open               float64
	emptySlot          bool
	// planned is the hours that Savings Plans covered.
	planned float64
}

// settlement is one billing period, in dollars.
type settlement struct {
	// owed and used are by commitment, in hours of the whole commitment.
	owed, used map[*commitment]float64
	// reserved and planned are the on-demand prices of what Reserved Instances and Savings Plans covered.
	fees, reserved, planned float64
	// uncovered is what is left at on-demand prices, and outside all that the outsiders would cost at those.
	uncovered, outside float64
	charges            []*charge
}

// surplus is what commitments and outsiders add to the meters of instances and capacity reservations.
func (s settlement) surplus() float64 { return s.fees + s.outside - s.reserved - s.planned }

// settleNow settles an hour in which everything stays as it is.
func (c *Cloud) settleNow() settlement {
	now := c.now()
	return c.settle(func(start, end time.Time) float64 { return lo.Ternary(!start.After(now) && end.After(now), 1.0, 0) })
}

// settleHours settles each clock hour from one time to another.
func (c *Cloud) settleHours(from, to time.Time) (hours []settlement) {
	for hour := from.Truncate(time.Hour); hour.Before(to); hour = hour.Add(time.Hour) {
		hours = append(hours, c.settle(func(start, end time.Time) float64 {
			return max(0, lo.Earliest(end, to, hour.Add(time.Hour)).Sub(lo.Latest(start, hour)).Hours())
		}))
	}
	return hours
}

// settle applies the commitments to a period. within gives the hours of a span that lie in it.
func (c *Cloud) settle(within func(start, end time.Time) float64) settlement {
	s := settlement{owed: map[*commitment]float64{}, used: map[*commitment]float64{}}
	var charges []*charge
	taken := map[string]float64{} // by capacity reservation
	for _, i := range c.instances {
		if hours := within(i.LaunchedAt, lo.FromPtrOr(i.terminatedAt, endOfTime)); hours > 0 && i.CapacityType != Spot {
			charges = append(charges, &charge{instanceType: i.InstanceType, zone: i.Zone, open: hours})
			taken[i.origin.template.reservationID()] += hours
		}
	}
	for _, r := range c.reservations {
		charges = append(charges, &charge{r.InstanceType, r.Zone, float64(r.count)*within(r.start, endOfTime) - taken[r.id], true, 0})
	}
	for _, o := range c.outsiders {
		hours := o.count * within(o.start, o.end)
		charges, s.outside = append(charges, &charge{instanceType: o.instanceType, open: hours}), s.outside+hours*c.onDemand[o.instanceType]
	}
	for _, m := range c.commitments {
		s.owed[m] = within(m.start, m.End)
		s.fees += s.owed[m] * m.HourlyCost
	}

	// match is a commitment that could cover a charge, of which one hour takes some of it.
	type match struct {
		*commitment
		*charge
		takes float64
		order []float64
	}
	var matches []match
	for _, m := range c.commitments {
		for _, ch := range charges {
			if takes, order := c.terms(m, ch); takes > 0 {
				matches = append(matches, match{m, ch, takes, order})
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return slices.Compare(a.order, b.order) })
	for _, m := range matches {
		hours := min(m.open, (s.owed[m.commitment]-s.used[m.commitment])/m.takes)
		m.open, s.used[m.commitment] = m.open-hours, s.used[m.commitment]+hours*m.takes
		*lo.Ternary(m.InstanceType != "", &s.reserved, &s.planned) += hours * c.onDemand[m.instanceType]
		m.planned += lo.Ternary(m.InstanceType != "", 0, hours)
	}
	s.charges, s.uncovered = charges, lo.SumBy(charges, func(ch *charge) float64 { return ch.open * c.onDemand[ch.instanceType] })
	return s
}

// fixedSizes are the families whose Reserved Instances have no size flexibility.
var fixedSizes = strings.Fields("g4ad g4dn g5 g5g g6 g6e g6f gr6 gr6f hpc7a p5 inf1 inf2 u7i-6tb u7i-8tb")

// terms returns the part of a commitment that one instance takes, or zero, and when its turn comes.
func (c *Cloud) terms(m *commitment, ch *charge) (takes float64, order []float64) {
	family, last := familyOf(ch.instanceType), lo.Ternary(ch.emptySlot, 1.0, 0)
	switch {
	case m.Zone != "":
		if m.Zone == ch.zone && m.InstanceType == ch.instanceType && !ch.emptySlot {
			return 1 / float64(m.Count), []float64{1}
		}
	case m.InstanceType != "":
		if m.InstanceType == ch.instanceType || familyOf(m.InstanceType) == family && !slices.Contains(fixedSizes, family) {
			return c.size(ch.instanceType) / c.size(m.InstanceType) / float64(m.Count), []float64{2, last, c.size(ch.instanceType)}
		}
	case m.Family == "" || m.Family == family:
		rate := c.planRate(m, ch.instanceType)
		// Equal discounts must compare equal, whatever the rounding.
		return rate / m.HourlyCost, []float64{lo.Ternary(m.Family != "", 3.0, 4), last, float64(float32(rate / c.onDemand[ch.instanceType])), rate}
	}
	return 0, nil
}

func (c *Cloud) planRate(m *commitment, instanceType string) float64 {
	return cmp.Or(m.Rates[instanceType], c.onDemand[instanceType]*(1-m.Discount))
}

func familyOf(instanceType string) string { return strings.Split(instanceType, ".")[0] }

// size is in xlarges. Metal has four vCPUs for each, as the virtual sizes of its family do.
func (c *Cloud) size(instanceType string) float64 {
	_, size, _ := strings.Cut(instanceType, ".")
	if n, err := strconv.Atoi(strings.TrimSuffix(size, "xlarge")); err == nil {
		return float64(n)
	}
	if halvings := slices.Index([]string{"xlarge", "large", "medium", "small", "micro", "nano"}, size); halvings >= 0 {
		return 1 / float64(int(1)<<halvings)
	}
	return float64(c.vCPUs(instanceType)) / 4
}
