package fleet

import (
	"hash/maphash"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// longestRecall bounds how long a change that the question leaves out, such as the fading of a risk, goes unseen.
const longestRecall = 5 * time.Minute

// Recall spares a search the planner's work when it has just answered the same question with no move.
// The zero value remembers nothing.
type Recall struct {
	question uint64
	until    time.Time
	stays    map[int]planner.Stay
}

var questionSeed = maphash.MakeSeed()

// ask is planner.Rearrange, or its last answer.
func (s *search) ask(rounds []planner.Round, rules planner.MoveRules) ([]planner.Move, map[int]planner.Stay, error) {
	question := s.question(rounds)
	if s.Recall = s.LastSearch; question == s.Recall.question && s.Now.Before(s.Recall.until) {
		return nil, s.Recall.stays, nil
	}
	moves, stays, err := planner.Rearrange(s.in, rounds, rules)
	if s.Recall = (Recall{}); len(moves) == 0 && err == nil {
		// A saving's horizon grows with its node's age, so an answer about young nodes is soon out of date.
		life := longestRecall
		for _, source := range lo.FlatMap(rounds, func(r planner.Round, _ int) []planner.Source { return r.Sources }) {
			life = min(life, source.Horizon/foresight/2)
		}
		s.Recall = Recall{question, s.Now.Add(life), stays}
	}
	return moves, stays, err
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
	flag(s.Settings.SpotToSpot)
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
