package cost

import (
	"math"
	"slices"
	"time"
)

const (
	// Each interruption adds interruptionRisk to its pool's risk, up to riskCap, and each warning
	// warningRisk. That fades by half in riskHalfLife.
	interruptionRisk, warningRisk, riskCap = 0.2, 0.05, 1.0
	riskHalfLife                           = 2 * time.Hour
	// An interruption bars its pool for shortBar. barCount within barSpan bar it for longBar.
	shortBar, barSpan, longBar = 3 * time.Minute, 10 * time.Minute, 30 * time.Minute
	barCount                   = 3
	// WarningLife is how long a rebalance recommendation is heeded.
	WarningLife = time.Hour

	memorySpan, memorySize = 12 * time.Hour, 2000
)

// Interruption is a spot instance that EC2 took back, or warned of.
type Interruption struct {
	Offering
	// Instance tells repeats of one notice from new ones.
	Instance string    `json:"instance"`
	At       time.Time `json:"at"`
	// Warning is set for a rebalance recommendation.
	Warning bool `json:"warning,omitempty"`
}

// Interruptions is a cluster's memory of them, oldest first.
type Interruptions []Interruption

// With returns the memory with the interruptions that it did not have, and without those that have faded.
func (m Interruptions) With(now time.Time, more ...Interruption) Interruptions {
	type identity struct {
		instance string
		warning  bool
	}
	seen := map[identity]bool{}
	m = slices.DeleteFunc(slices.Concat(m, more), func(i Interruption) bool {
		repeat := seen[identity{i.Instance, i.Warning}]
		seen[identity{i.Instance, i.Warning}] = true
		return repeat || now.Sub(i.At) > memorySpan
	})
	slices.SortStableFunc(m, func(a, b Interruption) int { return a.At.Compare(b.At) })
	return m[max(0, len(m)-memorySize):]
}

// Risks gives the fraction of its price that each pool's interruptions are taken to cost.
func (m Interruptions) Risks(now time.Time) map[Offering]float64 {
	risks := map[Offering]float64{}
	for _, i := range m {
		risk := interruptionRisk
		if i.Warning {
			risk = warningRisk
		}
		risks[i.Offering] = min(riskCap, risks[i.Offering]+risk*math.Exp2(-max(0, now.Sub(i.At).Hours())/riskHalfLife.Hours()))
	}
	return risks
}

// Barred returns the pools that are only for pods with no other place.
func (m Interruptions) Barred(now time.Time) map[Offering]bool {
	barred, times := map[Offering]bool{}, map[Offering][]time.Time{}
	for _, i := range m {
		if i.Warning {
			continue
		}
		times[i.Offering] = append(times[i.Offering], i.At)
		earlier := len(times[i.Offering]) - barCount
		if age := now.Sub(i.At); age < shortBar || age < longBar && earlier >= 0 && i.At.Sub(times[i.Offering][earlier]) <= barSpan {
			barred[i.Offering] = true
		}
	}
	return barred
}

// Unsafe returns the pools that no pod should be moved to by choice.
func (m Interruptions) Unsafe(now time.Time) map[Offering]bool {
	unsafe := m.Barred(now)
	for _, i := range m {
		if i.Warning && now.Sub(i.At) < WarningLife {
			unsafe[i.Offering] = true
		}
	}
	return unsafe
}

// Advice is what AWS says of spot pools. The zero value says nothing.
type Advice struct {
	// Bands holds the Spot Advisor's frequency of interruption by instance type, from 0 (under 5% a month) to 4 (over 20%).
	Bands map[string]int
	// Scores holds Spot Placement Scores by zone, from 1 to 10, the best.
	Scores map[string]int
}

// Risk is a fraction of the pool's price. What the advice leaves out counts as middling.
func (a Advice) Risk(o Offering) float64 {
	read := func(table map[string]int, key string, middling, silent int) float64 {
		if value, ok := table[key]; ok {
			return float64(value)
		} else if len(table) > 0 {
			return float64(middling)
		}
		return float64(silent)
	}
	return 0.025*read(a.Bands, o.InstanceType, 2, 0) + 0.01*(10-read(a.Scores, o.Zone, 5, 10))
}
