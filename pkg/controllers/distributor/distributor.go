// Package distributor keeps each workload's split between spot and on-demand: a
// webhook places new pods, and a loop repairs what the webhook could not get right.
// The decisions are package split's.
package distributor

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

// Name is that of the Service, the Secret, the Lease and the MutatingWebhookConfiguration.
const Name = "cluster-orch-distributor"

const path = "/pods"

// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;patch
// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch
// +kubebuilder:rbac:groups=apps,resources=replicasets;statefulsets,verbs=list;watch
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=list;watch
// +kubebuilder:rbac:groups=karpenter.sh,resources=nodepools;nodeclaims,verbs=list;watch
// +kubebuilder:rbac:groups=ccm.harness.io,resources=workloaddistributionrules,verbs=list;watch
// +kubebuilder:rbac:groups=ccm.harness.io,resources=workloaddistributionrules/status,verbs=patch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,resourceNames=cluster-orch-distributor,verbs=get;update
// +kubebuilder:rbac:namespace=kube-system,groups="",resources=secrets,resourceNames=cluster-orch-distributor,verbs=get;update
// +kubebuilder:rbac:namespace=kube-system,groups=coordination.k8s.io,resources=leases,resourceNames=cluster-orch-distributor,verbs=get;update
// +kubebuilder:rbac:namespace=kube-system,groups=coordination.k8s.io,resources=leases,verbs=create

// Options say where the distributor runs.
type Options struct {
	Namespace string
	// Protected namespaces are left alone.
	Protected []string
	// Address is where the webhook listens, and ServicePort where its Service does.
	Address     string
	ServicePort int32
}

// distributor is what the webhook and the loops share.
type distributor struct {
	Options
	// client reads from caches, and live from the API server.
	client   client.Client
	live     client.Reader
	clock    clock.Clock
	recorder events.Recorder

	ledger *ledger
	keys   keys
	relay  relay
	// spotShort is the leader's last reading of split.SpotIsShort.
	spotShort atomic.Bool
	// registered is nil before the first attempt.
	registered atomic.Pointer[registration]
}

// Register adds the webhook and its loops to a manager whose cache has [CacheOptions].
func Register(ctx context.Context, m manager.Manager, recorder events.Recorder, opts Options) error {
	host, port, err := net.SplitHostPort(opts.Address)
	number, badPort := strconv.Atoi(port)
	if err := errors.Join(err, badPort); err != nil {
		return err
	}
	d := &distributor{Options: opts, client: m.GetClient(), live: m.GetAPIReader(), clock: clock.RealClock{}, recorder: recorder, ledger: newLedger()}
	d.relay.elected = m.Elected()
	server := webhook.NewServer(webhook.Options{Host: host, Port: number, TLSOpts: []func(*tls.Config){func(c *tls.Config) {
		// HTTP/2 would carry all of an API server's requests to one replica.
		c.GetCertificate, c.NextProtos = d.keys.certificate, []string{"http/1.1"}
	}}})
	server.Register(path, d.relay.before(&admission.Webhook{Handler: d}))
	rules := []client.Object{&harness.WorkloadDistributionRule{}}
	return errors.Join(
		d.ledger.watch(ctx, m.GetCache()),
		m.Add(server),
		m.AddReadyzCheck("webhook", func(*http.Request) error {
			return lo.Ternary(d.keys.serving.Load() != nil && d.ledger.synced(), nil, errors.New("the certificate or the pods are not read yet"))
		}),
		loop.Loop{Name: "registration", Pace: 2 * time.Second, Settings: rules, EveryReplica: true, Pass: d.register}.Register(ctx, m),
		loop.Loop{Name: "split", Pace: 2 * time.Second, Settings: rules, Pass: (&repairer{distributor: d}).pass}.Register(ctx, m),
	)
}

// settings is what the user has asked for. Its objects are the caches' own.
type settings struct {
	config *v1alpha1.ClusterOrchestratorConfig
	rules  []*harness.WorkloadDistributionRule
	split.Policy
	supply split.Supply
}

func (d *distributor) settings(ctx context.Context) (settings, error) {
	var rules harness.WorkloadDistributionRuleList
	var nodePools karpv1.NodePoolList
	config, err := loop.Config(ctx, d.client)
	err = errors.Join(err, d.client.List(ctx, &rules, client.UnsafeDisableDeepCopy), d.client.List(ctx, &nodePools, client.UnsafeDisableDeepCopy))
	s := settings{config: config, rules: lo.ToSlicePtr(rules.Items)}
	s.Policy = split.PolicyOf(&config.Spec, s.rules, append([]string{d.Namespace}, d.Protected...)...)
	s.supply = split.Supply{NodePools: lo.ToSlicePtr(nodePools.Items), NodeGroupSpot: d.ledger.hasNodeGroupSpot(), PreferSpot: s.PreferSpot}
	return s, err
}
