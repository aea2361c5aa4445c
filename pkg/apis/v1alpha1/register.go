package v1alpha1

import (
	_ "embed" // for the definition

	"github.com/awslabs/operatorpkg/object"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

//go:embed crds/cluster-orch.io_clusterorchestratorconfigs.yaml
var configCRD []byte

//go:embed crds/cluster-orch.io_clusterschedules.yaml
var scheduleCRD []byte

//go:embed crds/cluster-orch.io_vparules.yaml
var vpaRuleCRD []byte

// CRDs are the definitions of this package's custom resources.
var CRDs = []*apiextensionsv1.CustomResourceDefinition{
	object.Unmarshal[apiextensionsv1.CustomResourceDefinition](configCRD),
	object.Unmarshal[apiextensionsv1.CustomResourceDefinition](scheduleCRD),
	object.Unmarshal[apiextensionsv1.CustomResourceDefinition](vpaRuleCRD),
}

// Karpenter's operator uses client-go's own scheme, and offers no other way in.
func init() {
	version := schema.GroupVersion{Group: Group, Version: "v1alpha1"}
	metav1.AddToGroupVersion(scheme.Scheme, version)
	scheme.Scheme.AddKnownTypes(version, &ClusterOrchestratorConfig{}, &ClusterOrchestratorConfigList{},
		&ClusterSchedule{}, &ClusterScheduleList{}, &VPARule{}, &VPARuleList{})
}
