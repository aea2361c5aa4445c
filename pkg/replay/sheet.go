package replay

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSheetBytes = 64 << 20

// sheet is a CSV file, from its header on and with no empty row.
type sheet struct {
	name   string
	header []string
	rows   []row
}

type row struct {
	line  int
	cells []string
}

// readSheet takes the line that has a column's name as the header, and the separator from that line.
func readSheet(name string, file io.Reader, column string) (*sheet, error) {
	raw, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxSheetBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	} else if len(raw) > maxSheetBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; replay a shorter time", name, maxSheetBytes>>20)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(raw))
	found := regexp.MustCompile(`(?im)^(?:.*[,;\t|])?[ "]*` + column + `[ "]*(?:[,;\t|].*)?$`).FindStringIndex(text)
	if found == nil {
		return nil, fmt.Errorf("%s has no header with the column %q; save it as CSV in UTF-8, with that header", name, column)
	}
	reader, above := csv.NewReader(strings.NewReader(text[found[0]:])), strings.Count(text[:found[0]], "\n")
	reader.FieldsPerRecord = -1
	reader.Comma = lo.MaxBy([]rune(",;\t|"), func(a, b rune) bool {
		return strings.Count(text[found[0]:found[1]], string(a)) > strings.Count(text[found[0]:found[1]], string(b))
	})
	reader.TrimLeadingSpace = reader.Comma != '\t'
	s := &sheet{name: name}
	for {
		cells, err := reader.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("%s, line %d: %w", name, above+bad.Line, bad.Err)
		} else if err != nil {
			break
		}
		line, _ := reader.FieldPos(0)
		cells = lo.DropRightWhile(lo.Map(cells, func(cell string, _ int) string { return strings.TrimSpace(cell) }), lo.IsEmpty)
		switch {
		case s.header == nil:
			s.header = cells
		case len(cells) > len(s.header):
			return nil, fmt.Errorf("%s, line %d has %d cells and the header %d; if numbers have a decimal comma, quote them or write a point", name, above+line, len(cells), len(s.header))
		case len(cells) > 0:
			s.rows = append(s.rows, row{above + line, cells})
		}
	}
	if twice := lo.FindDuplicates(lo.Compact(s.header)); len(twice) > 0 {
		return nil, fmt.Errorf("%s has the column %q twice", name, twice[0])
	}
	return s, lo.Validate(len(s.rows) > 0, "%s has no rows below its header", name)
}

// column returns -1 for one that is absent.
func (s *sheet) column(name string) int {
	return slices.IndexFunc(s.header, func(title string) bool { return strings.EqualFold(title, name) })
}

func (r row) cell(column int) string { return lo.NthOrEmpty(r.cells, column) }

func (s *sheet) mistake(r row, column int, want string) error {
	return fmt.Errorf("%s, line %d, column %q: %q is not %s", s.name, r.line, s.header[column], r.cell(column), want)
}

// grouped matches what could be either 1,440 or 1.44.
var grouped = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)

// whole reads a count of minutes, seconds or instances.
func (s *sheet) whole(r row, column, most int) (int, error) {
	n, err := strconv.ParseFloat(r.cell(column), 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n > float64(most) || grouped.MatchString(r.cell(column)) {
		return 0, s.mistake(r, column, fmt.Sprintf("a whole number from 0 to %d, with no thousands separator", most))
	}
	return int(n), nil
}

// share reads a fraction or a percentage, with a decimal point or comma.
func (s *sheet) share(r row, column int, most float64) (float64, error) {
	text, percent := strings.CutSuffix(r.cell(column), "%")
	n, err := strconv.ParseFloat(strings.Replace(strings.TrimSpace(text), ",", ".", 1), 64)
	if n /= lo.Ternary(percent, 100.0, 1); err != nil || !(n >= 0 && n <= most) {
		return 0, s.mistake(r, column, fmt.Sprintf("a share of the workload's replicas, from 0 to %g, such as 0.75 or 75%%", most))
	}
	return n, nil
}
