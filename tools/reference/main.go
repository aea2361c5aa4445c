// Command reference writes the reference pages in docs from the CRDs, the chart, the IAM policies and the metrics' declarations.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/cluster-orch/cluster-orch/pkg/crd"
	"github.com/cluster-orch/cluster-orch/tools/terraform"
)

//go:generate go run .

const root = "../.."

// marker ends the part of a page that is written in the page itself.
const marker = "<!-- `make generate` writes the rest. -->\n"

var pages = map[string]func() string{"settings.md": settings, "metrics.md": metrics, "iam.md": iam}

func main() {
	for name := range pages {
		if err := os.WriteFile(filepath.Join(root, "docs", name), []byte(page(name)), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func read(path ...string) string {
	return string(lo.Must(os.ReadFile(filepath.Join(append([]string{root}, path...)...))))
}

func page(name string) string {
	head, _, _ := strings.Cut(read("docs", name), marker)
	return head + marker + pages[name]()
}

func table(title string, header []string, rows [][]string) string {
	text := "\n## " + title + "\n\n| " + strings.Join(header, " | ") + " |\n|" + strings.Repeat("---|", len(header)) + "\n"
	for _, row := range rows {
		text += "| " + strings.Join(lo.Map(row, func(cell string, _ int) string {
			return strings.Join(strings.Fields(strings.ReplaceAll(cell, "|", `\|`)), " ")
		}), " | ") + " |\n"
	}
	return text
}

func code(texts ...string) string {
	return strings.Join(lo.Map(lo.Compact(texts), func(text string, _ int) string { return "`" + text + "`" }), ", ")
}

func settings() string {
	var values yaml.Node
	lo.Must0(yaml.Unmarshal([]byte(read("charts", "cluster-orchestrator", "values.yaml")), &values))
	text := table("Chart values", []string{"Value", "Default", "Meaning"}, valueRows(values.Content[0], ""))
	for _, d := range crd.Own {
		text += table(d.Spec.Names.Kind, []string{"Field of `spec`", "Type", "Default", "Meaning"}, fieldRows(d.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"], ""))
	}
	return text
}

func valueRows(mapping *yaml.Node, path string) (rows [][]string) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if value.Kind == yaml.MappingNode && value.Style != yaml.FlowStyle {
			rows = append(rows, valueRows(value, path+key.Value+".")...)
		} else {
			rows = append(rows, []string{code(path + key.Value), code(strings.TrimSpace(string(lo.Must(yaml.Marshal(value))))), strings.ReplaceAll(key.HeadComment, "# ", "")})
		}
	}
	return rows
}

func fieldRows(of apiextensionsv1.JSONSchemaProps, path string) (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(of.Properties)) {
		field := of.Properties[name]
		inner, suffix := field, "."
		if field.Items != nil {
			inner, suffix = *field.Items.Schema, "[]."
		}
		choices := code(lo.Map(inner.Enum, func(j apiextensionsv1.JSON, _ int) string { return strings.Trim(string(j.Raw), `"`) })...)
		kind := lo.Ternary(field.Items != nil, "list of ", "") + lo.CoalesceOrEmpty(choices, inner.Type, "quantity")
		fallback := lo.Ternary(slices.Contains(of.Required, name), "required", code(string(lo.FromPtr(field.Default).Raw)))
		rows = append(rows, []string{code(path + name), kind, fallback, field.Description})
		if !lo.HasKey(inner.Properties, "matchLabels") {
			rows = append(rows, fieldRows(inner, path+name+suffix)...)
		}
	}
	return rows
}

var (
	declared = regexp.MustCompile(`Name: +"(cluster_orch_\w+)",\s+Help: +"([^"]+)"`)
	// A file with many metrics declares them through a function that adds a prefix.
	prefixed  = regexp.MustCompile(`"(cluster_orch_\w*)" ?\+ ?name`)
	shorthand = regexp.MustCompile(`= \w+\("(\w+)", "([A-Z][^"]+)"`)
	servedBy  = map[string]string{"collector": "collector", "distributor": "distributor", "coexist": "operator", "schedules": "operator", "vpa": "operator"}
)

func metrics() string {
	var rows [][]string
	for _, file := range lo.Must(filepath.Glob(filepath.Join(root, "pkg", "controllers", "*", "*.go"))) {
		source, role := string(lo.Must(os.ReadFile(file))), lo.ValueOr(servedBy, filepath.Base(filepath.Dir(file)), "autoscaler")
		for _, m := range declared.FindAllStringSubmatch(source, -1) {
			rows = append(rows, []string{code(m[1]), role, m[2]})
		}
		for _, prefix := range prefixed.FindAllStringSubmatch(source, 1) {
			for _, m := range shorthand.FindAllStringSubmatch(source, -1) {
				rows = append(rows, []string{code(prefix[1] + m[1]), role, m[2]})
			}
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return table("Cluster Orchestrator's metrics", []string{"Metric", "Served by", "Meaning"}, rows)
}

var variable = regexp.MustCompile(`variable "(\w+)" {\s+description = "(.*)"\s+type += (.*)(?:\s+default += (.*))?`)

func iam() string {
	text := table("The module's variables", []string{"Variable", "Type", "Default", "Meaning"},
		lo.Map(variable.FindAllStringSubmatch(read("tools", "terraform", "variables.tf"), -1), func(m []string, _ int) []string {
			return []string{code(m[1]), m[3], lo.CoalesceOrEmpty(code(m[4]), "required"), m[2]}
		}))
	for _, policy := range terraform.Policies {
		text += table(fmt.Sprintf("The policy `%s`", policy), []string{"Actions", "On", "Conditions on"}, lo.Map(terraform.Statements(policy), func(s terraform.Statement, _ int) []string {
			var keys []string
			for _, byKey := range s.Condition {
				keys = append(keys, lo.Keys(byKey)...)
			}
			slices.Sort(keys)
			return []string{code(s.Action...), code(lo.Map(s.Resource, func(arn string, _ int) string { return arn[strings.LastIndex(arn, ":")+1:] })...), code(keys...)}
		}))
	}
	return text
}
