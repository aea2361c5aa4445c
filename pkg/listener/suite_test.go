package listener_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

const program = "cluster-orch-interrupt-listener"

func TestListener(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	RunSpecs(t, "Interrupt listener")
}

// scope is a spec or a benchmark.
type scope interface {
	Cleanup(func())
	TempDir() string
}

func serve(t scope, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// machine is one instance in an account of its own, with its metadata service on loopback.
type machine struct {
	*fakeaws.Cloud
	id, endpoint string
}

func newMachine(ctx context.Context, t scope, capacityType string) machine {
	cloud := fakeaws.New(fakeaws.Options{Catalog: catalog.BuiltIn()})
	client := ec2.New(ec2.Options{
		Region: "us-east-1", BaseEndpoint: new(serve(t, cloud)), Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
	})
	lo.Must(client.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("plain"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: new("ami-1")},
	}))
	id := lo.Must(client.CreateFleet(ctx, &ec2.CreateFleetInput{
		Type: ec2types.FleetTypeInstant,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity: new(int32(1)), DefaultTargetCapacityType: ec2types.DefaultTargetCapacityType(capacityType),
		},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: new("plain")},
			Overrides:                   []ec2types.FleetLaunchTemplateOverridesRequest{{InstanceType: "m5.large", AvailabilityZone: new("us-east-1a")}},
		}},
	})).Instances[0].InstanceIds[0]
	return machine{cloud, id, serve(t, cloud.Metadata(id))}
}

// flags point a listener at the machine and at an API server.
func (m machine) flags(t scope, node string, cluster clientcmdapi.Cluster, token string) []string {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	lo.Must0(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": &cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, kubeconfig))
	return []string{"--node", node, "--metadata-endpoint", m.endpoint, "--kubeconfig", kubeconfig, "--interval", "20ms"}
}
