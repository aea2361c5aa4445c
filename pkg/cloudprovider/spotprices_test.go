package cloudprovider

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

type priceHistory struct {
	rows []ec2types.SpotPrice
	err  error
}

func (h *priceHistory) DescribeSpotPriceHistory(context.Context, *ec2.DescribeSpotPriceHistoryInput, ...func(*ec2.Options)) (*ec2.DescribeSpotPriceHistoryOutput, error) {
	return &ec2.DescribeSpotPriceHistoryOutput{SpotPriceHistory: h.rows}, h.err
}

var _ = It("lists spot offerings at the newest price, and keeps it when EC2 fails", func(ctx context.Context) {
	row := func(price string, hour int) ec2types.SpotPrice {
		return ec2types.SpotPrice{
			InstanceType: "small", AvailabilityZone: new("a"), SpotPrice: &price, ProductDescription: "Linux/UNIX", Timestamp: new(time.Date(2030, 1, 1, hour, 0, 0, 0, time.UTC)),
		}
	}
	it := typeAt("small", map[string]float64{"a": 1})
	it.Offerings = append(it.Offerings, typeAt("small", map[string]float64{"a": 2}).Offerings...)
	for i, capacityType := range []string{"spot", "on-demand"} {
		it.Offerings[i].Requirements.Add(scheduling.NewRequirement(karpv1.CapacityTypeLabelKey, "In", capacityType))
	}
	history := &priceHistory{rows: []ec2types.SpotPrice{row("0.5", 12), row("0.9", 11)}}
	prices := &SpotPrices{ec2: history}
	Expect(prices.apply(it)).To(BeIdenticalTo(it))

	Expect(prices.Reconcile(ctx)).To(HaveField("RequeueAfter", 5*time.Minute))
	history.err = errors.New("throttled")
	Expect(prices.Reconcile(ctx)).Error().To(HaveOccurred())
	Expect(prices.apply(it).Offerings).To(HaveExactElements(HaveField("Price", 0.5), HaveField("Price", 2.0)))
	Expect(it.Offerings[0].Price).To(Equal(1.0))
})
