package dashboard_test

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/client-go/rest"

	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

func TestDashboard(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Dashboard")
}

const hostile = `=cmd|"><script>alert(1)</script>`

var pages = []string{"overview", "nodes", "workloads", "nodepools", "commitments", "schedules", "decisions", "settings"}

type source struct {
	*history.Store
	cluster telemetry.Cluster
}

func (s *source) Now() *telemetry.Cluster { return &s.cluster }

func (s *source) Costs(span history.Span, dimensions ...history.Dimension) (history.Answer, error) {
	return s.Query(span, nil, dimensions...)
}

func (s *source) Preview(_ context.Context, manifest []byte) (telemetry.Preview, error) {
	return telemetry.Preview{After: telemetry.Estimate{Unplaced: len(manifest)}}, nil
}

var _ = Describe("The dashboard", func() {
	var s *source
	var handler http.Handler
	send := func(r *http.Request) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		return w
	}
	get := func(target string) *httptest.ResponseRecorder {
		return send(httptest.NewRequest(http.MethodGet, "/"+target, nil))
	}
	spend := func(ago time.Duration, totals history.Totals) {
		from := time.Now().Add(-ago)
		p := history.NewPeriod(history.Span{From: from, To: from.Add(time.Minute)}, history.Dimensions...)
		p.Totals = totals
		for _, lines := range p.Lines {
			lines.Add(hostile, history.Line{Cost: totals.Spend})
		}
		Expect(s.Append(p)).To(Succeed())
	}
	BeforeEach(func() {
		s = &source{Store: lo.Must(history.Open(filepath.Join(GinkgoT().TempDir(), "history.db"), 24*time.Hour))}
		DeferCleanup(s.Close)
		handler = dashboard.Handler(s, http.NotFoundHandler(), http.NotFoundHandler())
	})

	It("says on every page what an empty cluster lacks", func() {
		for _, page := range pages {
			Expect(get(page)).To(And(HaveHTTPStatus(http.StatusOK), HaveHTTPBody(ContainSubstring(`class="empty"`))), page)
		}
	})

	It("keeps names and messages as text, in pages and in CSV", func() {
		s.cluster = telemetry.Cluster{
			Nodes: []telemetry.Node{{Name: hostile, Stays: hostile}}, NodePools: []telemetry.NodePool{{Name: hostile, Problem: hostile}},
			Commitments: []telemetry.Commitment{{Name: hostile}}, Problems: []string{hostile},
		}
		spend(time.Minute, history.Totals{Recorded: 1, Spend: 1})
		Expect(s.AddDecisions([]history.Decision{{Time: time.Now(), Type: hostile, Object: hostile, Message: hostile}})).To(Succeed())
		for _, page := range pages {
			Expect(get(page+"?x=%22%3E%3Cscript%3E")).To(HaveHTTPBody(And(ContainSubstring("&lt;script&gt;alert"), Not(ContainSubstring("<script")))), page)
		}
		for _, table := range []string{"nodes", "nodepools", "commitments", "decisions"} {
			records, err := csv.NewReader(get(table + "?csv=" + table).Body).ReadAll()
			Expect(err).NotTo(HaveOccurred())
			Expect(records[1]).To(And(ContainElement(HavePrefix("'"+hostile)), Not(ContainElement(HavePrefix("=")))), table)
		}
	})

	It("sorts, filters and pages a table", func() {
		s.cluster.Nodes = lo.Times(120, func(i int) telemetry.Node { return telemetry.Node{Name: fmt.Sprintf("node-%03d", i), Pods: i % 60} })
		names := func(query string) []string {
			_, table, _ := strings.Cut(get("nodes?"+query).Body.String(), "<tbody>")
			return regexp.MustCompile(`node-\d+`).FindAllString(table, -1)
		}
		Expect(names("nodes.page=3")).To(And(HaveLen(20), HaveEach(HavePrefix("node-1"))))
		Expect(names("nodes.sort=-Pods")[:3]).To(Equal([]string{"node-059", "node-119", "node-058"}))
		Expect(names("nodes.q=NODE-07&nodes.page=99")).To(HaveLen(10))
	})

	It("marks estimates and gaps", func() {
		spend(30*time.Minute, history.Totals{Recorded: 1, Spend: 1})
		Expect(get("overview")).To(HaveHTTPBody(Not(Or(ContainSubstring(">estimate<"), ContainSubstring("Not recorded")))))
		spend(time.Minute, history.Totals{Recorded: 1, Spend: 1, Estimated: 1})
		Expect(get("overview")).To(HaveHTTPBody(And(ContainSubstring(">estimate<"), ContainSubstring("Not recorded from"))))
	})

	DescribeTable("names a bad parameter", func(target, want string) {
		Expect(get(target)).To(And(HaveHTTPStatus(http.StatusBadRequest), HaveHTTPBody(ContainSubstring(want))))
	},
		Entry(nil, "api/v1/costs?since=7", "since:"), Entry(nil, "api/v1/costs?since=99999d", "ten years"), Entry(nil, "api/v1/costs?by=pod", "by:"),
		Entry(nil, "api/v1/decisions?limit=0", "limit"), Entry(nil, "overview?from=2020-02-01&to=2020-01-01", "from:"), Entry(nil, "api/v1/costs?to=1/2/2020", "to:"),
	)

	It("refuses what another site sends, and a body past its limit", func() {
		r := httptest.NewRequest(http.MethodPost, "/edit", nil)
		r.Header.Set("Sec-Fetch-Site", "cross-site")
		Expect(send(r)).To(HaveHTTPStatus(http.StatusForbidden))
		Expect(send(httptest.NewRequest(http.MethodPost, "/api/v1/preview", strings.NewReader(strings.Repeat("a", 1<<20))))).To(HaveHTTPStatus(http.StatusRequestEntityTooLarge))
	})

	// The sandbox cannot run the API server's proxy, which refuses loopback addresses.
	It("is reached through the API server's proxy, which gets the user's credentials and the collector only its own token", func(ctx SpecContext) {
		const prefix = "/api/v1/namespaces/ops/"
		api := http.NewServeMux()
		reply := func(body string) http.HandlerFunc {
			return func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, body)
			}
		}
		api.Handle("POST "+prefix+"serviceaccounts/cluster-orch-viewer/token", reply(`{"status": {"token": "viewer"}}`))
		api.Handle("GET "+prefix+"services/cluster-telemetry-collector", reply(`{"spec": {"ports": [{"name": "http", "port": 80}]}}`))
		var seen http.Header
		api.Handle(prefix+"services/cluster-telemetry-collector:http/proxy/", http.StripPrefix(prefix+"services/cluster-telemetry-collector:http/proxy",
			http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { seen = r.Header; handler.ServeHTTP(w, r) })))
		server := httptest.NewServer(api)
		DeferCleanup(server.Close)
		spend(time.Minute, history.Totals{Spend: 3})

		c, err := dashboard.Connect(ctx, &rest.Config{Host: server.URL, BearerToken: "user"}, "ops", "")
		Expect(err).NotTo(HaveOccurred())
		Expect(c.Report(ctx, nil)).To(HaveField("Spend", 3.0))
		Expect([]string{seen.Get("Authorization"), seen.Get(dashboard.TokenHeader)}).To(Equal([]string{"Bearer user", "viewer"}))

		local, entry := c.Local()
		visit := func(target string, cookies ...*http.Cookie) *httptest.ResponseRecorder {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil)
			lo.ForEach(cookies, func(cookie *http.Cookie, _ int) { r.AddCookie(cookie) })
			local.ServeHTTP(w, r)
			return w
		}
		Expect(visit("/nodes")).To(HaveHTTPStatus(http.StatusUnauthorized))
		key := lo.Must(http.ParseSetCookie(visit(entry).Header().Get("Set-Cookie")))
		Expect(visit("/nodes", key)).To(HaveHTTPStatus(http.StatusOK))
		Expect(seen.Get("Cookie")).To(BeEmpty())
		Expect(visit("/%2e%2e/%2e%2e/%2e%2e/secrets", key)).To(HaveHTTPStatus(http.StatusNotFound))
	})
})
