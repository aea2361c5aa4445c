package fleet

import (
	"context"
	"fmt"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

var launchTypes = sync.OnceValue(func() []*cloudprovider.InstanceType {
	return lo.Must(catalog.BuiltIn().InstanceTypes(context.Background(), nil))
})

var _ = Describe("Launching", func() {
	var s *holdScene
	BeforeEach(func() {
		s = newHoldScene()
		s.Pools = []planner.Pool{{NodePool: shape.NodePool("default", shape.In(shape.Family, "m6i")), InstanceTypes: launchTypes()}}
	})

	It("buys nothing more while its claims have no instances yet", func(ctx context.Context) {
		s.pending("web", 40)
		for i, created := range lo.Must(Launch(ctx, &s.Cluster)).Create {
			s.Claims = append(s.Claims, created.ToNodeClaim())
			s.Claims[i].Name = fmt.Sprint("claim-", i)
		}
		again := lo.Must(Launch(ctx, &s.Cluster))
		Expect(again.Create).To(BeEmpty())
		Expect(lo.SumBy(again.Seats, func(seat Seat) int { return len(seat.Pods) })).To(Equal(40))
	})

	It("reports a mistyped annotation and launches all the same", func(ctx context.Context) {
		s.Pools[0].NodePool.Annotations[v1alpha1.MaxNodeCPU] = "many"
		s.pending("web", 1)
		Expect(Launch(ctx, &s.Cluster)).To(And(HaveField("Create", HaveLen(1)), HaveField("Events", ConsistOf(HaveField("Message", ContainSubstring(v1alpha1.MaxNodeCPU))))))
	})

	DescribeTable("with the only room taken by a terminating pod",
		func(ctx context.Context, goneIn time.Duration, claims int) {
			node := joiningNode("full")
			node.Status.Allocatable["cpu"] = resource.MustParse("1")
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			old := ownedPod("ReplicaSet", "old", 0)
			old.Spec.NodeName, old.DeletionTimestamp = node.Name, new(metav1.NewTime(s.Now.Add(goneIn)))
			s.Nodes, s.Bound = []*corev1.Node{node}, []*corev1.Pod{old}
			s.pending("new", 1)
			Expect(Launch(ctx, &s.Cluster)).To(HaveField("Create", HaveLen(claims)))
		},
		Entry("waits if it will be gone before a node could start", 20*time.Second, 0),
		Entry("buys if it has a long grace period", time.Hour, 1),
		Entry("buys if it is stuck", -5*time.Minute, 1),
	)
})
