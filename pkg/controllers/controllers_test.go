package controllers

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	awsoptions "github.com/aws/karpenter-provider-aws/pkg/operator/options"
	"github.com/awslabs/operatorpkg/controller"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	karpoperator "sigs.k8s.io/karpenter/pkg/operator"
	"sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/cluster-orch/cluster-orch/pkg/cloudprovider"
)

func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Controllers")
}

// After a Karpenter upgrade, decide for each new controller which list it joins.
var (
	replaced = []string{
		"aws/interruption.Controller",
		"core/provisioning.Provisioner",
		"core/provisioning.PodController",
		"core/provisioning.NodeController",
	}
	kept = []string{
		"aws/arczonalshift.Controller",
		"aws/capacityreservation/capacitytype.Controller",
		"aws/capacityreservation/expiration.Controller",
		"aws/interruption.InstanceStatusController",
		"aws/metrics.Controller",
		"aws/nodeclaim/garbagecollection.Controller",
		"aws/nodeclaim/tagging.Controller",
		"aws/nodeclass.Controller",
		"aws/nodeclass/garbagecollection.Controller",
		"aws/nodeclass/hash.Controller",
		"aws/providers/instancetype.Controller",
		"aws/providers/instancetype/capacity.Controller",
		"aws/providers/pricing.Controller",
		"aws/providers/ssm/invalidation.Controller",
		"aws/providers/version.Controller",
		"core/capacitybuffer.Controller",
		"core/disruption.Controller",
		"core/disruption.Queue",
		"core/dynamicresources/deviceallocation.Controller",
		"core/metrics/node.Controller",
		"core/metrics/nodepool.Controller",
		"core/metrics/pod.Controller",
		"core/node/health.Controller",
		"core/node/hydration.Controller",
		"core/node/termination.Controller",
		"core/node/termination/terminator.Queue",
		"core/nodeclaim/consistency.Controller",
		"core/nodeclaim/disruption.Controller",
		"core/nodeclaim/expiration.Controller",
		"core/nodeclaim/garbagecollection.Controller",
		"core/nodeclaim/hydration.Controller",
		"core/nodeclaim/lifecycle.Controller",
		"core/nodeclaim/podevents.Controller",
		"core/nodeoverlay.Controller",
		"core/nodepool/counter.Controller",
		"core/nodepool/hash.Controller",
		"core/nodepool/readiness.Controller",
		"core/nodepool/registrationhealth.Controller",
		"core/nodepool/validation.Controller",
		"core/state/informer.DaemonSetController",
		"core/state/informer.NodeClaimController",
		"core/state/informer.NodeController",
		"core/state/informer.NodePoolController",
		"core/state/informer.PodController",
		"core/state/informer.PricingController",
		"core/static/deprovisioning.Controller",
		"core/static/provisioning.Controller",
		"status.Controller[*v1.EC2NodeClass]",
		"status.Controller[*v1.NodeClaim]",
		"status.Controller[*v1.NodePool]",
		"status.GenericObjectController[*autoscaling/v1beta1.CapacityBuffer]",
		"status.GenericObjectController[*v1.Node]",
	}
)

var shorten = strings.NewReplacer(
	"sigs.k8s.io/karpenter/pkg/controllers", "core", "github.com/aws/karpenter-provider-aws/pkg/controllers", "aws",
	"sigs.k8s.io/karpenter/pkg/apis/", "", "github.com/aws/karpenter-provider-aws/pkg/apis/", "", "k8s.io/api/core/", "", "github.com/awslabs/operatorpkg/", "",
)

func typeNames(controllers []controller.Controller) []string {
	return lo.FilterMap(controllers, func(c controller.Controller, _ int) (string, bool) {
		t := reflect.TypeOf(c).Elem()
		return shorten.Replace(t.PkgPath() + "." + t.Name()), !strings.HasPrefix(t.PkgPath(), "github.com/cluster-orch/")
	})
}

var _ = It("keeps or replaces each of Karpenter's controllers on purpose", func(specCtx SpecContext) {
	// It stands for the API server and for SQS, which is asked for its queue's address. Nothing is started.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"QueueUrl": "queue"}`) }))
	DeferCleanup(server.Close)
	m, err := manager.New(&rest.Config{Host: server.URL}, manager.Options{})
	Expect(err).NotTo(HaveOccurred())
	op := &awsoperator.Operator{
		Operator: &karpoperator.Operator{Manager: m, Clock: clock.RealClock{}},
		Config:   aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}},
	}
	settings := &options.Options{}
	for _, gate := range reflect.ValueOf(&settings.FeatureGates).Elem().Fields() {
		if gate.Kind() == reflect.Bool {
			gate.SetBool(true)
		}
	}
	ctx := awsoptions.ToContext(options.ToContext(specCtx, settings), &awsoptions.Options{InterruptionQueue: "queue"})
	provider := cloudprovider.New(ctx, op)

	crmetrics.Registry = prometheus.NewRegistry() // each construction registers the same metrics
	Expect(typeNames(karpenter(ctx, op, provider, state.NewCluster(op.Clock, op.GetClient(), provider)))).To(ConsistOf(slices.Concat(kept, replaced)))
	crmetrics.Registry = prometheus.NewRegistry()
	Expect(typeNames(New(ctx, op, provider))).To(ConsistOf(kept))
})
