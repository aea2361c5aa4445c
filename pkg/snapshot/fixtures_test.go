package snapshot_test

import (
	"context"
	"fmt"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

var builtIn = sync.OnceValue(catalog.BuiltIn)

func read(documents ...string) (*snapshot.Scenario, error) {
	ctx := context.Background()
	s, err := snapshot.Read(ctx, snapshot.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(strings.Join(documents, "\n---\n"))})
	if err != nil {
		return nil, err
	}
	return s.Scenario(ctx, builtIn())
}

func scenario(documents ...string) *snapshot.Scenario {
	GinkgoHelper()
	s, err := read(documents...)
	Expect(err).NotTo(HaveOccurred())
	return s
}

func podOf(documents ...string) *corev1.Pod {
	GinkgoHelper()
	return scenario(documents...).Input.Groups[0].Pod
}

// counts gives the pods of each workload, by "<Kind>/<name>".
func counts(s *snapshot.Scenario) map[string]int {
	pods := map[string]int{}
	for _, group := range s.Input.Groups {
		pods[strings.TrimPrefix(group.Workload, "default/")] += group.Count
	}
	return pods
}

// object is a manifest in flow style. name may be followed by more metadata.
func object(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, name, rest)
}

const container = "containers: [{name: app, image: app}]"

func workload(apiVersion, kind, name, spec, podSpec string) string {
	return object(apiVersion, kind, name, "spec: {template: {metadata: {labels: {app: web}}, spec: {"+podSpec+"}}, "+spec+"}")
}

func deployment(spec, podSpec string) string {
	return workload("apps/v1", "Deployment", "web", spec, podSpec)
}

func requesting(resources string) string {
	return deployment("", "containers: [{name: app, resources: {"+resources+"}}]")
}

func ownedBy(kind, name string) string {
	return ", ownerReferences: [{controller: true, kind: " + kind + ", name: " + name + "}]"
}

func pod(name, rest string) string { return object("v1", "Pod", name, "spec: {"+container+"}, "+rest) }

func nodePool(spec, requirements string) string {
	return object("karpenter.sh/v1", "NodePool", "pool",
		"spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: ["+requirements+"]}}, "+spec+"}")
}

func nodeClass(rest string) string {
	return object("karpenter.k8s.aws/v1", "EC2NodeClass", "default", rest)
}
