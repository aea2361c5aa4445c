// Package notice is the record that the interrupt listener keeps on its Node.
// It imports only the standard library, so that the listener stays small.
package notice

import (
	"fmt"
	"strings"
	"time"
)

// Annotation holds a Node's most urgent [Notice], as "<kind> <time in RFC 3339>".
const Annotation = "cluster-orch.io/notice"

// Kind is what EC2 has announced.
type Kind string

const (
	// Interruption takes the instance away at the notice's time.
	Interruption Kind = "Interruption"
	// Maintenance stops, retires or reboots the instance, no sooner than the notice's time.
	Maintenance Kind = "Maintenance"
	// Rebalance says that, since the notice's time, a spot instance is at a higher risk of interruption.
	Rebalance Kind = "Rebalance"
)

var urgency = map[Kind]int{Rebalance: 1, Maintenance: 2, Interruption: 3}

// Notice is one announcement about an instance. The zero value is none.
type Notice struct {
	Kind Kind
	Time time.Time
}

// Parse reads the value of [Annotation].
func Parse(text string) (Notice, error) {
	kind, stamp, _ := strings.Cut(text, " ")
	at, err := time.Parse(time.RFC3339, stamp)
	if err != nil || urgency[Kind(kind)] == 0 {
		return Notice{}, fmt.Errorf("%q is not a notice; want Interruption, Maintenance or Rebalance, a space, and a time in RFC 3339", text)
	}
	return Notice{Kind(kind), at}, nil
}

func (n Notice) String() string { return string(n.Kind) + " " + n.Time.UTC().Format(time.RFC3339) }

// Supersedes is true if n is of a more urgent kind than old, or of the same kind and earlier.
func (n Notice) Supersedes(old Notice) bool {
	return urgency[n.Kind] > urgency[old.Kind] || n.Kind == old.Kind && n.Time.Before(old.Time)
}
