package report

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/samber/lo"
)

// WriteTable writes the report for a terminal.
func (r *Report) WriteTable(w io.Writer) error {
	_, err := io.WriteString(w, strings.Join(lo.Map(r.sections(), func(s section, _ int) string { return s.text() }), "\n"))
	return err
}

// WriteMarkdown writes the report for a pull request.
func (r *Report) WriteMarkdown(w io.Writer) error {
	_, err := io.WriteString(w, "## Node plan\n\n"+strings.Join(lo.Map(r.sections(), func(s section, _ int) string { return s.markdown() }), "\n"))
	return err
}

// Printable spells out the characters that a terminal would act on or hide, line breaks included.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

func (s section) text() string {
	var b strings.Builder
	indent := ""
	if s.title != "" {
		indent = "  "
		b.WriteString(Printable(s.title) + "\n")
	}
	widths := map[int]int{}
	for _, row := range s.table {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(Printable(cell)))
		}
	}
	for n, row := range s.table {
		cells := lo.Map(row, func(cell string, i int) string {
			return fmt.Sprintf("%*s", lo.Ternary(slices.Contains(s.numeric, i), widths[i], -widths[i]), Printable(lo.Ternary(n == 0, strings.ToUpper(cell), cell)))
		})
		b.WriteString(strings.TrimRight(indent+strings.Join(cells, "  "), " ") + "\n")
	}
	for _, line := range s.lines {
		b.WriteString(indent + Printable(line) + "\n")
	}
	return b.String()
}

// markup matches what Markdown could read as formatting, HTML, mathematics or a link.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&#!$]|^[-+=]|^\\d+[.)]( |$)")

// autolinks breaks what a forge links even when it is escaped: mentions, issue numbers and addresses.
var autolinks = strings.NewReplacer("@", "@&#8203;", `\#`, `\#&#8203;`, "://", ":&#8203;//", "www.", "www&#8203;.")

func escape(text string) string {
	return autolinks.Replace(markup.ReplaceAllStringFunc(strings.TrimSpace(Printable(text)), func(match string) string {
		mark := strings.TrimLeft(match, "0123456789")
		return strings.TrimSuffix(match, mark) + `\` + mark
	}))
}

func (s section) markdown() string {
	var b strings.Builder
	if s.title != "" {
		b.WriteString("### " + escape(s.title) + "\n\n")
	}
	for n, row := range s.table {
		b.WriteString("| " + strings.Join(lo.Map(row, func(cell string, _ int) string { return escape(cell) }), " | ") + " |\n")
		if n == 0 {
			b.WriteString("|" + strings.Join(lo.Times(len(row), func(i int) string { return lo.Ternary(slices.Contains(s.numeric, i), "--:", "---") }), "|") + "|\n")
		}
	}
	for _, line := range s.lines {
		b.WriteString(lo.Ternary(s.title == "", "", "- ") + escape(line) + "\n")
	}
	return b.String()
}
