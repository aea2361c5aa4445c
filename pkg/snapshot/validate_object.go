package snapshot

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"go.uber.org/multierr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpapis "sigs.k8s.io/karpenter/pkg/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

var (
	nodePoolSchema = sync.OnceValue(func() *crdSchema { return newCRDSchema("NodePool") })
	overlaySchema  = sync.OnceValue(func() *crdSchema { return newCRDSchema("NodeOverlay") })
	configSchema   = sync.OnceValue(func() *crdSchema { return newCRDSchema("ClusterOrchestratorConfig") })
)

// validateObject holds the kinds that are not workloads to the rules that a cluster would.
func validateObject(ctx context.Context, origin *manifest.Object, object metav1.Object) error {
	f := &findings{origin: origin}
	switch object := object.(type) {
	case *karpv1.NodePool:
		if f.addAll(nodePoolSchema().validate(ctx, origin)); len(f.errs) == 0 {
			f.nodePool(log.IntoContext(ctx, logr.Discard()), object)
		}
	case *karpv1alpha1.NodeOverlay:
		f.addAll(overlaySchema().validate(ctx, origin))
	case *v1alpha1.ClusterOrchestratorConfig:
		// What the settings themselves refuse is reported with them, in plainer words.
		if _, err := fleet.SettingsOf(object.Spec); err == nil && object.Name == v1alpha1.ConfigName {
			f.addAll(configSchema().validate(ctx, origin))
		}
	case *awsv1.EC2NodeClass:
		// Most of its schema is about roles, subnets and other things that a plan does not read.
		if err := catalog.CheckNodeClass(object); err != nil {
			problem, fix, _ := strings.Cut(err.Error(), "; ")
			f.add("", fix, "%s", problem)
		}
		oneOf(f, "spec.instanceStorePolicy", lo.FromPtr(object.Spec.InstanceStorePolicy), "", awsv1.InstanceStorePolicyRAID0)
		oneOf(f, "spec.amiFamily", lo.FromPtr(object.Spec.AMIFamily), "", awsv1.AMIFamilyAL2, awsv1.AMIFamilyAL2023, awsv1.AMIFamilyBottlerocket,
			awsv1.AMIFamilyCustom, awsv1.AMIFamilyWindows2019, awsv1.AMIFamilyWindows2022, awsv1.AMIFamilyWindows2025)
	case *corev1.LimitRange:
		for i, item := range object.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				f.quantities(indexed("spec.limits", i), lo.Assign(item.Min, item.Max, item.Default, item.DefaultRequest))
			}
		}
	}
	return manifest.Join(f.errs)
}

func (f *findings) nodePool(ctx context.Context, pool *karpv1.NodePool) {
	for i, requirement := range pool.Spec.Template.Spec.Requirements {
		if err := karpv1.ValidateRequirement(ctx, requirement); err != nil {
			problem, _, _ := strings.Cut(multierr.Errors(err)[0].Error(), ", a valid label must")
			f.add(indexed("spec.template.spec.requirements", i), "correct the requirement", "%s", problem)
		}
	}
	if err := pool.RuntimeValidate(ctx); err != nil && len(f.errs) == 0 {
		f.add("spec.template", "correct it, or Karpenter will not use the NodePool", "%s", err)
	}
	for name := range pool.Spec.Limits {
		// A limit on an unknown resource never binds, so a slip would pass unseen.
		if meant, ok := manifest.Nearest(string(name), append(slices.Clip(standardResources), "nodes", "pods")); ok && meant != string(name) {
			f.add("spec.limits."+string(name), fmt.Sprintf("write %q", meant), "there is no such resource")
		}
	}
	if _, err := cost.PolicyOf(pool.Annotations); err != nil {
		f.add("", "", "%s", err)
	}
}

// crdSchema validates as the API server does, with the OpenAPI schema and the CEL rules.
type crdSchema struct {
	structural *schema.Structural
	openAPI    validation.SchemaValidator
	rules      *cel.Validator
}

func newCRDSchema(kind string) *crdSchema {
	crd, _ := lo.Find(slices.Concat(karpapis.CRDs, v1alpha1.CRDs), func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd.Spec.Names.Kind == kind })
	var props apiextensions.JSONSchemaProps
	lo.Must0(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil))
	s := &crdSchema{structural: lo.Must(schema.NewStructural(&props))}
	s.openAPI, _ = lo.Must2(validation.NewSchemaValidator(&props))
	s.rules = cel.NewValidator(s.structural, true, celconfig.PerCallLimit)
	return s
}

func (s *crdSchema) validate(ctx context.Context, origin *manifest.Object) field.ErrorList {
	if origin.Stored {
		return nil
	}
	var object map[string]any
	lo.Must0(json.Unmarshal(origin.JSON, &object))
	delete(object, "status")
	defaulting.PruneNonNullableNullsWithoutDefaults(object, s.structural)
	defaulting.Default(object, s.structural)
	errs := validation.ValidateCustomResource(nil, object, s.openAPI)
	// The rules assume values of the right type.
	if len(errs) == 0 {
		errs, _ = s.rules.Validate(ctx, nil, s.structural, object, nil, celconfig.RuntimeCELCostBudget)
	}
	return lo.Reject(errs, func(err *field.Error, _ int) bool {
		return !manifest.AffectsPlan(err.Field) && manifest.HasPlaceholder(fmt.Sprint(err.BadValue))
	})
}
