// Command cluster-orch plans, tries and runs Cluster Orchestrator.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/cluster-orch/cluster-orch/pkg/cli"
	"github.com/cluster-orch/cluster-orch/pkg/report"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to clean up. A second ends the process.
	context.AfterFunc(ctx, stop)
	err := cli.NewCommand().ExecuteContext(ctx)
	if err != nil {
		// A message may quote a manifest, which could hold terminal escapes.
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, "cluster-orch:", report.Printable(line))
		}
	}
	os.Exit(cli.ExitStatus(err))
}
