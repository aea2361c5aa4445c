// Package demo bundles the example that `cluster-orch demo` runs.
package demo

import _ "embed"

// Shop is the manifest of a NodePool and 300 pods.
//
//go:embed shop.yaml
var Shop string

// Spot is the manifest of a NodePool and a Deployment, both named invoices, that use spot.
//
//go:embed spot.yaml
var Spot string
