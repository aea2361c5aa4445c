package window_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/window"
)

func TestWindow(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Window")
}

const layout = "2006-01-02 15:04"

func utc(text string) time.Time { return lo.Must(time.Parse(layout, text)) }

// span is on every day, unless some are given.
func span(zone, start, end string, days ...time.Weekday) window.Span {
	return window.Span{
		Days:  lo.CoalesceSliceOrEmpty(days, []time.Weekday{0, 1, 2, 3, 4, 5, 6}),
		Start: lo.Must(time.ParseDuration(start)), End: lo.Must(time.ParseDuration(end)), Zone: lo.Must(time.LoadLocation(zone)),
	}
}

func during(spans ...window.Span) window.Schedule {
	return window.Schedule{Restricted: true, Spans: spans}
}

var _ = Describe("A schedule", func() {
	const newYork = "America/New_York"
	fridayNight := span("Europe/Berlin", "22h", "2h", time.Friday)

	DescribeTable("finds its next window, in UTC",
		func(s window.Span, at, opens, closes string) {
			from, until, ok := during(s).Next(utc(at))
			Expect(ok).To(BeTrue())
			Expect([]string{from.UTC().Format(layout), until.UTC().Format(layout)}).To(Equal([]string{opens, closes}))
			Expect(during(s).Open(utc(at))).To(Equal(at >= opens))
		},
		Entry("later that day", fridayNight, "2027-01-15 11:00", "2027-01-15 21:00", "2027-01-16 01:00"),
		Entry("in summer time", fridayNight, "2027-07-16 11:00", "2027-07-16 20:00", "2027-07-17 00:00"),
		Entry("at its start", fridayNight, "2027-01-15 21:00", "2027-01-15 21:00", "2027-01-16 01:00"),
		Entry("past midnight", fridayNight, "2027-01-16 00:59", "2027-01-15 21:00", "2027-01-16 01:00"),
		Entry("a week on, at its end", fridayNight, "2027-01-16 01:00", "2027-01-22 21:00", "2027-01-23 01:00"),
		Entry("on a day that UTC has not reached", span("Pacific/Auckland", "0h", "24h", time.Monday), "2027-01-10 12:00", "2027-01-10 11:00", "2027-01-11 11:00"),
		Entry("of a whole day, if it ends as it starts", span("UTC", "6h", "6h", time.Monday), "2027-01-11 00:00", "2027-01-11 06:00", "2027-01-12 06:00"),
		Entry("when the clocks skip all of it", span(newYork, "2h30m", "3h"), "2027-03-14 03:00", "2027-03-14 07:00", "2027-03-14 07:30"),
		Entry("when they skip its start", span(newYork, "2h30m", "5h"), "2027-03-14 03:00", "2027-03-14 07:00", "2027-03-14 09:00"),
		Entry("when they skip its end", span(newYork, "1h", "2h30m"), "2027-03-14 03:00", "2027-03-14 06:00", "2027-03-14 07:00"),
		Entry("when they repeat its start", span(newYork, "1h30m", "2h"), "2027-11-07 03:00", "2027-11-07 06:30", "2027-11-07 07:00"),
		Entry("when they repeat all of it", span(newYork, "1h10m", "1h40m"), "2027-11-07 03:00", "2027-11-07 05:10", "2027-11-07 05:40"),
		Entry("on the next day, after that", span(newYork, "1h10m", "1h40m"), "2027-11-07 05:40", "2027-11-08 06:10", "2027-11-08 06:40"),
		Entry("when they go back in the middle", span(newYork, "22h", "6h"), "2027-11-07 03:00", "2027-11-07 02:00", "2027-11-07 11:00"),
		Entry("at the end of a leap year past the zone's table", span(newYork, "9h", "10h"), "2040-12-31 00:00", "2040-12-31 14:00", "2040-12-31 15:00"),
	)

	It("opens with the earliest of its spans", func() {
		opens, _, _ := during(fridayNight, span("UTC", "9h", "10h", time.Wednesday)).Next(utc("2027-01-11 12:00"))
		Expect(opens).To(BeTemporally("==", utc("2027-01-13 09:00")))
	})

	It("is always open at its zero value, and never if it is restricted to nothing", func() {
		Expect(window.Schedule{}.Open(utc("2027-01-11 12:00"))).To(BeTrue())
		Expect(during().Open(utc("2027-01-11 12:00"))).To(BeFalse())
	})
})
