// Command cluster-orch plans, tries and runs Cluster Orchestrator.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/cluster-orch/cluster-orch/pkg/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to clean up. A second ends the process.
	context.AfterFunc(ctx, stop)
	err := cli.NewCommand().ExecuteContext(ctx)
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster-orch:", err)
	}
	os.Exit(cli.ExitStatus(err))
}
