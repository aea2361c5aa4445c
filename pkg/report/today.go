package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// maxNames keeps a list of nodes within a line.
const maxNames = 3

// Today is the nodes that run now, and where moves would take them.
type Today struct {
	HourlyCost          float64 `json:"hourlyCost"`
	ReachableHourlyCost float64 `json:"reachableHourlyCost"`
	// Complete is false if the search was stopped while it was still finding moves.
	Complete bool   `json:"complete"`
	Moves    []Move `json:"moves"`
	Stays    []Stay `json:"stays"`
	// UnpricedNodes are left out of both costs.
	UnpricedNodes []string `json:"unpricedNodes"`
}

// Move empties its sources onto free room and its replacements.
type Move struct {
	Reason       string        `json:"reason"`
	NodePool     string        `json:"nodePool"`
	Sources      []string      `json:"sources"`
	Replacements []Replacement `json:"replacements"`
	Pods         int           `json:"pods"`
	HourlySaving float64       `json:"hourlySaving"`
}

// Replacement is a node that a move launches. A later move may have its name as a source.
type Replacement struct {
	Name         string  `json:"name"`
	NodePool     string  `json:"nodePool"`
	InstanceType string  `json:"instanceType"`
	Zone         string  `json:"zone"`
	CapacityType string  `json:"capacityType"`
	HourlyCost   float64 `json:"hourlyCost"`
}

// Stay is why one of today's nodes is in no move.
type Stay struct {
	Node    string `json:"node"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// TodayOf describes a forecast.
func TodayOf(o fleet.Outlook) *Today {
	launched := 0
	return &Today{
		HourlyCost: dollars(o.HourlyCost), ReachableHourlyCost: dollars(max(o.ReachableHourlyCost, 0)), Complete: o.Complete,
		UnpricedNodes: lo.CoalesceSliceOrEmpty(o.Unpriced),
		Moves: lo.Map(o.Moves, func(m fleet.Move, _ int) Move {
			return Move{
				Reason: string(m.Reason), NodePool: m.NodePool, Sources: m.Sources, Pods: m.Pods, HourlySaving: dollars(m.Before - m.After),
				Replacements: lo.Map(m.Replacements, func(c planner.Claim, _ int) Replacement {
					launched++
					return Replacement{fleet.ForecastName(launched - 1), c.NodePool, c.InstanceType, c.Zone, c.CapacityType, dollars(c.HourlyCost)}
				}),
			}
		}),
		Stays: lo.Map(slices.Sorted(maps.Keys(o.Stays)), func(node string, _ int) Stay { return Stay{node, o.Stays[node].Reason, o.Stays[node].Message} }),
	}
}

func (t *Today) sections() []section {
	if t == nil {
		return nil
	}
	return []section{t.summary(), t.moves(), t.stays()}
}

func (t *Today) summary() section {
	lines := []string{fmt.Sprintf("The nodes that run now cost %s an hour, $%.0f a month.", money(t.HourlyCost), t.HourlyCost*hoursPerMonth)}
	if len(t.Moves) == 0 {
		lines = append(lines, "There is no move to make.")
	} else {
		change := lo.Ternary(t.HourlyCost > 0, fmt.Sprintf(" (%+.1f%%)", 100*(t.ReachableHourlyCost/t.HourlyCost-1)), "")
		lines = append(lines, fmt.Sprintf("With %s and %s they would cost %s an hour%s.",
			count(len(t.Moves), "move"), count(lo.SumBy(t.Moves, func(m Move) int { return m.Pods }), "eviction"), money(t.ReachableHourlyCost), change))
	}
	if !t.Complete {
		lines = append(lines, "The search stopped early, so more moves may pay; --moves-timeout gives it longer.")
	}
	if len(t.UnpricedNodes) > 0 {
		lines = append(lines, "The costs leave out nodes with no known price: "+few(t.UnpricedNodes)+".")
	}
	return section{title: "Today", lines: lines}
}

func (t *Today) moves() section {
	s := section{title: "Moves", table: [][]string{{"Reason", "Empties", "Launches", "Pods", "Saves $/hour"}}, numeric: []int{3, 4}}
	for _, m := range lo.Slice(t.Moves, 0, maxLines) {
		launches := lo.Map(m.Replacements, func(r Replacement, _ int) string {
			return fmt.Sprintf("%s (%s %s)", r.Name, r.CapacityType, r.InstanceType)
		})
		s.table = append(s.table, []string{m.Reason, few(m.Sources), lo.CoalesceOrEmpty(few(launches), "nothing"), strconv.Itoa(m.Pods), fmt.Sprintf("%.4f", m.HourlySaving)})
	}
	if len(t.Moves) > maxLines {
		s.lines = []string{fmt.Sprintf("and %d more, which -o json lists", len(t.Moves)-maxLines)}
	}
	return s
}

func (t *Today) stays() section {
	return section{title: "Nodes that stay", lines: shorten(lo.Map(
		lo.PartitionBy(t.Stays, func(s Stay) [2]string { return [2]string{s.Reason, s.Message} }),
		func(same []Stay, _ int) string {
			return fmt.Sprintf("%s: %s: %s", few(lo.Map(same, func(s Stay, _ int) string { return s.Node })), same[0].Reason, same[0].Message)
		}))}
}

func few(names []string) string {
	if len(names) <= maxNames {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
}
