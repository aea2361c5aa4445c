package gather

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

func configMap(ctx context.Context, name string) *corev1.ConfigMap {
	namespace := cmp.Or(options.FromContext(ctx).LeaderElectionNamespace, os.Getenv("SYSTEM_NAMESPACE"), metav1.NamespaceSystem)
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// Load reads what [Save] wrote, or else the zero value.
func Load[T any](ctx context.Context, s *Source, name, key string) (stored T, err error) {
	object := configMap(ctx, name)
	if err := s.Live.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
		return stored, client.IgnoreNotFound(err)
	}
	if err := json.Unmarshal([]byte(cmp.Or(object.Data[key], "null")), &stored); err != nil {
		return stored, fmt.Errorf("data[%s]: %w; delete the ConfigMap", key, err)
	}
	return stored, nil
}

// Save writes a value as JSON into a ConfigMap of its own, in the autoscaler's namespace.
func Save[T any](ctx context.Context, s *Source, name, key string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	object := configMap(ctx, name)
	object.Data = map[string]string{key: string(text)}
	if err := s.Client.Update(ctx, object); !apierrors.IsNotFound(err) {
		return err
	}
	return s.Client.Create(ctx, object)
}
