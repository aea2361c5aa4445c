package snapshot_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

const clean = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: app
          image: app
          resources:
            requests:
              cpu: 500m
`

func edited(from, to string) string { return strings.Replace(clean, from, to, 1) }

func kubectlList(items ...string) string {
	indented := lo.Map(items, func(item string, _ int) string {
		return "- " + strings.ReplaceAll(strings.TrimSpace(item), "\n", "\n  ") + "\n"
	})
	return "apiVersion: v1\nitems:\n" + strings.Join(indented, "") + "kind: List\nmetadata:\n  resourceVersion: \"\"\n"
}

var cleanJSON = string(lo.Must(yaml.YAMLToJSON([]byte(clean))))

var _ = DescribeTable("The same Deployment is read",
	func(text string) {
		s := scenario(text)
		Expect(counts(s)).To(Equal(map[string]int{"Deployment/web": 3}))
		Expect(new(resources.RequestsForPods(s.Input.Groups[0].Pod)).Cpu().String()).To(Equal("500m"))
	},
	Entry("after a byte-order mark", "\ufeff"+clean),
	Entry("from PowerShell", lo.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n")))),
	Entry("among comments and empty documents", "---\n# Source: chart\n---\n\n--- # next\n"+clean+"...\n---\n"),
	Entry("with anchors", edited("requests:\n              cpu: 500m", "limits: &all {cpu: 1}\n            requests: {<<: *all, cpu: 500m}")),
	Entry("among unrelated objects", "{apiVersion: v1, kind: Service, metadata: {name: 7, labels: {a: 1}}, spec: x}\n---\nvalues: true\n---\n"+clean),
	Entry("with placeholders that do not matter", edited("image: app", "image: ${IMAGE}\n          ports:\n          - containerPort: ${PORT}\n          livenessProbe:\n            periodSeconds: $PERIOD")),
	Entry("with a slip that does not matter", edited("image: app", "imagePulPolicy: Always")),
	Entry("as JSON", cleanJSON),
	Entry("from a list", `{"apiVersion":"v1","kind":"List","items":[`+cleanJSON+`]}`),
	Entry("from kubectl's YAML list", kubectlList("kind: Service", clean)),
	Entry("from one that was given anchors", kubectlList("defaults: &cpu 500m", edited("500m", "*cpu"))),
	Entry("from an array", "["+cleanJSON+"]"),
	Entry("when given twice", edited("replicas: 3", "replicas: 9")+"---\n"+clean),
	Entry("from a newer API server", edited("name: web", "name: web\n  uid: a1")+"            newField: 1\n"),
)

var _ = DescribeTable("A mistake gets one message",
	func(text string, parts ...string) {
		_, err := read(text)
		Expect(err).To(HaveOccurred())
		Expect(err.Error()).NotTo(ContainSubstring("\n"))
		for _, part := range parts {
			Expect(err).To(MatchError(ContainSubstring(part)))
		}
	},
	Entry("a misspelt field", edited("resources:", "resorces:"),
		`standard input:1: Deployment "web": spec.template.spec.containers[0].resorces: there is no such field; write "resources"`),
	Entry("one in a list, by its own line", kubectlList(clean, edited("500m", "much")), "standard input:17:"),
	Entry("the wrong case", edited("replicas", "Replicas"), `write "replicas"`),
	Entry("a misplaced field", edited("  replicas: 3", "  nodeSelector: {a: b}"), "spec.nodeSelector", "indentation"),
	Entry("an unknown field among resources", requesting("cpu: 1"), "resources.cpu", "limits, requests"),
	Entry("a misspelt resource", edited("cpu:", "cpus:"), `write "cpu"`),
	Entry("a bad quantity", edited("500m", "2GB"), `requests.cpu: "2GB" is not a quantity`),
	Entry("a negative quantity", edited("500m", "-1"), "out of range"),
	Entry("a quantity that takes minutes to parse", edited("500m", `"1e-999999999"`), "not a quantity"),
	Entry("a request above its limit", requesting("requests: {cpu: 2}, limits: {cpu: 1}"), "above the limit"),
	Entry("a placeholder for replicas", edited("3", "${N}"), "spec.replicas", "envsubst"),
	Entry("a placeholder in a selector", deployment("", container+", nodeSelector: {pool: $POOL}"), "nodeSelector", "envsubst"),
	Entry("a template", "# a\n---\n"+edited("3", "{{ .Values.n }}"), "standard input:8: this is an unrendered template"),
	Entry("a template that starts with a condition", "{{- if .Values.on }}\n"+clean, "unrendered template"),
	Entry("bad indentation", "# a\n---\n"+edited("  template", "\ttemplate"), "standard input:9:"),
	Entry("bad JSON", "{\n\"a\": 1,\n\"b\" 2 [}", "standard input:3:"),
	Entry("a missing separator", clean+clean, "---"),
	Entry("old Mac line endings", strings.ReplaceAll(clean+"---\n"+clean, "\n", "\r"), "carriage return"),
	Entry("a kind in other letters", edited("Deployment", "Ｄｅｐｌｏｙｍｅｎｔ"), "plain letters"),
	Entry("a misspelt kind", edited("Deployment", "Deploymnet"), `write "Deployment"`),
	Entry("a missing kind", edited("kind:", "knd:"), "kind: it is missing"),
	Entry("a removed API version", edited("apps/v1", "extensions/v1beta1"), `write "apps/v1"`),
	Entry("a patch", object("apps/v1", "Deployment", "web", "spec: {replicas: 2}"), "kustomize build"),
	Entry("a bad operator", deployment("", container+", affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: in}]}]}}}"), "operator"),
	Entry("a spread with no skew", deployment("", container+", topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: DoNotSchedule}]"), "maxSkew"),
	Entry("too many replicas", edited("3", "2000000000"), "spec.replicas", "500000"),
	Entry("replicas past 32 bits", edited("3", "20000000000"), "spec.replicas", "in range"),
	Entry("negative replicas", edited("3", "-1"), "negative"),
	Entry("nested aliases", "a: &a [x, x]\n"+strings.Join(lo.Times(24, func(i int) string {
		this, last := string(rune('b'+i)), string(rune('a'+i))
		return this + ": &" + this + " [*" + last + ", *" + last + ", *" + last + "]\n"
	}), ""), "aliases"),
	Entry("many aliases of one long text", "a: &a "+strings.Repeat("x", 1<<20)+"\nb: ["+strings.Repeat("*a, ", 90)+"]", "aliases"),
	Entry("no objects", "# nothing", "no workload"),

	Entry("an old NodePool", object("karpenter.sh/v1beta1", "NodePool", "old", ""), `NodePool "old"`, "karpenter.sh/v1 "),
	Entry("a NodePool against its schema", nodePool("disruption: {consolidateAfter: '10'}", ""), "spec.disruption.consolidateAfter"),
	Entry("a NodePool against its CEL rules", nodePool("replicas: 1, weight: 5", ""), "weight"),
	Entry("a NodePool that Karpenter would not use", nodePool("", "{key: karpenter.sh/capacity-type, operator: In, values: [ondemand]}"), "requirements[0]"),
	Entry("a NodePool in another region", nodePool("", "{key: topology.kubernetes.io/zone, operator: In, values: [eu-west-1a]}"), "catalog save"),
	Entry("a misspelt limit", nodePool("limits: {memroy: 1Gi}", ""), `write "memory"`),
	Entry("a bad surcharge", strings.Replace(nodePool("", ""), "name: pool", "name: pool, annotations: {cluster-orch.io/node-surcharge: ten}", 1), "node-surcharge"),
	Entry("too many static nodes", nodePool("replicas: 2000000000", ""), "spec.replicas"),
	Entry("a volume size with no unit", nodeClass("spec: {blockDeviceMappings: [{deviceName: a, ebs: {volumeSize: 20}}]}"), "volumeSize"),
	Entry("a reservation that takes minutes to add", nodeClass("spec: {kubelet: {kubeReserved: {cpu: '1e999999999'}}}"), "kubeReserved.cpu"),
	Entry("a limit of the wrong type", nodePool("limits: {cpu: 1.5}", ""), "spec.limits.cpu: it has the wrong type"),
	Entry("an edited dump", workload("apps/v1", "Deployment", "web, uid: a1", "", container+
		", affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: a, operator: Gt}]}}]}}"), "values"),
	Entry("a bad kubelet setting", nodeClass("spec: {kubelet: {evictionHard: {memory.available: lots}}}"), "evictionHard.memory.available"),
)

var _ = Describe("Files", func() {
	var dir string
	BeforeEach(func() { dir = GinkgoT().TempDir() })
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
		return path
	}

	It("are found at every depth of a folder, but for hidden ones", func(ctx context.Context) {
		write("apps/web.YML", clean)
		write("README.md", ": [")
		write(".github/ci.yaml", ": [")
		Expect(snapshot.Load(ctx, builtIn(), dir)).To(HaveField("Groups", HaveLen(1)))
	})

	It("are refused unread when too large", func(ctx context.Context) {
		path := write("huge.yaml", "")
		Expect(os.Truncate(path, manifest.MaxBytes+1)).To(Succeed())
		Expect(snapshot.Load(ctx, builtIn(), path)).Error().To(MatchError(ContainSubstring("256 MiB")))
	})
})
