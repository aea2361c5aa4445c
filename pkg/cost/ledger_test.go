package cost_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

var _ = Describe("The ledger", func() {
	type (
		holdings = []cost.Commitment
		usage    = []cost.Usage
	)
	const m, c, spotM = "m5.xlarge", "c5.xlarge", 0.07
	prices := map[string]float64{"m5.large": 0.10, m: 0.20, "m5.2xlarge": 0.40, c: 0.18}
	run := func(hours float64, instanceType string) cost.Usage {
		return cost.Usage{InstanceType: instanceType, Zone: "a", Price: lo.ValueOr(prices, instanceType, 1), Hours: hours}
	}
	in := func(account, zone string, u cost.Usage) cost.Usage {
		u.Account, u.Zone = account, zone
		return u
	}
	reserved := func(instanceType, zone, owner string, fee float64) cost.Commitment {
		return cost.Commitment{Kind: lo.Ternary(zone == "", cost.RegionalReserved, cost.ZonalReserved), InstanceType: instanceType, Zone: zone, Owner: owner, Count: 1, HourlyFee: fee}
	}
	compute := func(dollars float64, owner string) cost.Commitment {
		return cost.Commitment{Kind: cost.ComputePlan, HourlyFee: dollars, Owner: owner, Rates: map[string]float64{m: 0.15, c: 0.12}}
	}
	oneM := reserved(m, "", "", 0.12)
	mixed := holdings{compute(0.45, ""), {Kind: cost.InstancePlan, Family: "m5", HourlyFee: 0.26, Rates: map[string]float64{m: 0.13}}, oneM}
	about := func(v float64) types.GomegaMatcher { return BeNumerically("~", v, 1e-9) }

	DescribeTable("gives the bill of a worked example",
		func(h holdings, u usage, spot, want float64) {
			Expect(cost.NewLedger(h).Settle(u).Bill() + spot).To(about(want))
		},
		Entry("1: the smallest size first", holdings{reserved("m5.2xlarge", "", "", 0.24)}, usage{run(1, "m5.2xlarge"), run(1, "m5.large")}, 0.0, 0.34),
		Entry("2: another account's zonal before one's own regional", holdings{reserved(m, "", "X", 0.12), reserved(m, "a", "Z", 0.12)},
			usage{in("X", "a", run(1, m)), in("Y", "b", run(1, m))}, 0.0, 0.24),
		Entry("3a: four at once for a quarter of an hour", holdings{oneM}, usage{run(4*0.25, m)}, 0.0, 0.12),
		Entry("3b: nothing rolls over from the hour before, which cost 0.12", holdings{oneM}, usage{run(4*0.5, m)}, 0.12, 0.44),
		Entry("4a: the highest discount first", holdings{compute(0.54, "")}, usage{run(4, m), run(2, c)}, 0.0, 0.94),
		Entry("4b: a new instance displaces another", holdings{compute(0.54, "")}, usage{run(4, m), run(3, c)}, 0.0, 1.10),
		Entry("5a: every kind in turn", mixed, usage{run(4, m), run(1, c)}, 2*spotM, 0.97),
		Entry("5b: leaving spot saves", mixed, usage{run(5, m), run(1, c)}, spotM, 0.90),
		Entry("5c: one step too far", mixed, usage{run(6, m), run(1, c)}, 0.0, 0.99),
		Entry("6: the owner first", holdings{compute(0.30, "X")}, usage{in("X", "a", run(2, m)), in("Y", "a", run(2, c))}, 0.0, 0.66),
	)

	It("gives the marginal price of one more instance", func() {
		Expect(cost.NewLedger(holdings{compute(0.54, "")}).Settle(usage{run(4, m), run(2, c)}).Marginal(run(1, c))).To(about(0.16))
		Expect(cost.NewLedger(mixed).Settle(usage{run(4, m), run(1, c)}).Marginal(run(1, m))).To(about(0))
		Expect(cost.NewLedger(mixed).Settle(usage{run(5, m), run(1, c)}).Marginal(run(1, m))).To(about(0.16))
	})

	DescribeTable("covers another size with a regional Reserved Instance",
		func(bought, running, platform string, want float64) {
			ri, u := reserved(bought, "", "", 0), run(1, running)
			ri.Platform, u.Platform = platform, platform
			Expect(cost.NewLedger(holdings{ri}).Settle(usage{u}).Share(u)).To(about(want))
		},
		Entry("in part", "m5.large", "m5.12xlarge", "", 1.0/24),
		Entry("on metal", "i3.8xlarge", "i3.metal", "", 0.5),
		Entry("on metal with a size", "m7i.12xlarge", "m7i.metal-24xl", "", 0.5),
		Entry("not in a sister family", "m5.2xlarge", "m5d.xlarge", "", 0.0),
		Entry("not in an excluded family", "g5.2xlarge", "g5.xlarge", "", 0.0),
		Entry("not on Windows", "m5.2xlarge", m, cost.PlatformOf("windows", ""), 0.0),
		Entry("not with dedicated tenancy", "m5.2xlarge", m, cost.PlatformOf("linux", "dedicated"), 0.0),
	)

	It("covers a capacity reservation's empty slots last, and never with a zonal Reserved Instance", func() {
		empty := run(1, "m5.large")
		empty.Empty = true
		s := cost.NewLedger(holdings{oneM, reserved("m5.large", "a", "", 0)}).Settle(usage{empty, run(0.75, m)})
		Expect([]float64{s.Share(run(1, m)), s.Share(empty)}).To(Equal([]float64{1, 0.5}))
	})

	It("leaves alone what is used elsewhere, beyond the share, or out of its term", func() {
		now, plan := time.Now(), compute(1.5, "")
		plan.Elsewhere = 0.6
		idle := func(share float64) []cost.Room {
			return cost.NewLedger(cost.InForce(holdings{plan}, now, share)).Settle(usage{run(1, m)}).Rooms(run(1, m))
		}
		Expect(idle(1)).To(ConsistOf(HaveField("Instances", about(3))))
		Expect(idle(0.2)).To(ConsistOf(HaveField("Instances", about(1))))
		plan.Start = now.Add(time.Second)
		Expect(idle(1)).To(BeEmpty())
	})
})
