package moves_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

var everyDay = []time.Weekday{0, 1, 2, 3, 4, 5, 6}

func schedule(zone string, days []time.Weekday, start, end time.Duration) window.Schedule {
	return window.Schedule{Restricted: true, Spans: []window.Span{{Days: days, Start: start, End: end, Zone: lo.Must(time.LoadLocation(zone))}}}
}

func utc(text string) time.Time { return lo.Must(time.Parse("2006-01-02 15:04", text)) }

// full is nodes that each hold one pod which fills them.
func full(start time.Time, count int) (cluster, []*simulation.Node) {
	c := clusterAt(start, only("m6i.2xlarge"))
	return c, c.nodes(count, "m6i.2xlarge", 1, c.deployment("app", "7/16Gi"))
}

func (c cluster) mostDraining(d time.Duration) (most int) {
	c.watch(d, func() { most = max(most, c.Draining()) })
	return most
}

var _ = Describe("Replacement windows", func() {
	DescribeTable("WINDOW-1 keep local time all year",
		func(drifts, opens string) {
			c, nodes := full(utc(drifts), 1)
			c.Settings.DriftWindow = schedule("Europe/Berlin", everyDay[1:6], 22*time.Hour, 2*time.Hour)
			c.Drift(nodes[0])
			c.until(4*24*time.Hour, nodes[0].Gone)
			Expect(c.Moves[0].Started.Sub(utc(opens))).To(And(BeNumerically(">=", 0), BeNumerically("<=", 5*time.Minute)))
		},
		Entry("at noon on a Friday in winter", "2027-01-15 11:00", "2027-01-15 21:00"),
		Entry("at noon on a Friday in summer", "2027-07-16 10:00", "2027-07-16 20:00"),
		Entry("at 01:00 on Saturday", "2027-01-16 00:00", "2027-01-16 00:00"),
		Entry("at 03:00 on Saturday", "2027-01-16 02:00", "2027-01-18 21:00"),
	)

	DescribeTable("WINDOW-2 open once on the day that the clocks change",
		func(start time.Duration, from, opens string) {
			c, _ := full(utc(from), 1)
			c.Settings.DriftWindow = schedule("America/New_York", everyDay, start, start+30*time.Minute)
			c.Every(10*time.Minute, func() { c.Drift(c.Nodes()[0]) })
			c.run(12 * time.Hour)
			Expect(c.Moves).To(HaveEach(HaveField("Started", And(BeTemporally(">=", utc(opens)), BeTemporally("<", utc(opens).Add(30*time.Minute))))))
		},
		Entry("when the start does not exist", 150*time.Minute, "2027-03-14 03:00", "2027-03-14 07:00"),
		Entry("when the start comes twice", 90*time.Minute, "2027-11-07 03:00", "2027-11-07 06:30"),
	)

	It("WINDOW-3 hold old nodes for the window and the budget", func() {
		c, nodes := full(monday, 10)
		c.budget(2)
		c.Settings.MaxAge, c.Settings.AgeWindow = 2*time.Hour, schedule("UTC", everyDay, time.Hour, 5*time.Hour)
		c.run(13*time.Hour - time.Second)
		c.expectUntouched()
		Expect(c.stay(nodes[0])).To(Equal(fleet.Window))
		Expect(c.mostDraining(4 * time.Hour)).To(Equal(2))
		Expect(allGone(nodes)).To(BeTrue())
	})

	It("WINDOW-4 let a drain finish when they close, start no other, and do not stop launches", func() {
		c := clusterAt(monday, only("m6i.2xlarge"))
		w := c.deployment("app", "1/2Gi")
		c.protect(w, maxUnavailable(1))
		nodes := c.nodes(5, "m6i.2xlarge", 7, w)
		c.budget(1)
		c.Settings.DriftWindow = schedule("UTC", everyDay, 11*time.Hour, 12*time.Hour+90*time.Second)
		lo.ForEach(nodes, func(n *simulation.Node, _ int) { c.Drift(n) })
		c.run(90 * time.Second)
		Expect(len(c.Evictions)).To(And(BeNumerically(">", 0), BeNumerically("<", 7)), "a node is half drained as the window closes")
		c.Scale(c.deployment("late", "7/16Gi"), 1)
		c.run(time.Hour)
		Expect(lo.CountBy(nodes, (*simulation.Node).Gone)).To(Equal(1))
		Expect(c.Evictions).To(HaveLen(7))
		c.expectRest()
	})

	It("WINDOW-4 are closed when their time zone is misspelt", func() {
		c := oversized()
		var err error
		c.Settings, err = fleet.SettingsOf(v1alpha1.ConfigSpec{ReplacementSchedule: v1alpha1.ReplacementSchedule{
			WindowType: v1alpha1.Custom, Windows: []v1alpha1.Window{{Days: []string{"MON"}, TimeZone: "Europe/Berln"}},
		}})
		Expect(err).To(MatchError(ContainSubstring("Europe/Berln")))
		c.run(time.Hour)
		c.expectUntouched()
	})

	It("never keep an empty node", func() {
		c := oversized()
		c.Settings.ConsolidationWindow = window.Schedule{Restricted: true}
		empty := c.given(simulation.Given{InstanceType: "m6i.large"})
		c.run(5 * time.Minute)
		Expect(empty.Gone()).To(BeTrue())
		Expect(c.Evictions).To(BeEmpty())
	})
})

var _ = Describe("Nodes that were born together", func() {
	born := func(count int) (cluster, []*simulation.Node) {
		c := newCluster(only("m6i.2xlarge"))
		c.pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("48h")
		c.budget(2)
		return c, c.nodes(count, "m6i.2xlarge", 1, c.deployment("app", "7/16Gi"))
	}

	It("are replaced in turn before expireAfter, and not much before", func() {
		c, nodes := born(20)
		c.run(44 * time.Hour)
		c.expectUntouched()
		Expect(c.mostDraining(4 * time.Hour)).To(Equal(2))
		Expect(allGone(nodes)).To(BeTrue())
		Expect(c.Expired).To(BeZero())
		c.expectCost(20 * 0.384)
	})

	It("are replaced in the last window before expireAfter", func() {
		c, nodes := born(10)
		c.Settings.AgeWindow = schedule("UTC", everyDay, time.Hour, 5*time.Hour)
		c.run(36 * time.Hour)
		c.expectUntouched()
		c.run(12 * time.Hour)
		Expect(allGone(nodes)).To(BeTrue())
		Expect(c.Expired).To(BeZero())
	})

	It("are replaced in the last window that is long enough, though another opens just before they expire", func() {
		c, nodes := born(10)
		c.Settings.AgeWindow = schedule("UTC", everyDay, 11*time.Hour+58*time.Minute, 16*time.Hour)
		c.run(48 * time.Hour)
		Expect(allGone(nodes)).To(BeTrue())
		Expect(c.Expired).To(BeZero())
	})

	It("still expire when no window opens, and their pods run again", func() {
		c, _ := born(4)
		c.Settings.AgeWindow = window.Schedule{Restricted: true}
		c.run(49 * time.Hour)
		Expect(c.Expired).To(Equal(4))
		c.expectCost(4 * 0.384)
	})
})
