package fakeaws

import (
	"time"

	"github.com/samber/lo"
)

// minimumCharge is what an instance is billed for, however soon it ends.
const minimumCharge = time.Minute

// Bill is what the account pays for instances, capacity reservations and commitments, in dollars.
type Bill struct {
	// HourlyCost is the rate at this moment.
	HourlyCost float64 `json:"hourlyCost"`
	// TotalCost is everything charged so far, by the second.
	TotalCost float64 `json:"totalCost"`
	// Instances includes terminated ones, oldest first.
	Instances []BillLine `json:"instances"`
	// Commitments is nil if there is none.
	Commitments *CommitmentBill `json:"commitments,omitempty"`
}

// CommitmentBill is how the commitments fare at this moment, in dollars an hour.
type CommitmentBill struct {
	// Owed is part of the bill's HourlyCost, and Used is the part of Owed that covers something.
	Owed float64 `json:"owed"`
	Used float64 `json:"used"`
	// Uncovered is what is still paid at on-demand prices.
	Uncovered float64 `json:"uncovered"`
}

// BillLine is one instance on a [Bill].
type BillLine struct {
	ID string `json:"id"`
	Offering
	// State is pending, running or terminated.
	State        string     `json:"state"`
	LaunchedAt   time.Time  `json:"launchedAt"`
	TerminatedAt *time.Time `json:"terminatedAt"`
	// HourlyCost is zero once terminated, and in a capacity reservation. Commitments do not lower it.
	HourlyCost float64 `json:"-"`
}

// meter adds up an hourly rate that changes over time.
type meter struct {
	rate, accrued float64
	since         time.Time
}

func (m *meter) total(now time.Time) float64 { return m.accrued + m.rate*now.Sub(m.since).Hours() }

func (m *meter) set(rate float64, now time.Time) {
	*m = meter{rate: rate, accrued: m.total(now), since: now}
}

// Bill returns the bill up to now.
func (c *Cloud) Bill() Bill {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, bill := c.now(), Bill{Instances: []BillLine{}}
	for _, i := range c.instances {
		bill.HourlyCost += i.meter.rate
		bill.TotalCost += i.meter.total(now) + i.meter.rate*max(0, minimumCharge-now.Sub(i.LaunchedAt)).Hours()
		bill.Instances = append(bill.Instances, BillLine{
			ID: i.ID, Offering: i.Offering, State: string(c.state(i).Name),
			LaunchedAt: i.LaunchedAt, TerminatedAt: i.terminatedAt, HourlyCost: i.meter.rate,
		})
	}
	for _, r := range c.reservations {
		bill.HourlyCost += r.meter.rate
		bill.TotalCost += r.meter.total(now)
	}
	if len(c.commitments) > 0 {
		c.addCommitments(&bill)
	}
	return bill
}

func (c *Cloud) addCommitments(bill *Bill) {
	rate := c.settleNow()
	bill.HourlyCost += rate.surplus()
	bill.TotalCost += lo.SumBy(c.settleHours(c.commitments[0].start, c.now()), settlement.surplus)
	bill.Commitments = &CommitmentBill{
		Owed: rate.fees, Used: lo.SumBy(c.commitments, func(m *commitment) float64 { return rate.used[m] * m.HourlyCost }), Uncovered: rate.uncovered,
	}
}

// waiveFirstHour makes a terminated spot instance free if it ran for less than an hour.
func (c *Cloud) waiveFirstHour(i *instance) {
	if i.CapacityType == Spot && c.now().Sub(i.LaunchedAt) < time.Hour {
		i.meter.accrued = 0
	}
}

// reprice moves every meter to the current prices.
func (c *Cloud) reprice() {
	now := c.now()
	for _, i := range c.instances {
		if price, ok := c.price(i.Offering); ok && i.terminatedAt == nil {
			i.meter.set(price, now)
		}
	}
	for _, r := range c.reservations {
		r.meter.set(c.onDemand[r.InstanceType]*float64(r.count), now)
	}
}
