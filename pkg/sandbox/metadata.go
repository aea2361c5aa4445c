package sandbox

import (
	"context"
	"fmt"
	"net/http/httptest"
	"path"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

type metadataServers struct {
	mu        sync.Mutex
	endpoints map[string]string // by instance id
}

// InstanceID returns the id of the instance behind a node, for the methods of [Sandbox.AWS].
func (s *Sandbox) InstanceID(ctx context.Context, nodeName string) (string, error) {
	node := &corev1.Node{}
	if err := s.Client.Get(ctx, client.ObjectKey{Name: nodeName}, node); err != nil {
		return "", err
	}
	if node.Spec.ProviderID == "" {
		return "", fmt.Errorf("node %s has no instance", nodeName)
	}
	return path.Base(node.Spec.ProviderID), nil
}

// MetadataEndpoint returns the loopback address of an instance's metadata service, which ends with the instance.
func (s *Sandbox) MetadataEndpoint(instanceID string) string {
	s.metadata.mu.Lock()
	defer s.metadata.mu.Unlock()
	return s.metadata.endpoints[instanceID]
}

func (s *Sandbox) serveMetadata(i fakeaws.Instance) {
	server := httptest.NewServer(s.AWS.Metadata(i.ID))
	s.metadata.mu.Lock()
	defer s.metadata.mu.Unlock()
	s.metadata.endpoints[i.ID] = server.URL
	go func() {
		select {
		case <-i.Terminated:
		case <-s.Done():
		}
		server.CloseClientConnections()
		server.Close()
	}()
}
