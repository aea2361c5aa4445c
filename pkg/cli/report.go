package cli

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
	"github.com/cluster-orch/cluster-orch/pkg/history"
)

var reportFormats = map[string]func(io.Writer, dashboard.Report) error{
	"table": writeReportTable, "csv": writeReportCSV,
	"json": func(out io.Writer, r dashboard.Report) error {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	},
}

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Short: "Print what the current cluster has cost", Args: cobra.NoArgs,
		Example: "  cluster-orch report --since 30d --by workload\n  cluster-orch report --from 2030-01-01 --to 2030-01-31 -o csv",
	}
	flags := cmd.Flags()
	output := flags.StringP("output", "o", "table", "table, csv or json")
	query := map[string]*string{
		"by":    flags.String("by", string(history.ByNamespace), fmt.Sprint("one of ", history.Dimensions)),
		"since": flags.String("since", "7d", "how far back to go, such as 12h or 30d"),
		"from":  flags.String("from", "", "the first day, in UTC, or a time in RFC 3339; it takes the place of --since"),
		"to":    flags.String("to", "", "the last day, or a time (default: now)"),
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		return lo.Validate(lo.HasKey(reportFormats, *output), "--output: %q is not a format; use table, csv or json", *output)
	}
	return withCollector(cmd, func(ctx context.Context, c *dashboard.Client, _ []string) error {
		r, err := c.Report(ctx, url.Values(lo.MapValues(query, func(value *string, _ string) []string { return []string{*value} })))
		if err != nil {
			return err
		}
		return reportFormats[*output](cmd.OutOrStdout(), r)
	})
}

// rowsOf adds the idle cost where the rows leave it out, so that they add up to the total.
func rowsOf(r dashboard.Report) []history.Row {
	if r.By != history.ByNamespace && r.By != history.ByWorkload {
		return r.Rows
	}
	return append(r.Rows, history.Row{Name: "(idle)", Line: history.Line{Cost: r.Idle, Idle: r.Idle}})
}

func writeReportCSV(out io.Writer, r dashboard.Report) error {
	records := [][]string{{string(r.By), "cost", "idleCost", "spotCost", "cpuHoursRequested", "cpuHoursUsed", "memoryGiBHoursRequested", "memoryGiBHoursUsed"}}
	for _, row := range rowsOf(r) {
		number := func(v float64) string { return strconv.FormatFloat(v, 'f', 6, 64) }
		used := func(v float64) string { return lo.Ternary(r.Measured > 0, number(v), "") }
		records = append(records, []string{
			dashboard.AsText(row.Name), number(row.Cost), number(row.Idle), number(row.Spot), number(row.CPURequested), used(row.CPUUsed), number(row.MemoryRequested), used(row.MemoryUsed),
		})
	}
	return csv.NewWriter(out).WriteAll(records)
}

func writeReportTable(out io.Writer, r dashboard.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "From %s to %s, of which %s was recorded.\n\n", r.From.Format(time.RFC3339), r.To.Format(time.RFC3339),
		time.Duration(r.Recorded*float64(time.Hour)).Round(time.Second))
	fmt.Fprintf(table, "%s\tDOLLARS\tON SPOT\tCPUS REQUESTED\tUSED\tGIB REQUESTED\tUSED\n", strings.ToUpper(string(r.By)))
	average := func(sum, hours float64) string {
		return lo.Ternary(hours > 0 && sum > 0, fmt.Sprintf("%.2f", sum/hours), "-")
	}
	for _, row := range rowsOf(r) {
		fmt.Fprintf(table, "%s\t%.4f\t%.4f\t%s\t%s\t%s\t%s\n", row.Name, row.Cost, row.Spot,
			average(row.CPURequested, r.Recorded), average(row.CPUUsed, r.Measured), average(row.MemoryRequested, r.Recorded), average(row.MemoryUsed, r.Measured))
	}
	fmt.Fprintf(table, "\nTotal\t$%.4f%s\n", r.Spend, lo.Ternary(r.Estimated > 0, fmt.Sprintf(", of which $%.4f is at estimated prices", r.Estimated), ""))
	fmt.Fprintf(table, "The same nodes on-demand\t$%.4f; spot saved $%.4f and commitments $%.4f\n", r.OnDemand, r.SpotSaving, r.CommitmentSaving)
	fmt.Fprintf(table, "Waste over the floor\t$%.4f\n", r.Waste)
	for _, gap := range r.Gaps {
		fmt.Fprintf(table, "Not recorded\t%s to %s\n", gap.From.Format(time.RFC3339), gap.To.Format(time.RFC3339))
	}
	for _, problem := range r.Problems {
		fmt.Fprintln(table, problem)
	}
	return table.Flush()
}
