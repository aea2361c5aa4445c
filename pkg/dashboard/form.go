package dashboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/samber/lo"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// field is one input of a form. It is made from a resource's schema, so a new setting needs no work here.
type field struct {
	// Path is dotted, from spec.
	Path, Label, Help, Value, Default string
	// Choices makes it a list to pick from, and Block a piece of YAML.
	Choices  []string
	Block    bool
	Required bool

	// verbatim is set for a string, which needs no quotes.
	verbatim bool
}

// section is the fields under one key of the spec.
type section struct {
	Title  string
	Fields []field
}

func fieldsOf(schema apiextensionsv1.JSONSchemaProps, path string) (fields []field) {
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		p := schema.Properties[name]
		if len(p.Properties) > 0 && name != "selector" {
			fields = append(fields, fieldsOf(p, path+"."+name)...)
			continue
		}
		// Upstream's descriptions go on for paragraphs.
		help := lo.FirstOrEmpty(strings.SplitAfter(strings.Join(strings.Fields(p.Description), " "), ". "))
		f := field{
			Path: path + "." + name, Help: help, verbatim: p.Type == "string",
			Block: p.Type == "array" || p.Type == "object", Required: path == "spec" && slices.Contains(schema.Required, name),
		}
		plain := func(value apiextensionsv1.JSON, _ int) string { return strings.Trim(string(value.Raw), `"`) }
		if f.Choices = lo.Map(p.Enum, plain); p.Type == "boolean" {
			f.Choices = []string{"true", "false"}
		}
		if p.Default != nil {
			f.Default = plain(*p.Default, 0)
		}
		fields = append(fields, f)
	}
	return fields
}

// valueIn is the field as it is shown for an object.
func (f field) valueIn(object *unstructured.Unstructured) string {
	value, found, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(f.Path, ".")...)
	if text, ok := value.(string); ok || !found {
		return text
	}
	text, _ := yaml.Marshal(value) // it came from JSON
	return strings.TrimSpace(string(text))
}

func sectionsOf(fields []field, value func(field) string) []section {
	titleOf := func(f field) string {
		parts := strings.Split(f.Path, ".")
		return lo.Ternary(len(parts) > 2, parts[1], "")
	}
	fields = slices.SortedStableFunc(slices.Values(fields), func(a, b field) int { return strings.Compare(titleOf(a), titleOf(b)) })
	return lo.Map(lo.PartitionBy(fields, titleOf), func(fields []field, _ int) section {
		title := titleOf(fields[0])
		return section{lo.CoalesceOrEmpty(title, "spec"), lo.Map(fields, func(f field, _ int) field {
			f.Value, f.Label = value(f), strings.TrimPrefix(strings.TrimPrefix(f.Path, "spec."), title+".")
			return f
		})}
	})
}

// fill sets the fields that a form has changed, and leaves all else in the object as it is. An empty one is removed.
func fill(object *unstructured.Unstructured, fields []field, posted url.Values) error {
	var errs []error
	for _, f := range fields {
		text, path := strings.TrimSpace(strings.ReplaceAll(posted.Get(f.Path), "\r\n", "\n")), strings.Split(f.Path, ".")
		if !posted.Has(f.Path) || text == f.valueIn(object) {
			continue
		}
		if text == "" {
			remove(object, path)
			continue
		}
		var value any = text
		if !f.verbatim {
			asJSON, err := yaml.YAMLToJSONStrict([]byte(text))
			if err == nil {
				err = utilyaml.Unmarshal(json.RawMessage(asJSON), &value)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", f.Path, err))
				continue
			}
		}
		errs = append(errs, unstructured.SetNestedField(object.Object, value, path...))
	}
	return errors.Join(errs...)
}

// remove also removes the parents that it leaves empty, since having one can switch a feature on.
func remove(object *unstructured.Unstructured, path []string) {
	unstructured.RemoveNestedField(object.Object, path...)
	if parent := path[:len(path)-1]; len(parent) > 1 {
		if left, found, _ := unstructured.NestedMap(object.Object, parent...); found && len(left) == 0 {
			remove(object, parent)
		}
	}
}
