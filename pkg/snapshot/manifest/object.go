// Package manifest reads Kubernetes objects from files and streams, and decodes
// them with messages that name the file, the object, the field and the fix.
//
// Start at [Reader], then [Object.Decode].
package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/samber/lo"
	kjson "sigs.k8s.io/json"
)

// Object is one Kubernetes object that has not been decoded yet.
type Object struct {
	// Source is the file and the line where the object's document starts.
	Source           string
	APIVersion, Kind string
	Name             string
	// Stored objects came out of an API server, which has validated them.
	Stored bool
	JSON   []byte
}

// Error is a mistake that the author of a manifest can correct.
type Error struct {
	Source, Object, Field, Problem, Fix string
}

func (e *Error) Error() string {
	where := strings.Join(lo.Compact([]string{e.Source, e.Object, e.Field, e.Problem}), ": ")
	return strings.Join(lo.Compact([]string{where, e.Fix}), "; ")
}

// Error describes a mistake in one field of the object.
func (o *Object) Error(field, problem, fix string) error {
	if HasPlaceholder(problem) {
		fix = "fill in the placeholder first, for example with envsubst or helm template"
	}
	return &Error{Source: o.Source, Object: fmt.Sprintf("%s %q", cmp.Or(o.Kind, "object"), o.Name), Field: field, Problem: problem, Fix: fix}
}

// HasPlaceholder reports whether text has a variable that a shell or a template engine should have replaced.
func HasPlaceholder(text string) bool { return placeholder.MatchString(text) }

// header is loosely typed, because an object of an unrelated kind may hold anything.
type header struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   *headerMetadata   `json:"metadata"`
	Items      []json.RawMessage `json:"items"`
}

type headerMetadata struct {
	Name         string `json:"name"`
	GenerateName string `json:"generateName"`
	UID          string `json:"uid"`
}

// Objects returns the object in a JSON document, or the items if it is a list.
// A document that is not a Kubernetes object is returned with no kind.
func Objects(source string, document []byte) ([]Object, error) {
	return flatten(source, document, header{}, 0)
}

const maxListDepth = 4

func flatten(source string, document []byte, h header, depth int) ([]Object, error) {
	// A value of the wrong type leaves its field empty here. Decode reports it if it matters.
	if document[0] == '[' {
		h.Kind, _ = "List", json.Unmarshal(document, &h.Items)
	} else {
		_ = kjson.UnmarshalCaseSensitivePreserveInts(document, &h)
	}
	itemKind, isList := strings.CutSuffix(h.Kind, "List")
	if !isList || h.Items == nil && itemKind != "" {
		meta := lo.FromPtr(h.Metadata)
		o := Object{Source: source, APIVersion: h.APIVersion, Kind: h.Kind, Name: cmp.Or(meta.Name, meta.GenerateName), Stored: meta.UID != "", JSON: document}
		switch {
		case o.Kind == "" && o.Name != "":
			return nil, o.Error("kind", "it is missing", "add it, or check its spelling and indentation")
		case o.Kind != "" && o.APIVersion == "" && o.Name != "":
			return nil, o.Error("apiVersion", "it is missing", "add it, or check its spelling and indentation")
		}
		return []Object{o}, nil
	}
	if depth == maxListDepth {
		return nil, &Error{Source: source, Problem: "lists are nested too deeply", Fix: "put the objects in one list"}
	}
	// The API server leaves the kind off the items of a typed list.
	inherited := lo.Ternary(itemKind == "", header{}, header{APIVersion: h.APIVersion, Kind: itemKind})
	var objects []Object
	for _, item := range h.Items {
		inner, err := flatten(source, item, inherited, depth+1)
		if err != nil {
			return nil, err
		}
		objects = append(objects, inner...)
	}
	return objects, nil
}
