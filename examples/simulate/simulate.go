// Package simulate holds the example that "cluster-orch simulate" replays.
package simulate

import _ "embed"

// Workloads is a NodePool and five invented services.
//
//go:embed workloads.yaml
var Workloads string

// Demand is an invented day.
//
//go:embed demand.csv
var Demand string
