// Package library_test uses this module the way another module would.
package library_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

func TestLibrary(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Library")
}

func output(cmd *exec.Cmd) string {
	GinkgoHelper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	Expect(err).NotTo(HaveOccurred(), "%s: %s", cmd, &stderr)
	return strings.TrimSpace(string(out))
}

var _ = Describe("Another module", Ordered, ContinueOnFailure, func() {
	var dir string
	goTool := func(ctx SpecContext, args ...string) string {
		GinkgoHelper()
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "GOWORK=off", "GOPROXY=off", "GOFLAGS=-buildvcs=false")
		return output(cmd)
	}
	// The consumer starts from our requirements, so that it needs no module that building ours did not fetch.
	BeforeAll(func(ctx SpecContext) {
		dir = GinkgoT().TempDir()
		module, root, _ := strings.Cut(output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Path}}\n{{.Dir}}")), "\n")
		Expect(os.CopyFS(dir, os.DirFS("testdata/consumer"))).To(Succeed())
		for _, name := range []string{"go.mod", "go.sum"} {
			Expect(os.WriteFile(filepath.Join(dir, name), lo.Must(os.ReadFile(filepath.Join(root, name))), 0o600)).To(Succeed())
		}
		goTool(ctx, "mod", "edit", "-module=example.com/consumer", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	})
	// run gives the program no environment, so no AWS configuration and no kubeconfig.
	run := func(ctx SpecContext, program string) string {
		GinkgoHelper()
		goTool(ctx, "build", "-o", "bin/", "./"+program)
		cmd := exec.CommandContext(ctx, filepath.Join(dir, "bin", program))
		cmd.Env = []string{}
		return output(cmd)
	}

	It("plans and prices pods with no cluster and no account", func(ctx SpecContext) {
		Expect(run(ctx, "price")).To(Equal("2 nodes for $0.864/h"))
	})

	It("compiles an operator of its own around our controllers", func(ctx SpecContext) {
		Expect(goTool(ctx, "list", "-export", "-f", "{{.Export}}", "./operator")).To(BeARegularFile())
	})

	It("starts no goroutine by importing the planner", func(ctx SpecContext) {
		stacks := run(ctx, "idle")
		Expect(stacks).To(ContainSubstring("main.main()"))
		Expect(stacks).NotTo(ContainSubstring("created by"))
	})

	It("links nothing of AWS's SDK or provider by importing the planner", func(ctx SpecContext) {
		Expect(strings.Fields(goTool(ctx, "list", "-deps", "./idle"))).To(And(
			ContainElement("github.com/cluster-orch/cluster-orch/pkg/planner"), Not(ContainElement(HavePrefix("github.com/aws/")))))
	})
})
