// Package sandboxtest starts sandboxes from Ginkgo specs inside this module.
// Call [Start] in a spec for a cluster of its own, or in BeforeAll for one that
// an ordered container shares.
package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/controlplane"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
	"github.com/cluster-orch/cluster-orch/tools/terraform"
)

var root = sync.OnceValues(func() (string, error) {
	file, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(file))), err
})

// programs builds each program at most once in a test process, by the Makefile's rule.
var programs = map[string]func() error{
	"cluster-orch":                    builder("cluster-orch"),
	"cluster-orch-autoscaler":         builder("cluster-orch-autoscaler"),
	"cluster-orch-interrupt-listener": builder("cluster-orch-interrupt-listener"),
	"cluster-orch-coexist":            builder("cluster-orch-coexist"),
	"karpenter":                       builder("karpenter"),
}

func builder(name string) func() error {
	return sync.OnceValue(func() error {
		if out, err := exec.Command("make", "-C", Root(), "bin/"+name).CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
		return nil
	})
}

// Root returns the module's folder.
func Root() string {
	ginkgo.GinkgoHelper()
	dir, err := root()
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	return dir
}

// Program brings one of the Makefile's programs, such as cluster-orch, up to date and returns its path.
func Program(name string) string {
	ginkgo.GinkgoHelper()
	gomega.Expect(programs).To(gomega.HaveKey(name))
	gomega.Expect(programs[name]()).To(gomega.Succeed())
	return filepath.Join(Root(), "bin", name)
}

// Build brings an autoscaler's program up to date. [Start] does so for the
// first autoscaler; call it before switching to the other.
func Build(kind sandbox.Autoscaler) {
	ginkgo.GinkgoHelper()
	switch kind {
	case sandbox.ClusterOrch:
		Program("cluster-orch-autoscaler")
	case sandbox.Karpenter:
		Program("karpenter")
	}
}

// NeedControlPlane skips the spec if the control plane is not installed, or fails it when CI=true.
func NeedControlPlane() {
	ginkgo.GinkgoHelper()
	if _, err := controlplane.Find(); err != nil {
		if os.Getenv("CI") == "true" {
			ginkgo.Fail(err.Error())
		}
		ginkgo.Skip(err.Error())
	}
}

// Tool returns the path of a program that a script in tools installs and prints the folder of.
// If that fails it skips the spec, or fails it when CI=true.
func Tool(script, name string) string {
	ginkgo.GinkgoHelper()
	command := exec.Command(filepath.Join(Root(), "tools", script))
	command.Stderr = ginkgo.GinkgoWriter
	dir, err := command.Output()
	if err != nil && os.Getenv("CI") != "true" {
		ginkgo.Skip(name + " is not installed; run tools/" + script)
	}
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	return filepath.Join(strings.TrimSpace(string(dir)), name)
}

// Data returns the path of a file in the benchmark data, such as
// "workloads/services-100.yaml", and skips the spec if it is absent.
func Data(name string) string {
	ginkgo.GinkgoHelper()
	return corpus.Path(ginkgo.GinkgoT(), name)
}

// Catalog returns the benchmark data's catalogue, and skips the spec if it is absent.
func Catalog() *catalog.Catalog {
	ginkgo.GinkgoHelper()
	return corpus.Catalog(ginkgo.GinkgoT())
}

// Start returns a sandbox that is stopped when the calling node's scope ends.
// A crash fails the spec, as does an AWS action that the Terraform policy lacks,
// and a failed spec shows the end of the autoscaler's log.
func Start(ctx context.Context, opts sandbox.Options) *sandbox.Sandbox {
	ginkgo.GinkgoHelper()
	NeedControlPlane()
	log.SetLogger(ginkgo.GinkgoLogr)
	Build(opts.Autoscaler)
	if opts.Mode != "" {
		Program(opts.Mode.Program())
	}
	if opts.Dir == "" {
		opts.Dir = ginkgo.GinkgoT().TempDir()
	}
	opts.BinDir = filepath.Join(Root(), "bin")
	s, err := sandbox.Start(ctx, opts)
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	ginkgo.DeferCleanup(func() error {
		defer s.Stop()
		if ginkgo.CurrentSpecReport().Failed() && s.MetricsURL() != "" {
			ginkgo.GinkgoWriter.Println(process.Tail(s.AutoscalerLog(), 60))
		}
		gomega.Expect(terraform.Actions()).To(gomega.ContainElements(s.AWS.Actions(sandbox.AutoscalerKey)), "the IAM policy must allow what the autoscaler asks")
		if errors.Is(s.Err(), sandbox.ErrStopped) {
			return nil
		}
		return s.Err()
	})
	return s
}
