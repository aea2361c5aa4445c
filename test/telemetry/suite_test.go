// Package telemetry_test runs the collector on the sandbox in both modes, under its own RBAC, and opens the dashboard in Chromium.
// With SCREENSHOTS=DIR it also saves a picture of each page.
package telemetry_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

func TestTelemetry(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(90 * time.Second)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	RunSpecs(t, "Telemetry")
}

// box is the sandbox of the container that runs.
var box *sandbox.Sandbox

var _ = JustAfterEach(func() {
	if box != nil && CurrentSpecReport().Failed() {
		GinkgoWriter.Println(process.Tail(box.AddonLog(sandbox.Telemetry), 15))
	}
})

func apply(ctx context.Context, manifests ...string) {
	GinkgoHelper()
	Expect(box.Apply(ctx, manifests...)).To(Succeed())
}

func awaitPods(ctx context.Context) {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	Expect(box.Await(ctx, sandbox.Progress.AllRunning)).Error().NotTo(HaveOccurred())
}

func example(name string) string { return filepath.Join(sandboxtest.Root(), "examples", name) }

// run starts the command line with the sandbox's kubeconfig.
func run(args ...string) *gexec.Session {
	GinkgoHelper()
	command := exec.Command(sandboxtest.Program("cluster-orch"), args...)
	command.Env = []string{"KUBECONFIG=" + box.Kubeconfig()}
	session, err := gexec.Start(command, nil, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}

func report(ctx context.Context) (dashboard.Report, error) {
	collector, err := box.Dashboard()
	if err != nil {
		return dashboard.Report{}, err
	}
	return collector.Report(ctx, nil)
}

// collectorURL reaches the collector's port, with no credentials.
func collectorURL(ctx context.Context, path string) string {
	GinkgoHelper()
	service := &corev1.Service{}
	Expect(box.Client.Get(ctx, client.ObjectKey{Namespace: "kube-system", Name: dashboard.ServiceName}, service)).To(Succeed())
	return "http://127.0.0.1:" + strconv.Itoa(int(service.Spec.Ports[0].Port)) + "/" + path
}

func get(ctx context.Context, path, token string) (status int, body string) {
	GinkgoHelper()
	request := lo.Must(http.NewRequestWithContext(ctx, http.MethodGet, collectorURL(ctx, path), nil))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	defer reply.Body.Close()
	return reply.StatusCode, string(lo.Must(io.ReadAll(reply.Body)))
}

func ask[T any](ctx context.Context, path string) (answer T, err error) {
	_, body := get(ctx, "api/v1/"+path, box.Config.BearerToken)
	return answer, json.Unmarshal([]byte(body), &answer)
}

func cluster(ctx context.Context) (telemetry.Cluster, error) {
	return ask[telemetry.Cluster](ctx, "cluster")
}

func decisionTypes(ctx context.Context) ([]string, error) {
	page, err := ask[dashboard.DecisionPage](ctx, "decisions")
	return lo.UniqMap(page.Decisions, func(d history.Decision, _ int) string { return d.Type }), err
}
