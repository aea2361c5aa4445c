package sleep

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// field names the one thing that sleep changes on an object.
type field string

const (
	replicas        field = "replicas"
	suspend         field = "suspend"
	minReplicas     field = "minReplicas"
	minReplicaCount field = "minReplicaCount"
	pausedReplicas  field = "autoscaling.keda.sh/paused-replicas"
	paused          field = "autoscaling.keda.sh/paused"
)

// fluxReconcile, set to "disabled" on an object, has Flux's kustomize-controller leave it alone.
const fluxReconcile = "kustomize.toolkit.fluxcd.io/reconcile"

// value is a field's, in JSON.
type value = json.RawMessage

func (f field) path() []string {
	if f == pausedReplicas || f == paused {
		return []string{"metadata", "annotations", string(f)}
	}
	return []string{"spec", string(f)}
}

func (f field) get(o *unstructured.Unstructured) value {
	v, _, _ := unstructured.NestedFieldNoCopy(o.Object, f.path()...)
	return lo.Must(json.Marshal(v))
}

func (f field) set(o *unstructured.Unstructured, to value) {
	var v any
	if _ = kjson.Unmarshal(to, &v); v == nil { // it was read as JSON before
		unstructured.RemoveNestedField(o.Object, f.path()...)
	} else {
		_ = unstructured.SetNestedField(o.Object, v, f.path()...) // the parents are maps
	}
}

// asleep returns what the field should be at night. A count is never raised.
func (f field) asleep(awake value, floor int32) value {
	switch f {
	case suspend:
		return value("true")
	case paused:
		return value(`"true"`)
	case pausedReplicas:
		return value(`"0"`)
	}
	if n, err := strconv.Atoi(string(awake)); err == nil && n > int(floor) {
		return value(strconv.Itoa(int(floor)))
	}
	return awake
}

// isFluxs reports whether Flux would put the field back.
func (f field) isFluxs(o *unstructured.Unstructured) bool {
	return o.GetAnnotations()[fluxReconcile] == "" && slices.ContainsFunc(o.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == "kustomize-controller" && bytes.Contains(lo.FromPtr(e.FieldsV1).Raw, []byte(`"f:`+f+`"`))
	})
}

// record is the annotation [v1alpha1.Asleep]. It is written with the change that it describes, so neither is ever there alone.
type record struct {
	Field field `json:"field"`
	Was   value `json:"was"`
	Set   value `json:"set"`
	// Since is when the sleep began, in Unix time.
	Since int64 `json:"since,omitempty"`
	// Flux is set if the annotation that stops Flux is ours.
	Flux      bool     `json:"flux,omitempty"`
	Schedules []string `json:"schedules"`
	// NodePools are those that the pods ran on, which nothing else shows once they are gone.
	NodePools []string `json:"nodePools,omitempty"`
}

// recordOf returns nil for an object that is awake, or whose record cannot be read.
func recordOf(o metav1.Object) *record { return parse(o.GetAnnotations()[v1alpha1.Asleep]) }

func (r *record) String() string { return string(lo.Must(json.Marshal(r))) }

func parse(text string) *record {
	r := &record{}
	if text == "" || json.Unmarshal([]byte(text), r) != nil || len(r.Was) == 0 || len(r.Set) == 0 ||
		!slices.Contains([]field{replicas, suspend, minReplicas, minReplicaCount, pausedReplicas, paused}, r.Field) {
		return nil
	}
	return r
}

// stands reports whether the field is still as we set it.
func (r *record) stands(o *unstructured.Unstructured) bool { return bytes.Equal(r.Field.get(o), r.Set) }

func (r *record) write(o *unstructured.Unstructured) {
	annotations := lo.Assign(o.GetAnnotations(), map[string]string{v1alpha1.Asleep: r.String()})
	if r.Flux {
		annotations[fluxReconcile] = "disabled"
	}
	o.SetAnnotations(annotations)
	r.Field.set(o, r.Set)
}

// undo keeps a value that someone else has set since.
func (r *record) undo(o *unstructured.Unstructured) {
	if r.stands(o) {
		r.Field.set(o, r.Was)
	}
	// An empty map, unlike none, is patched key by key.
	o.SetAnnotations(lo.OmitByKeys(o.GetAnnotations(), []string{v1alpha1.Asleep, lo.Ternary(r.Flux, fluxReconcile, "")}))
}

// FieldManager is the name to make the edits under.
const FieldManager = "cluster-orch-schedules"

func isOurs(e metav1.ManagedFieldsEntry) bool { return e.Manager == FieldManager }

// disown keeps a later server-side apply from conflicting with us. It cannot be part of the restore, which makes us the field's manager again.
func disown(o *unstructured.Unstructured) Edit {
	after := o.DeepCopy()
	// The API server ignores an empty list, and takes one empty entry for it.
	after.SetManagedFields(lo.CoalesceSliceOrEmpty(slices.DeleteFunc(o.GetManagedFields(), isOurs), []metav1.ManagedFieldsEntry{{}}))
	return Edit{Before: o, After: after}
}
