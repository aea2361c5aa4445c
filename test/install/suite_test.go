// Package install_test runs Helm and the cluster-orch command as a user does. On the sandbox the chart's
// pods really run, with their arguments, environment and accounts.
package install_test

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

func TestInstall(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(3 * time.Minute)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	suite, reporter := GinkgoConfiguration()
	suite.LabelFilter = cmp.Or(suite.LabelFilter, "!rosa && !release") // each has its own make target
	RunSpecs(t, "Install", suite, reporter)
}

const (
	controllerRole = "arn:aws:iam::123456789012:role/controller"
	nodeRole       = "arn:aws:iam::123456789012:role/path/node"
	secretToken    = "sat.not-a-real-token"
)

// box is nil while no sandbox runs.
var box *sandbox.Sandbox

func chart(name string) string { return filepath.Join(sandboxtest.Root(), "charts", name) }

// run gives a program nothing of the user's. Arguments such as NAME=value before the rest are variables.
func run(ctx context.Context, program string, args ...string) (string, error) {
	home := GinkgoT().TempDir()
	env := []string{"HOME=" + home, "AWS_EC2_METADATA_DISABLED=true", "KUBECONFIG=" + filepath.Join(home, "none")}
	if box != nil {
		env = append(env, "KUBECONFIG="+box.Kubeconfig())
		env = append(env, lo.MapToSlice(box.AWSEnv("administrator"), func(name, value string) string { return name + "=" + value })...)
	}
	for ; strings.Contains(args[0], "="); args = args[1:] {
		env = append(env, args[0])
	}
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.Dir = env, home
	output, err := command.CombinedOutput()
	// Helm mentions the chart's link to the deploy folder.
	text := strings.Join(lo.Reject(strings.Split(string(output), "\n"), func(line string, _ int) bool { return strings.Contains(line, "symbolic link in path") }), "\n")
	if err != nil || box != nil && args[0] != "template" {
		GinkgoWriter.Println(time.Now().Format(time.TimeOnly), "$", filepath.Base(program), strings.Join(args, " "), "\n"+text)
	}
	return text, err
}

func helm(ctx context.Context, args ...string) (string, error) {
	return run(ctx, sandboxtest.Tool("install-helm", "helm"), args...)
}

func orch(ctx context.Context, args ...string) (string, error) {
	return run(ctx, sandboxtest.Program("cluster-orch"), args...)
}

// refusal returns the output of a command that must fail.
func refusal(output string, err error) string {
	GinkgoHelper()
	Expect(err).To(HaveOccurred(), output)
	return output
}

func mention(texts ...string) OmegaMatcher {
	return And(lo.Map(texts, func(text string, _ int) OmegaMatcher { return ContainSubstring(text) })...)
}

func apply(ctx context.Context, manifests ...string) {
	GinkgoHelper()
	Expect(box.Apply(ctx, manifests...)).To(Succeed())
}

func get[T client.Object](ctx context.Context, object T, namespace, name string) T {
	GinkgoHelper()
	Expect(box.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)).To(Succeed())
	return object
}

func patch(ctx context.Context, object client.Object, json string) {
	GinkgoHelper()
	Expect(box.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(json)))).To(Succeed())
}

func list[L client.ObjectList](ctx context.Context, into L, opts ...client.ListOption) L {
	GinkgoHelper()
	Expect(box.Client.List(ctx, into, opts...)).To(Succeed())
	return into
}

// uids is by name.
func uids(ctx context.Context, into client.ObjectList, opts ...client.ListOption) map[string]types.UID {
	GinkgoHelper()
	return lo.SliceToMap(lo.Must(meta.ExtractList(list(ctx, into, opts...))), func(o runtime.Object) (string, types.UID) {
		return o.(client.Object).GetName(), o.(client.Object).GetUID()
	})
}

func names(ctx context.Context, into client.ObjectList, opts ...client.ListOption) []string {
	GinkgoHelper()
	return lo.Keys(uids(ctx, into, opts...))
}

// awaitRest waits until an app has so many pods, and every pod runs.
func awaitRest(ctx context.Context, app string, pods int) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		Expect(box.Err()).To(Succeed())
		g.Expect(names(ctx, &corev1.PodList{}, client.MatchingLabels{"app": app})).To(HaveLen(pods))
		g.Expect(box.Progress(ctx)).To(Satisfy(sandbox.Progress.AllRunning))
	}).Should(Succeed())
}
