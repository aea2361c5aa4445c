package history_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	bolt "go.etcd.io/bbolt"

	"github.com/cluster-orch/cluster-orch/pkg/history"
)

const (
	day       = 24 * time.Hour
	writerEnv = "HISTORY_TEST_WRITER"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// TestMain is also the program that is killed in mid-write. It prints the number of each sample that it has appended.
func TestMain(m *testing.M) {
	if path := os.Getenv(writerEnv); path != "" {
		store := lo.Must(history.Open(path, 90*day))
		for last, _ := store.Last(); ; last, _ = store.Last() {
			n := int(lo.CoalesceOrEmpty(last, start).Sub(start) / (20 * time.Minute))
			lo.Must0(store.Append(sample(start.Add(time.Duration(n)*20*time.Minute), 20*time.Minute, 1, 500)))
			fmt.Println(n + 1)
		}
	}
	os.Exit(m.Run())
}

func TestHistory(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "History")
}

func sample(from time.Time, length time.Duration, dollars float64, workloads int) *history.Period {
	p := history.NewPeriod(history.Span{From: from, To: from.Add(length)}, history.ByWorkload)
	p.Totals = history.Totals{Recorded: length.Hours(), Spend: dollars}
	for w := range workloads {
		p.Lines[history.ByWorkload].Add("w"+strconv.Itoa(w), history.Line{Cost: dollars / float64(workloads)})
	}
	return p
}

func near(want float64) OmegaMatcher { return BeNumerically("~", want, 1e-6) }

