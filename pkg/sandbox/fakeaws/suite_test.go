package fakeaws_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

func TestFakeAWS(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Fake AWS")
}

const zone = "us-east-1a"

// account is a fake, and the real SDK pointed at it.
type account struct {
	*fakeaws.Cloud
	clock  *clocktesting.FakeClock
	config aws.Config
	ec2    *ec2.Client
}

func newAccount(ctx context.Context, c *catalog.Catalog) *account {
	GinkgoHelper()
	a := &account{clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	a.Cloud = fakeaws.New(fakeaws.Options{
		Catalog: c, Clock: a.clock, BootTime: 30 * time.Second, Cluster: fakeaws.Cluster{Name: "test", ServiceCIDR: "172.20.0.0/16"},
	})
	server := httptest.NewServer(a.Cloud)
	DeferCleanup(server.Close)
	a.config = aws.Config{
		Region: c.Region, BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
		Retryer: func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) },
	}
	a.ec2 = ec2.NewFromConfig(a.config)
	Expect(a.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("plain"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{SecurityGroupIds: []string{"sg-1"}},
	})).Error().NotTo(HaveOccurred())
	return a
}

// fleet asks for count instances in one zone; the first type has the best priority.
func fleet(capacityType string, count int32, instanceTypes ...ec2types.InstanceType) *ec2.CreateFleetInput {
	return &ec2.CreateFleetInput{
		Type: ec2types.FleetTypeInstant,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity: &count, DefaultTargetCapacityType: ec2types.DefaultTargetCapacityType(capacityType),
		},
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: "instance", Tags: []ec2types.Tag{{Key: new("a"), Value: new("x/<y>")}}}},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: new("plain")},
			Overrides: lo.Map(instanceTypes, func(t ec2types.InstanceType, i int) ec2types.FleetLaunchTemplateOverridesRequest {
				return ec2types.FleetLaunchTemplateOverridesRequest{InstanceType: t, AvailabilityZone: new(zone), Priority: new(float64(i) / 2)}
			}),
		}},
	}
}

func (a *account) launch(ctx context.Context, in *ec2.CreateFleetInput) *ec2.CreateFleetOutput {
	GinkgoHelper()
	out, err := a.ec2.CreateFleet(ctx, in)
	Expect(err).NotTo(HaveOccurred())
	return out
}

func (a *account) runningTypes() []string {
	return lo.Map(a.Instances(), func(i fakeaws.Instance, _ int) string { return i.InstanceType })
}

func haveCode(code string) types.GomegaMatcher {
	return MatchError(func(err error) bool {
		e, ok := errors.AsType[smithy.APIError](err)
		return ok && e.ErrorCode() == code
	}, "has the code "+code)
}
