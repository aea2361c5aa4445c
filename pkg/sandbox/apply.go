package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/cluster-orch/cluster-orch/pkg/crd"
)

const defaultNodeClass = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: sandbox-node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: ` + ClusterName + `}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: ` + ClusterName + `}}]
`

// DevicePlugin is a manifest that makes nodes advertise their accelerators. Any
// DaemonSet with "device-plugin" in its name or in an image does the same.
const DevicePlugin = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: device-plugin, namespace: kube-system}
spec:
  selector: {matchLabels: {app: device-plugin}}
  template:
    metadata: {labels: {app: device-plugin}}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: karpenter.k8s.aws/instance-gpu-count, operator: Exists}]
              - matchExpressions: [{key: karpenter.k8s.aws/instance-accelerator-count, operator: Exists}]
      tolerations: [{key: nvidia.com/gpu, operator: Exists}, {key: aws.amazon.com/neuron, operator: Exists}]
      containers: [{name: plugin, image: device-plugin}]
`

func (s *Sandbox) install(ctx context.Context) error {
	if s.opts.Bare {
		return s.addSystemNodes()
	}
	if _, err := envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{
		CRDs: lo.Map(slices.Concat(crd.Karpenter, crd.Own), func(d *crd.Definition, _ int) *crd.Definition { return d.DeepCopy() }), MaxTime: startTimeout,
	}); err != nil {
		return fmt.Errorf("installing custom resources: %w", errors.Join(err, s.Err()))
	}
	return s.Apply(ctx, defaultNodeClass)
}

// ApplyFiles applies the manifests in files, in order.
func (s *Sandbox) ApplyFiles(ctx context.Context, paths ...string) error {
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := s.Apply(ctx, string(text)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// Apply creates or updates the objects in YAML or JSON manifests, in order, by
// server-side apply. An object with no namespace goes to default.
func (s *Sandbox) Apply(ctx context.Context, manifests ...string) error {
	for _, manifest := range manifests {
		for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifest), 4096); ; {
			object := &unstructured.Unstructured{}
			if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return fmt.Errorf("reading a manifest: %w", err)
			}
			if err := s.apply(ctx, object); err != nil {
				return fmt.Errorf("applying %s %q: %w", object.GetKind(), object.GetName(), err)
			}
		}
	}
	return nil
}

func (s *Sandbox) apply(ctx context.Context, object *unstructured.Unstructured) error {
	if len(object.Object) == 0 {
		return nil
	}
	if object.IsList() {
		return object.EachListItem(func(item runtime.Object) error { return s.apply(ctx, item.(*unstructured.Unstructured)) })
	}
	namespaced, err := s.Client.IsObjectNamespaced(object)
	if err != nil {
		return err
	}
	if namespaced && object.GetNamespace() == "" {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	if object.GetName() == "" {
		return s.Client.Create(ctx, object)
	}
	return s.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("sandbox"), client.ForceOwnership)
}
