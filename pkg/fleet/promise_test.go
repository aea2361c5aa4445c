package fleet

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

var _ = Describe("A promise", func() {
	var s *holdScene
	BeforeEach(func() { s = newHoldScene() })
	promised := func(claim string) []*corev1.Pod { return newView(&s.Cluster).byClaim[claim].promised }
	unpromised := func() []*corev1.Pod { return newView(&s.Cluster).unpromised }

	It("counts pods by class, without those of DaemonSets", func() {
		web, db := s.pending("web", 2), s.pending("db", 1)
		Expect(parsePromise(promiseOf([]*corev1.Pod{web[0], db[0], web[1], ownedPod("DaemonSet", "logs", 0)}))).
			To(Equal(map[string]int{planner.ClassOf(web[0]): 2, planner.ClassOf(db[0]): 1}))
	})

	It("ignores the entries that it cannot read", func() {
		Expect(parsePromise("a=1,,b,c=many")).To(Equal(map[string]int{"a": 1}))
	})

	It("sets aside as many pods as it counts, and only of its classes", func() {
		web, db := s.pending("web", 3), s.pending("db", 1)
		s.promise("a", web[:2]...)
		Expect(promised("a")).To(ConsistOf(web[0], web[1]))
		Expect(unpromised()).To(ConsistOf(web[2], db[0]))
	})

	It("passes to a pod's successor", func() {
		s.promise("a", ownedPod("ReplicaSet", "web", 99))
		successor := s.pending("web", 1)
		Expect(promised("a")).To(Equal(successor))
	})

	It("stays with the pod that already tolerates its node", func() {
		web := s.pending("web", 2)
		s.promise("a", web[0])
		s.promise("b", web[1])
		web[0].Spec.Tolerations = []corev1.Toleration{Toleration{Claim: "b"}.For()}
		Expect(promised("b")).To(ConsistOf(web[0]))
		Expect(promised("a")).To(ConsistOf(web[1]))
	})

	It("is used up by the pods that are bound to its node", func() {
		web := s.pending("web", 2)
		s.bind(web[0], s.register(s.promise("a", web[0])))
		Expect(unpromised()).To(ConsistOf(web[1]))
	})

	It("ends when its claim is deleted", func() {
		web := s.pending("web", 1)
		s.promise("a", web...).DeletionTimestamp = new(metav1.NewTime(s.Now))
		Expect(unpromised()).To(Equal(web))
	})
})
