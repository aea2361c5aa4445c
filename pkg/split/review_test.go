package split_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

// world is one workload, its controller and the distributor, on virtual time. A pod's node is named for its side.
type world struct {
	split.Workload
	supply  split.Supply
	options []shape.Option
	pods    []*corev1.Pod
	now     time.Time
	// bypass, if set, is the side that pods land on while the webhook is down.
	bypass     split.Side
	soldOut    bool
	shortAt    time.Time
	protected  func(*corev1.Pod) bool
	serial     int
	evictions  int
	mostAtOnce int
	last       split.Repair
}

func newWorld(kind string, rule split.Rule) *world {
	return &world{
		Workload: split.Workload{Kind: kind, Rule: rule}, supply: both, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		protected: func(*corev1.Pod) bool { return false },
	}
}

func (w *world) look() *split.Workload {
	w.Members = lo.Map(w.pods, func(pod *corev1.Pod, _ int) split.Member { return split.MemberOf(pod, split.Side(pod.Spec.NodeName)) })
	return &w.Workload
}

func (w *world) count(side split.Side) int {
	return lo.CountBy(w.pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == string(side) })
}

func (w *world) scale(n int) {
	w.Replicas, w.Total = n, n
	slices.SortStableFunc(w.pods, func(a, b *corev1.Pod) int {
		rank := func(pod *corev1.Pod) int {
			if w.Kind == split.StatefulSet {
				return lo.Must(strconv.Atoi(pod.Name[len("web-"):]))
			}
			cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost])
			return -cost
		}
		return rank(a) - rank(b)
	})
	for w.pods = w.pods[:min(n, len(w.pods))]; len(w.pods) < n; {
		w.create()
	}
}

func (w *world) create() {
	pod := podOf(w.Kind, w.options...)
	if w.Kind == split.StatefulSet {
		w.serial = 0
	}
	for ; slices.ContainsFunc(w.pods, func(p *corev1.Pod) bool { return p.Name == fmt.Sprint("web-", w.serial) }); w.serial++ {
	}
	pod.Name, pod.CreationTimestamp, pod.Spec.NodeName = fmt.Sprint("web-", w.serial), metav1.NewTime(w.now), string(w.bypass)
	if w.bypass == "" {
		at := w.look().Next(pod)
		pod = split.Place(pod, at, w.supply, at.Side == split.Spot && w.now.Sub(w.shortAt) < split.ShortFor)
		pod.Spec.NodeName = string(at.Side)
		if at.Side == split.Spot && w.soldOut {
			pod.Spec.NodeName = lo.Ternary(pod.Annotations[v1alpha1.Placement] == split.Pinned, "", string(split.OnDemand))
		}
	}
	pod.Status.Conditions = []corev1.PodCondition{lo.Ternary(pod.Spec.NodeName == "",
		corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)})}
	w.pods = append(w.pods, pod)
}

func (w *world) replace(pods ...*corev1.Pod) {
	w.pods = lo.Reject(w.pods, func(pod *corev1.Pod, _ int) bool {
		return lo.SomeBy(pods, func(gone *corev1.Pod) bool { return gone.Name == pod.Name })
	})
	w.scale(w.Replicas)
}

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(10 * time.Second) {
		if stuck := lo.Filter(w.pods, func(pod *corev1.Pod, _ int) bool { return split.Stuck(pod, nil, w.now) }); len(stuck) > 0 {
			w.shortAt = w.now
			w.replace(stuck...)
		}
		w.last = split.Review(w.look(), w.supply, w.protected, w.now)
		for _, e := range w.last.Renumber {
			e.Before.Annotations = e.After.Annotations
		}
		w.Tries = w.Tried(w.last, len(w.last.Evict) > 0, w.now)
		w.evictions, w.mostAtOnce = w.evictions+len(w.last.Evict), max(w.mostAtOnce, len(w.last.Evict))
		w.replace(w.last.Evict...)
	}
}

var seventyThirty = split.Rule{Percent: 30, Min: 2}

