// Package addons_test runs the coexist build on the sandbox, under its own RBAC and beside stock Karpenter.
//
// All specs share one cluster. Each has a team: a namespace, and a NodePool that only its pods select.
package addons_test

import (
	"cmp"
	"context"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

func TestAddons(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(90 * time.Second)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	suite, reporter := GinkgoConfiguration()
	suite.LabelFilter = cmp.Or(suite.LabelFilter, "!"+measure)
	RunSpecs(t, "Add-ons", suite, reporter)
}

var box *sandbox.Sandbox

var _ = Describe("Beside stock Karpenter", Ordered, ContinueOnFailure, func() {
	BeforeAll(func(ctx SpecContext) {
		box = sandboxtest.Start(ctx, sandbox.Options{Autoscaler: sandbox.Karpenter, Mode: sandbox.Coexist, BootTime: time.Second})
		apply(ctx, "apiVersion: cluster-orch.io/v1alpha1\nkind: ClusterOrchestratorConfig\nmetadata: {name: default}")
	})
	AfterEach(func() {
		for _, role := range lo.Ternary(box != nil && CurrentSpecReport().Failed(), []sandbox.Addon{sandbox.Operator, sandbox.Distributor}, nil) {
			GinkgoWriter.Println(process.Tail(box.AddonLog(role), 15))
		}
	})
	Describe("the distributor", distributorSpecs)
	Describe("the pod evictor", evictorStartSpecs)
	Describe("schedules", scheduleSpecs)
	Describe("VPA rules", vpaSpecs)
	Describe("the pod evictor", evictorEndSpecs)
	Describe("the product", productSpecs)
})

func apply(ctx context.Context, manifests ...string) {
	GinkgoHelper()
	Expect(box.Apply(ctx, manifests...)).To(Succeed())
}

func named[T any, P interface {
	*T
	client.Object
}](namespace, name string) P {
	object := P(new(T))
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// read returns a function for Eventually.
func read[T client.Object](object T) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		fresh := object.DeepCopyObject().(T)
		return fresh, box.Client.Get(ctx, client.ObjectKeyFromObject(object), fresh)
	}
}

func patch(ctx context.Context, object client.Object, json string) {
	GinkgoHelper()
	Expect(box.Client.Patch(ctx, object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, []byte(json)))).To(Succeed())
}

var theConfig = named[v1alpha1.ClusterOrchestratorConfig]("", v1alpha1.ConfigName)

func configure(ctx context.Context, spec string) {
	GinkgoHelper()
	patch(ctx, theConfig, `{"spec": `+spec+`}`)
}

// condition returns a function for Eventually. A condition that is behind the spec counts as absent.
func condition(conditionType string) func(context.Context) (metav1.Condition, error) {
	return func(ctx context.Context) (metav1.Condition, error) {
		config, err := read(theConfig)(ctx)
		found := lo.FromPtr(meta.FindStatusCondition(config.Status.Conditions, conditionType))
		return lo.Ternary(found.ObservedGeneration == config.Generation, found, metav1.Condition{}), err
	}
}

func (a app) object() *appsv1.Deployment { return named[appsv1.Deployment](a.team, a.name) }

func (a app) scale(ctx context.Context, replicas string) {
	GinkgoHelper()
	patch(ctx, a.object(), `{"spec": {"replicas": `+replicas+`}}`)
}

func (a app) pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := box.Client.List(ctx, &pods, client.InNamespace(a.team), client.MatchingLabels{"app": a.name})
	return lo.Filter(pods.Items, func(pod corev1.Pod, _ int) bool { return podutils.IsActive(&pod) }), err
}

// sides counts running pods by their node's capacity type.
type sides struct{ Spot, OnDemand, Waiting int }

func (a app) sides(ctx context.Context) (s sides, err error) {
	pods, err := a.pods(ctx)
	var nodes corev1.NodeList
	if err == nil {
		err = box.Client.List(ctx, &nodes)
	}
	capacity := lo.SliceToMap(nodes.Items, func(n corev1.Node) (string, string) { return n.Name, n.Labels[karpv1.CapacityTypeLabelKey] })
	for _, pod := range pods {
		switch {
		case pod.Status.Phase != corev1.PodRunning:
			s.Waiting++
		case capacity[pod.Spec.NodeName] == karpv1.CapacityTypeSpot:
			s.Spot++
		default:
			s.OnDemand++
		}
	}
	return s, err
}

func (a app) running(ctx context.Context) (int, error) {
	s, err := a.sides(ctx)
	return s.Spot + s.OnDemand, err
}

// loggedErrors returns the lines at the level error in the add-ons' logs.
func loggedErrors(s *sandbox.Sandbox) (lines []string, err error) {
	for _, role := range []sandbox.Addon{sandbox.Operator, sandbox.Distributor} {
		text, err := os.ReadFile(s.AddonLog(role))
		if err != nil {
			return nil, err
		}
		lines = append(lines, lo.Filter(strings.Split(string(text), "\n"), func(line string, _ int) bool { return strings.Contains(line, `"level":"error"`) })...)
	}
	return lines, nil
}
