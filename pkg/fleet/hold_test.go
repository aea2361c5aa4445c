package fleet

import (
	"fmt"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// holdScene is a cluster that carries out Steer's changes.
type holdScene struct{ Cluster }

func newHoldScene() *holdScene {
	return &holdScene{Cluster{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}}
}

func ownedPod(kind, owner string, i int) *corev1.Pod {
	name := fmt.Sprint(owner, "-", i)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: kind, UID: types.UID(owner), Controller: new(true)},
		}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}}}},
	}
}

func (s *holdScene) pending(owner string, n int) []*corev1.Pod {
	pods := lo.Times(n, func(i int) *corev1.Pod { return ownedPod("ReplicaSet", owner, len(s.Pending)+len(s.Bound)+i) })
	s.Pending = append(s.Pending, pods...)
	return pods
}

// promise adds a claim, which has the same name as its zone and its later node.
func (s *holdScene) promise(name string, pods ...*corev1.Pod) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
			v1alpha1.PromisedPods: promiseOf(pods), v1alpha1.PlannedOffering: "m6i.large/" + name + "/spot",
		}},
		Status: karpv1.NodeClaimStatus{ProviderID: name},
	}
	s.Claims = append(s.Claims, claim)
	return claim
}

func joiningNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}, Spec: corev1.NodeSpec{ProviderID: name},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("8"), "pods": resource.MustParse("9")}},
	}
}

func (s *holdScene) register(claim *karpv1.NodeClaim) *corev1.Node {
	node := BeginHold(claim, joiningNode(claim.Name), s.Now)
	node.Labels[karpv1.NodeRegisteredLabelKey] = "true"
	s.Nodes = append(s.Nodes, node)
	return node
}

func (s *holdScene) initialize(claim *karpv1.NodeClaim, node *corev1.Node) {
	node.Labels[karpv1.NodeInitializedLabelKey] = "true"
	claim.Status.Conditions = []status.Condition{{Type: karpv1.ConditionTypeInitialized, LastTransitionTime: metav1.NewTime(s.Now)}}
}

func (s *holdScene) bind(pod *corev1.Pod, node *corev1.Node) {
	pod.Spec.NodeName = node.Name
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, LastTransitionTime: metav1.NewTime(s.Now)}}
	s.Pending, s.Bound = lo.Without(s.Pending, pod), append(s.Bound, pod)
}

// steerAfter lets time pass, applies one decision, and returns its tolerations as "pod>claim".
func (s *holdScene) steerAfter(d time.Duration, refused ...string) []string {
	s.Now = s.Now.Add(d)
	changes := Steer(&s.Cluster, lo.SliceToMap(refused, func(claim string) (string, bool) { return claim, true }))
	for _, e := range changes.Claims {
		*e.Before = *e.After
	}
	for _, e := range changes.Nodes {
		*e.Before = *e.After
	}
	return lo.Map(changes.Tolerate, func(t Toleration, _ int) string {
		t.Pod.Spec.Tolerations = append(t.Pod.Spec.Tolerations, t.For())
		return t.Pod.Name + ">" + t.Claim
	})
}

func holdStep(node *corev1.Node) string {
	return strings.Join(lo.Compact([]string{
		lo.Ternary(node.Spec.Unschedulable, "cordoned", ""), lo.Ternary(hasTaint(node, v1alpha1.HoldTaint), "tainted", ""), lo.Ternary(IsHeld(node), "", "released"),
	}), ", ")
}

var _ = Describe("Beginning a hold", func() {
	It("cordons a copy of the node, once", func() {
		s, node := newHoldScene(), joiningNode("a")
		claim := s.promise("a", s.pending("web", 1)...)
		held := BeginHold(claim, node, s.Now)
		Expect(holdStep(held)).To(Equal("cordoned"))
		Expect(node).To(Equal(joiningNode("a")))
		Expect(BeginHold(claim, held, s.Now)).To(BeNil())
	})

	It("leaves alone a node that was promised nothing, or that has registered", func() {
		s, node := newHoldScene(), joiningNode("a")
		Expect(BeginHold(s.promise("a"), node, s.Now)).To(BeNil())
		node.Labels[karpv1.NodeRegisteredLabelKey] = "true"
		Expect(BeginHold(s.promise("a", s.pending("web", 1)...), node, s.Now)).To(BeNil())
	})

	It("does not take over a cordon that the node came with", func() {
		s, node := newHoldScene(), joiningNode("a")
		node.Spec.Unschedulable = true
		node = BeginHold(s.promise("a", s.pending("web", 1)...), node, s.Now)
		node.Labels[karpv1.NodeRegisteredLabelKey], s.Nodes, s.Pending = "true", []*corev1.Node{node}, nil
		s.steerAfter(0)
		Expect(holdStep(node)).To(Equal("cordoned, released"))
	})
})

