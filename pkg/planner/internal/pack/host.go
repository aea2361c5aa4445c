package pack

import "math"

// Rules are the constraints between pods on one node: anti-affinity, spread by
// hostname and host ports. Each is a numbered counter that some pods add to and
// others limit. The limits hold for a node's final contents, so they are met in
// whatever order the pods arrive.
type Rules []Rule

// Rule says that each unit adds Adds to a counter, and that the counter may be
// at most Limit on a node that holds one. Rules name each counter once.
type Rule struct {
	Counter, Adds, Limit int
}

// NoLimit is the Limit of a rule that only counts.
const NoLimit = math.MaxInt32

// Host is the state of one node's counters: the rules of all its pods, merged.
type Host = Rules

// Allows is how many more units with the given rules the host can take.
func (h Rules) Allows(rules Rules) int {
	n := NoLimit
	for _, r := range rules {
		count, limit := 0, r.Limit
		for _, have := range h {
			if have.Counter == r.Counter {
				count, limit = have.Adds, min(limit, have.Limit)
				break
			}
		}
		switch {
		case r.Adds > 0:
			n = min(n, (limit-count)/r.Adds)
		case count > r.Limit:
			return 0
		}
	}
	return max(n, 0)
}

// With returns the host after n more units, reusing its memory.
func (h Rules) With(rules Rules, n int) Rules {
next:
	for _, r := range rules {
		for i := range h {
			if h[i].Counter == r.Counter {
				h[i].Adds += r.Adds * n
				h[i].Limit = min(h[i].Limit, r.Limit)
				continue next
			}
		}
		h = append(h, Rule{Counter: r.Counter, Adds: r.Adds * n, Limit: r.Limit})
	}
	return h
}

// Count is the value of one counter.
func (h Rules) Count(counter int) int {
	for _, have := range h {
		if have.Counter == counter {
			return have.Adds
		}
	}
	return 0
}
