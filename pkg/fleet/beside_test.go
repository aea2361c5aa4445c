package fleet_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

var _ = Describe("The pod evictor beside another Karpenter", func() {
	var c *fleet.Cluster
	// step applies the node edits, and leaves the pods to the spec.
	step := func() fleet.Eviction {
		GinkgoHelper()
		e, err := fleet.EvictBeside(c, true)
		Expect(err).NotTo(HaveOccurred())
		for _, edit := range e.Nodes {
			*edit.Before = *edit.After
		}
		c.Now = c.Now.Add(time.Second)
		return e
	}
	// The first node is at a quarter, and the others at three quarters.
	BeforeEach(func() {
		pool := shape.NodePool("default")
		pool.Spec.Disruption.ConsolidationPolicy, pool.Spec.Disruption.Budgets = karpv1.ConsolidationPolicyWhenEmpty, []karpv1.Budget{{Nodes: "1"}}
		c = &fleet.Cluster{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), NodePools: []*karpv1.NodePool{pool}}
		c.Settings.Evictor = &fleet.Evictor{CPU: 0.5, Memory: 0.5, MaxEvictions: 20}
		for i, size := range []string{"1/1Gi", "3/1Gi", "3/1Gi"} {
			name, room := fmt.Sprint("node-", i), corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("10")}
			meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{
				karpv1.NodePoolLabelKey: "default", karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true",
			}}
			c.Claims = append(c.Claims, &karpv1.NodeClaim{ObjectMeta: meta, Status: karpv1.NodeClaimStatus{ProviderID: name}})
			c.Nodes = append(c.Nodes, &corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{ProviderID: name}, Status: corev1.NodeStatus{
				Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			}})
			pod := shape.Pod(name, size)
			pod.UID, pod.Spec.NodeName = types.UID(name), name
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", UID: "web", Controller: new(true)}}
			c.Bound = append(c.Bound, pod)
		}
	})
	taints := func(node int) []string {
		return lo.Map(c.Nodes[node].Spec.Taints, func(t corev1.Taint, _ int) string { return t.Key })
	}
	empty := func() {
		GinkgoHelper()
		Expect(step().Evict).To(BeEmpty())
		Expect(taints(0)).To(ConsistOf(v1alpha1.DrainingTaint))
		Expect(step().Evict).To(Equal(c.Bound[:1]))
		c.Bound[0].Spec.NodeName = "node-1"
		step()
		Expect(c.Nodes[0].Annotations).To(And(HaveLen(1), HaveKey(v1alpha1.Emptied)))
	}

	It("keeps an emptied node closed for Karpenter, and reopens it if Karpenter does not come", func() {
		empty()
		c.Now = c.Now.Add(10 * time.Minute)
		Expect(step().Nodes).To(BeEmpty())
		Expect(taints(0)).To(ConsistOf(v1alpha1.DrainingTaint))
		c.Now = c.Now.Add(10 * time.Minute)
		Expect(step().Events).To(ConsistOf(HaveField("Message", ContainSubstring("Karpenter did not remove it"))))
		Expect(c.Nodes).To(HaveEach(Not(Satisfy(fleet.Marked))))
	})

	It("reopens it when switched off", func() {
		empty()
		c.Settings.Evictor = nil
		step()
		Expect(c.Nodes).To(HaveEach(Not(Satisfy(fleet.Marked))))
	})

	DescribeTable("starts nothing, and leaves Karpenter's taint", func(node int) {
		c.Nodes[node].Spec.Taints = []corev1.Taint{karpv1.DisruptedNoScheduleTaint}
		Expect(step()).To(And(HaveField("Nodes", BeEmpty()), HaveField("Evict", BeEmpty())))
	}, Entry("on a node that Karpenter has chosen", 0), Entry("while Karpenter has the budget", 2))

	It("stops if Karpenter chooses the node after it has", func() {
		step()
		c.Nodes[0].Spec.Taints = append(c.Nodes[0].Spec.Taints, karpv1.DisruptedNoScheduleTaint)
		Expect(step().Evict).To(BeEmpty())
	})

	It("leaves a NodePool that Karpenter consolidates, whatever the cluster's criteria", func() {
		c.NodePools[0].Spec.Disruption.ConsolidationPolicy, c.Settings.Policy = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized, karpv1.ConsolidationPolicyWhenEmpty
		Expect(step().Nodes).To(BeEmpty())
	})

	It("EVICT-2: leaves a workload alone for a day if its evicted pod needed a new node", func() {
		step()
		Expect(step().Evict).To(HaveLen(1))
		successor := c.Bound[0].DeepCopy()
		successor.Spec.NodeName, successor.CreationTimestamp = "", metav1.NewTime(c.Now.Add(-5*time.Second))
		c.Bound, c.Pending = c.Bound[1:], []*corev1.Pod{successor}
		step()
		// Karpenter replaces the node with one just like it.
		successor.Spec.NodeName, c.Nodes[0] = "node-0", fleet.Unmarked(c.Nodes[0])
		c.Bound, c.Pending = append(c.Bound, successor), nil
		step()
		Expect(step().Stays).To(HaveKeyWithValue("node-0", HaveField("Message", ContainSubstring("found no place"))))
		c.Now = c.Now.Add(24 * time.Hour)
		step()
		Expect(taints(0)).To(ConsistOf(v1alpha1.DrainingTaint))
	})

	It("EVICT-2: gives up after three tries on a pod that comes back", func() {
		evictions := 0
		for range 24 * 60 {
			if c.Now = c.Now.Add(time.Minute); len(step().Evict) > 0 {
				evictions++
				c.Bound[0].UID, c.Bound[0].CreationTimestamp = types.UID(fmt.Sprint(evictions)), metav1.NewTime(c.Now)
			}
		}
		Expect(evictions).To(Equal(3))
		Expect(c.Nodes).To(HaveEach(Not(Satisfy(fleet.Marked))))
		Expect(step().Stays).To(HaveKeyWithValue("node-0", HaveField("Reason", fleet.GaveUp)))
	})
})
