package collector

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// +kubebuilder:rbac:groups=metrics.k8s.io,resources=pods,verbs=list

// usage is the metrics API's last answer. A cluster that has none gets neither pods nor an error.
type usage struct {
	pods map[types.NamespacedName]telemetry.Resources
	err  error
}

func (c *Collector) measure(ctx context.Context) {
	pods, err := readUsage(ctx, c.Cluster)
	if apierrors.IsNotFound(err) {
		err = nil
	} else if err != nil {
		err = fmt.Errorf("usage is not known, since the metrics API fails: %w", err)
	}
	c.usage.Store(&usage{pods, err})
}

func readUsage(ctx context.Context, config *rest.Config) (map[types.NamespacedName]telemetry.Resources, error) {
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	body, err := api.RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/pods").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []struct {
			Metadata   types.NamespacedName
			Containers []struct{ Usage corev1.ResourceList }
		}
	}
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	pods := make(map[types.NamespacedName]telemetry.Resources, len(list.Items))
	for _, item := range list.Items {
		var used telemetry.Resources
		for _, container := range item.Containers {
			used.Add(telemetry.ResourcesOf(container.Usage))
		}
		pods[item.Metadata] = used
	}
	return pods, nil
}
