package shortage

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const (
	// forget is how long a failure counts after its block has ended.
	forget = 30 * time.Minute
	// A spot lane's large sizes are shunned at its shunLarge-th refusal in a row, and all at its shunAll-th.
	shunLarge, shunAll = 2, 3
	// freeTries is how many refusals in a row are answered at once.
	freeTries = 3
	// trust is how long one launch shows that a lane works.
	trust = time.Minute
)

var shunning, pacing = backoff{time.Minute, 5 * time.Minute}, backoff{2 * time.Second, 2 * time.Minute}

// Reply is what came of one fleet request.
type Reply struct {
	Lane
	// Launched is an instance that it launched, if any. It has no Code.
	Launched *Outcome
	// Refusals has one entry for each override that failed. If the whole call did, they all have its code.
	Refusals []Outcome
}

// Outcome is what came of one override of a fleet request.
type Outcome struct {
	Code, InstanceType, Zone, Subnet string
	CPUs                             int64
}

// Ledger turns replies into blocks and doubts. It is safe for concurrent use.
type Ledger struct {
	mu     sync.Mutex
	random *rand.Rand
	blocks map[Scope]*entry
	runs   map[Lane]*run
}

type entry struct {
	Block
	since    time.Time
	failures int
}

// run is a lane's refusals since its last launch.
type run struct {
	Doubt
	launched, refused time.Time
	// streak counts the refusals since all sizes were last shunned, and trips how often they were. paced counts those with no alternative.
	streak, trips, paced int
	smallest             int64
	soldOut              []*entry
	shunnedUntil         time.Time
}

// NewLedger returns an empty ledger. The seed is for the jitter.
func NewLedger(seed uint64) *Ledger {
	return &Ledger{random: rand.New(rand.NewPCG(seed, 2)), blocks: map[Scope]*entry{}, runs: map[Lane]*run{}}
}

// Record notes a reply. Throttling is no shortage, and changes nothing.
func (l *Ledger) Record(reply Reply, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	refusals := reply.Refusals
	// EC2 fills in UnfulfillableCapacity for the other overrides when one has the real cause.
	if slices.ContainsFunc(refusals, func(r Outcome) bool { return r.Code != Unfulfillable && r.Code != NoCapacity }) {
		refusals = slices.DeleteFunc(slices.Clone(refusals), func(r Outcome) bool { return r.Code == Unfulfillable })
	}
	// One jitter for the whole reply lets its offerings be tried again together.
	jitter := 1 + l.random.Float64()/5
	later := func(d time.Duration) time.Time { return now.Add(time.Duration(float64(d) * jitter)) }
	var soldOut []*entry
	code, smallest := "", int64(math.MaxInt64)
	for _, r := range refusals {
		block, wait, ok := classify(r, reply.CapacityType)
		if ok {
			if e := l.block(block, now, func(failures int) time.Time { return later(wait.after(failures)) }); e.soldOut() {
				soldOut = append(soldOut, e)
			}
		}
		if (ok || r.Code == Fault) && r.Code != FleetLimit && r.Code != NoAddresses {
			code, smallest = r.Code, min(smallest, max(r.CPUs, 1))
		}
	}
	r := l.runs[reply.Lane]
	if r == nil || now.Sub(r.refused) > forget && now.Sub(r.launched) > trust {
		r = &run{}
		l.runs[reply.Lane] = r
	}
	if launched := reply.Launched; launched != nil {
		r.succeed(launched.CPUs, now)
		// Whatever once kept this launch from working is over.
		maps.DeleteFunc(l.blocks, func(_ Scope, e *entry) bool { return !now.Before(e.Until) && e.covers(*launched, reply.CapacityType) })
	} else if code != "" {
		r.fail(reply.Lane, code, smallest, soldOut, now, later)
		// New slices, since those of earlier States are still being read.
		r.Zones = lo.Union(r.Zones, lo.Map(refusals, func(o Outcome, _ int) string { return o.Zone }))
		r.Families = lo.Union(r.Families, lo.Map(refusals, func(o Outcome, _ int) string { return familyOf(o.InstanceType) }))
	}
}

