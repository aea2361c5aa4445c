package sandbox_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

// patience bounds a wait that would otherwise hang; nothing is expected to take this long.
const patience = 3 * time.Minute

func TestSandbox(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	RunSpecs(t, "Sandbox")
}

func awaitRunning(ctx context.Context, s *sandbox.Sandbox) sandbox.Progress {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	p, err := s.Await(ctx, sandbox.Progress.AllRunning)
	Expect(err).NotTo(HaveOccurred())
	return p
}

// pool is a NodePool that only pods which select its name can use.
func pool(name, class, requirements, more string) string {
	return fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %[1]s}
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata: {labels: {team: %[1]s}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[2]s}
      requirements: [%[3]s]
      %[4]s
`, name, class, requirements, more)
}

func deployment(team string, replicas int, resources string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      nodeSelector: {team: %[1]s}
      tolerations: [{key: dedicated, operator: Exists}]
      containers: [{name: app, image: app, resources: {limits: {%[3]s}}}]
`, team, replicas, resources)
}

func nodesOf(ctx context.Context, s *sandbox.Sandbox, team string) []corev1.Node {
	GinkgoHelper()
	var nodes corev1.NodeList
	Expect(s.Client.List(ctx, &nodes, client.MatchingLabels{"team": team})).To(Succeed())
	return nodes.Items
}

func podsOf(ctx context.Context, s *sandbox.Sandbox, app string) []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(s.Client.List(ctx, &pods, client.MatchingLabels{"app": app})).To(Succeed())
	return pods.Items
}
