package cost_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

func TestCost(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Cost")
}

var _ = DescribeTable("The swing of a price that is observed every half hour",
	func(prices []float64, wantBelow, wantAbove float64) {
		h, o := cost.History{}, cost.Offering{InstanceType: "m6i.large", Zone: "us-east-1a", CapacityType: "spot"}
		for i, price := range prices {
			now := time.Unix(0, 0).Add(time.Duration(i) * cost.Memory / 2)
			h.Observe(o, price, now)
			h.Observe(cost.Offering{InstanceType: "another"}, 100*price, now)
		}
		below, above := h.Swing(o)
		Expect([]float64{below, above}).To(Equal([]float64{wantBelow, wantAbove}))
	},
	Entry("is nothing before the first", nil, 0.0, 0.0),
	Entry("is nothing while it holds", []float64{2, 2, 2}, 0.0, 0.0),
	Entry("reaches both ways from the latest", []float64{1, 5, 2}, 1.0, 3.0),
	Entry("forgets a price after an hour", []float64{5, 2, 2, 2}, 0.0, 0.0),
	Entry("counts that hour from when the price last held", []float64{5, 5, 2, 2}, 0.0, 3.0),
	Entry("takes a price that returns as the latest", []float64{1, 5, 1}, 0.0, 4.0),
)
