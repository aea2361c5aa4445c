package cost

import (
	"math"
	"time"
)

const (
	// Each interruption makes its spot pool count as riskStep dearer, up to riskCap. That fades by half in riskHalfLife.
	riskStep, riskCap = 0.2, 1.0
	riskHalfLife      = 2 * time.Hour
)

// Interruptions remembers the spot nodes that EC2 has lately taken back.
type Interruptions map[Offering]fading

type fading struct {
	risk float64
	at   time.Time
}

// Record notes one interruption.
func (i Interruptions) Record(o Offering, now time.Time) {
	i[o] = fading{min(riskCap, i.Risk(o, now)+riskStep), now}
}

// Risk is the fraction of its price that an offering's interruptions are taken to cost.
func (i Interruptions) Risk(o Offering, now time.Time) float64 {
	return i[o].risk * math.Exp2(-now.Sub(i[o].at).Hours()/riskHalfLife.Hours())
}
