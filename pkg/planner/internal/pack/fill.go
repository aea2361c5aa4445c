package pack

// filler is the scratch space of search.fill.
type filler struct {
	room    Vector
	weight  []float64
	choices []choice
	active  []int
	taken   []int
	host    Host
	parts   []Part
}

// choice is an item that could go on the node being filled.
type choice struct {
	*item
	index        int
	value        float64
	limit, count int
	opener       bool
}

// fill returns the most valuable load that it finds for one offer, from what is
// left of the given items. With first >= 0 that item goes in first. The parts
// are valid until the next call; there are none if nothing opens the offer.
func (s *search) fill(offer int, items []int, first int) []Part {
	f, o := &s.filler, &s.offers[offer]
	pods := o.Room[0]
	for _, u := range o.Uses {
		spare := s.quotaLeft[u.Quota] - u.PerNode
		if spare < 0 {
			return nil
		}
		if u.PerPod > 0 {
			pods = min(pods, spare/u.PerPod)
		}
	}
	for pods > 0 {
		copy(f.room, o.Room)
		f.room[0] = pods
		s.gather(offer, items)
		if !s.pour(offer, first) {
			return nil
		}
		for range 6 {
			if !s.swap(offer) {
				break
			}
		}
		f.parts = f.parts[:0]
		clear(s.load)
		for _, c := range f.taken {
			if c := &f.choices[c]; c.count > 0 {
				f.parts = append(f.parts, Part{c.index, c.count})
				s.load.Add(c.size, c.count)
				s.charge(c, offer, -c.count)
			}
		}
		if s.accepted(Node{offer, f.parts}, s.load) {
			return f.parts
		}
		pods = s.load[0] * 2 / 3
	}
	return nil
}

func (s *search) gather(offer int, items []int) {
	f := &s.filler
	f.choices, f.active, f.taken, f.host = f.choices[:0], f.active[:0], f.taken[:0], append(f.host[:0], s.offers[offer].Host...)
	s.work += 2 * len(items)
	for _, i := range items {
		if it := &s.items[i]; s.left[i] > 0 && it.rides.Has(offer) && f.room.Holds(it.size) {
			f.active = append(f.active, len(f.choices))
			f.choices = append(f.choices, choice{item: it, index: i, value: s.value[i], limit: s.left[i], opener: it.opens.Has(offer)})
		}
	}
}

// allowed is how many more units of a choice all but the node's room allow.
func (s *search) allowed(c *choice, offer int) int {
	n := c.limit - c.count
	if c.spread >= 0 {
		n = min(n, *s.domainLeft(c.item, offer))
	}
	if len(c.rules) > 0 {
		n = min(n, s.filler.host.Allows(c.rules))
	}
	return n
}

// charge books units against their spread while the node is being filled, as items may share one.
func (s *search) charge(c *choice, offer, n int) {
	if c.spread >= 0 {
		*s.domainLeft(c.item, offer) -= n
	}
}

// put adds n units to the node, or removes them. The host's counters are not lowered, which errs on the safe side.
func (s *search) put(at, offer, n int) {
	f := &s.filler
	c := &f.choices[at]
	if c.count == 0 {
		f.taken = append(f.taken, at)
	}
	c.count += n
	if c.count == 0 {
		for i, t := range f.taken {
			if t == at {
				f.taken = append(f.taken[:i], f.taken[i+1:]...)
				break
			}
		}
	}
	f.room.Add(c.size, -n)
	s.charge(c, offer, n)
	if n > 0 {
		f.host = f.host.With(c.rules, n)
	}
}

// pour adds the item with the most value for its size, again and again. A
// resource weighs more as it runs out, which steers the load to use all of them up together.
func (s *search) pour(offer, first int) bool {
	f, full := &s.filler, s.offers[offer].Room
	for {
		for d, r := range f.room {
			scarcity := float64(full[d]) / float64(max(r, 1))
			f.weight[d] = s.prices[d] * scarcity * scarcity
		}
		best, bestValue, bestSize := -1, 0.0, 1.0
		kept := f.active[:0]
		s.work += 2*len(f.active) + 8
		for _, at := range f.active {
			c := &f.choices[at]
			if c.count == c.limit || !f.room.Holds(c.size) {
				continue
			}
			kept = append(kept, at)
			if len(f.taken) == 0 && (!c.opener || (first >= 0 && c.index != first)) {
				continue
			}
			if size := c.size.Worth(f.weight); c.value*bestSize > bestValue*size {
				best, bestValue, bestSize = at, c.value, size
			}
		}
		f.active = kept
		if best < 0 {
			return len(f.taken) > 0
		}
		c := &f.choices[best]
		if n := min(s.allowed(c, offer), (f.room.Times(c.size)+2)/3); n > 0 {
			s.put(best, offer, n)
		} else {
			c.limit = c.count
		}
	}
}

// swap replaces one unit by units of another item that are worth more, if any fit.
func (s *search) swap(offer int) bool {
	f := &s.filler
	openers := 0
	for _, at := range f.taken {
		if f.choices[at].opener {
			openers += f.choices[at].count
		}
	}
	bestOut, bestIn, bestCount, bestGain := -1, -1, 0, 0.0
	s.work += len(f.taken) * len(f.choices)
	for _, out := range f.taken {
		leaving := &f.choices[out]
		f.room.Add(leaving.size, 1)
		for in := range f.choices {
			c := &f.choices[in]
			if c.count == c.limit || in == out || !f.room.Holds(c.size) || (leaving.opener && openers == 1 && !c.opener) {
				continue
			}
			n := min(s.allowed(c, offer), f.room.Times(c.size))
			if gain := c.value*float64(n) - leaving.value*(1+tolerance); gain > bestGain {
				bestOut, bestIn, bestCount, bestGain = out, in, n, gain
			}
		}
		f.room.Add(leaving.size, -1)
	}
	if bestOut < 0 {
		return false
	}
	s.put(bestOut, offer, -1)
	s.put(bestIn, offer, bestCount)
	f.active = f.active[:0]
	for at := range f.choices {
		f.active = append(f.active, at)
	}
	return s.pour(offer, -1)
}
