package dashboard

import (
	"bytes"
	"cmp"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

const themeCookie = "cluster-orch-theme"

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"dollars": dollars, "monthly": func(hourly float64) string { return dollars(hourly * hoursInMonth) },
}).ParseFS(files, "pages/*.html"))

// page is one entry of the menu.
type page struct {
	path, title string
	// dated pages have a period to choose.
	dated bool
	fill  func(*view) error
}

func (s server) pages() []page {
	return []page{
		{"overview", "Overview", true, s.overview}, {"nodes", "Nodes", false, nodes}, {"workloads", "Workloads", true, s.workloads},
		{"nodepools", "NodePools", true, s.nodePools}, {"commitments", "Commitments", false, commitments}, {"schedules", "Schedules", false, schedules},
		{"decisions", "Decisions", true, s.decisionLog}, {"settings", "Settings", false, settings},
	}
}

type link struct {
	Text, Link string
	Current    bool
}

// figure is a headline number. Definition says exactly what it is.
type figure struct {
	Label, Value, Detail, Definition string
	Estimated                        bool
}

// view is all that the templates show. A page fills in the parts that it has.
type view struct {
	Title, Theme, Seen    string
	Menu, Periods, Themes []link
	From, To              string
	Kept                  url.Values
	Problems              []string

	Figures []figure
	Chart   *chart
	Actions []telemetry.Action
	Tiles   []tile
	Weeks   []week
	Types   []link
	Form    *form
	Tables  []*table

	// Overview is set for the page that lists actions, even when there are none.
	Overview bool

	query   url.Values
	span    history.Span
	cluster *telemetry.Cluster
}

// newView remembers a theme that the request chooses.
func newView(w http.ResponseWriter, r *http.Request, current, title string) *view {
	v := &view{Title: title, query: r.URL.Query()}
	themes := []string{"auto", "light", "dark"}
	if chosen := v.query.Get("theme"); slices.Contains(themes, chosen) {
		v.Theme = chosen
		http.SetCookie(w, &http.Cookie{Name: themeCookie, Value: chosen, MaxAge: 365 * 24 * 60 * 60, HttpOnly: true, SameSite: http.SameSiteLaxMode})
	} else if cookie, err := r.Cookie(themeCookie); err == nil && slices.Contains(themes, cookie.Value) {
		v.Theme = cookie.Value
	}
	v.query.Del("theme")
	v.Theme = cmp.Or(v.Theme, themes[0])
	v.Themes = lo.Map(themes, func(theme string, _ int) link {
		return link{lo.Capitalize(theme), with(v.query, "theme", theme), theme == v.Theme}
	})
	period := lo.PickByKeys(v.query, []string{"since", "from", "to"})
	v.Menu = lo.Map(server{}.pages(), func(p page, _ int) link {
		return link{p.title, p.path + lo.Ternary(len(period) > 0, with(period), ""), p.path == current}
	})
	return v
}

func (v *view) render(w http.ResponseWriter, status int) {
	var out bytes.Buffer
	if err := templates.ExecuteTemplate(&out, "page.html", v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = out.WriteTo(w) // the viewer has gone
}

func (s server) serve(p page) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := newView(w, r, p.path, p.title)
		v.cluster = s.Now()
		v.Seen, v.Problems = v.cluster.Region+" · seen at "+v.cluster.Time.UTC().Format(time.TimeOnly)+" UTC", slices.Clone(v.cluster.Problems)
		var err error
		if p.dated {
			err = s.choosePeriod(v)
		}
		if err == nil {
			err = p.fill(v)
		}
		if err != nil {
			v.Problems = append(v.Problems, err.Error())
			v.render(w, statusOf(err))
			return
		}
		for _, t := range v.Tables {
			// The decision log has been searched already.
			paged := t.Range != ""
			if !paged {
				t.order(v.query)
			}
			if v.query.Get("csv") == t.ID {
				w.Header().Set("Content-Type", "text/csv; charset=utf-8")
				w.Header().Set("Content-Disposition", "attachment; filename="+t.ID+".csv")
				_ = t.writeCSV(w) // the viewer has gone
				return
			}
			if !paged {
				t.arrange(v.query)
			}
		}
		v.render(w, http.StatusOK)
	}
}

// choosePeriod begins with the shortest period that shows a young history whole.
func (s server) choosePeriod(v *view) (err error) {
	now, custom := time.Now(), v.query.Get("from")+v.query.Get("to") != ""
	since := v.query.Get("since")
	if since == "" && !custom {
		week, err := s.Costs(history.Span{From: now.AddDate(0, 0, -7), To: now})
		if err != nil {
			return err
		}
		first, _ := lo.Find(week.Series, func(p history.Point) bool { return p.Recorded > 0 })
		if since = defaultPeriod; now.Sub(first.From) < 24*time.Hour {
			since = lo.Ternary(week.Recorded < 1 && len(week.Gaps) == 0, "1h", "24h")
		}
	}
	for _, length := range []string{"1h", "24h", "7d", "30d", "90d"} {
		v.Periods = append(v.Periods, link{length, with(v.query, "since", length, "from", "", "to", ""), length == since && !custom})
	}
	v.From, v.To, v.Kept = v.query.Get("from"), v.query.Get("to"), lo.OmitByKeys(v.query, []string{"since", "from", "to"})
	v.span, err = spanOf(lo.Assign(v.query, url.Values{"since": {since}}), now)
	return err
}
