package commitment_test

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/commitment"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

func TestCommitment(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Commitment")
}

var prices = sync.OnceValue(catalog.BuiltIn)

// account is a fake AWS on virtual time, and the real SDK pointed at it.
type account struct {
	*fakeaws.Cloud
	clock  *clocktesting.FakeClock
	config aws.Config
}

func newAccount() *account {
	a := &account{clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	a.Cloud = fakeaws.New(fakeaws.Options{Catalog: prices(), Clock: a.clock})
	server := httptest.NewServer(a.Cloud)
	DeferCleanup(server.Close)
	a.config = aws.Config{
		Region: prices().Region, BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
		Retryer: func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) },
	}
	lo.Must(ec2.NewFromConfig(a.config).CreateLaunchTemplate(context.Background(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("plain"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{SecurityGroupIds: []string{"sg-1"}},
	}))
	return a
}

func (a *account) commit(c fakeaws.Commitment) string { return lo.Must(a.Commit(c)) }

func (a *account) launch(o fakeaws.Offering) string {
	out := lo.Must(ec2.NewFromConfig(a.config).CreateFleet(context.Background(), &ec2.CreateFleetInput{
		Type: ec2types.FleetTypeInstant,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity: new(int32(1)), DefaultTargetCapacityType: ec2types.DefaultTargetCapacityType(o.CapacityType),
		},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: new("plain")},
			Overrides:                   []ec2types.FleetLaunchTemplateOverridesRequest{{InstanceType: ec2types.InstanceType(o.InstanceType), AvailabilityZone: &o.Zone}},
		}},
	}))
	return out.Instances[0].InstanceIds[0]
}

// cluster is one autoscaler's view of an account. It is its own store.
type cluster struct {
	*account
	tracker  *commitment.Tracker
	spec     v1alpha1.Commitments
	usage    []cost.Usage
	declared []cost.Commitment
	saved    []byte
}

func (a *account) cluster(spec v1alpha1.Commitments) *cluster {
	c := &cluster{account: a, spec: spec, saved: []byte("{}")}
	c.restart()
	return c
}

func (c *cluster) restart() { c.tracker = &commitment.Tracker{AWS: c.config, Store: c} }

func (c *cluster) Load(context.Context) (*commitment.Book, error) {
	book := &commitment.Book{}
	return book, json.Unmarshal(c.saved, book)
}

func (c *cluster) Save(_ context.Context, book *commitment.Book) (err error) {
	c.saved, err = json.Marshal(book)
	return err
}

func (c *cluster) refresh() ([]cost.Commitment, error) {
	return c.tracker.Refresh(context.Background(), commitment.Input{
		Now: c.clock.Now(), Spec: c.spec, Usage: c.usage, Declared: c.declared,
		Zones: lo.SliceToMap(prices().Zones, func(z catalog.Zone) (string, string) { return z.ID, z.Name }),
	})
}

func usageOf(instanceType, zone string, hours float64) cost.Usage {
	return cost.Usage{InstanceType: instanceType, Zone: zone, Price: prices().OnDemand[instanceType], Hours: hours}
}
