package install_test

import (
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

var _ = Describe("A NodePool from Juno's fields", func() {
	command := []string{"nodepool", "render", "--nodeclass-ref", "default"}

	DescribeTable("is the same from the command and the chart, and valid", func(ctx SpecContext, fields map[string]string, texts ...string) {
		printed, err := orch(ctx, append(command, lo.MapToSlice(fields, func(name, text string) string { return "--" + strings.ReplaceAll(name, "_", "-") + "=" + text })...)...)
		Expect(printed, err).To(mention(texts...))
		Expect(helm(ctx, append([]string{"template", "render", chart("nodepool"), "--set", "nodeclass_ref=default"},
			lo.MapToSlice(fields, func(name, text string) string { return "--set-literal=" + name + "=" + text })...)...)).To(MatchYAML(printed))
		Expect(snapshot.Read(ctx, snapshot.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(printed)})).To(HaveField("NodePools", HaveLen(1)))
	},
		Entry("with the defaults", nil, `juno-innovations.com/service: "true"`, "[amd64]", "[spot]", `cpu: "16"`, `memory: "32Gi"`, `["c","t","r"]`, `"c7i-flex.xlarge"]`),
		Entry("with every field", map[string]string{
			"pool_type": "workstation-arm64", "availability_zone": "us-east-1a", "capacity_type": "on-demand", "instance_categories": "c, m,",
			"instance_types": "c6g.xlarge, m6g.xlarge", "cpu_limit": "64", "memory_limit": "256Gi", "weight": "100", "min_cpu": "4",
		}, `juno-innovations.com/workstation: "true"`, "[arm64]", `["us-east-1a"]`, `["c","m"]`, `["c6g.xlarge","m6g.xlarge"]`, "weight: 100", `Gt, values: ["3"]`),
	)

	DescribeTable("is refused if it can launch nothing, with flags that work", func(ctx SpecContext, flags, suggested string) {
		args := append(command, strings.Fields(flags)...)
		remedy := regexp.MustCompile(`This would work: (.*)`).FindStringSubmatch(refusal(orch(ctx, args...)))
		Expect(remedy).To(ContainElement(MatchRegexp(suggested)))
		Expect(orch(ctx, slices.Concat(args, strings.Fields(remedy[1]))...)).To(mention("kind: NodePool"))
	},
		Entry("arm64 with the default types", "--pool-type workstation-arm64", `\dg\w*\.xlarge`),
		Entry("categories that leave out the types", "--instance-categories m", `types m\d`),
		Entry("a minimum above the types", "--min-cpu 8", `2xlarge`),
		Entry("a GPU pool without GPUs", "--pool-type workstation-gpu", `--instance-categories g`),
		Entry("a minimum above the limit", "--min-cpu 32", `--cpu-limit \d\d`),
	)

	DescribeTable("names the field that is wrong", func(ctx SpecContext, flag, message string) {
		Expect(refusal(orch(ctx, append(command, flag)...))).To(mention(`NodePool "render"`, message))
	},
		Entry("a weight", "--weight=101", "/weight"),
		Entry("YAML in a list", "--instance-types=a]}\nkind: Secret", "/instance_types"),
		Entry("a zone", "--availability-zone=us-east-1z", "the zones are us-east-1a"),
	)
})
