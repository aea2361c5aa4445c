package commitment_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

const (
	day        = 24 * time.Hour
	node, zone = "m6i.2xlarge", "us-east-1a"
	// outside takes a dollar of the plan.
	outside = "m6i.8xlarge"
)

var (
	discover = v1alpha1.Commitments{Discover: true}
	explore  = v1alpha1.Commitments{Discover: true, CostExplorer: true}
	plan     = fakeaws.Commitment{HourlyCost: 10, Discount: 0.2, Rates: map[string]float64{node: 0.28, outside: 1}}
	reserved = fakeaws.Commitment{InstanceType: node, Count: 10, HourlyCost: 2.4}
)

func paidRequests(a *account) int {
	calls := a.Calls()
	return calls["GetReservationUtilization"] + calls["GetSavingsPlansUtilizationDetails"] + calls["GetSavingsPlansCoverage"] + calls["GetReservationCoverage"]
}

var _ = Describe("Discovery", func() {
	It("finds none in an empty account, and pays for nothing", func() {
		a := newAccount()
		Expect(a.cluster(explore).refresh()).To(BeEmpty())
		Expect(paidRequests(a)).To(BeZero())
	})

	It("reads every page, asks again only after an hour, and drops what has expired", func() {
		a := newAccount()
		for i := range 25 {
			a.commit(fakeaws.Commitment{Family: lo.Ternary(i == 0, "", "m6i"), HourlyCost: 1, Discount: 0.3, End: a.clock.Now().Add(time.Duration(1+i) * time.Hour)})
		}
		c := a.cluster(discover)
		found := lo.Must(c.refresh())
		Expect(found).To(HaveLen(25))
		Expect(found[0].Rates).To(HaveLen(len(prices().OnDemand)))
		before := a.Calls()
		a.clock.Step(59 * time.Minute)
		Expect(c.refresh()).To(HaveLen(25))
		Expect(a.Calls()).To(Equal(before))
		a.clock.Step(time.Minute)
		Expect(c.refresh()).To(HaveLen(24))
		Expect(a.Calls()).To(HaveKeyWithValue("DescribeSavingsPlanRates", before["DescribeSavingsPlanRates"]))
		Expect(paidRequests(a)).To(BeZero())
	})

	It("reads the payer's commitments through its role, and matches their zones by ID", func() {
		a := newAccount()
		own, payers := a.commit(plan), a.commit(fakeaws.Commitment{InstanceType: node, Count: 2, Zone: zone, HourlyCost: 0.5, InPayer: true})
		c := a.cluster(discover)
		Expect(c.refresh()).To(ConsistOf(HaveField("ID", own)))
		c.spec.PayerRoleARN = "arn:aws:iam::210987654321:role/billing"
		Expect(c.refresh()).To(ConsistOf(HaveField("ID", own), And(HaveField("ID", payers), HaveField("Zone", zone), HaveField("HourlyFee", BeNumerically("~", 0.5, 1e-6)))))
	})

	DescribeTable("is stale while a request fails, and recovers",
		func(action, code string, failures int, want string) {
			a := newAccount()
			a.commit(plan)
			a.commit(reserved)
			c := a.cluster(explore)
			a.FailNext(action, code, failures)
			Expect(c.refresh()).Error().To(MatchError(want + " failed with " + code))
			Expect(c.refresh()).Error().To(HaveOccurred())
			Expect(a.Calls()).To(HaveKeyWithValue(action, failures))
			a.clock.Step(time.Hour)
			Expect(c.refresh()).To(HaveLen(2))
		},
		Entry("EC2 denies", "DescribeReservedInstances", "UnauthorizedOperation", 1, "ec2:DescribeReservedInstances"),
		Entry("EC2 throttles past the SDK's retries", "DescribeReservedInstances", "RequestLimitExceeded", 3, "ec2:DescribeReservedInstances"),
		Entry("Savings Plans denies", "DescribeSavingsPlans", "AccessDeniedException", 1, "savingsplans:DescribeSavingsPlans"),
		Entry("Savings Plans throttles", "DescribeSavingsPlanRates", "ThrottlingException", 3, "savingsplans:DescribeSavingsPlanRates"),
		Entry("Cost Explorer denies", "GetReservationUtilization", "AccessDeniedException", 1, "ce:GetReservationUtilization"),
		Entry("Cost Explorer throttles, which is not retried at once", "GetSavingsPlansUtilizationDetails", "LimitExceededException", 1, "ce:GetSavingsPlansUtilizationDetails"),
	)
})

