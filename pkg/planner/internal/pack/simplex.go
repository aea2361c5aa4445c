package pack

import (
	"math"
	"slices"
)

// cover is a revised simplex for "buy columns to cover a demand at least cost".
// Columns are offered one at a time, so they can be generated from the duals.
// Rows are scaled so that every demand is 1.
type cover struct {
	demand  []float64
	inverse [][]float64 // of the basis
	amount  []float64   // of each basic column
	tag     []int       // the caller's name for each basic column; -1 for the others
	duals   []float64   // price of one unit of each row
	step    []float64
}

const tolerance = 1e-7

// newCover starts from buying each row alone at its unit price. Demands are positive.
func newCover(demand, unitPrice []float64) *cover {
	n := len(demand)
	c := &cover{demand: demand, duals: unitPrice, step: make([]float64, n)}
	cells := make([]float64, n*n)
	for i := range n {
		cells[i*n+i] = 1
		c.inverse = append(c.inverse, cells[i*n:(i+1)*n])
		c.amount = append(c.amount, 1)
		c.tag = append(c.tag, -1)
	}
	return c
}

// enter brings a column into the basis if that lowers the cost.
func (c *cover) enter(tag int, column []float64, price float64) bool {
	if !c.pivot(tag, column, price) {
		return false
	}
	// A negative dual means that it pays to cover that row more than asked.
	surplus := make([]float64, len(column))
	for range 4 * len(column) {
		row, worst := -1, -tolerance*price
		for i, dual := range c.duals {
			if total := dual * c.demand[i]; total < worst {
				row, worst = i, total
			}
		}
		if row < 0 {
			break
		}
		clear(surplus)
		surplus[row] = -c.demand[row]
		if !c.pivot(-1, surplus, 0) {
			break
		}
	}
	return true
}

func (c *cover) pivot(tag int, column []float64, price float64) bool {
	gain := -price
	for i, a := range column {
		gain += a * c.duals[i]
	}
	if gain <= tolerance*price {
		return false
	}
	clear(c.step)
	for j, a := range column {
		if a != 0 {
			for i, row := range c.inverse {
				c.step[i] += row[j] * a / c.demand[j]
			}
		}
	}
	out, ratio := -1, math.Inf(1)
	for i, s := range c.step {
		if s > 1e-11 && c.amount[i]/s < ratio {
			out, ratio = i, c.amount[i]/s
		}
	}
	if out < 0 {
		return false
	}
	lead := c.inverse[out]
	for j := range lead {
		lead[j] /= c.step[out]
		c.duals[j] -= gain * lead[j] / c.demand[j]
	}
	for i, row := range c.inverse {
		if s := c.step[i]; i != out && s != 0 {
			for j := range row {
				row[j] -= s * lead[j]
			}
			c.amount[i] = max(0, c.amount[i]-s*ratio)
		}
	}
	c.amount[out], c.tag[out] = ratio, tag
	return true
}

// Prices solves the linear relaxation: pods as a fluid, on fractions of offers.
// It returns a price for each resource, at which no offer's room is worth more
// than the offer costs. The demand at these prices is the floor.
func Prices(offers []Offer, demand Vector) []float64 {
	need, unit := make([]float64, len(demand)), make([]float64, len(demand))
	for d := range demand {
		need[d] = float64(max(demand[d], 1))
		for _, o := range offers {
			if p := o.Price / float64(o.Room[d]); o.Room[d] > 0 && demand[d] > 0 && (unit[d] == 0 || p < unit[d]) {
				unit[d] = p
			}
		}
	}
	lp, column := newCover(need, unit), make([]float64, len(demand))
	for round := 0; ; round++ {
		best, bargain := -1, 1.0
		for i := range offers {
			if worth := offers[i].Room.Worth(lp.duals); worth > bargain*offers[i].Price {
				best, bargain = i, worth/offers[i].Price
			}
		}
		if best >= 0 && round < 100 {
			for d := range column {
				column[d] = float64(offers[best].Room[d])
			}
			if lp.enter(best, column, offers[best].Price) {
				continue
			}
		}
		// Scaling by the best bargain left keeps the bound valid after rounding errors.
		for d := range lp.duals {
			lp.duals[d] = max(0, lp.duals[d]) / bargain
		}
		return lp.duals
	}
}

// Frontier is the offers that a fluid could want: no other gives more of everything for a dollar.
type Frontier []Offer

// Add adds an offer, unless another is better.
func (f *Frontier) Add(price float64, room Vector) {
	beats := func(a, b *Offer) bool {
		for d := range a.Room {
			if float64(a.Room[d])*b.Price < float64(b.Room[d])*a.Price {
				return false
			}
		}
		return true
	}
	offer := Offer{Price: price + 1e-12, Room: room}
	for i := len(*f) - 1; i >= 0; i-- {
		if kept := &(*f)[i]; beats(kept, &offer) {
			return
		} else if beats(&offer, kept) {
			*f = slices.Delete(*f, i, i+1)
		}
	}
	*f = append(*f, offer)
}

// Floor is a lower bound on the cost of holding the demand, with a stock of each scarce offer besides.
func (f Frontier) Floor(demand Vector, scarce []Offer, stock []int) float64 {
	prices := Prices(f, demand)
	floor := demand.Worth(prices)
	for i, o := range scarce {
		floor -= float64(stock[i]) * max(0, o.Room.Worth(prices)-o.Price)
	}
	return max(floor, 0)
}

func plentiful(offers []Offer) []Offer {
	kept := make([]Offer, 0, len(offers))
	for _, o := range offers {
		if !o.Scarce {
			kept = append(kept, o)
		}
	}
	return kept
}
