package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"regexp"
	"strconv"

	"github.com/samber/lo"
)

// usage is what the latest autoscaler has taken and done since it started.
type usage struct {
	memory                  int64
	cpu, kubernetesRequests float64
	awsRequests             int
	// launching and searching are the seconds spent on deciding those.
	launching, searching float64
	moves                []string
}

var movesMetric = regexp.MustCompile(`(?m)^cluster_orch_moves_total\{outcome="([^"]*)",reason="([^"]*)"\} (\S+)$`)

func (r *run) usage(ctx context.Context) usage {
	metrics, err := r.sandbox.Metrics(ctx)
	if err != nil {
		log.Printf("%s: reading metrics: %v", r.name, err)
	}
	sum := func(series string) float64 {
		return lo.SumBy(regexp.MustCompile(`(?m)^(?:`+series+`)(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(metrics, -1), func(m []string) float64 {
			return lo.Must(strconv.ParseFloat(m[1], 64))
		})
	}
	return usage{
		memory: r.sandbox.PeakMemory(), cpu: sum("process_cpu_seconds_total"),
		kubernetesRequests: sum("client_go_request_total"), awsRequests: lo.Sum(lo.Values(r.sandbox.AWS.Calls())),
		launching: sum(`karpenter_scheduler_scheduling_duration_seconds_sum\{controller="provisioner"\}`),
		searching: sum("cluster_orch_move_search_duration_seconds_sum|karpenter_voluntary_disruption_decision_evaluation_duration_seconds_sum"),
		moves: lo.FilterMap(movesMetric.FindAllStringSubmatch(metrics, -1), func(m []string, _ int) (string, bool) {
			return fmt.Sprintf("%s %s %s", m[3], m[2], m[1]), m[3] != "0"
		}),
	}
}

func reportUsage(table io.Writer, runs []*run) {
	fmt.Fprintln(table, "\nThe autoscaler's own use since it last started, and the whole run's AWS requests")
	fmt.Fprintln(table, "CONFIGURATION\tUNTIL\tPEAK MEMORY\tCPU\tDECIDING LAUNCHES\tDECIDING MOVES\tKUBERNETES REQUESTS\tAWS REQUESTS")
	for _, r := range runs {
		for _, until := range []lo.Entry[string, usage]{
			{Key: "bound", Value: lo.FromPtr(r.launched).usage}, {Key: "settled", Value: lo.FromPtr(r.settled).usage}, {Key: "shrunk", Value: lo.FromPtr(r.shrunk).usage},
		} {
			if u := until.Value; u.awsRequests > 0 {
				fmt.Fprintf(table, "%s\t%s\t%d MiB\t%.1fs\t%.1fs\t%.1fs\t%.0f\t%d\n", r.name, until.Key, u.memory>>20, u.cpu, u.launching, u.searching, u.kubernetesRequests, u.awsRequests)
			}
		}
	}
}
