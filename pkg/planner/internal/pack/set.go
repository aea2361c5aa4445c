package pack

import (
	"iter"
	"math/bits"
	"slices"
)

// Set is a bitset. Sets that are combined have the same capacity.
type Set []uint64

// NewSet returns an empty set for members below n.
func NewSet(n int) Set { return make(Set, (n+63)/64) }

// Add puts i in the set.
func (s Set) Add(i int) { s[i>>6] |= 1 << (i & 63) }

// Has reports whether i is in the set.
func (s Set) Has(i int) bool { return s[i>>6]&(1<<(i&63)) != 0 }

// Len counts the members.
func (s Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// Clone returns a copy.
func (s Set) Clone() Set { return slices.Clone(s) }

// Keep removes what is not in other, and returns s.
func (s Set) Keep(other Set) Set {
	for i := range s {
		s[i] &= other[i]
	}
	return s
}

// Join adds what is in other, and returns s.
func (s Set) Join(other Set) Set {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// Covers reports whether all of other is in s.
func (s Set) Covers(other Set) bool {
	for i := range s {
		if other[i]&^s[i] != 0 {
			return false
		}
	}
	return true
}

// Between yields the members from start up to, but not including, end.
func (s Set) Between(start, end int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for w := start >> 6; w < len(s) && w<<6 < end; w++ {
			for word := s[w]; word != 0; word &= word - 1 {
				if i := w<<6 + bits.TrailingZeros64(word); i >= start && i < end && !yield(i) {
					return
				}
			}
		}
	}
}

// Drop removes what is in other, and returns s.
func (s Set) Drop(other Set) Set {
	for i := range s {
		s[i] &^= other[i]
	}
	return s
}

// Any reports whether there is a member from start up to, but not including, end.
func (s Set) Any(start, end int) bool {
	for range s.Between(start, end) {
		return true
	}
	return false
}
