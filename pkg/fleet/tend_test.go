package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// moveScene is a cluster in which every eviction is refused and claims launch only when told.
type moveScene struct{ *holdScene }

func newMoveScene() moveScene {
	s := moveScene{newHoldScene()}
	s.Settings, s.NodePools = DefaultSettings(), []*karpv1.NodePool{shape.NodePool("default", shape.In(shape.Type, "m6i.2xlarge"))}
	s.Pools = []planner.Pool{{NodePool: s.NodePools[0], InstanceTypes: launchTypes()}}
	return s
}

func (s moveScene) start(claim *karpv1.NodeClaim) {
	node := joiningNode(claim.Name)
	node.Labels = map[string]string{karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true"}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	claim.Status.ProviderID, s.Nodes = claim.Name, append(s.Nodes, node)
}

// drifted adds a node with one pod of so many CPUs, and returns the replacements that a search starts for it.
func (s moveScene) drifted(name, cpus string) []*karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}}}
	claim.Status.Conditions = []status.Condition{{Type: karpv1.ConditionTypeDrifted, Status: metav1.ConditionTrue}}
	pod := ownedPod("ReplicaSet", name, 0)
	pod.Spec.NodeName, pod.Spec.Containers[0].Resources.Requests["cpu"] = name, resource.MustParse(cpus)
	s.Claims, s.Bound = append(s.Claims, claim), append(s.Bound, pod)
	s.start(claim)
	return s.carryOut(lo.Must(Consolidate(context.Background(), &s.Cluster)).Changes)
}

func (s moveScene) carryOut(c Changes) (created []*karpv1.NodeClaim) {
	for _, e := range c.Claims {
		*e.Before = *e.After
	}
	for _, e := range c.Nodes {
		*e.Before = *e.After
	}
	for _, wanted := range c.Create {
		claim := wanted.ToNodeClaim()
		claim.Name = fmt.Sprint("new-", len(s.Claims))
		s.Claims, created = append(s.Claims, claim), append(created, claim)
	}
	return created
}

func (s moveScene) tend(after time.Duration) Tending {
	s.Now = s.Now.Add(after)
	c := s.Cluster
	c.Pools = nil
	t := lo.Must(Tend(&c))
	s.carryOut(t.Changes)
	return t
}

var _ = Describe("Tending moves", func() {
	It("goes on past a pod whose eviction is always refused, and gives its node back in the end", func() {
		s := newMoveScene()
		s.start(s.drifted("guarded", "7")[0])
		s.start(s.drifted("other", "5")[0])
		Expect(s.tend(time.Second).Evict).To(ConsistOf(HaveField("Name", "guarded-0")))
		Expect(s.tend(time.Second).Evict).To(ConsistOf(HaveField("Name", "other-0")))
		for range 22 {
			s.tend(30 * time.Second)
		}
		Expect(s.Nodes).To(HaveEach(HaveField("Spec.Taints", BeEmpty())))
	})

	It("keeps a move whose replacement has no instance yet while another evicts", func() {
		s := newMoveScene()
		s.start(s.drifted("first", "7")[0])
		Expect(s.drifted("second", "5")).To(HaveLen(1))
		Expect(s.tend(time.Second)).To(And(HaveField("Evict", HaveLen(1)), HaveField("Ended", BeEmpty())))
	})

	It("keeps a booting replacement that a pending pod was promised, when its move is called off", func(ctx context.Context) {
		s := newMoveScene()
		s.drifted("old", "5")
		s.pending("small", 1)
		Expect(s.carryOut(lo.Must(Launch(ctx, &s.Cluster)).Changes)).To(BeEmpty())
		s.Settings.Disabled = true
		Expect(s.tend(time.Second).Ended).To(ConsistOf(HaveField("Outcome", Abandoned)))
		Expect(s.tend(time.Second).Delete).To(BeEmpty())
	})
})

var _ = It("lets each pod of higher priority onto one held node, as far as that has room", func() {
	s := newHoldScene()
	for i := range 3 {
		claim := s.promise(fmt.Sprint("held-", i), s.pending(fmt.Sprint("low-", i), 1)...)
		node := s.register(claim)
		s.initialize(claim, node)
		uncordon(node)
		node.Spec.Taints = append(node.Spec.Taints, holdTaint(claim.Name))
	}
	for _, pod := range s.pending("urgent", 30) {
		pod.Spec.Priority = new(int32(1000))
	}
	urgent := lo.Filter(Steer(&s.Cluster, nil).Tolerate, func(t Toleration, _ int) bool { return t.Pod.Spec.Priority != nil })
	Expect(lo.UniqBy(urgent, func(t Toleration) string { return t.Pod.Name })).To(And(HaveLen(3*8), HaveLen(len(urgent))))
})
