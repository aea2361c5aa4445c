package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

const (
	pageSize      = "500"
	parallelLists = 4
)

// listCluster lists every kind that a snapshot holds, in all namespaces.
func listCluster(ctx context.Context, config *rest.Config, only []string) ([]manifest.Object, error) {
	config = dynamic.ConfigFor(config)
	// Concurrency bounds the load, so the client's own rate limit would only add waits.
	config.QPS, config.AcceptContentTypes, config.WarningHandler = -1, "application/json", rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	objects := make([][]manifest.Object, len(kinds))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelLists)
	for i, k := range kinds {
		if len(only) > 0 && !slices.Contains(only, k.resource) {
			continue
		}
		g.Go(func() (err error) {
			objects[i], err = list(ctx, client, k)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(objects...), nil
}

func list(ctx context.Context, client *rest.RESTClient, k kind) ([]manifest.Object, error) {
	var objects []manifest.Object
	for next := ""; ; {
		result := client.Get().AbsPath(lo.Ternary(groupOf(k.apiVersion) == "", "api", "apis"), k.apiVersion, k.resource).
			Param("limit", pageSize).Param("continue", next).Do(ctx)
		switch err := result.Error(); {
		case apierrors.IsNotFound(err) && groupOf(k.apiVersion) != "":
			// The kind's CRD is not installed.
			return nil, nil
		case apierrors.IsForbidden(err):
			return nil, fmt.Errorf("reading the cluster: %w; ask for the list verb on %s, or plan from files with -f", err, k.resource)
		case err != nil:
			return nil, fmt.Errorf("listing %s in the cluster: %w", k.resource, err)
		}
		body, _ := result.Raw()
		var page struct{ Metadata metav1.ListMeta }
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, fmt.Errorf("listing %s in the cluster: %w", k.resource, err)
		}
		items, err := manifest.Objects("the cluster", body)
		if err != nil {
			return nil, err
		}
		if objects, next = append(objects, items...), page.Metadata.Continue; next == "" {
			return objects, nil
		}
	}
}
