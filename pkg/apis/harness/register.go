package harness

import (
	_ "embed" // for the definition

	"github.com/awslabs/operatorpkg/object"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

//go:embed crds/ccm.harness.io_workloaddistributionrules.yaml
var ruleCRD []byte

// CRDs are the definitions of this package's custom resources.
var CRDs = []*apiextensionsv1.CustomResourceDefinition{object.Unmarshal[apiextensionsv1.CustomResourceDefinition](ruleCRD)}

func init() {
	version := schema.GroupVersion{Group: "ccm.harness.io", Version: "v1"}
	metav1.AddToGroupVersion(scheme.Scheme, version)
	scheme.Scheme.AddKnownTypes(version, &WorkloadDistributionRule{}, &WorkloadDistributionRuleList{})
}
