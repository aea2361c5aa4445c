package telemetry_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

// reportUsage serves the metrics API from a custom resource. Each pod uses 400m and 800Mi.
func reportUsage(ctx context.Context) {
	GinkgoHelper()
	awaitPods(ctx)
	apply(ctx, sandboxtest.StandIn("metrics.k8s.io", "v1beta1", "PodMetrics", "pods", "Namespaced"))
	var pods corev1.PodList
	Expect(box.Client.List(ctx, &pods)).To(Succeed())
	for _, pod := range pods.Items {
		Eventually(box.Apply).WithArguments(ctx, fmt.Sprintf(`
apiVersion: metrics.k8s.io/v1beta1
kind: PodMetrics
metadata: {name: %s, namespace: %s}
containers: [{name: app, usage: {cpu: 400000000n, memory: 819200Ki}}]`, pod.Name, pod.Namespace)).Should(Succeed())
	}
}
