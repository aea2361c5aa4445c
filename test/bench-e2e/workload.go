package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

// workload is what every configuration is given.
type workload struct {
	catalog *catalog.Catalog
	// pool is the manifest of the NodePools, if they have one of their own.
	pool string
	// shrunk holds the Deployments that the second phase scales, with their new replicas, and full with their own.
	shrunk, full       map[types.NamespacedName]int
	floor, shrunkFloor float64
	input              planner.Input
}

func (s settings) loadCatalog() (*catalog.Catalog, error) {
	if s.catalog == "" {
		return catalog.BuiltIn(), nil
	}
	return catalog.Load(s.catalog)
}

func loadWorkload(ctx context.Context, s settings, pool string) (*workload, error) {
	w := &workload{pool: pool, shrunk: map[types.NamespacedName]int{}, full: map[types.NamespacedName]int{}}
	var err error
	if w.catalog, err = s.loadCatalog(); err != nil {
		return nil, err
	}
	in, err := snapshot.Load(ctx, w.catalog, lo.Compact([]string{pool, s.workload})...)
	if err != nil {
		return nil, err
	}
	if w.floor, err = floor(in); err != nil {
		return nil, err
	}
	w.input, in.Groups = in, slices.Clone(in.Groups)
	deployments := 0
	for i, group := range in.Groups {
		key, ok := deploymentOf(group)
		if !ok {
			continue
		}
		if deployments++; deployments%2 == 1 {
			in.Groups[i].Count = (group.Count + 2) / 3
			w.full[key], w.shrunk[key] = group.Count, in.Groups[i].Count
		}
	}
	w.shrunkFloor, err = floor(in)
	return w, err
}

func deploymentOf(g planner.Group) (types.NamespacedName, bool) {
	namespace, name, ok := strings.Cut(g.Workload, "/Deployment/")
	return types.NamespacedName{Namespace: namespace, Name: name}, ok
}

func (w *workload) name() string {
	_, file := filepath.Split(w.pool)
	return strings.TrimSuffix(file, filepath.Ext(file))
}

func floor(in planner.Input) (float64, error) {
	plan, err := planner.Solve(in)
	if err != nil {
		return 0, fmt.Errorf("finding the floor: %w", err)
	}
	return plan.FloorHourlyCost, nil
}
