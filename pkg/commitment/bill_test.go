package commitment_test

import (
	"math"
	"math/rand/v2"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

var _ = It("agrees with the fake's bill to the cent, on random accounts that are read over the wire", func() {
	types := []string{"m5.large", "m5.xlarge", "m5.4xlarge", "m5.metal", "m5d.xlarge", "c5.large", "c5.2xlarge", "c5.9xlarge", "g4dn.xlarge", "g4dn.2xlarge"}
	for seed := range uint64(60) {
		a, random := newAccount(), rand.New(rand.NewPCG(seed, 6))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		for range 1 + random.IntN(7) {
			c := fakeaws.Commitment{HourlyCost: 0.05 + 2*random.Float64(), End: a.clock.Now().Add(time.Duration(1+random.IntN(6)) * time.Hour)}
			if random.IntN(3) > 0 {
				c.InstanceType, c.Count, c.Zone = pick(types...), 1+random.IntN(3), pick("", "", "us-east-1a")
			} else {
				c.Family, c.Discount, c.Rates = pick("", "", "m5", "g4dn"), float64(20+random.IntN(30))/100, map[string]float64{}
				for _, name := range types[:random.IntN(len(types))] {
					c.Rates[name] = math.Round(1e4*prices().OnDemand[name]*(0.4+0.5*random.Float64())) / 1e4
				}
			}
			a.commit(c)
		}
		var slots []cost.Usage
		if name := pick(types...); seed%3 == 0 {
			lo.Must(a.Reserve(name, "us-east-1a", 2))
			slots = append(slots, usageOf(name, "us-east-1a", 2))
			slots[0].Empty = true
		}
		found := lo.Must(a.cluster(v1alpha1.Commitments{Discover: true}).refresh())

		var total float64
		for range 3 {
			ledger, hour := cost.NewLedger(cost.InForce(found, a.clock.Now(), 1)), slots
			for range 4 {
				for range random.IntN(3) {
					a.launch(fakeaws.Offering{InstanceType: pick(types...), Zone: pick("us-east-1a", "us-east-1b"), CapacityType: pick(fakeaws.OnDemand, fakeaws.OnDemand, fakeaws.Spot)})
				}
				now, spot := slots, 0.0
				for _, i := range a.Instances() {
					if i.CapacityType == fakeaws.Spot {
						spot += prices().Spot[i.InstanceType][i.Zone]
					} else {
						now, hour = append(now, usageOf(i.InstanceType, i.Zone, 1)), append(hour, usageOf(i.InstanceType, i.Zone, 0.25))
					}
				}
				Expect(ledger.Settle(now).Bill()+spot).To(BeNumerically("~", a.Bill().HourlyCost, 0.001), "the rate with seed %d", seed)
				a.clock.Step(15 * time.Minute)
				if total += spot / 4; len(a.Instances()) > 0 && random.IntN(2) == 0 {
					Expect(a.Terminate(a.Instances()[0].ID)).To(Succeed())
				}
			}
			total += ledger.Settle(hour).Bill()
			Expect(total).To(BeNumerically("~", a.Bill().TotalCost, 0.001), "the total with seed %d", seed)
		}
	}
})
