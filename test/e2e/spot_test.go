package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

const both = "spot, on-demand"

func (c *cluster) instances(team string) []fakeaws.Instance {
	return lo.Filter(c.AWS.Instances(), func(i fakeaws.Instance, _ int) bool { return i.Tags[karpv1.NodePoolLabelKey] == team })
}

func (c *cluster) configure(ctx context.Context, spec string) {
	GinkgoHelper()
	c.apply(ctx, "{apiVersion: cluster-orch.io/v1alpha1, kind: ClusterOrchestratorConfig, metadata: {name: default}, spec: {"+spec+"}}")
	Eventually(ctx, func(g Gomega) {
		config := c.config(ctx)
		g.Expect(config.Status.Conditions).To(ContainElement(And(HaveField("Type", v1alpha1.ConditionFallback), HaveField("ObservedGeneration", config.Generation))))
	}).WithTimeout(patience).Should(Succeed())
}

func (c *cluster) config(ctx context.Context) *v1alpha1.ClusterOrchestratorConfig {
	GinkgoHelper()
	config := &v1alpha1.ClusterOrchestratorConfig{}
	Expect(c.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.ConfigName}, config)).To(Succeed())
	return config
}

func failing(reason, text string) types.GomegaMatcher {
	return HaveField("Status.Conditions", ContainElement(And(
		HaveField("Status", metav1.ConditionFalse), HaveField("Reason", reason), HaveField("Message", ContainSubstring(text)))))
}

// awaitReplaced waits until a team has none of some instances left, and the cluster rests.
func (c *cluster) awaitReplaced(ctx context.Context, team string, old []fakeaws.Instance) {
	GinkgoHelper()
	Eventually(c.instances).WithArguments(team).ShouldNot(ContainElement(HaveField("ID", BeElementOf(lo.Map(old, func(i fakeaws.Instance, _ int) string { return i.ID })))))
	c.awaitRest(ctx)
}

func (c *cluster) refusedSince(first int) int {
	return lo.CountBy(c.AWS.Fleets()[first:], func(f fakeaws.Fleet) bool { return len(f.InstanceIDs) == 0 })
}

