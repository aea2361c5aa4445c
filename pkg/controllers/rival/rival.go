// Package rival keeps the autoscaler from acting beside another Karpenter, with which it would fight over NodeClaims.
package rival

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=list
// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterorchestratorconfigs,verbs=get
// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterorchestratorconfigs/status,verbs=patch

const (
	// stockLease is Karpenter's default, in whichever namespace it runs.
	stockLease = "karpenter-leader-election"
	// rosaGroup is served only where the hosted control plane runs a Karpenter, which holds no lease.
	rosaGroup = "karpenter.hypershift.openshift.io"
	pace      = 3 * time.Second
)

// The reasons to refuse.
const (
	AnotherKarpenter = "AnotherKarpenter"
	HostedKarpenter  = "HostedKarpenter"
)

// Find says which other Karpenter runs, if any does. self is the field manager of this program's own writes.
func Find(groups []metav1.APIGroup, leases []coordinationv1.Lease, self string, now time.Time) v1alpha1.Obstacle {
	if lo.SomeBy(groups, func(g metav1.APIGroup) bool { return g.Name == rosaGroup }) {
		return v1alpha1.Obstacle{Reason: HostedKarpenter, Message: "The autoscaler does nothing: the cluster serves " + rosaGroup +
			", so ROSA runs a Karpenter of its own in the hosted control plane. Use coexist mode"}
	}
	for _, lease := range leases {
		holder, ends := lo.FromPtr(lease.Spec.HolderIdentity), lo.FromPtr(lease.Spec.RenewTime).Add(time.Duration(lo.FromPtr(lease.Spec.LeaseDurationSeconds))*time.Second)
		// Identities are random, and labels outlive a change of holder. Only the last renewal's author tells whose it is.
		ours := lo.SomeBy(lease.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == self && bytes.Contains(lo.FromPtr(e.FieldsV1).Raw, []byte(`"f:renewTime"`))
		})
		if holder != "" && ends.After(now) && !ours {
			return v1alpha1.Obstacle{Reason: AnotherKarpenter, Message: fmt.Sprintf(
				"The autoscaler does nothing: another Karpenter, %s, holds the lease %s/%s. Scale that to zero, or use coexist mode", holder, lease.Namespace, lease.Name)}
		}
	}
	return v1alpha1.Obstacle{}
}

// Guard watches for a rival. Call [Guard.Look] before anything acts.
type Guard struct {
	client    client.Client
	discovery discovery.DiscoveryInterface
	found     atomic.Pointer[v1alpha1.Obstacle]
}

// NewGuard makes no request. Like Karpenter, it panics on a config that no client can be made from.
func NewGuard(config *rest.Config) *Guard {
	config = rest.CopyConfig(config)
	config.Timeout = 10 * time.Second
	return &Guard{client: lo.Must(client.New(config, client.Options{})), discovery: discovery.NewDiscoveryClientForConfigOrDie(config)}
}

// Look returns the rival, if there is one, and reports it in the log and the config's status.
// lease is this autoscaler's own. If the cluster cannot be read, the last answer holds.
func (g *Guard) Look(ctx context.Context, lease string) (v1alpha1.Obstacle, error) {
	groups, err := g.discovery.ServerGroups()
	var leases []coordinationv1.Lease
	var forbidden error
	for _, name := range lo.Uniq([]string{stockLease, lease}) {
		var list coordinationv1.LeaseList
		if failure := g.client.List(ctx, &list, client.MatchingFields{"metadata.name": name}); apierrors.IsForbidden(failure) {
			forbidden = failure
		} else {
			leases, err = append(leases, list.Items...), errors.Join(err, failure)
		}
	}
	if err != nil {
		return lo.FromPtr(g.found.Load()), fmt.Errorf("looking for another Karpenter: %w", err)
	}
	self, _, _ := strings.Cut(rest.DefaultKubernetesUserAgent(), "/")
	found := Find(groups.Groups, leases, self, time.Now())
	switch last := g.found.Swap(&found); {
	case found.Reason != "" && found != lo.FromPtr(last):
		log.FromContext(ctx).Error(errors.New(found.Message), "refusing to act")
	case forbidden != nil && last == nil:
		log.FromContext(ctx).Error(forbidden, "a Karpenter in another namespace would go unnoticed")
	}
	// The config is optional, and so is the right to read it. The next look writes again.
	if config, err := loop.Config(ctx, g.client); err == nil {
		_ = loop.Report(ctx, g.client, config, v1alpha1.Condition(v1alpha1.ConditionSoleAutoscaler, "No other Karpenter runs",
			found, v1alpha1.When(forbidden != nil, "Unchecked", fmt.Sprint("A Karpenter in another namespace would go unnoticed: ", forbidden))))
	}
	return found, nil
}

// Watch returns nil when the context ends, or an error if a rival appears once elected is closed.
func (g *Guard) Watch(ctx context.Context, lease string, elected <-chan struct{}) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pace):
		}
		found, _ := g.Look(ctx, lease) // every other controller reports an API server that is down
		select {
		case <-elected:
			if found.Reason != "" {
				return errors.New(found.Message)
			}
		default:
		}
	}
}

// Gate wraps the transport of leader election, so that the lease is not taken while there is a rival.
// The autoscaler then stands by, healthy and with warm caches, and takes over when the rival stops.
func (g *Guard) Gate(next http.RoundTripper) http.RoundTripper { return gate{g, next} }

type gate struct {
	guard *Guard
	next  http.RoundTripper
}

func (g gate) RoundTrip(request *http.Request) (*http.Response, error) {
	if found := lo.FromPtr(g.guard.found.Load()); found.Reason != "" && request.Method != http.MethodGet {
		return nil, errors.New(found.Message)
	}
	return g.next.RoundTrip(request)
}
