// Package planner decides which nodes to buy for a set of pods.
//
// It touches no cluster, cloud or clock, and never changes its input. Equal
// inputs give equal plans. Start at [Solve]; designs/planner.md has the method.
package planner