var _ = Describe("Spot", Ordered, ContinueOnFailure, func() {
	c := sharedCluster(func() sandbox.Options { return sandbox.Options{InterruptionQueue: true, DisableLeaderElection: true} })
	BeforeEach(func() {
		c.AWS.SetQueueFaults(fakeaws.QueueFaults{})
		c.AWS.SetWarning(2 * time.Minute)
	})
	xlarges := instanceTypes("m6i.xlarge, m6a.xlarge, m7i.xlarge, r6a.xlarge")

	It("SPOT-1, SPOT-5: acts on the listener's notice alone, and keeps off the pool after a restart", func(ctx SpecContext) {
		c.AWS.SetQueueFaults(fakeaws.QueueFaults{Drop: true})
		web := app{team: "notice", replicas: 3, resources: "cpu: 1"}
		c.apply(ctx, pool{team: "notice", requirements: xlarges, capacityTypes: "spot"}.yaml(), web.yaml(), disruptionBudget("notice", "maxUnavailable: 1"))
		c.awaitRest(ctx)
		old, fewest, fleets := c.instances("notice"), c.watchReady(ctx, "notice"), len(c.AWS.Fleets())
		c.bootIn(4 * time.Second)
		Expect(c.AWS.Interrupt(old[0].ID)).To(Succeed())
		Eventually(c.instances).WithArguments("notice").Should(HaveLen(2))
		Expect(c.taints(ctx, "notice")).To(ContainElement(karpv1.DisruptedTaintKey))
		Expect(fewest()).To(Equal(3), "no pod goes before its new node is Ready")
		c.awaitReplaced(ctx, "notice", old)
		Expect(fewest()).To(Equal(3), "nor before its successor is")

		Expect(c.Client.Get(ctx, client.ObjectKey{Namespace: "kube-system", Name: gather.MemoryName}, &corev1.ConfigMap{})).To(Succeed())
		c.bootIn(time.Second)
		c.KillAutoscaler()
		web.replicas = 6
		c.apply(ctx, web.yaml())
		Expect(c.StartAutoscaler(ctx, sandbox.ClusterOrch)).To(Succeed())
		c.awaitRest(ctx)
		Expect(c.AWS.Fleets()[fleets:]).To(And(HaveLen(2), HaveEach(HaveField("Overrides", Not(ContainElement(old[0].Offering))))))
	})

	It("SPOT-6: replaces each node of a wave once, from repeated notices among junk", func(ctx SpecContext) {
		c.apply(ctx, pool{team: "wave", requirements: xlarges, capacityTypes: "spot", disruption: `consolidateAfter: Never, budgets: [{nodes: "1"}]`}.yaml(),
			app{team: "wave", replicas: 20, resources: "cpu: 3, memory: 6Gi"}.yaml())
		c.awaitRest(ctx)
		old, launches := c.instances("wave")[:10], c.launches()
		c.AWS.SetQueueFaults(fakeaws.QueueFaults{Duplicate: true, Reorder: true})
		c.AWS.SendMessage("{not json")
		c.AWS.SendMessage(`{"version": "0", "source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning", "detail": {"instance-id": "i-unknown"}}`)
		for k, i := range old {
			if k%2 == 0 { // so that only the queue tells of it
				Expect(c.AWS.SetMetadataFault(i.ID, fakeaws.MetadataFault{Status: 500})).To(Succeed())
			}
			Expect(c.AWS.Interrupt(i.ID)).To(Succeed())
		}
		c.awaitReplaced(ctx, "wave", old)
		Expect(c.launches() - launches).To(Equal(10))
		Eventually(c.AWS.QueueLength).Should(BeZero())
	})

	It("SPOT-2: deletes a blocked pod before the deadline only if asked to", func(ctx SpecContext) {
		c.configure(ctx, "spot: {deleteBlockedPods: false}")
		c.apply(ctx, pool{team: "blocked", requirements: xlarges, capacityTypes: "spot"}.yaml(), disruptionBudget("blocked", "maxUnavailable: 0"),
			app{team: "blocked", resources: "cpu: 1", podSpec: "terminationGracePeriodSeconds: 150"}.yaml())
		c.awaitRest(ctx)
		old, pod := c.instances("blocked"), c.pods(ctx, "blocked")[0]
		Expect(c.AWS.Interrupt(old[0].ID)).To(Succeed())
		Eventually(c.nodes).WithArguments(ctx, "blocked").Should(HaveLen(2))
		Expect(c.pods(ctx, "blocked")).To(ConsistOf(And(HaveField("UID", pod.UID), HaveField("DeletionTimestamp", BeNil()))))
		c.configure(ctx, "spot: {deleteBlockedPods: true}")
		Eventually(c.pods, time.Minute).WithArguments(ctx, "blocked").ShouldNot(ContainElement(HaveField("UID", pod.UID)))
		c.awaitReplaced(ctx, "blocked", old)
	})

	DescribeTable("moves a node's pods before it goes, on", func(ctx SpecContext, team string, announce func(id string) error) {
		c.apply(ctx, pool{team: team, requirements: xlarges, capacityTypes: "spot"}.yaml(), app{team: team, resources: "cpu: 3"}.yaml())
		c.awaitRest(ctx)
		old := c.instances(team)
		Expect(announce(old[0].ID)).To(Succeed())
		c.awaitReplaced(ctx, team, old)
		Expect(c.events(ctx, "MoveStarted")).To(ContainElement(And(HavePrefix(team), MatchRegexp("(?i): "+team+": move 1 pod"))))
	},
		Entry("a rebalance recommendation", "rebalanced", func(id string) error { return c.AWS.Rebalance(id) }),
		Entry("scheduled maintenance", "maintenance", func(id string) error { return c.AWS.ScheduleMaintenance(id, time.Now().Add(48*time.Hour)) }),
	)

	It("prefers the zone with the best placement score, if told to", func(ctx SpecContext) {
		for zone, score := range map[string]int{"us-east-1a": 1, "us-east-1b": 9, "us-east-1c": 1, "us-east-1d": 1, "us-east-1e": 1, "us-east-1f": 1} {
			c.AWS.SetPlacementScore(zone, score)
		}
		c.configure(ctx, "spot: {strategy: LeastInterrupted, placementScores: true}")
		Eventually(c.AWS.Calls).Should(HaveKeyWithValue("GetSpotPlacementScores", 1))
		c.apply(ctx, pool{team: "scored", requirements: instanceTypes("c5.large"), capacityTypes: "spot"}.yaml(), app{team: "scored", resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		Expect(c.instances("scored")).To(ConsistOf(HaveField("Zone", "us-east-1b")))
		c.configure(ctx, "")
	})

	for name, how := range map[string]fakeaws.Throttling{"in the status": fakeaws.As503, "in the reply": fakeaws.Inside200} {
		It("FALL-3: stays on spot when throttled "+name, func(ctx SpecContext) {
			team := fmt.Sprint("throttled-", how)
			c.AWS.UseFiller(true)
			c.AWS.Throttle(how, 2)
			c.apply(ctx, pool{team: team, requirements: families("c6a"), capacityTypes: both}.yaml(), app{team: team, resources: "cpu: 1"}.yaml())
			c.awaitRest(ctx)
			Expect(c.instances(team)).To(ConsistOf(HaveField("CapacityType", fakeaws.Spot)))
		})
	}

	It("FALL-3: falls back when every spot call fails", func(ctx SpecContext) {
		c.AWS.FailFleets(fakeaws.Spot, "InternalError")
		DeferCleanup(c.AWS.FailFleets, fakeaws.Spot, "")
		c.apply(ctx, pool{team: "failing", requirements: families("c6a"), capacityTypes: both}.yaml(), app{team: "failing", resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		Expect(c.nodes(ctx, "failing")).To(ConsistOf(HaveField("Labels", And(HaveKey(v1alpha1.Fallback), HaveKeyWithValue(karpv1.CapacityTypeLabelKey, fakeaws.OnDemand)))))
	})

	It("FALL-1: falls back after three refusals, and says why", func(ctx SpecContext) {
		c.AWS.SellOut(fakeaws.Offering{CapacityType: fakeaws.Spot})
		fleets := len(c.AWS.Fleets())
		c.apply(ctx, pool{team: "short", requirements: families("c5, m5, r5"), capacityTypes: both}.yaml(), app{team: "short", replicas: 50, resources: "cpu: 1, memory: 2Gi"}.yaml())
		c.awaitRest(ctx)
		Expect(c.refusedSince(fleets)).To(BeNumerically("<=", 3))
		Expect(c.events(ctx, "Fallback")).To(ContainElement(And(HavePrefix("short"), ContainSubstring("InsufficientInstanceCapacity"))))
	})

	It("FALL-2: does not take a quota for sold-out types, and names the fix", func(ctx SpecContext) {
		used := lo.SumBy(c.AWS.Instances(), func(i fakeaws.Instance) int {
			return lo.Ternary(i.CapacityType == fakeaws.Spot, int(*i.Info.VCpuInfo.DefaultVCpus), 0)
		})
		Expect(c.AWS.SetQuota(fakeaws.Spot, fakeaws.Standard, used+32)).To(Succeed())
		DeferCleanup(c.AWS.SetQuota, fakeaws.Spot, fakeaws.Standard, -1)
		fleets := len(c.AWS.Fleets())
		c.configure(ctx, "")
		c.apply(ctx, pool{team: "quota", requirements: families("c6i, m6i, r6i"), capacityTypes: both}.yaml(), app{team: "quota", replicas: 100, resources: "cpu: 1, memory: 2Gi"}.yaml())
		c.awaitRest(ctx)
		Expect(c.refusedSince(fleets)).To(BeNumerically("<=", 8))
		Eventually(c.config).WithArguments(ctx).Should(failing("QuotaExceeded", "All Standard Spot Instance Requests"))
	})

	It("asks for spot once when the account lacks its role, and names the fix", func(ctx SpecContext) {
		c.AWS.RemoveSpotRole(true)
		fleets := len(c.AWS.Fleets())
		c.configure(ctx, "")
		c.apply(ctx, pool{team: "no-role", requirements: instanceTypes("x2gd.large, x2gd.xlarge"), capacityTypes: both}.yaml(), app{team: "no-role", replicas: 8, resources: "cpu: 1"}.yaml())
		c.awaitRest(ctx)
		Expect(slices.IndexFunc(c.AWS.Fleets()[fleets:], func(f fakeaws.Fleet) bool { return f.CapacityType == fakeaws.OnDemand })).To(Equal(1))
		Eventually(c.config).WithArguments(ctx).Should(failing("SpotRoleMissing", "create-service-linked-role"))
	})
})
