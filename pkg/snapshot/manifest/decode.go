package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
)

// Decode fills a zero API object. A bad value or a misspelt field is an error if it
// could change a plan, and is left out if not, so that a placeholder for an image
// or a probe does no harm.
func (o *Object) Decode(into metav1.Object) error {
	if !hasLongExponent(o.JSON) {
		unknown, err := kjson.UnmarshalStrict(o.JSON, into, kjson.DisallowUnknownFields)
		// A stored object's unknown fields are those of a newer API.
		if err == nil && (len(unknown) == 0 || o.Stored) {
			return nil
		}
	}
	s := sifter{object: o}
	sifted := s.sift(o.JSON, reflect.TypeOf(into), nil)
	if len(s.errs) > 0 {
		return Join(s.errs)
	}
	reflect.ValueOf(into).Elem().SetZero()
	if err := kjson.UnmarshalCaseSensitivePreserveInts(sifted, into); err != nil {
		return o.Error("", err.Error(), "correct the value")
	}
	return nil
}

// hasLongExponent finds a string that ends like "1e-99999999". As a quantity, that takes minutes to parse.
func hasLongExponent(text []byte) bool {
	for field := range bytes.SplitSeq(text, []byte{'"'}) {
		field = bytes.TrimSpace(field)
		rest := bytes.TrimRight(field, "0123456789")
		if len(field)-len(rest) > 2 && strings.EqualFold(string(bytes.Trim(rest, "+-.0123456789")), "e") {
			return true
		}
	}
	return false
}

// sifter walks JSON beside the Go type that it should fit. It is slow, and runs
// only on an object that did not decode cleanly.
type sifter struct {
	object *Object
	errs   []error
}

var null = json.RawMessage("null")

// sift returns the value without the parts that do not fit the type.
func (s *sifter) sift(value json.RawMessage, t reflect.Type, at path) json.RawMessage {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	leaf := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	switch {
	case !leaf && value[0] == '{' && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		var members map[string]json.RawMessage
		lo.Must0(json.Unmarshal(value, &members))
		s.siftMembers(members, t, at)
		return lo.Must(json.Marshal(members))
	case !leaf && value[0] == '[' && t.Kind() == reflect.Slice:
		var items []json.RawMessage
		lo.Must0(json.Unmarshal(value, &items))
		for i, item := range items {
			items[i] = s.sift(item, t.Elem(), at.child(fmt.Sprintf("[%d]", i)))
		}
		return lo.Must(json.Marshal(items))
	}
	absurd := t == reflect.TypeFor[resource.Quantity]() && hasLongExponent(value)
	if !absurd && kjson.UnmarshalCaseSensitivePreserveInts(value, reflect.New(t).Interface()) == nil {
		return value
	}
	if at.affectsPlan() {
		want, fix := describe(t)
		s.errs = append(s.errs, s.object.Error(at.String(), fmt.Sprintf("%s is not %s", shown(value), want), fix))
	}
	return null
}

func (s *sifter) siftMembers(members map[string]json.RawMessage, t reflect.Type, at path) {
	fields := fieldsOf(t)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		switch field, known := fields[name]; {
		case t.Kind() == reflect.Map:
			members[name] = s.sift(members[name], t.Elem(), at.child(name))
		case known:
			// Some types, such as Karpenter's durations, refuse a null.
			if members[name] = s.sift(members[name], field, at.child(name)); bytes.Equal(members[name], null) {
				delete(members, name)
			}
		case !s.object.Stored:
			s.judgeUnknown(name, lo.Keys(fields), at)
		}
	}
}

func (s *sifter) judgeUnknown(name string, siblings []string, at path) {
	meant, misspelt := Nearest(name, siblings)
	var fix string
	switch {
	case misspelt && at.child(meant).affectsPlan():
		fix = fmt.Sprintf("write %q", meant)
	case name == "kubelet" && s.object.Kind == "NodePool":
		fix = "move it to the EC2NodeClass, as spec.kubelet"
	case oftenMisplaced.Has(name) && !slices.ContainsFunc(at, inertTrees.Has) && !slices.Contains(at, "selector"):
		fix = "it belongs at another level, so check the indentation"
	case at.inPlanTree():
		slices.Sort(siblings)
		fix = "use one of " + strings.Join(siblings, ", ")
	default:
		return
	}
	s.errs = append(s.errs, s.object.Error(at.child(name).String(), "there is no such field", fix))
}

// fieldsOf lists a struct's fields by their JSON names, with those of inlined structs.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			maps.Copy(fields, fieldsOf(field.Type))
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	return fields
}

func shown(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return fmt.Sprintf("%q", lo.Ellipsis(text, 60))
	}
	return lo.Ellipsis(strings.Join(strings.Fields(strings.ReplaceAll(string(value), "}}", "} }")), " "), 60)
}

func describe(t reflect.Type) (want, fix string) {
	if t == reflect.TypeFor[resource.Quantity]() {
		return "a quantity", "write a number with an optional suffix and no space, such as 2, 500m, 512Mi or 4Gi"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string", "put it in quotes"
	case reflect.Bool:
		return "true or false", "write one of them, without quotes"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return "a whole number in range", "write one without quotes"
	case reflect.Slice:
		return "a list", `start each item with "- "`
	default:
		return "a mapping", `write "key: value" lines below the field`
	}
}
