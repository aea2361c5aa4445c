package listener_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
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
	id := lo.Must(sandboxtest.Launch(ctx, serve(t, cloud), capacityType)).Instances[0].InstanceIds[0]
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
