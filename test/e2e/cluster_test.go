package e2e_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

func (c *cluster) apply(ctx context.Context, manifests ...string) {
	GinkgoHelper()
	Expect(c.Apply(ctx, manifests...)).To(Succeed())
}

func (c *cluster) bootIn(d time.Duration) {
	c.AWS.SetBootTime(func(fakeaws.Instance) time.Duration { return d })
}

func (c *cluster) nodes(ctx context.Context, team string) []corev1.Node {
	GinkgoHelper()
	var list corev1.NodeList
	Expect(c.Client.List(ctx, &list, client.MatchingLabels{"team": team})).To(Succeed())
	return list.Items
}

func (c *cluster) claims(ctx context.Context, team string) []karpv1.NodeClaim {
	GinkgoHelper()
	var list karpv1.NodeClaimList
	Expect(c.Client.List(ctx, &list, client.MatchingLabels{karpv1.NodePoolLabelKey: team})).To(Succeed())
	return list.Items
}

func (c *cluster) pods(ctx context.Context, app string) []corev1.Pod {
	GinkgoHelper()
	var list corev1.PodList
	Expect(c.Client.List(ctx, &list, client.MatchingLabels{"app": app})).To(Succeed())
	return list.Items
}

// events returns the messages with a reason, each after its object's name.
func (c *cluster) events(ctx context.Context, reason string) []string {
	GinkgoHelper()
	var list corev1.EventList
	Expect(c.Client.List(ctx, &list, client.MatchingFields{"reason": reason})).To(Succeed())
	return lo.Map(list.Items, func(e corev1.Event, _ int) string { return e.InvolvedObject.Name + ": " + e.Message })
}

// launches counts every instance that was ever bought, for any team.
func (c *cluster) launches() int { return len(c.Bill().Instances) }

// types lists a team's running instances.
func (c *cluster) types(team string) []string {
	return lo.FilterMap(c.AWS.Instances(), func(i fakeaws.Instance, _ int) (string, bool) {
		return i.InstanceType, i.Tags[karpv1.NodePoolLabelKey] == team
	})
}

func (c *cluster) plannedCost(ctx context.Context, team string) float64 {
	GinkgoHelper()
	return lo.SumBy(c.claims(ctx, team), func(claim karpv1.NodeClaim) float64 {
		cost, err := strconv.ParseFloat(claim.Annotations[v1alpha1.PlannedHourlyCost], 64)
		Expect(err).NotTo(HaveOccurred())
		return cost
	})
}

func (c *cluster) awaitClaims(ctx context.Context, team string, n int) {
	GinkgoHelper()
	Eventually(c.claims).WithArguments(ctx, team).Should(HaveLen(n))
}

func (c *cluster) awaitRunning(ctx context.Context, app string) {
	GinkgoHelper()
	Eventually(c.pods).WithArguments(ctx, app).Should(HaveEach(HaveField("Status.Phase", corev1.PodRunning)))
}

// holdByCordon launches a team's only node and keeps it in the first step of
// its hold, for a GPU pod that cannot be bound until its plugin is applied.
func (c *cluster) holdByCordon(ctx context.Context, team, poolSpec string) {
	GinkgoHelper()
	c.apply(ctx, pool{team: team, requirements: instanceTypes("g5.xlarge"), spec: poolSpec}.yaml(), app{team: team, resources: oneGPU}.yaml())
	Eventually(c.nodes).WithArguments(ctx, team).Should(ConsistOf(HaveField("Spec.Unschedulable", true)))
}

// holdByTaint goes on to the second step, with a pod that needs no GPU.
func (c *cluster) holdByTaint(ctx context.Context, team string) *corev1.Node {
	GinkgoHelper()
	c.holdByCordon(ctx, team, "")
	c.apply(ctx, app{team: team, name: team + "-plain", resources: "cpu: 100m"}.yaml())
	c.awaitRunning(ctx, team+"-plain")
	Eventually(c.nodes).WithArguments(ctx, team).Should(ConsistOf(HaveField("Spec.Taints", ContainElement(HaveField("Key", v1alpha1.HoldTaint)))))
	return &c.nodes(ctx, team)[0]
}

// watchReady follows every change to an app's pods from now on. The function that it
// returns gives the fewest that were Ready at any moment.
func (c *cluster) watchReady(ctx context.Context, app string) func() int {
	GinkgoHelper()
	watcher, err := client.NewWithWatch(c.Config, client.Options{})
	Expect(err).NotTo(HaveOccurred())
	var list corev1.PodList
	Expect(watcher.List(ctx, &list, client.MatchingLabels{"app": app})).To(Succeed())
	changes, err := watcher.Watch(ctx, &corev1.PodList{}, client.MatchingLabels{"app": app},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(changes.Stop)

	serves := func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && lo.SomeBy(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	}
	ready := lo.SliceToMap(list.Items, func(pod corev1.Pod) (string, bool) { return pod.Name, serves(pod) })
	var fewest atomic.Int64
	var ended atomic.Bool
	fewest.Store(int64(lo.Count(lo.Values(ready), true)))
	go func() {
		defer ended.Store(true)
		for change := range changes.ResultChan() {
			if pod, ok := change.Object.(*corev1.Pod); ok {
				ready[pod.Name] = change.Type != watch.Deleted && serves(*pod)
				fewest.Store(min(fewest.Load(), int64(lo.Count(lo.Values(ready), true))))
			}
		}
	}()
	return func() int {
		GinkgoHelper()
		Expect(ended.Load()).To(BeFalse(), "the watch ended early")
		return int(fewest.Load())
	}
}
