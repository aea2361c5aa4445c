package fleet

import (
	"cmp"
	"hash/maphash"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const (
	// longestRecall bounds how long a change that the question leaves out, such as the fading of a risk, goes unseen.
	longestRecall = 5 * time.Minute
	// Where demand churns, a search that found no saving is followed by a rest, which goes on
	// up to longestRest while nodes are still settling. A fall in demand by sharpFall ends it.
	rest, longestRest, sharpFall = 3 * time.Minute, 8 * time.Minute, 0.1
)

// Recall spares a search the planner's work when it has just answered the same question with no move.
// The zero value remembers nothing.
type Recall struct {
	question uint64
	until    time.Time
	stays    map[int]planner.Stay
	// weighed is when savings were last looked for, level the demand then, and said that search's Stays.
	weighed time.Time
	level   float64
	said    map[string]Stay
}

// resting reports whether to put off the search for savings. Under churn the question is never
// the same twice, and what a few minutes' wait costs is small beside what a move does.
func (s *search) resting() bool {
	since := s.Now.Sub(s.LastSearch.weighed)
	if s.Churn.Packing == 0 || s.Churn.level < (1-sharpFall)*s.LastSearch.level || since >= longestRest {
		return false
	}
	return since < rest || lo.SomeBy(s.members, func(m *member) bool {
		return m.claim != nil && (s.Stays[m.claim.Name].Reason == Recent || !m.initialized())
	})
}

// rest gives sources the reasons that they had before.
func (s *search) rest(sources []planner.Source) {
	for i, source := range sources {
		s.stay(sources[i:i+1], cmp.Or(s.LastSearch.said[s.members[source.Node].claim.Name], Stay{Reason: Recent, Message: "demand keeps changing, so savings are looked for every few minutes"}))
	}
}

var questionSeed = maphash.MakeSeed()

// ask is planner.Rearrange, or its last answer.
func (s *search) ask(rounds []planner.Round, rules planner.MoveRules) ([]planner.Move, map[int]planner.Stay, error) {
	question := s.question(rounds)
	if question == s.Recall.question && s.Now.Before(s.Recall.until) {
		return nil, s.Recall.stays, nil
	}
	s.addSwings(s.in.Premiums)
	moves, stays, err := planner.Rearrange(s.in, rounds, rules)
	if len(moves) > 0 || err != nil {
		s.Recall = Recall{}
		return moves, stays, err
	}
	// A saving's horizon grows with its node's age, so an answer about young nodes is soon out of date.
	life := longestRecall
	for _, source := range lo.FlatMap(rounds, func(r planner.Round, _ int) []planner.Source { return r.Sources }) {
		life = min(life, source.Horizon/foresight/2)
	}
	s.Recall.question, s.Recall.until, s.Recall.stays = question, s.Now.Add(life), stays
	if lo.SomeBy(rounds, func(r planner.Round) bool { return !r.Forced && !r.ToSpot }) {
		s.Recall.weighed, s.Recall.level, s.Recall.said = s.Now, s.Churn.level, s.Stays
	}
	return nil, stays, nil
}

func (s *search) question(rounds []planner.Round) uint64 {
	var h maphash.Hash
	h.SetSeed(questionSeed)
	text := func(texts ...string) { lo.ForEach(texts, func(t string, _ int) { maphash.WriteComparable(&h, t) }) }
	number := func(numbers ...float64) {
		lo.ForEach(numbers, func(n float64, _ int) { maphash.WriteComparable(&h, n) })
	}
	flag := func(flags ...bool) { lo.ForEach(flags, func(f bool, _ int) { maphash.WriteComparable(&h, f) }) }
	number(s.Settings.MinSaving, s.Settings.MinSpotSaving, s.Settings.RiskWeight, float64(len(s.in.Daemons)))
	flag(s.Settings.SpotToSpot, s.in.Churning)
	maphash.WriteComparable(&h, s.in.Diversity)
	for _, r := range rounds {
		number(float64(r.Slots))
		flag(r.Forced, r.ToSpot, r.Rolling, r.Veto == nil)
		for _, source := range r.Sources {
			number(float64(source.Node), source.HourlyCost, source.Disruption)
		}
	}
	for _, n := range s.in.Nodes {
		text(n.Name)
		flag(n.Closed)
		number(float64(len(n.Taints)), float64(len(n.Labels)))
		for _, g := range n.Pods {
			text(string(g.Pod.UID))
			flag(g.Fixed)
		}
	}
	for _, pool := range s.in.Pools {
		text(pool.NodePool.Name, pool.NodePool.ResourceVersion)
		var offered float64
		for _, it := range pool.InstanceTypes {
			for _, o := range it.Offerings {
				offered += lo.Ternary(o.Available, float64(int64(1e6*(1+o.Price))), 0) // whole, so that the order does not matter
			}
		}
		number(offered)
	}
	for _, c := range s.in.Commitments {
		text(c.ID)
		number(c.Amount(), c.Elsewhere, c.Withheld)
		flag(c.Closed)
	}
	return h.Sum64()
}
