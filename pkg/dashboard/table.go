package dashboard

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

const pageSize = 50

// cell is text, or a figure that sorts by its value.
type cell struct {
	Text, Note, Link string
	// Tone colours the text as a badge: good, bad, spot or plain.
	Tone   string
	Value  float64
	Number bool
	// Bar, if set, holds the percentages requested and used.
	Bar *[2]float64
}

type column struct {
	Name, Link string
	// Sorted is ascending, descending or empty, as aria-sort has it.
	Sorted string
	Number bool
}

// table sorts, filters and pages by its own parameters, so that a page can have several.
type table struct {
	ID, Title, Empty string
	// Add is the link that creates a row, if any. AddText defaults to "New".
	Add, AddText string
	Columns      []column
	Rows         [][]cell

	// The rest is set by arrange.
	Filter, Range, Previous, Next, CSV string
	Kept                               url.Values
	// Bare is set if there is no row even without the filter.
	Bare bool
}

func newTable(id, title, empty string, columns ...string) *table {
	return &table{ID: id, Title: title, Empty: empty, Columns: lo.Map(columns, func(name string, _ int) column { return column{Name: name} })}
}

func (t *table) add(cells ...cell) { t.Rows = append(t.Rows, cells) }

// with returns a relative link to the same page, with some pairs of parameters changed. An empty value removes one.
func with(q url.Values, pairs ...string) string {
	q = lo.Assign(q)
	for pair := range slices.Chunk(pairs, 2) {
		if q.Set(pair[0], pair[1]); pair[1] == "" {
			q.Del(pair[0])
		}
	}
	return "?" + q.Encode()
}

func (t *table) param(name string) string { return t.ID + "." + name }

// order filters and sorts the rows.
func (t *table) order(q url.Values) {
	t.Bare, t.Filter = len(t.Rows) == 0, q.Get(t.param("q"))
	for _, word := range strings.Fields(strings.ToLower(t.Filter)) {
		t.Rows = lo.Filter(t.Rows, func(row []cell, _ int) bool {
			return slices.ContainsFunc(row, func(c cell) bool { return strings.Contains(strings.ToLower(c.Text+" "+c.Note), word) })
		})
	}
	name, descending := strings.CutPrefix(q.Get(t.param("sort")), "-")
	for i := range t.Columns {
		c := &t.Columns[i]
		c.Number = slices.ContainsFunc(t.Rows, func(row []cell) bool { return row[i].Number })
		next := c.Number // figures begin with the largest
		if c.Name == name {
			c.Sorted, next = lo.Ternary(descending, "descending", "ascending"), !descending
			slices.SortStableFunc(t.Rows, func(a, b []cell) int {
				return lo.Ternary(descending, -1, 1) * cmp.Or(cmp.Compare(a[i].Value, b[i].Value), strings.Compare(a[i].Text, b[i].Text))
			})
		}
		c.Link = with(q, t.param("sort"), lo.Ternary(next, "-", "")+c.Name, t.param("page"), "") + "#" + t.ID
	}
}

func (t *table) pageNumber(q url.Values) int {
	n, _ := strconv.Atoi(q.Get(t.param("page")))
	return lo.Clamp(n, 1, 1<<20)
}

// arrange keeps one page of the ordered rows.
func (t *table) arrange(q url.Values) {
	total := len(t.Rows)
	page := min(t.pageNumber(q), max(1, (total+pageSize-1)/pageSize))
	t.Rows = lo.Subset(t.Rows, (page-1)*pageSize, pageSize)
	t.link(q, page, page*pageSize < total)
	t.Range += " of " + strconv.Itoa(total)
}

func (t *table) link(q url.Values, page int, more bool) {
	t.Kept, t.CSV = lo.OmitByKeys(q, []string{t.param("q"), t.param("page")}), with(q, "csv", t.ID)
	t.Range = fmt.Sprintf("%d–%d", (page-1)*pageSize+1, (page-1)*pageSize+len(t.Rows))
	if page > 1 {
		t.Previous = with(q, t.param("page"), strconv.Itoa(page-1)) + "#" + t.ID
	}
	if more {
		t.Next = with(q, t.param("page"), strconv.Itoa(page+1)) + "#" + t.ID
	}
}

func (t *table) writeCSV(w io.Writer) error {
	records := [][]string{lo.Map(t.Columns, func(c column, _ int) string { return c.Name })}
	for _, row := range t.Rows {
		records = append(records, lo.Map(row, func(c cell, _ int) string {
			return lo.Ternary(c.Number, strconv.FormatFloat(c.Value, 'f', 6, 64), AsText(strings.Join(lo.Compact([]string{c.Text, c.Note}), "; ")))
		}))
	}
	return csv.NewWriter(w).WriteAll(records)
}

// AsText keeps a spreadsheet from taking a field of a CSV file for a formula.
func AsText(field string) string {
	if strings.IndexAny(strings.TrimLeft(field, " "), "=+-@\t\r\n") == 0 {
		return "'" + field
	}
	return field
}
