package replay

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// With no trace, each spot pool is reclaimed whole at random, and is then sold out for a while.
const reclaimEvery, soldOutFor = 10 * 24 * time.Hour, 30 * time.Minute

// SpotTrace is how many instances some spot pools had, over time.
type SpotTrace []series

// series starts again after its length.
type series struct {
	pool   cost.Offering
	levels []level
	length time.Duration
}

type level struct {
	from      time.Duration
	available int
}

// ReadSpotTrace reads a CSV file with the columns instance_type, zone, start_second, end_second and available.
// A level holds until the pool's next row starts.
func ReadSpotTrace(name string, file io.Reader) (trace SpotTrace, err error) {
	s, err := readSheet(name, file, "instance_type")
	if err != nil {
		return nil, err
	}
	titles := []string{"instance_type", "zone", "start_second", "end_second", "available"}
	columns, index := lo.Map(titles, func(title string, _ int) int { return s.column(title) }), map[cost.Offering]int{}
	if i := slices.Index(columns, -1); i >= 0 {
		return nil, fmt.Errorf("%s has no column %q; it needs %s", name, titles[i], strings.Join(titles, ", "))
	}
	for _, r := range s.rows {
		n, err := lo.MapErr(columns[2:], func(column, _ int) (int, error) { return s.whole(r, column, maxMinutes*60) })
		if err != nil {
			return nil, err
		} else if n[1] <= n[0] {
			return nil, s.mistake(r, columns[3], "after start_second")
		}
		pool := cost.Offering{InstanceType: strings.ToLower(r.cell(columns[0])), Zone: strings.ToLower(r.cell(columns[1])), CapacityType: karpv1.CapacityTypeSpot}
		if pool.InstanceType == "" || pool.Zone == "" {
			return nil, s.mistake(r, columns[lo.Ternary(pool.InstanceType == "", 0, 1)], "a name")
		} else if !lo.HasKey(index, pool) {
			index[pool], trace = len(trace), append(trace, series{pool: pool})
		}
		t := &trace[index[pool]]
		t.levels, t.length = append(t.levels, level{time.Duration(n[0]) * time.Second, n[2]}), max(t.length, time.Duration(n[1])*time.Second)
	}
	for _, t := range trace {
		slices.SortStableFunc(t.levels, func(a, b level) int { return cmp.Compare(a.from, b.from) })
		t.levels[0].from = 0
	}
	return trace, nil
}

// notes says which of a trace's pools cannot be bought from.
func (t SpotTrace) notes(pools []planner.Pool) []string {
	if len(t) == 0 {
		return nil
	}
	offered := map[cost.Offering]bool{}
	for it, o := range fleet.Allowed(pools) {
		if o.CapacityType() == karpv1.CapacityTypeSpot {
			offered[fleet.OfferingOf(it, o)] = true
		}
	}
	strange := lo.FilterMap(t, func(s series, _ int) (string, bool) { return s.pool.InstanceType + " " + s.pool.Zone, !offered[s.pool] })
	switch {
	case len(strange) == 0:
		return nil
	case len(offered) == 0:
		return []string{"No NodePool allows spot, so the spot trace has no effect."}
	}
	return []string{fmt.Sprintf("No NodePool can buy from %d of the spot trace's pools, so they only lend their rows to pools that have none: %q.", len(strange), lo.Subset(strange, 0, 5))}
}

// spotMarket depends only on the seed, the pool and the time, so every autoscaler faces the same one.
type spotMarket struct {
	trace  SpotTrace
	seed   uint64
	length time.Duration
	pools  map[cost.Offering]*spotPool
}

type spotPool struct {
	series
	offset time.Duration
	random *rand.Rand
}

// pool follows its own series in the trace, or else one drawn for it, from a point drawn for it.
func (m *spotMarket) pool(o cost.Offering) *spotPool {
	if m.pools[o] != nil {
		return m.pools[o]
	}
	name := fnv.New64a()
	name.Write([]byte(o.InstanceType + " " + o.Zone))
	p := &spotPool{random: rand.New(rand.NewPCG(m.seed, name.Sum64()))}
	if own, ok := lo.Find(m.trace, func(t series) bool { return t.pool == o }); ok {
		p.series = own
	} else if len(m.trace) > 0 {
		p.series = m.trace[p.random.IntN(len(m.trace))]
		p.offset = time.Duration(p.random.Int64N(int64(p.length))).Truncate(time.Second)
	} else {
		for p.length <= m.length {
			calm := time.Duration(p.random.ExpFloat64() * float64(reclaimEvery)).Truncate(time.Second)
			p.levels, p.length = append(p.levels, level{p.length, 1}, level{p.length + calm, 0}), p.length+calm+soldOutFor
		}
	}
	m.pools[o] = p
	return p
}

// at returns the level at a time, and when the next one begins.
func (p *spotPool) at(t time.Duration) (available int, next time.Duration) {
	within := (t + p.offset) % p.length
	i := sort.Search(len(p.levels), func(i int) bool { return p.levels[i].from > within })
	return p.levels[i-1].available, t - within + lo.NthOr(p.levels, i, level{from: p.length}).from
}

func (m *spotMarket) soldOut(o cost.Offering, t time.Duration) bool {
	if o.CapacityType != karpv1.CapacityTypeSpot {
		return false
	}
	available, _ := m.pool(o).at(t)
	return available == 0
}

// interruption is when an instance that is launched at a time gets its notice. As a pool shrinks, it loses that share of its instances.
func (m *spotMarket) interruption(o cost.Offering, launch time.Duration) (at time.Duration, ok bool) {
	if o.CapacityType != karpv1.CapacityTypeSpot {
		return 0, false
	}
	p := m.pool(o)
	for before, at := p.at(launch); at < m.length; {
		available, next := p.at(at)
		if available < before && p.random.IntN(before) >= available {
			return at, true
		}
		before, at = available, next
	}
	return 0, false
}
