package cloudprovider

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/patrickmn/go-cache"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
)

// attachLimits reads how many EBS volumes each instance type takes, which the AWS provider does not expose.
type attachLimits struct {
	ec2   ec2.DescribeInstanceTypesAPIClient
	cache *cache.Cache
}

func newAttachLimits(api ec2.DescribeInstanceTypesAPIClient) *attachLimits {
	return &attachLimits{ec2: api, cache: cache.New(12*time.Hour, 0)}
}

// of returns the limits that are left for pods on nodes of a class.
func (a *attachLimits) of(ctx context.Context, class *awsv1.EC2NodeClass) (map[string]int, error) {
	cached, _ := a.cache.Get("")
	limits, ok := cached.(map[string]int)
	if !ok {
		limits = map[string]int{}
		for pages := ec2.NewDescribeInstanceTypesPaginator(a.ec2, &ec2.DescribeInstanceTypesInput{}); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				a.cache.Set("", map[string]int{}, time.Minute)
				return nil, fmt.Errorf("describing instance types: %w", err)
			}
			for _, info := range page.InstanceTypes {
				if limit, ok := catalog.AttachLimit(info); ok {
					limits[string(info.InstanceType)] = limit
				}
			}
		}
		a.cache.SetDefault("", limits)
	}
	dataVolumes := max(len(class.Spec.BlockDeviceMappings)-1, 0)
	return lo.MapValues(limits, func(limit int, _ string) int { return max(limit-dataVolumes, 0) }), nil
}
