package install_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/controlplane"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

const module = "github.com/cluster-orch/cluster-orch"

func dist(path ...string) string {
	return filepath.Join(append([]string{sandboxtest.Root(), "dist"}, path...)...)
}

// oci has the fields of an index, a manifest and a configuration.
type oci struct {
	Manifests, Layers []struct{ Digest string }
	Architecture, OS  string
	Config            struct {
		Digest, User string
		Entrypoint   []string
	}
}

// layout is the folder of an OCI layout.
type layout string

func (l layout) blob(digest string) []byte {
	return lo.Must(os.ReadFile(filepath.Join(string(l), "blobs", strings.Replace(digest, ":", "/", 1))))
}

func parseOCI(text []byte) (o oci) {
	Expect(json.Unmarshal(text, &o)).To(Succeed())
	return o
}

func (l layout) images(of oci) (found []oci) {
	for _, m := range of.Manifests {
		found = append(found, l.images(parseOCI(l.blob(m.Digest)))...)
	}
	return lo.Ternary(of.Layers != nil, []oci{of}, found)
}

// files holds an image's regular files, which any user must be able to read.
func (l layout) files(image oci) map[string][]byte {
	files := map[string][]byte{}
	for _, layer := range image.Layers {
		archive := tar.NewReader(lo.Must(gzip.NewReader(bytes.NewReader(l.blob(layer.Digest)))))
		for header, err := archive.Next(); err != io.EOF; header, err = archive.Next() {
			Expect(header.Mode&0o004, err).NotTo(BeZero(), header.Name)
			if header.Typeflag == tar.TypeReg {
				files[filepath.Join("/", header.Name)] = lo.Must(io.ReadAll(archive))
			}
		}
	}
	return files
}

// These check what `make images dist` has built.
var _ = Describe("A release", Label("release"), func() {
	DescribeTable("has a static, non-root image for both architectures", func(ctx SpecContext, name, usage string, hasAutoscaler bool) {
		l := layout(dist("images", name))
		var architectures []string
		for _, image := range l.images(parseOCI(lo.Must(os.ReadFile(dist("images", name, "index.json"))))) {
			config, files := parseOCI(l.blob(image.Config.Digest)), l.files(image)
			architectures = append(architectures, config.OS+"/"+config.Architecture)
			program := config.Config.Entrypoint[0]
			Expect(config.Config.User).To(Equal("65532:65532"))
			Expect(lo.Keys(files)).To(ConsistOf(program, "/etc/ssl/certs/ca-certificates.crt"))
			Expect(string(files["/etc/ssl/certs/ca-certificates.crt"])).To(ContainSubstring("Amazon Root CA 1"))
			Expect(buildinfo.Read(bytes.NewReader(files[program]))).To(HaveField("Settings", ContainElements(
				debug.BuildSetting{Key: "GOARCH", Value: config.Architecture}, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"})))
			if config.OS == runtime.GOOS && config.Architecture == runtime.GOARCH {
				path := filepath.Join(GinkgoT().TempDir(), filepath.Base(program))
				Expect(os.WriteFile(path, files[program], 0o700)).To(Succeed())
				output, _ := run(ctx, path, "-h")
				Expect(output).To(mention(usage))
				Expect(strings.Contains(output, "launch and remove nodes")).To(Equal(hasAutoscaler))
			}
		}
		Expect(architectures).To(ConsistOf("linux/amd64", "linux/arm64"))
	},
		// The autoscaler knows its own lease by its program's name.
		Entry(nil, "cluster-orch-autoscaler", "Usage: cluster-orch-autoscaler ROLE", true),
		Entry(nil, "cluster-orch-coexist", "Usage: cluster-orch-autoscaler ROLE", false),
		Entry(nil, "cluster-orch-interrupt-listener", "-metadata-endpoint", false),
	)

	It("has checksums, and charts that work away from the checkout", func(ctx SpecContext) {
		packages := slices.Concat(lo.Must(filepath.Glob(dist("*.tar.gz"))), lo.Must(filepath.Glob(dist("*.tgz"))))
		Expect(packages).To(HaveLen(4))
		Expect(os.ReadFile(dist("checksums.txt"))).To(mention(lo.Map(packages, func(path string, _ int) string {
			return fmt.Sprintf("%x  %s\n", sha256.Sum256(lo.Must(os.ReadFile(path))), filepath.Base(path))
		})...))
		Expect(helm(ctx, slices.Concat([]string{"template", "orch", dist("cluster-orchestrator-" + charts.Version() + ".tgz")}, small, full)...)).To(Equal(lo.Must(template(ctx, full...))))
	})

	works := func(ctx SpecContext, program, examples string) {
		GinkgoHelper()
		plane := controlplane.DirVariable + "=" + filepath.Dir(lo.Must(controlplane.Find()).Etcd)
		Expect(run(ctx, program, "plan", "-f", examples)).To(mention("floor"))
		Expect(run(ctx, program, plane, "demo")).To(mention("Cluster Orchestrator bought"))
		Expect(run(ctx, program, "nodepool", "a", "--nodeclass-ref", "default")).To(mention("kind: NodePool"))
	}

	It("plans and runs the demo from an unpacked archive", func(ctx SpecContext) {
		name, dir := fmt.Sprintf("cluster-orch_%s_%s_%s", charts.Version(), runtime.GOOS, runtime.GOARCH), GinkgoT().TempDir()
		Expect(exec.CommandContext(ctx, "tar", "-C", dir, "-xzf", dist(name+".tar.gz")).CombinedOutput()).To(BeEmpty())
		works(ctx, filepath.Join(dir, name, "cluster-orch"), filepath.Join(dir, name, "examples", "shop"))
	})

	It("does the same after go install from a git URL", func(ctx SpecContext) {
		dir, commit := GinkgoT().TempDir(), lo.Must(exec.CommandContext(ctx, "git", "rev-parse", "HEAD").Output())
		install := exec.CommandContext(ctx, "go", "install", "-trimpath", "-ldflags=-s", module+"/cmd/...@"+strings.TrimSpace(string(commit)))
		install.Dir, install.Env = dir, append(os.Environ(), "GOBIN="+dir, "CGO_ENABLED=0", "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+sandboxtest.Root()+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
		output, err := install.CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))
		works(ctx, filepath.Join(dir, "cluster-orch"), filepath.Join(sandboxtest.Root(), "examples", "shop"))
	})
})
