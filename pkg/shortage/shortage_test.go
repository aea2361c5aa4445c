package shortage_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
)

func TestShortage(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Shortage")
}

var (
	noon    = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	spot    = shortage.Lane{NodePool: "default", CapacityType: "spot"}
	subnets = map[string][]string{"a": {"subnet-a"}, "b": {"subnet-b"}}
	cpus    = map[string]int64{"m5.large": 2, "m5.xlarge": 4, "c5.xlarge": 4, "g5.xlarge": 4}
	asked   = []cost.Offering{
		{InstanceType: "m5.xlarge", Zone: "a", CapacityType: "spot"}, {InstanceType: "m5.xlarge", Zone: "b", CapacityType: "spot"},
		{InstanceType: "m5.xlarge", Zone: "a", CapacityType: "on-demand"}, {InstanceType: "c5.xlarge", Zone: "a", CapacityType: "spot"},
		{InstanceType: "m5.large", Zone: "a", CapacityType: "spot"}, {InstanceType: "g5.xlarge", Zone: "a", CapacityType: "spot"},
	}
)

func outcome(code, instanceType string) shortage.Outcome {
	return shortage.Outcome{Code: code, InstanceType: instanceType, Zone: "a", Subnet: "subnet-a", CPUs: cpus[instanceType]}
}

func refusal(outcomes ...shortage.Outcome) shortage.Reply {
	return shortage.Reply{Lane: spot, Refusals: outcomes}
}

// blocked has an x for each of the offerings in asked that is blocked.
func blocked(s shortage.State) (marks string) {
	for _, o := range asked {
		marks += map[bool]string{true: "x", false: "-"}[s.Blocker(subnets)(o, cpus[o.InstanceType])]
	}
	return marks
}

var _ = Describe("A Ledger", func() {
	var l *shortage.Ledger
	BeforeEach(func() { l = shortage.NewLedger(1) })

	DescribeTable("blocks exactly the scope of a refusal of m5.xlarge", func(code, want string, lasts time.Duration) {
		l.Record(refusal(outcome(code, "m5.xlarge")), noon)
		Expect(blocked(l.At(noon.Add(lasts - time.Second)))).To(Equal(want))
		Expect(blocked(l.At(noon.Add(lasts * 5 / 4)))).To(Equal("------"))
	},
		Entry(nil, shortage.NoCapacity, "x-----", 3*time.Minute),
		Entry(nil, shortage.Unfulfillable, "x-----", 3*time.Minute),
		Entry(nil, shortage.PriceTooLow, "x-----", 3*time.Minute),
		Entry(nil, shortage.Unsupported, "x-----", 2*time.Hour),
		Entry(nil, shortage.SpotQuota, "xx-x--", 3*time.Minute),
		Entry(nil, shortage.NoAddresses, "x-xxxx", 3*time.Minute),
		Entry(nil, shortage.NoRole, "xx-xxx", 3*time.Minute),
		Entry(nil, shortage.FleetLimit, "xxxxxx", 15*time.Second),
		Entry(nil, shortage.Fault, "------", time.Minute),
	)

	It("keeps a zone that has another subnet", func() {
		l.Record(refusal(outcome(shortage.NoAddresses, "m5.xlarge")), noon)
		Expect(l.At(noon).Blocker(map[string][]string{"a": {"subnet-a", "subnet-c"}})(asked[0], 4)).To(BeFalse())
	})

	It("draws nothing from throttling, or from the filler beside it", func() {
		for range 10 {
			l.Record(refusal(outcome(shortage.Unfulfillable, "c5.xlarge"), outcome(shortage.Throttled, "m5.xlarge")), noon)
		}
		Expect(l.At(noon)).To(And(HaveField("Blocks", BeEmpty()), HaveField("Doubts", BeEmpty())))
	})

	It("waits longer after each failure in a row, with jitter, but not for requests that were on their way", func() {
		now, waits := noon, []time.Duration{}
		for range 4 {
			reply := shortage.Reply{Lane: shortage.Lane{CapacityType: "on-demand"}, Refusals: []shortage.Outcome{outcome(shortage.NoCapacity, "m5.xlarge")}}
			l.Record(reply, now)
			l.Record(reply, now)
			until := l.At(now).Blocks[0].Until
			now, waits = until, append(waits, until.Sub(now))
		}
		for i, minutes := range []time.Duration{3, 6, 8, 8} {
			Expect(waits[i]).To(BeNumerically("~", minutes*66*time.Second, minutes*6*time.Second))
		}
		Expect(waits[2]).NotTo(Equal(waits[3]))
	})

	It("shuns a NodePool's large spot sizes, then all, until a launch works", func() {
		shunned := func(o cost.Offering) bool { return l.At(noon).Shuns("default", o, cpus[o.InstanceType]) }
		l.Record(refusal(outcome(shortage.NoCapacity, "m5.xlarge")), noon)
		Expect(asked).NotTo(ContainElement(Satisfy(shunned)))
		l.Record(refusal(outcome(shortage.NoCapacity, "c5.xlarge")), noon)
		Expect([]bool{shunned(asked[1]), shunned(asked[4])}).To(Equal([]bool{true, false}))
		l.Record(refusal(outcome(shortage.NoCapacity, "m5.large")), noon)
		Expect([]bool{shunned(asked[4]), shunned(asked[2]), shunned(asked[5])}).To(Equal([]bool{true, false, false}))
		Expect(l.At(noon).Shuns("other", asked[1], 4)).To(BeFalse())
		l.Record(shortage.Reply{Lane: spot, Launched: new(outcome("", "m5.large"))}, noon)
		Expect(asked).NotTo(ContainElement(Satisfy(shunned)))
	})

	It("reports a missing role until spot works again", func() {
		l.Record(refusal(outcome(shortage.NoRole, "m5.xlarge")), noon)
		later := noon.Add(10 * time.Minute)
		Expect(l.At(later).Problems).To(HaveLen(1))
		l.Record(shortage.Reply{Lane: spot, Launched: new(outcome("", "m5.large"))}, later)
		Expect(l.At(later).Problems).To(BeEmpty())
	})
})

var _ = DescribeTable("GroupOf", func(instanceType, want string) { Expect(shortage.GroupOf(instanceType)).To(Equal(want)) },
	Entry(nil, "im4gn.large", shortage.Standard), Entry(nil, "inf2.xlarge", "Inf"), Entry(nil, "d3.xlarge", shortage.Standard), Entry(nil, "dl1.24xlarge", "DL"),
	Entry(nil, "gr6.4xlarge", "G and VT"), Entry(nil, "t3.micro", shortage.Standard), Entry(nil, "trn1.2xlarge", "Trn"), Entry(nil, "u-6tb1.112xlarge", "High Memory"),
)
