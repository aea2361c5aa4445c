package e2e_test

import (
	"context"
	"fmt"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

const tangleCount = 5

type tangle struct {
	planner.Input
	seed uint64
}

// tangles are the first random inputs that tie pods to each other and that the planner places completely.
var tangles = sync.OnceValue(func() (found []tangle) {
	types := lo.Must(catalog.BuiltIn().InstanceTypes(context.Background(), nil))
	for seed := uint64(0); len(found) < tangleCount && seed < 1000; seed++ {
		in := shape.Tangle(seed, true, types)
		if lo.SomeBy(in.Groups, isTied) && len(lo.Must(planner.Solve(in)).Unplaced) == 0 {
			found = append(found, tangle{in, seed})
		}
	}
	return found
})

func isTied(g planner.Group) bool {
	affinity := lo.FromPtr(g.Pod.Spec.Affinity)
	return g.Count > 1 && (len(lo.FromPtr(affinity.PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		len(lo.FromPtr(affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		lo.SomeBy(g.Pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }))
}

func (t tangle) workloads() (objects []client.Object) {
	parts := func(pod *corev1.Pod) (metav1.ObjectMeta, *metav1.LabelSelector, corev1.PodTemplateSpec) {
		return metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, shape.App(pod.Name),
			corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
	}
	for _, pod := range t.Daemons {
		meta, selector, template := parts(pod)
		objects = append(objects, &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}})
	}
	for _, g := range t.Groups {
		meta, selector, template := parts(g.Pod)
		objects = append(objects, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(g.Count)), Selector: selector, Template: template}})
	}
	return objects
}

var _ = Describe("Random constraints", Ordered, ContinueOnFailure, func() {
	c := sharedCluster(func() sandbox.Options { return sandbox.Options{DisableLeaderElection: true} })
	allPods := func(ctx context.Context) ([]corev1.Pod, error) {
		var pods corev1.PodList
		err := c.Client.List(ctx, &pods)
		return pods.Items, err
	}

	// These pods select no team, so each spec needs an empty cluster.
	BeforeEach(func(ctx SpecContext) {
		Expect(c.Client.DeleteAllOf(ctx, &karpv1.NodePool{})).To(Succeed())
		Eventually(func(g Gomega) {
			g.Expect(c.Client.DeleteAllOf(ctx, &karpv1.NodeClaim{})).To(Succeed())
			var claims karpv1.NodeClaimList
			g.Expect(c.Client.List(ctx, &claims)).To(Succeed())
			g.Expect(claims.Items).To(BeEmpty())
			g.Expect(c.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace("default"), client.GracePeriodSeconds(0))).To(Succeed())
			g.Expect(allPods(ctx)).To(BeEmpty())
			g.Expect(c.Progress(ctx)).To(HaveField("Nodes", 0))
		}).Should(Succeed())
	})

	for i := range tangleCount {
		It(fmt.Sprintf("kube-scheduler binds every pod of sample %d", i+1), func(ctx SpecContext) {
			Expect(tangles()).To(HaveLen(tangleCount))
			t := tangles()[i]
			By(fmt.Sprintf("applying shape.Tangle with seed %d", t.seed))
			for _, p := range t.Pools {
				np := p.NodePool.DeepCopy()
				np.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration(karpv1.Never)
				Expect(c.Client.Create(ctx, np)).To(Succeed())
				Eventually(func() (bool, error) {
					err := c.Client.Get(ctx, client.ObjectKeyFromObject(np), np)
					return np.StatusConditions().Root().IsTrue(), err
				}).Should(BeTrue())
			}
			// The planner placed these pods as one batch, so the autoscaler must see them as one.
			c.StopAutoscaler()
			for _, workload := range t.workloads() {
				Expect(c.Client.Create(ctx, workload)).To(Succeed())
			}
			Eventually(allPods).WithArguments(ctx).Should(And(
				HaveLen(lo.SumBy(t.Groups, func(g planner.Group) int { return g.Count })), HaveEach(HaveField("Status.Conditions", Not(BeEmpty())))))
			Expect(c.StartAutoscaler(ctx, sandbox.ClusterOrch)).To(Succeed())
			c.awaitRest(ctx)
		})
	}
})