var _ = Describe("A Store", func() {
	var path string
	var store *history.Store
	open := func(retention time.Duration) {
		GinkgoHelper()
		var err error
		store, err = history.Open(path, retention)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(store.Close)
	}
	query := func(from, to time.Duration, unsaved ...*history.Period) history.Answer {
		GinkgoHelper()
		a, err := store.Query(history.Span{From: start.Add(from), To: start.Add(to)}, unsaved, history.ByWorkload)
		Expect(err).NotTo(HaveOccurred())
		Expect(lo.SumBy(a.Lines[history.ByWorkload].Rows(), func(r history.Row) float64 { return r.Cost })).To(near(a.Spend))
		Expect(lo.SumBy(a.Series, func(p history.Point) float64 { return p.Spend })).To(near(a.Spend))
		return a
	}
	BeforeEach(func() { path = filepath.Join(GinkgoT().TempDir(), "history.db") })

	It("answers any span as the samples themselves would, through roll-ups and gaps", func() {
		open(30 * day)
		random := rand.New(rand.NewPCG(1, 1))
		var all []*history.Period
		for at := start; at.Before(start.Add(12 * day)); at = at.Add(30 * time.Minute) {
			if random.IntN(2) > 0 {
				all = append(all, sample(at, 30*time.Minute, random.Float64(), 1+random.IntN(3)))
				Expect(store.Append(lo.LastOrEmpty(all))).To(Succeed())
			}
		}
		for range 300 {
			from := time.Duration(random.Int64N(int64(12 * day)))
			to := from + 1 + time.Duration(random.Int64N(int64(13*day-from))>>random.IntN(6))
			a := query(from, to)
			Expect(a.From).To(BeTemporally("<=", start.Add(from)))
			Expect(a.To).To(BeTemporally(">=", start.Add(to)))
			Expect(a.Spend).To(near(lo.SumBy(all, func(p *history.Period) float64 {
				return lo.Ternary(!p.From.Before(a.From) && p.From.Before(a.To), p.Spend, 0)
			})))
		}
	})

	It("shows a gap as a gap, and counts an unsaved sample once", func() {
		open(day)
		saved, unsaved := sample(start.Add(10*time.Minute), time.Minute, 2, 1), sample(start.Add(11*time.Minute), time.Minute, 4, 1)
		Expect(store.Append(sample(start, time.Minute, 1, 1))).To(Succeed())
		Expect(store.Append(saved)).To(Succeed())
		a := query(0, time.Hour, saved, unsaved)
		Expect(a.Totals).To(And(HaveField("Spend", near(7)), HaveField("Recorded", near(3.0/60))))
		Expect(a.Gaps).To(ConsistOf(history.Span{From: start.Add(time.Minute), To: start.Add(10 * time.Minute)}))
		Expect(a.Series[5].Recorded).To(BeZero())
		Expect(store.Append(saved)).To(MatchError(ContainSubstring("overlaps")))
	})

	It("adds up the cheapest of very many workloads", func() {
		store := lo.Must(history.Open(filepath.Join(GinkgoT().TempDir(), "many.db"), 48*time.Hour))
		defer store.Close()
		start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		p := history.NewPeriod(history.Span{From: start, To: start.Add(time.Hour)}, history.ByWorkload)
		for i := range 10_050 {
			p.Lines[history.ByWorkload].Add(fmt.Sprint("ci/Job/", i), history.Line{Cost: lo.Ternary(i < 50, 1.0, 2)})
		}
		Expect(store.Append(p)).To(Succeed())
		Expect(lo.Must(store.Query(p.Span, nil, history.ByWorkload)).Lines[history.ByWorkload]).To(And(HaveLen(10_001), HaveKeyWithValue("ci//(other)", HaveField("Cost", 50.0))))
	})

	It("drops what is older than its retention", func() {
		open(3 * day)
		for d := range time.Duration(10) {
			Expect(store.AddDecisions([]history.Decision{{Time: start.Add(d * day), Type: "T"}})).To(Succeed())
			Expect(store.Append(sample(start.Add(d*day), time.Hour, 1, 1))).To(Succeed())
		}
		Expect(query(0, 10*day)).To(And(HaveField("Spend", near(4)), HaveField("From", start.Add(6*day))))
		Expect(lo.T3(store.Decisions(history.Search{Span: history.Span{From: start, To: start.Add(10 * day)}, Limit: 99})).A).To(HaveLen(4))
	})

	It("searches and pages decisions, and keeps a repeat once", func() {
		open(day)
		decisions := lo.Times(6, func(i int) history.Decision {
			return history.Decision{Time: start.Add(time.Duration(i) * time.Second), Type: []string{"Launch", "Move"}[i%2], Object: "Node/n" + strconv.Itoa(i), Message: "In Zone A"}
		})
		Expect(store.AddDecisions(append(decisions, decisions...))).To(Succeed())
		search := func(q history.Search) lo.Tuple3[[]history.Decision, bool, error] {
			q.Span = history.Span{From: start, To: start.Add(5 * time.Second)}
			return lo.T3(store.Decisions(q))
		}
		Expect(search(history.Search{Offset: 1, Limit: 2})).To(Equal(lo.T3[[]history.Decision, bool, error]([]history.Decision{decisions[3], decisions[2]}, true, nil)))
		Expect(search(history.Search{Type: "Move", Oldest: true, Limit: 9}).A).To(Equal([]history.Decision{decisions[1], decisions[3]}))
		Expect(search(history.Search{Text: "zone N4", Limit: 9}).A).To(Equal(decisions[4:5]))
	})

	It("makes a backup that opens whole", func() {
		open(day)
		Expect(store.Append(sample(start, time.Minute, 3, 2))).To(Succeed())
		path += ".copy"
		file := lo.Must(os.Create(path))
		Expect(store.Backup(file)).To(Succeed())
		Expect(file.Close()).To(Succeed())
		open(day)
		Expect(query(0, day).Spend).To(near(3))
	})

	It("refuses a newer format, and a file that is no history, without touching either", func() {
		open(day)
		Expect(store.Close()).To(Succeed())
		db := lo.Must(bolt.Open(path, 0, nil))
		Expect(db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("version"), []byte("2")) })).To(Succeed())
		Expect(db.Close()).To(Succeed())
		Expect(history.Open(path, day)).Error().To(MatchError(And(ContainSubstring(path), ContainSubstring(`format version "2"`))))
		Expect(os.WriteFile(path, []byte("not a database"), 0o600)).To(Succeed())
		Expect(history.Open(path, day)).Error().To(MatchError(ContainSubstring(path)))
		Expect(os.ReadFile(path)).To(BeEquivalentTo("not a database"))
	})

	It("loses at most the sample being written when it is killed", func() {
		for round := range 8 {
			writer := exec.Command(os.Args[0])
			writer.Env = []string{writerEnv + "=" + path}
			lines := bufio.NewScanner(lo.Must(writer.StdoutPipe()))
			Expect(writer.Start()).To(Succeed())
			appended := 0
			for n := 0; lines.Scan(); n++ {
				if appended = lo.Must(strconv.Atoi(lines.Text())); n == 10 {
					time.Sleep(time.Duration(round) * 300 * time.Microsecond)
					Expect(writer.Process.Kill()).To(Succeed())
				}
			}
			Expect(writer.Wait()).To(MatchError(ContainSubstring("killed")))
			open(90 * day)
			Expect(query(0, 90*day).Spend).To(Or(near(float64(appended)), near(float64(appended+1))))
			Expect(store.Close()).To(Succeed())
		}
	})
})
