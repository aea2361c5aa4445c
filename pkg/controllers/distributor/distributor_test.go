package distributor

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

func TestDistributor(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Distributor")
}

var _ = It("renews the certificate ahead of its end, and goes on trusting the last", func() {
	first, changed, err := renewed(map[string][]byte{corev1.TLSCertKey: []byte("rubbish")}, "a.svc", time.Now())
	Expect(err).NotTo(HaveOccurred())
	Expect(changed).To(BeTrue())
	_, changed, _ = renewed(first, "a.svc", time.Now().AddDate(0, 8, 0))
	Expect(changed).To(BeFalse())
	second, changed, _ := renewed(first, "a.svc", time.Now().AddDate(0, 10, 0))
	Expect(changed).To(BeTrue())
	Expect(bundleOf(second)).To(And(ContainSubstring(string(first[corev1.TLSCertKey])), ContainSubstring(string(second[corev1.TLSCertKey]))))
})

var _ = Describe("The ledger", func() {
	var l *ledger
	start, halves := time.Now(), split.Workload{Kind: split.ReplicaSet, Rule: split.Rule{Percent: 50}, Replicas: 2}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: split.ReplicaSet, UID: "web", Controller: new(true)}}}}
	// admit gives the slot, or zero if the request must wait.
	admit := func(id int, insist bool, after time.Duration) int {
		at, _, _ := l.promise(fmt.Sprint(id), pod, halves, insist, start.Add(after))
		return at.Slot
	}
	BeforeEach(func() {
		l = newLedger()
		Expect([]int{admit(1, false, 0), admit(2, false, 0)}).To(Equal([]int{1, 2}))
	})

	It("counts a pod once when it shows up, and has its successor wait until the watch shows it gone", func() {
		shown := split.Place(pod, split.Member{Side: split.OnDemand, Slot: 1}, split.Supply{}, false)
		shown.UID, shown.Annotations[v1alpha1.Admission] = "first", "1"
		l.replace(nil, shown)
		Expect(l.read()).To(ConsistOf(WithTransform(func(e entry) []split.Member { return e.members }, HaveLen(2))))
		Expect(admit(3, false, 0)).To(BeZero())
		l.replace(shown, nil)
		Expect(admit(3, false, 0)).To(Equal(1))
	})

	It("reuses the slot of a pod that a quota refused", func() {
		Expect(admit(3, true, 2*time.Second)).To(Equal(1))
		l.expire(start.Add(time.Minute))
		Expect(l.accounts).To(BeEmpty())
	})
})

var _ = It("patches a spread's policy alone", func() {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Affinity: &corev1.Affinity{}, TopologySpreadConstraints: make([]corev1.TopologySpreadConstraint, 2)}}
	placed := pod.DeepCopy()
	placed.Spec.TopologySpreadConstraints[1].NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
	Expect(patchFor(pod, placed)[3:]).To(ConsistOf(And(
		HaveField("Path", "/spec/topologySpreadConstraints/1/nodeAffinityPolicy"), HaveField("Value", corev1.NodeInclusionPolicyIgnore))))
})
