package dashboard

import (
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// decisionLog has the history search and page, since the log is too long to be a table in memory.
func (s server) decisionLog(v *view) error {
	const logged = "Logged on (UTC)"
	t := newTable("decisions", "Decision log", "Nothing was decided in this period. Launches, moves, interruptions and schedules show up here.", logged, "Type", "Object", "Details")
	q, page := v.query, t.pageNumber(v.query)
	t.Filter = q.Get(t.param("q"))
	search := history.Search{Span: v.span, Type: q.Get("type"), Text: t.Filter, Oldest: q.Get(t.param("sort")) == logged, Offset: (page - 1) * pageSize, Limit: pageSize}
	if search.To = search.To.Add(time.Second); q.Get("csv") == t.ID {
		search.Offset, search.Limit = 0, history.MaxDecisions
	}
	decisions, more, err := s.Decisions(search)
	for _, d := range decisions {
		t.add(text(d.Time.UTC().Format(time.DateTime)), cell{Text: d.Type, Tone: lo.Ternary(d.Type == telemetry.SpotNotice || d.Type == telemetry.Fallback, "bad", "plain")}, text(d.Object), text(d.Message))
	}
	t.Columns[0].Sorted = lo.Ternary(search.Oldest, "ascending", "descending")
	t.Columns[0].Link = with(q, t.param("sort"), lo.Ternary(search.Oldest, "", logged), t.param("page"), "")
	t.Bare = len(decisions) == 0 && search.Type+search.Text == "" && page == 1
	t.link(q, page, more)
	for _, name := range append([]string{""}, telemetry.DecisionTypes...) {
		v.Types = append(v.Types, link{lo.CoalesceOrEmpty(name, "All types"), with(q, "type", name, t.param("page"), ""), name == search.Type})
	}
	v.Tables = []*table{t}
	return err
}
