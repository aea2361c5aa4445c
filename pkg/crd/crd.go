// Package crd compares the custom resource definitions that this build embeds with those of a cluster. Begin at [Read].
package crd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	awsapis "github.com/aws/karpenter-provider-aws/pkg/apis"
	"github.com/samber/lo"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpapis "sigs.k8s.io/karpenter/pkg/apis"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// Definition is a CustomResourceDefinition. Those that are embedded have one version.
type Definition = apiextensionsv1.CustomResourceDefinition

var (
	// Karpenter has the provider's stricter copy of each definition that the core has too.
	Karpenter = lo.UniqBy(slices.Concat(awsapis.CRDs, karpapis.CRDs), (*Definition).GetName)
	// Own has the rest.
	Own = slices.Concat(v1alpha1.CRDs, harness.CRDs)
)

func init() { lo.Must0(apiextensionsv1.AddToScheme(scheme.Scheme)) }

// Manifest is a definition as it is applied.
func Manifest(d *Definition) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: lo.OmitByKeys(lo.Must(runtime.DefaultUnstructuredConverter.ToUnstructured(d)), []string{"status"})}
}

// State is one definition. Have is nil if the cluster lacks it.
type State struct {
	Want, Have *Definition
	Objects    []unstructured.Unstructured
}

// Read returns the state of each definition. Only Karpenter's come with their objects.
func Read(ctx context.Context, c client.Reader, wanted []*Definition) ([]State, error) {
	return lo.MapErr(wanted, func(want *Definition, _ int) (State, error) {
		s, have := State{Want: want}, &Definition{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(want), have); err != nil {
			return s, client.IgnoreNotFound(err)
		}
		if s.Have = have; !slices.Contains(Karpenter, want) || s.served() == nil {
			return s, nil
		}
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion(want.Spec.Group + "/" + s.version())
		list.SetKind(want.Spec.Names.ListKind)
		err := c.List(ctx, list)
		s.Objects = list.Items
		return s, err
	})
}

// Strangers names the definitions in Karpenter's groups that have objects and that this build lacks, such as v1alpha5's Provisioner.
func Strangers(ctx context.Context, c client.Reader) (names []string, err error) {
	all := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinitionList"}}
	err = c.List(ctx, all)
	for _, item := range all.Items {
		_, group, _ := strings.Cut(item.Name, ".")
		if group != karpapis.Group && group != awsapis.Group || slices.ContainsFunc(Karpenter, func(d *Definition) bool { return d.Name == item.Name }) {
			continue
		}
		have, objects := &Definition{}, &metav1.PartialObjectMetadataList{}
		if err := c.Get(ctx, client.ObjectKey{Name: item.Name}, have); err != nil {
			return nil, err
		}
		version := lo.LastOrEmpty(have.Status.StoredVersions)
		objects.APIVersion, objects.Kind = group+"/"+version, have.Spec.Names.ListKind
		if err := c.List(ctx, objects, client.Limit(1)); err != nil {
			return nil, err
		} else if len(objects.Items) > 0 {
			names = append(names, fmt.Sprintf("%s %q: apiVersion %s/%s", have.Spec.Names.Kind, objects.Items[0].Name, group, version))
		}
	}
	return names, err
}

func (s State) version() string { return s.Want.Spec.Versions[0].Name }

func (s State) schema() *apiextensionsv1.JSONSchemaProps {
	return s.Want.Spec.Versions[0].Schema.OpenAPIV3Schema
}

// served is the cluster's schema of the version that this build uses, if it has one.
func (s State) served() *apiextensionsv1.JSONSchemaProps {
	found, _ := lo.Find(lo.FromPtr(s.Have).Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Name == s.version() && v.Served
	})
	return lo.FromPtr(found.Schema).OpenAPIV3Schema
}

// Lacks names the version or the fields that this build knows and the cluster does not.
func (s State) Lacks() []string {
	if s.served() == nil {
		return []string{"version " + s.version()}
	}
	return sets.List(fields(s.schema(), "").Difference(fields(s.served(), "")))
}

// Stale reports whether to apply this build's definition. One that would only take fields away is not applied.
func (s State) Stale() bool {
	return len(s.Lacks()) > 0 ||
		fields(s.served(), "").Len() == fields(s.schema(), "").Len() && !equality.Semantic.DeepEqual(s.served(), s.schema())
}

func fields(props *apiextensionsv1.JSONSchemaProps, path string) sets.Set[string] {
	if props.Items != nil && props.Items.Schema != nil {
		props = props.Items.Schema
	}
	all := sets.New[string]()
	for name, child := range props.Properties {
		all = all.Union(fields(&child, path+name+".")).Insert(path + name)
	}
	return all
}

// Unknown says which versions, fields and values the cluster uses that this build would lose or misread.
func (s State) Unknown() (found []string) {
	for _, version := range lo.Without(lo.FromPtr(s.Have).Status.StoredVersions, s.version()) {
		found = append(found, fmt.Sprintf("CustomResourceDefinition %q: status.storedVersions: %s is not %s", s.Want.Name, version, s.version()))
	}
	var props apiextensions.JSONSchemaProps
	lo.Must0(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(new(s.schema().Properties["spec"]), &props, nil))
	shape := lo.Must(structural.NewStructural(&props))
	validator, _ := lo.Must2(validation.NewSchemaValidator(&props))
	for _, object := range s.Objects {
		spec, ok := object.DeepCopy().Object["spec"]
		if !ok {
			continue
		}
		for _, path := range pruning.PruneWithOptions(spec, shape, false, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
			found = append(found, fmt.Sprintf("%s %q: spec.%s: no such field", object.GetKind(), object.GetName(), path))
		}
		for _, err := range validation.ValidateCustomResource(field.NewPath("spec"), spec, validator) {
			if err.Type == field.ErrorTypeNotSupported {
				found = append(found, fmt.Sprintf("%s %q: %s", object.GetKind(), object.GetName(), err))
			}
		}
	}
	return found
}
