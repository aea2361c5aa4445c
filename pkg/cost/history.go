package cost

import (
	"slices"
	"time"
)

// Memory is how long a [History] remembers a price after it last held.
const Memory = time.Hour

// History remembers recent prices. A move that pays with its old nodes at their
// lowest and its new ones at their highest is not an answer to noise.
type History map[Offering][]sample

type sample struct {
	price float64
	until time.Time
}

// Observe records the price of an offering now.
func (h History) Observe(o Offering, price float64, now time.Time) {
	h[o] = append(slices.DeleteFunc(h[o], func(s sample) bool { return s.price == price || now.Sub(s.until) > Memory }), sample{price, now})
}

// Swing returns how far below and above its latest price an offering has been.
func (h History) Swing(o Offering) (below, above float64) {
	for _, s := range h[o] {
		latest := h[o][len(h[o])-1].price
		below, above = max(below, latest-s.price), max(above, s.price-latest)
	}
	return below, above
}
