package dashboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

const (
	defaultPeriod = "7d"
	// defaultLimit is the rows of one answer of the API, unless it asks for up to maxLimit.
	defaultLimit, maxLimit = 1000, 1_000_000
)

// mistake is an error that the asker can put right.
type mistake struct{ error }

func statusOf(err error) int {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	_, ok := errors.AsType[mistake](err)
	return lo.Ternary(ok, http.StatusBadRequest, http.StatusInternalServerError)
}

func serveJSON[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := answer(r)
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // the asker has gone
	}
}

// ParseDuration is time.ParseDuration with whole days too, such as "90d".
func ParseDuration(text string) (time.Duration, error) {
	number, days := strings.CutSuffix(text, "d")
	d, err := time.ParseDuration(lo.Ternary(days, number+"h", text))
	if err != nil || d <= 0 || d > 10*365*24*time.Hour/lo.Ternary[time.Duration](days, 24, 1) {
		return 0, fmt.Errorf("%q is not a length of time; write one such as 90m, 12h or 30d, of at most ten years", text)
	}
	return d * lo.Ternary[time.Duration](days, 24, 1), nil
}

// spanOf reads "from" and "to", or else "since", which counts back from "to". A date as "to" includes that day.
func spanOf(q url.Values, now time.Time) (history.Span, error) {
	read := func(key string, absent time.Time, extra time.Duration) (time.Time, error) {
		if day, err := time.Parse(time.DateOnly, q.Get(key)); err == nil {
			return day.Add(extra), nil
		}
		t, err := time.Parse(time.RFC3339, q.Get(key))
		if err != nil && q.Get(key) != "" {
			return t, fmt.Errorf("%s: %q is not a time; write one such as 2030-01-31 or 2030-01-31T12:00:00Z", key, q.Get(key))
		}
		return lo.Ternary(err == nil, t, absent), nil
	}
	length, badLength := ParseDuration(cmp.Or(q.Get("since"), defaultPeriod))
	if badLength != nil {
		badLength = fmt.Errorf("since: %w", badLength)
	}
	to, badTo := read("to", now, 24*time.Hour)
	to = lo.Earliest(to, now)
	from, badFrom := read("from", to.Add(-length), 0)
	err := errors.Join(badLength, badTo, badFrom)
	if err == nil && !from.Before(to) {
		err = errors.New("from: it must be before to, and in the past")
	}
	if err != nil {
		return history.Span{}, mistake{err}
	}
	return history.Span{From: from, To: to}, nil
}

func pagingOf(q url.Values) (offset, limit int, err error) {
	offset, badOffset := strconv.Atoi(cmp.Or(q.Get("offset"), "0"))
	limit, badLimit := strconv.Atoi(cmp.Or(q.Get("limit"), strconv.Itoa(defaultLimit)))
	if badOffset != nil || badLimit != nil || offset < 0 || limit < 1 || limit > maxLimit {
		return 0, 0, mistake{fmt.Errorf("write offset as a number from 0, and limit as one from 1 to %d", maxLimit)}
	}
	return offset, limit, nil
}

// Report is the API's answer about costs, in dollars.
type Report struct {
	history.Span
	history.Totals
	By history.Dimension `json:"by"`
	// Rows is one page of RowCount, dearest first. By namespace or workload, all rows and idleCost add up to totalCost.
	Rows     []history.Row   `json:"rows"`
	RowCount int             `json:"rowCount"`
	Gaps     []history.Span  `json:"gaps"`
	Series   []history.Point `json:"series"`
	// Problems says what keeps the figures from being whole now.
	Problems []string `json:"problems,omitempty"`
}

func (s server) costs(r *http.Request) (Report, error) {
	q := r.URL.Query()
	span, err := spanOf(q, time.Now())
	offset, limit, badPage := pagingOf(q)
	by := history.Dimension(cmp.Or(q.Get("by"), string(history.ByNamespace)))
	if err = cmp.Or(err, badPage); err != nil {
		return Report{}, err
	}
	if !slices.Contains(history.Dimensions, by) {
		return Report{}, mistake{fmt.Errorf("by: %q is not one of %v", by, history.Dimensions)}
	}
	a, err := s.Costs(span, by)
	if err != nil {
		return Report{}, err
	}
	return Report{a.Span, a.Totals, by, lo.Subset(a.Lines[by].Rows(), offset, uint(limit)), len(a.Lines[by]), a.Gaps, a.Series, s.Now().Problems}, nil
}

// DecisionPage is the API's answer about decisions.
type DecisionPage struct {
	Decisions []history.Decision `json:"decisions"`
	More      bool               `json:"more"`
}

func (s server) decisions(r *http.Request) (page DecisionPage, err error) {
	q := r.URL.Query()
	span, err := spanOf(q, time.Now().Add(time.Minute)) // the cluster's clock may be ahead
	offset, limit, badPage := pagingOf(q)
	if err = cmp.Or(err, badPage); err == nil {
		page.Decisions, page.More, err = s.Decisions(history.Search{Span: span, Type: q.Get("type"), Text: q.Get("q"), Offset: offset, Limit: limit})
	}
	return page, err
}

func (s server) preview(r *http.Request) (telemetry.Preview, error) {
	manifest, err := io.ReadAll(r.Body)
	if err != nil {
		return telemetry.Preview{}, err
	}
	p, err := s.Preview(r.Context(), manifest)
	if err != nil {
		err = mistake{err}
	}
	return p, err
}

func (s server) backup(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(30 * time.Minute)) // the file grows while it is read
	if err := s.Backup(w); err != nil {
		panic(http.ErrAbortHandler) // so that half a file is not taken for a whole one
	}
}