func (e *entry) soldOut() bool { return e.Code == NoCapacity || e.Code == Unfulfillable }

// block does not count a refusal that was already on its way as another failure.
func (l *Ledger) block(b Block, now time.Time, until func(failures int) time.Time) *entry {
	e := l.blocks[b.Scope]
	if e != nil && now.Before(e.Until) {
		if b.MinCPU < e.MinCPU {
			e.MinCPU = 0 // a smaller size was refused too, so what is left of the quota is not worth more requests
		}
		return e
	}
	failures := 0
	if e != nil && now.Sub(e.Until) < forget {
		failures = e.failures + 1
	}
	b.Until = until(failures)
	l.blocks[b.Scope] = &entry{b, now, failures}
	return l.blocks[b.Scope]
}

func (r *run) succeed(cpus int64, now time.Time) {
	after := run{launched: now, refused: r.refused}
	if cpus < r.ShunFrom {
		after.ShunFrom, after.Code, after.shunnedUntil = r.ShunFrom, r.Code, r.shunnedUntil
	}
	*r = after
}

func (r *run) fail(lane Lane, code string, smallest int64, soldOut []*entry, now time.Time, later func(time.Duration) time.Time) {
	if now.Sub(r.refused) >= usual.first {
		r.paced = 0
	}
	if r.streak == 0 || !now.Before(r.shunnedUntil) && r.streak >= shunLarge {
		r.streak, r.smallest, r.soldOut = 0, smallest, nil
	}
	r.Probing, r.Code, r.refused, r.launched = true, code, now, time.Time{}
	r.streak, r.smallest, r.soldOut = r.streak+1, min(r.smallest, smallest), append(r.soldOut, soldOut...)
	switch spot := lane.CapacityType == karpv1.CapacityTypeSpot; {
	case !spot || r.streak > shunAll:
		if r.paced++; r.paced >= freeTries {
			r.NextTry = later(pacing.after(r.paced - freeTries))
		}
	case r.streak == shunLarge:
		r.ShunFrom, r.shunnedUntil = r.smallest, later(usual.first)
	case r.streak == shunAll:
		r.ShunFrom, r.shunnedUntil, r.trips = 1, later(shunning.after(r.trips)), r.trips+1
		// The shortage is not these pools' own, so they are the first to be tried again.
		for _, e := range r.soldOut {
			e.Until = r.shunnedUntil
		}
	}
}

// Proven reports whether a lane has launched lately, and not been refused since.
func (l *Ledger) Proven(lane Lane, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.runs[lane] != nil && now.Sub(l.runs[lane].launched) < trust
}

// Hasten ends the waits for sold-out spot that have lasted a given time.
func (l *Ledger) Hasten(longest time.Duration, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.blocks {
		if e.CapacityType == karpv1.CapacityTypeSpot && e.soldOut() && now.Sub(e.since) >= longest && e.Until.After(now) {
			e.Until = now
		}
	}
	for _, r := range l.runs {
		if now.Sub(r.refused) >= longest && r.shunnedUntil.After(now) {
			r.shunnedUntil = now
		}
	}
}

// At returns what holds at a time.
func (l *Ledger) At(now time.Time) State {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.blocks, func(_ Scope, e *entry) bool { return now.Sub(e.Until) > forget })
	s := State{Doubts: map[Lane]Doubt{}}
	for _, e := range slices.SortedFunc(maps.Values(l.blocks), func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.InstanceType, b.InstanceType), cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.CapacityType, b.CapacityType),
			cmp.Compare(a.Group, b.Group), cmp.Compare(a.Subnet, b.Subnet))
	}) {
		if now.Before(e.Until) {
			s.Blocks = append(s.Blocks, e.Block)
		}
		if e.needsAction() {
			s.Problems = append(s.Problems, e.Block)
		}
	}
	for lane, r := range l.runs {
		d := r.Doubt
		if !now.Before(r.shunnedUntil) {
			d.ShunFrom = 0
		}
		if now.Sub(r.refused) < forget && (d.Probing || d.ShunFrom > 0) {
			s.Doubts[lane] = d
		}
	}
	return s
}