var _ = Describe("Use elsewhere", func() {
	// live has each cluster run as many nodes as it thinks are paid for, and returns their numbers at the end of each day.
	live := func(days int, clusters []*cluster, ids map[*cluster][]string) (counts [][]int) {
		for step := range 2 * days {
			for _, c := range clusters {
				rooms := cost.NewLedger(lo.Must(c.refresh())).Settle(nil).Rooms(usageOf(node, zone, 1))
				want := int(lo.FirstOrEmpty(rooms).Instances + 1e-6)
				for len(ids[c]) < want {
					ids[c] = append(ids[c], c.launch(fakeaws.Offering{InstanceType: node, Zone: zone, CapacityType: fakeaws.OnDemand}))
				}
				for ; len(ids[c]) > want; ids[c] = ids[c][1:] {
					Expect(c.Terminate(ids[c][0])).To(Succeed())
				}
				c.usage = []cost.Usage{usageOf(node, zone, float64(want))}
			}
			if clusters[0].clock.Step(day / 2); step%2 == 1 {
				counts = append(counts, lo.Map(clusters, func(c *cluster, _ int) int { return len(ids[c]) }))
			}
		}
		return counts
	}
	established := func(c fakeaws.Commitment, instanceType string, elsewhere float64) *account {
		a := newAccount()
		a.commit(c)
		a.RunElsewhere(instanceType, elsewhere)
		a.clock.Step(3 * day)
		return a
	}

	It("does not take the cluster's own use for someone else's, across a restart, and follows the others' up and down", func() {
		a := established(plan, outside, 6)
		c, ids := []*cluster{a.cluster(explore)}, map[*cluster][]string{}
		Expect(live(3, c, ids)).To(HaveEach(Equal([]int{14})))
		c[0].restart()
		Expect(live(3, c, ids)).To(HaveEach(Equal([]int{14})))
		Expect(paidRequests(a)).To(Equal(6))

		a.RunElsewhere(outside, 8)
		Expect(live(6, c, ids)[2:]).To(HaveEach(Equal([]int{7})))
		a.RunElsewhere(outside, 6)
		Expect(lo.Flatten(live(10, c, ids))).To(Equal([]int{7, 7, 10, 10, 12, 12, 13, 13, 13, 13}))
	})

	It("leaves the others their Reserved Instances", func() {
		a := established(reserved, node, 6)
		Expect(live(6, []*cluster{a.cluster(explore)}, map[*cluster][]string{})).To(HaveEach(Equal([]int{4})))
	})

	DescribeTable("lets two clusters come to rest that share", func(shared fakeaws.Commitment, instanceType string, elsewhere float64, each int) {
		a := established(shared, instanceType, elsewhere)
		Expect(live(14, []*cluster{a.cluster(explore), a.cluster(explore)}, map[*cluster][]string{})[4:]).To(HaveEach(Equal([]int{each, each})))
	},
		Entry("a Compute plan", plan, outside, 6.0, 7),
		Entry("an EC2 Instance plan", fakeaws.Commitment{Family: "m6i", HourlyCost: 2.8, Discount: 0.2, Rates: plan.Rates}, "c6i.large", 6.0, 5),
		Entry("regional Reserved Instances", reserved, node, 0.0, 5),
		Entry("zonal ones", fakeaws.Commitment{InstanceType: node, Zone: zone, Count: 10, HourlyCost: 2.4}, node, 3.0, 5),
	)

	It("does without the coverage of Reserved Instances once the budget is spent", func() {
		a := established(reserved, node, 12)
		c := a.cluster(explore)
		c.spec.MaxPaidRequestsPerDay = new(int32(1))
		Expect(c.refresh()).To(ConsistOf(HaveField("Elsewhere", BeNumerically("~", 1, 1e-6))))
		Expect(paidRequests(a)).To(Equal(1))
	})

	It("buys nothing for a second plan until a report lists it", func() {
		a := established(plan, outside, 6)
		c, ids := []*cluster{a.cluster(explore)}, map[*cluster][]string{}
		live(3, c, ids)
		a.commit(plan)
		Expect(lo.Flatten(live(3, c, ids))).To(HaveExactElements(14, 14, BeNumerically(">", 14)))
	})

	It("closes a scope after four days without data, and opens it again", func() {
		a := established(plan, outside, 6)
		c := []*cluster{a.cluster(explore)}
		ids := map[*cluster][]string{}
		live(1, c, ids)
		a.FailNext("GetSavingsPlansUtilizationDetails", "DataUnavailableException", 4)
		Expect(lo.Flatten(live(5, c, ids))).To(Equal([]int{14, 14, 14, 0, 14}))
	})

	It("does not count what a declared commitment covers as its use of a discovered one", func() {
		c := established(plan, outside, 6).cluster(explore)
		c.usage, c.declared = []cost.Usage{usageOf(node, zone, 10)}, []cost.Commitment{{ID: "own", Kind: cost.RegionalReserved, InstanceType: node, Count: 10}}
		Expect(c.refresh()).To(ConsistOf(HaveField("Elsewhere", BeNumerically("~", 0.6, 1e-6))))
	})

	It("recognises Reserved Instances that are listed without their ID", func() {
		nameless := reserved
		nameless.NoLease = true
		Expect(established(nameless, node, 6).cluster(explore).refresh()).To(ConsistOf(And(HaveField("Closed", false), HaveField("Elsewhere", BeNumerically("~", 0.6, 1e-6)))))
	})

	It("buys nothing for a commitment that Cost Explorer does not know yet", func() {
		a := newAccount()
		a.commit(plan)
		Expect(lo.Flatten(live(3, []*cluster{a.cluster(explore)}, map[*cluster][]string{}))).To(Equal([]int{0, 0, 35}))
	})

	It("counts each page against the daily budget, which a restart does not refill", func() {
		a := newAccount()
		for range 45 {
			a.commit(reserved)
		}
		a.clock.Step(3 * day)
		c := a.cluster(explore)
		c.spec.MaxPaidRequestsPerDay = new(int32(2))
		for range 2 {
			Expect(c.refresh()).Error().To(MatchError(ContainSubstring("maxPaidRequestsPerDay")))
			c.restart()
		}
		Expect(paidRequests(a)).To(Equal(2))
		c.spec.MaxPaidRequestsPerDay = nil
		Expect(c.refresh()).To(And(HaveLen(45), HaveEach(HaveField("Closed", false))))
		Expect(paidRequests(a)).To(Equal(5))
	})
})
