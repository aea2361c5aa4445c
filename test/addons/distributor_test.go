package addons_test

import (
	"context"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/distributor"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

const seventyThirty = "selector: All, distribution: {spot: 70, ondemand: 30}, minOnDemandReplicas: 2"

var theWebhook = named[admissionv1.MutatingWebhookConfiguration]("", distributor.Name)

// awaitSplit returns once the API server has a namespace's new pods placed. It tells by one that nothing owns.
func awaitSplit(ctx context.Context, s *sandbox.Sandbox, namespace string) error {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		probe := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "probe-", OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "gone", UID: "gone", Controller: new(true)},
			}},
			Spec: corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}
		if err := s.Client.Create(ctx, probe); err != nil || probe.Labels[v1alpha1.Capacity] != "" {
			return err
		}
	}
	return ctx.Err()
}

func distributorSpecs() {
	web, short := app{team: "split", name: "web", replicas: 10}, app{team: "short", name: "web", replicas: 10}
	untouched := HaveEach(HaveField("Labels", Not(HaveKey(v1alpha1.Capacity))))

	It("has the API server make no call until a split is set", func(ctx SpecContext) {
		Eventually(ctx, condition(v1alpha1.ConditionDistribution)).Should(HaveField("Reason", "Off"))
		Expect(read(theWebhook)(ctx)).To(HaveField("Webhooks", BeEmpty()))
	})

	It("DIST-1 keeps a share and a floor as a workload grows and shrinks, with no eviction", func(ctx SpecContext) {
		box.AWS.SellOut(fakeaws.Offering{InstanceType: "c6i.large", CapacityType: fakeaws.Spot})
		apply(ctx, team{name: "split", instanceTypes: "m6i.4xlarge"}.yaml(), distributionRule("split", seventyThirty+", strategy: CostOptimized"),
			team{name: "short", instanceTypes: "c6i.large"}.yaml(), distributionRule("short", seventyThirty), team{name: "plain", instanceTypes: "m6i.large"}.yaml())
		Expect(awaitSplit(ctx, box, "short")).To(Succeed())
		set, other := app{team: "split", name: "set", kind: "StatefulSet", replicas: 10, spec: "podManagementPolicy: Parallel"}, app{team: "plain", name: "web", replicas: 2}
		own := app{team: "split", name: "own", replicas: 3, selector: "karpenter.sh/capacity-type: spot"}
		apply(ctx, web.yaml(), set.yaml(), own.yaml(), other.yaml(), short.yaml())
		Eventually(ctx, web.sides).Should(Equal(sides{Spot: 7, OnDemand: 3}))
		Eventually(ctx, set.sides).Should(Equal(sides{Spot: 7, OnDemand: 3}))
		Eventually(ctx, own.sides).Should(Equal(sides{Spot: 3}))
		Expect(own.pods(ctx)).To(untouched)
		Expect(other.pods(ctx)).To(untouched)
		Expect(read(named[harness.WorkloadDistributionRule]("", "split"))(ctx)).To(HaveField("Status.Conditions", ConsistOf(HaveField("Reason", "Active"))))

		web.scale(ctx, "4")
		Eventually(ctx, web.sides).Should(Equal(sides{Spot: 2, OnDemand: 2}))
		web.scale(ctx, "1")
		Eventually(ctx, web.sides).Should(Equal(sides{OnDemand: 1}))
		Expect(box.Evictions()).To(BeZero())
	}, NodeTimeout(3*time.Minute))

	It("DIST-2 splits 500 pods at once exactly through two replicas, and keeps the floor in a rollout", func(ctx SpecContext) {
		sample := lo.Must(web.pods(ctx))[0]
		for range 5 {
			dry := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "split", GenerateName: "dry-", OwnerReferences: sample.OwnerReferences},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
			}
			Expect(box.Client.Create(ctx, dry, client.DryRunAll)).To(Succeed())
			Expect(dry.Spec.Affinity).To(BeNil())
		}
		web.scale(ctx, "500")
		Eventually(ctx, web.sides).WithPolling(time.Second).Should(Equal(sides{Spot: 350, OnDemand: 150}))
		Expect(box.AddonMetrics(ctx, sandbox.Distributor)).To(ContainElement(ContainSubstring("cluster_orch_split_relayed_total{outcome=\"answered\"}")))
		web.scale(ctx, "100")
		Eventually(ctx, web.sides).WithPolling(time.Second).Should(Equal(sides{Spot: 70, OnDemand: 30}))

		patch(ctx, web.object(), `{"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}}`)
		Eventually(ctx, func(g Gomega) {
			Expect(web.sides(ctx)).To(HaveField("OnDemand", BeNumerically(">=", 2)))
			g.Expect(web.pods(ctx)).To(And(HaveLen(100), HaveEach(HaveField("Annotations", HaveKey("version")))))
			g.Expect(web.sides(ctx)).To(Equal(sides{Spot: 70, OnDemand: 30}))
		}).Should(Succeed())
		web.scale(ctx, "10")
		Eventually(ctx, web.sides).Should(Equal(sides{Spot: 7, OnDemand: 3}))
		Expect(box.AddonMetrics(ctx, sandbox.Distributor)).NotTo(ContainElement(ContainSubstring(`reason="Rebalanced"`)))
	})

	It("DIST-4 lets pods meant for spot fall back while it is sold out", func(ctx SpecContext) {
		Eventually(ctx, short.sides).Should(Equal(sides{OnDemand: 10}))
		Eventually(ctx, condition(v1alpha1.ConditionDistribution)).Should(HaveField("Message", ContainSubstring("has 7: spot capacity was short")))
	})

	It("DIST-3 lets pods start while it is dead, and then repairs the split within the budget", func(ctx SpecContext) {
		apply(ctx, web.budget("maxUnavailable: 1"))
		box.KillAddon(sandbox.Distributor)
		web.scale(ctx, "20")
		Eventually(ctx, web.running).Should(Equal(20))
		before, evictions := lo.Must(web.sides(ctx)), box.Evictions()

		// A rule that changed meanwhile makes sure that some pods are on the wrong side.
		onDemand := before.OnDemand + 2
		patch(ctx, named[harness.WorkloadDistributionRule]("", "split"), `{"spec": {"minOnDemandReplicas": `+strconv.Itoa(onDemand)+`}}`)
		Expect(box.Client.Delete(ctx, named[appsv1.StatefulSet]("split", "set"))).To(Succeed())
		Expect(box.Client.Delete(ctx, named[coordinationv1.Lease]("kube-system", distributor.Name))).To(Succeed()) // spares the wait for it
		Expect(box.StartAddon(ctx, sandbox.Distributor)).To(Succeed())
		want := sides{Spot: 20 - max(onDemand, 6), OnDemand: max(onDemand, 6)}
		Eventually(ctx, func(ctx context.Context) (sides, error) {
			Expect(web.running(ctx)).To(BeNumerically(">=", 19))
			return web.sides(ctx)
		}).Should(Equal(want))
		Expect(box.Evictions() - evictions).To(Equal(want.OnDemand - before.OnDemand))
	})
}
