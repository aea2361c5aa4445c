// Command idle imports the planner and prints its goroutines.
package main

import (
	"os"
	"runtime"

	_ "github.com/cluster-orch/cluster-orch/pkg/planner"
)

func main() {
	stacks := make([]byte, 1<<20)
	os.Stdout.Write(stacks[:runtime.Stack(stacks, true)])
}
