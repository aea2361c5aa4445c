package cloudprovider

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

func TestCloudProvider(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "CloudProvider")
}

func typeAt(name string, prices map[string]float64) *cloudprovider.InstanceType {
	it := &cloudprovider.InstanceType{Name: name}
	for zone, price := range prices {
		it.Offerings = append(it.Offerings, &cloudprovider.Offering{
			Available: true, Price: price, Requirements: scheduling.NewLabelRequirements(map[string]string{corev1.LabelTopologyZone: zone}),
		})
	}
	return it
}

var _ = DescribeTable("Narrowing a launch to its claim's price",
	func(maxPrice string, minValues *int, want ...string) {
		claim := &karpv1.NodeClaim{}
		claim.Annotations = map[string]string{v1alpha1.MaxPrice: maxPrice}
		claim.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
			{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"small", "large"}, MinValues: minValues},
		}
		var offered []string
		for _, it := range withinPrice(claim, []*cloudprovider.InstanceType{
			typeAt("small", map[string]float64{"a": 1, "b": 2}), typeAt("large", map[string]float64{"a": 4, "b": 3}),
		}) {
			for _, o := range it.Offerings {
				offered = append(offered, it.Name+"/"+o.Zone())
			}
		}
		Expect(offered).To(ConsistOf(want))
	},
	Entry("keeps all for a claim with no maximum", "", nil, "small/a", "small/b", "large/a", "large/b"),
	Entry("drops a dear zone and a dear type", "1.5", nil, "small/a"),
	Entry("keeps an offering at the maximum", "2", nil, "small/a", "small/b"),
	Entry("keeps each type's cheapest offering for minValues", "1.5", new(2), "small/a", "large/b"),
)
