package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"github.com/samber/lo"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	karpapis "sigs.k8s.io/karpenter/pkg/apis"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// editable gives the page of each kind that can be edited.
var editable = map[string]string{
	"ClusterOrchestratorConfig": "settings", "WorkloadDistributionRule": "settings", "ClusterSchedule": "schedules", "VPARule": "workloads", "NodePool": "nodepools",
}

// Editor serves the form for one object, shows what a change would do, and saves it.
type Editor struct {
	// Config has the viewer's rights. Every read and write is made with it.
	Config  func(*http.Request) *rest.Config
	Preview func(ctx context.Context, manifest []byte) (telemetry.Preview, error)
}

// form is the page "edit".
type form struct {
	Kind, Namespace, Name, Back string
	// Version is the object's when the form was opened, and empty for a new one.
	Version    string
	Namespaced bool
	Sections   []section
	// Lines is set once a change has been checked, and holds the YAML with what differs.
	Lines []line
	Saved bool
}

type line struct{ Text, Change string }

// edit is one request to an Editor.
type edit struct {
	*form
	fields []field
	api    dynamic.ResourceInterface
	stored *unstructured.Unstructured
}

func (e *Editor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	kind := r.URL.Query().Get("kind")
	v := newView(w, r, editable[kind], "Edit")
	err := r.ParseForm()
	if err == nil {
		err = e.serve(r, v, kind)
	}
	status := http.StatusOK
	if err != nil {
		v.Problems, status = strings.Split(err.Error(), "\n"), statusOf(mistake{err})
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
			status = int(refusal.Status().Code)
		}
	}
	v.render(w, status)
}

func (e *Editor) serve(r *http.Request, v *view, kind string) error {
	x, err := e.open(r, kind)
	if err != nil {
		return err
	}
	v.Form, v.Title = x.form, lo.Ternary(x.stored.GetUID() == "", "New "+kind, kind+" "+x.Name)
	x.Version = versionOf(x.stored)
	x.Sections = sectionsOf(x.fields, func(f field) string {
		return lo.Ternary(r.PostForm.Has(f.Path), r.PostForm.Get(f.Path), f.valueIn(x.stored))
	})
	action := r.PostForm.Get("action")
	if action != "review" && action != "save" {
		return nil
	}
	// The form holds every field as it was then, so saving it would undo what others have changed since. Status writes do not count.
	if x.Version = r.PostForm.Get("version"); x.Version != versionOf(x.stored) {
		return apierrors.NewConflict(schema.GroupResource{Resource: kind}, x.Name, errors.New("somebody else has changed or created it; open it again"))
	}
	changed := x.stored.DeepCopy()
	if err := fill(changed, x.fields, r.PostForm); err != nil {
		return err
	}
	dryRun := lo.Ternary(action == "save", nil, []string{metav1.DryRunAll})
	if changed.GetUID() == "" {
		changed, err = x.api.Create(r.Context(), changed, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	} else {
		changed, err = x.api.Update(r.Context(), changed, metav1.UpdateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	}
	if x.Saved = err == nil && action == "save"; err != nil || x.Saved {
		return err
	}
	after := manifestOf(changed)
	x.Lines = differences(lo.Ternary(x.stored.GetUID() == "", "", manifestOf(x.stored)), after)
	p, err := e.Preview(r.Context(), []byte(after))
	if v.Figures = previewFigures(p, kind); err != nil {
		v.Figures, v.Problems = nil, []string{"The change is valid, but cannot be priced: " + err.Error()}
	}
	return nil
}

// versionOf changes with the spec, and is empty for an object that does not exist.
func versionOf(object *unstructured.Unstructured) string {
	return lo.Ternary(object.GetUID() == "", "", fmt.Sprint(object.GetUID(), "/", object.GetGeneration()))
}

func (e *Editor) open(r *http.Request, kind string) (*edit, error) {
	crd, ok := lo.Find(slices.Concat(v1alpha1.CRDs, harness.CRDs, karpapis.CRDs), func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd.Spec.Names.Kind == kind })
	if !ok || editable[kind] == "" {
		return nil, fmt.Errorf("kind: %q cannot be edited here", kind)
	}
	version := crd.Spec.Versions[0]
	x := &edit{
		form:   &form{Kind: kind, Name: strings.TrimSpace(r.Form.Get("name")), Back: editable[kind], Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped},
		fields: fieldsOf(version.Schema.OpenAPIV3Schema.Properties["spec"], "spec"),
	}
	if x.Namespaced {
		x.Namespace = cmp.Or(strings.TrimSpace(r.Form.Get("namespace")), metav1.NamespaceDefault)
	}
	kube, err := dynamic.NewForConfig(e.Config(r))
	if err != nil {
		return nil, err
	}
	x.api = kube.Resource(schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural}).Namespace(x.Namespace)
	if x.Name != "" {
		if x.stored, err = x.api.Get(r.Context(), x.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return x, err
		}
	}
	x.stored = &unstructured.Unstructured{}
	x.stored.SetGroupVersionKind(schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: kind})
	x.stored.SetNamespace(x.Namespace)
	x.stored.SetName(x.Name)
	return x, unstructured.SetNestedStringMap(x.stored.Object, nil, "spec")
}

// manifestOf leaves out what the API server and controllers add.
func manifestOf(object *unstructured.Unstructured) string {
	plain := object.DeepCopy()
	delete(plain.Object, "status")
	delete(plain.Object, "metadata")
	plain.SetName(object.GetName())
	plain.SetNamespace(object.GetNamespace())
	if own := lo.PickBy(object.GetAnnotations(), func(key, _ string) bool { return strings.HasPrefix(key, v1alpha1.Group+"/") }); len(own) > 0 {
		plain.SetAnnotations(own)
	}
	return string(lo.Must(yaml.Marshal(plain.Object)))
}

func differences(before, after string) (lines []line) {
	a, b := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	add := func(texts []string, change string) {
		lines = append(lines, lo.Map(texts, func(text string, _ int) line { return line{text, change} })...)
	}
	for _, op := range difflib.NewMatcher(a, b).GetOpCodes() {
		if op.Tag == 'e' {
			add(a[op.I1:op.I2], "")
		} else {
			add(a[op.I1:op.I2], "removed")
			add(b[op.J1:op.J2], "added")
		}
	}
	return lines
}

func previewFigures(p telemetry.Preview, kind string) []figure {
	change := p.After.HourlyCost - p.Before.HourlyCost
	figures := []figure{
		{"Planned now", dollars(p.Before.HourlyCost), "an hour", "The running pods on new nodes at list prices, averaged over the coming week.", p.SpotEstimated},
		{"Planned with the change", dollars(p.After.HourlyCost), "an hour", "The same pods under the changed settings.", p.SpotEstimated},
		{"Change", lo.Ternary(change > 0.00005, "+", "") + dollars(change*hoursInMonth), "a month",
			lo.Ternary(kind == "VPARule", "A rule is priced once VPA has a recommendation.", "Settings that only say when pods move do not show here."), p.SpotEstimated},
	}
	if stranded := p.After.Unplaced - p.Before.Unplaced; stranded > 0 {
		figures = append(figures, figure{Label: "Pods with no place", Value: count(stranded).Text, Detail: "would fit on no node", Definition: "They are not in the cost."})
	}
	return figures
}