var _ = Describe("A workload over time", func() {
	DescribeTable("stays exact through any scaling and loss of pods, with no eviction", func(kind string) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 40 {
			w := newWorld(kind, split.Rule{Base: random.IntN(3), Percent: random.IntN(101), Min: random.IntN(4)})
			for range 10 {
				w.scale(random.IntN(30))
				w.replace(lo.Filter(w.pods, func(*corev1.Pod, int) bool { return random.IntN(4) == 0 })...)
				Expect(w.count(split.OnDemand)).To(Equal(w.Rule.OnDemand(w.Replicas)), "%+v at %d", w.Rule, w.Replicas)
				w.run(20 * time.Second)
				Expect(w.last).To(BeZero())
			}
		}
	}, Entry(nil, split.ReplicaSet), Entry(nil, split.StatefulSet))

	DescribeTable("DIST-3 converges after a change of rule or an outage, evicting only the surplus, and then shrinks exactly", func(kind string) {
		random := rand.New(rand.NewPCG(3, 4))
		for range 40 {
			w := newWorld(kind, split.Rule{Percent: random.IntN(101)})
			w.scale(2 + random.IntN(20))
			w.bypass = []split.Side{split.Spot, split.OnDemand}[random.IntN(2)]
			w.scale(w.Replicas + random.IntN(20))
			w.bypass, w.Rule = "", split.Rule{Base: random.IntN(3), Percent: random.IntN(101)}
			wrong := w.count(split.OnDemand) - w.Rule.OnDemand(w.Replicas)
			w.run(10 * time.Minute)
			Expect(w.count(split.OnDemand)).To(Equal(w.Rule.OnDemand(w.Replicas)))
			Expect(w.evictions).To(Equal(max(wrong, -wrong)))
			Expect(w.mostAtOnce).To(BeNumerically("<=", max(1, w.Replicas/10)))
			if w.scale(w.Replicas / 2); kind == split.ReplicaSet {
				Expect(w.count(split.OnDemand)).To(Equal(w.Rule.OnDemand(w.Replicas)))
			}
		}
	}, Entry(nil, split.ReplicaSet), Entry(nil, split.StatefulSet))

	It("DIST-4 falls back within a minute, tries spot with one pod now and then, and returns within half an hour", func() {
		w := newWorld(split.ReplicaSet, seventyThirty)
		w.scale(10)
		spot, onDemand := lo.FilterReject(w.pods, func(pod *corev1.Pod, _ int) bool { return pod.Spec.NodeName == "spot" })
		w.soldOut = true
		w.replace(spot...)
		w.run(time.Minute)
		Expect(w.count(split.OnDemand)).To(Equal(10))
		w.run(3 * time.Hour)
		Expect(w.evictions).To(BeNumerically("~", 10, 3))
		Expect(w.mostAtOnce).To(Equal(1))
		w.soldOut = false
		w.run(30 * time.Minute)
		Expect(w.count(split.Spot)).To(Equal(7))
		Expect(w.pods).To(ContainElements(onDemand))
	})

	DescribeTable("rests for hours when evictions change nothing, and then tries again", func(kind string, tries int) {
		w := newWorld(kind, split.Rule{Percent: 50})
		w.soldOut = true
		w.scale(2)
		w.run(6 * time.Hour)
		Expect(w.evictions).To(Equal(tries))
		Expect(w.last.Why).To(ContainSubstring("%d evictions brought no pod to spot", tries))
		w.soldOut = false
		w.run(6 * time.Hour)
		Expect(w.count(split.Spot)).To(Equal(1))
		Expect(w.Tries).To(BeZero())
	}, Entry(nil, split.StatefulSet, 3), Entry(nil, split.ReplicaSet, 18))

	It("does not chase pods whose spread rules out a pin", func() {
		w := newWorld(split.ReplicaSet, split.Rule{Percent: 50})
		w.options, w.soldOut = []shape.Option{zoned(corev1.NodeInclusionPolicyHonor)}, true
		w.scale(4)
		w.run(time.Hour)
		Expect(w.evictions).To(BeZero())
		Expect(w.last.Why).To(ContainSubstring("topology spread"))
	})

	It("puts no pod of a burst on spot at 100% on-demand", func() {
		w := newWorld(split.ReplicaSet, split.Rule{Percent: 100})
		w.scale(200)
		Expect(w.pods).To(HaveEach(And(HaveField("Spec.NodeName", "on-demand"), HaveField("Annotations", HaveKeyWithValue(v1alpha1.Placement, split.Pinned)))))
	})

	It("keeps one replica on-demand under SpotReady, but not the first of several", func() {
		for replicas, onDemand := range map[int]int{1: 1, 2: 0} {
			w := newWorld(split.ReplicaSet, split.Rule{SpotReady: true})
			w.scale(replicas)
			Expect(w.count(split.OnDemand)).To(Equal(onDemand))
		}
	})

	DescribeTable("evicts nothing, and says why", func(why string, replicas int, change func(*world)) {
		w := newWorld(split.ReplicaSet, split.Rule{Percent: 100})
		w.scale(replicas)
		w.Rule.Percent = 0
		change(w)
		w.run(time.Hour)
		Expect(w.evictions).To(BeZero())
		Expect(w.last).To(And(HaveField("Misplaced", replicas), HaveField("Why", ContainSubstring(why))))
	},
		Entry(nil, "no NodePool offers spot", 4, func(w *world) { w.supply = split.Supply{NodePools: []*karpv1.NodePool{poolOf("on-demand")}} }),
		Entry(nil, "only pod", 1, func(*world) {}),
		Entry(nil, "must not be disrupted", 4, func(w *world) { w.protected = func(*corev1.Pod) bool { return true } }),
		Entry(nil, "are Ready", 4, func(w *world) { w.pods[0].Status.Conditions = nil }),
	)

	It("does not chase pods that merely prefer spot", func() {
		w := newWorld(split.ReplicaSet, split.Rule{Percent: 100})
		w.scale(4)
		w.Rule.Percent, w.supply.PreferSpot, w.soldOut = 0, true, true
		w.run(time.Hour)
		Expect(w.evictions).To(Equal(1))
	})

	It("waits longer for spot while a spot node is starting, but not for ever", func() {
		w := newWorld(split.ReplicaSet, split.Rule{})
		w.soldOut = true
		w.scale(1)
		starting := []*karpv1.NodeClaim{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{shape.CapacityType: "spot"}}, Status: karpv1.NodeClaimStatus{ProviderID: "i"}}}
		Expect(split.Stuck(w.pods[0], starting, w.now.Add(4*time.Minute))).To(BeFalse())
		Expect(split.Stuck(w.pods[0], starting, w.now.Add(5*time.Minute))).To(BeTrue())
		w.pods[0].Spec.NodeName = "spot" // still Pending, but placed
		Expect(split.Stuck(w.pods[0], nil, w.now.Add(time.Hour))).To(BeFalse())
	})
})