var _ = Describe("Steering a held node", func() {
	var (
		s     *holdScene
		pods  []*corev1.Pod
		claim *karpv1.NodeClaim
		node  *corev1.Node
	)
	BeforeEach(func() {
		s = newHoldScene()
		pods = s.pending("web", 2)
		claim = s.promise("a", pods...)
		node = s.register(claim)
	})
	stepAfter := func(d time.Duration) string {
		s.steerAfter(d)
		return holdStep(node)
	}
	change := func(edit func(*corev1.Pod)) {
		for _, pod := range pods {
			edit(pod)
		}
		claim.Annotations[v1alpha1.PromisedPods] = promiseOf(pods)
	}
	needGPU := func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests["nvidia.com/gpu"] = resource.MustParse("1")
	}

	It("goes from cordon to taint to nothing as its pods are bound", func() {
		Expect(s.steerAfter(0)).To(ConsistOf("web-0>a", "web-1>a"))
		s.bind(pods[0], node)
		Expect(s.steerAfter(time.Second)).To(BeEmpty())
		Expect(holdStep(node)).To(Equal("tainted"))
		s.bind(pods[1], node)
		Expect(stepAfter(time.Second)).To(Equal("released"))
		Expect(node.Annotations).To(BeEmpty())
		Expect(claim.Annotations).NotTo(HaveKey(v1alpha1.PromisedPods))
	})

	It("keeps the cordon until each DaemonSet has a pod, for a while", func() {
		s.Daemons = []*corev1.Pod{ownedPod("DaemonSet", "logs", 0)}
		Expect(stepAfter(0)).To(Equal("cordoned"))
		Expect(stepAfter(daemonWait - time.Second)).To(Equal("cordoned"))
		Expect(stepAfter(time.Second)).To(Equal("tainted"))
	})

	It("keeps the cordon while a startup taint keeps its pods off, until the deadline", func() {
		node.Spec.Taints = []corev1.Taint{{Key: "starting", Effect: corev1.TaintEffectNoSchedule}}
		Expect(stepAfter(startWait - time.Second)).To(Equal("cordoned"))
		Expect(stepAfter(time.Second)).To(Equal("released"))
		Expect(node.Spec.Taints).To(HaveLen(1))
	})

	It("keeps the cordon until the devices appear, so that a late plugin can start", func() {
		change(needGPU)
		Expect(stepAfter(time.Minute)).To(Equal("cordoned"))
		node.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse("2")
		Expect(stepAfter(0)).To(Equal("tainted"))
	})

	It("gives up when its taint keeps out what may be the plugin", func() {
		needGPU(pods[1])
		claim.Annotations[v1alpha1.PromisedPods] = promiseOf(pods)
		Expect(stepAfter(0)).To(Equal("tainted"))
		s.Daemons = []*corev1.Pod{ownedPod("DaemonSet", "plugin", 0)}
		Expect(stepAfter(0)).To(Equal("tainted"))
		s.bind(pods[0], node)
		Expect(stepAfter(0)).To(Equal("released"))
	})

	It("gives up once the scheduler has stopped binding", func() {
		s.initialize(claim, node)
		s.steerAfter(0)
		Expect(stepAfter(podWait)).To(Equal("tainted"))
		s.bind(pods[0], node)
		Expect(stepAfter(podWait)).To(Equal("tainted"))
		Expect(stepAfter(time.Second)).To(Equal("released"))
	})

	It("waits longer for a spread whose other zone still boots", func() {
		pods = append(pods, s.pending("web", 1)...)
		change(func(pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: corev1.LabelTopologyZone}}
		})
		claim.Annotations[v1alpha1.PromisedPods] = promiseOf(pods[:2])
		s.promise("b", pods[2])
		s.initialize(claim, node)
		Expect(s.steerAfter(0)).To(Equal([]string{"web-0>a", "web-2>b", "web-1>a"}), "the zones take turns")
		Expect(stepAfter(startWait - time.Second)).To(Equal("tainted"))
		Expect(stepAfter(time.Second)).To(Equal("released"))
	})

	It("lets in a pod of higher priority, and no other", func() {
		change(needGPU)
		s.steerAfter(0)
		s.pending("equal", 1)
		s.pending("urgent", 1)[0].Spec.Priority = new(int32(1))
		Expect(append(s.steerAfter(0), s.steerAfter(0)...)).To(ConsistOf("urgent-3>a"))
		Expect(holdStep(node)).To(Equal("tainted"))
	})

	It("releases it at once when a toleration was refused", func() {
		Expect(s.steerAfter(0, "a")).To(BeEmpty())
		Expect(holdStep(node)).To(Equal("released"))
	})

	It("releases it when its claim is gone", func() {
		s.Claims = nil
		Expect(stepAfter(0)).To(Equal("released"))
	})

	It("takes a deadline that cannot be read as passed", func() {
		s.steerAfter(0)
		node.Annotations[v1alpha1.HoldDeadline] = "soon"
		Expect(stepAfter(0)).To(Equal("released"))
	})
})
