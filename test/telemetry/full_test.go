package telemetry_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

const settings = `
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterOrchestratorConfig
metadata: {name: default}
spec: {commitments: {discover: true}}
---
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterSchedule
metadata: {name: office-hours}
spec:
  uptime: [{days: [MON, TUE, WED, THU, FRI], timeZone: Europe/Berlin, startTime: "07:00", endTime: "20:00"}]
  namespaces: [staging]
`

const pool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 200}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6i, m6i, r6i]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["9"]}
`

func service(namespace, name string, replicas int, cpu, memory string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[2]s, namespace: %[1]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: %[4]s, memory: %[5]s}}}]}
`, namespace, name, replicas, cpu, memory)
}

var services = []string{service("shop", "storefront", 20, "750m", "1Gi"), service("shop", "checkout", 8, "1", "3Gi"), service("search", "index", 4, "2", "12Gi")}

var _ = Describe("In full mode", Ordered, ContinueOnFailure, func() {
	BeforeAll(func(ctx SpecContext) {
		sandboxtest.Program("cluster-orch")
		box = sandboxtest.Start(ctx, sandbox.Options{Autoscaler: sandbox.ClusterOrch, Mode: sandbox.Full, BootTime: 2 * time.Second})
		for _, c := range []fakeaws.Commitment{{InstanceType: "m6i.xlarge", Count: 2, HourlyCost: 0.24}, {Family: "c6i", HourlyCost: 0.2, Discount: 0.35}} {
			Expect(box.AWS.Commit(c)).Error().NotTo(HaveOccurred())
		}
		apply(ctx, settings, pool)
		Eventually(ctx, cluster).Should(HaveField("Commitments", HaveLen(2)))
		apply(ctx, services...)
		awaitPods(ctx)
	})

	It("logs an interruption and the replacement", func(ctx SpecContext) {
		spot, _ := lo.Find(box.AWS.Instances(), func(i fakeaws.Instance) bool { return i.CapacityType == fakeaws.Spot })
		Expect(box.AWS.Interrupt(spot.ID)).To(Succeed())
		Eventually(box.AWS.Instances).ShouldNot(ContainElement(HaveField("ID", spot.ID)))
		Eventually(ctx, decisionTypes).Should(ContainElements(telemetry.ScaleUpPlan, telemetry.NodeProvisioned, telemetry.SpotNotice, telemetry.Replacement))
	})

	It("works without the metrics API, and shows usage once there is one", func(ctx SpecContext) {
		Expect(cluster(ctx)).To(And(HaveField("Measured", false), HaveField("Problems", BeEmpty()), HaveField("SpotEstimated", false)))
		reportUsage(ctx)
		Eventually(ctx, cluster).Should(HaveField("Workloads", ContainElement(And(HaveField("ID", "search/Deployment/index"), HaveField("Used.CPU", BeNumerically("~", 4*0.4, 1e-6))))))
	})

	It("opens every page", func(ctx SpecContext) {
		Eventually(ctx, cluster).Should(HaveField("FloorHourlyCost", BeNumerically(">", 0.3)))
		b := openDashboard()
		texts := b.tour("full")
		Expect(texts["overview"]).To(And(ContainSubstring("Waste over the floor"), ContainSubstring("Allow more instance families"), Not(ContainSubstring("estimate"))))
		Expect(texts["nodes"]).To(ContainSubstring("m6i."))
		Expect(texts["workloads"]).To(ContainSubstring("storefront"))
		Expect(texts["nodepools"]).To(And(ContainSubstring("EC2NodeClass"), ContainSubstring("/ 200")))
		Expect(texts["commitments"]).To(ContainSubstring("EC2InstanceSavingsPlan"))
		Expect(texts["schedules"]).To(ContainSubstring("office-hours"))
		Expect(texts["decisions"]).To(ContainSubstring(telemetry.SpotNotice))
		Expect(texts["settings"]).To(ContainSubstring("Autoscaler"))
		Expect(b.open("overview?theme=dark")).To(Equal(200))
		b.look("full-overview-dark")
	})

	It("prices an edit first, and saves it by keyboard", func(ctx SpecContext) {
		limit := func() (int64, error) {
			p := &karpv1.NodePool{}
			err := box.Client.Get(ctx, client.ObjectKey{Name: "default"}, p)
			return new(p.Spec.Limits["cpu"]).Value(), err
		}
		b := openDashboard()
		Expect(b.open("edit?kind=NodePool&name=default")).To(Equal(200))
		b.look("edit")
		Expect(b.do(chromedp.SetValue(chromedp.CSS(`[name="spec.limits"]`), "cpu: 16"), chromedp.SendKeys(chromedp.CSS(`button[value=review]`), kb.Enter))).To(Equal(200))
		Expect(b.text()).To(And(ContainSubstring("Planned with the change"), ContainSubstring("Pods with no place"), ContainSubstring("cpu: 16")))
		b.look("review")
		Expect(b.do(chromedp.Click(chromedp.CSS(`button[value=back]`)))).To(Equal(200))
		Expect(b.do(chromedp.SetValue(chromedp.CSS(`[name="spec.limits"]`), "cpu: 300"), chromedp.SendKeys(chromedp.CSS(`button[value=review]`), kb.Enter))).To(Equal(200))
		Expect(limit()).To(BeEquivalentTo(200))
		Expect(b.do(chromedp.SendKeys(chromedp.CSS(`button[value=save]`), kb.Enter))).To(Equal(200))
		Expect(limit()).To(BeEquivalentTo(300))
	})

	Describe("access", accessSpecs)

	It("has recorded the fake AWS's bill, and workloads and idle add up to it", func(ctx SpecContext) {
		// Until an instance is a minute old, the part of its minimum charge that a commitment will cover is not yet known.
		time.Sleep(time.Until(lo.LastOrEmpty(box.Bill().Instances).LaunchedAt.Add(time.Minute)))
		before, recorded := box.Bill().TotalCost, lo.Must(report(ctx)).Spend
		billed := (before + box.Bill().TotalCost) / 2
		GinkgoWriter.Printf("recorded $%.6f and billed $%.6f: %+.3f%%\n", recorded, billed, 100*(recorded/billed-1))
		Expect(recorded).To(BeNumerically("~", billed, 0.005*billed))

		session := run("report", "--by", "workload", "-o", "json")
		Eventually(session).Should(gexec.Exit(0))
		var r dashboard.Report
		Expect(json.Unmarshal(session.Out.Contents(), &r)).To(Succeed())
		Expect(r.Rows).To(HaveLen(3))
		Expect(lo.SumBy(r.Rows, func(row history.Row) float64 { return row.Cost }) + r.Idle).To(BeNumerically("~", r.Spend, 1e-6))
		Expect(r.Spend + r.SpotSaving + r.CommitmentSaving).To(BeNumerically("~", r.OnDemand, 1e-6))
	})

	It("reports as a table and as CSV, has metrics, and makes a backup", func(ctx SpecContext) {
		Expect(run("report").Wait(time.Minute).Out).To(gbytes.Say(`(?s)NAMESPACE.*\nshop .*\(idle\).*Total +\$0\.`))
		Expect(csv.NewReader(run("report", "-o", "csv", "--by", "nodepool").Wait(time.Minute).Out).ReadAll()).To(ContainElement(ContainElement("default")))
		status, metrics := get(ctx, "metrics", box.Config.BearerToken)
		Expect(status).To(Equal(http.StatusOK))
		Expect(metrics).To(ContainSubstring(`cluster_orch_namespace_hourly_dollars{pod_namespace="shop"}`))

		path := filepath.Join(GinkgoT().TempDir(), "history.db")
		Eventually(run("backup", path)).Should(gexec.Exit(0))
		backup, err := history.Open(path, 24*time.Hour)
		Expect(err).NotTo(HaveOccurred())
		defer backup.Close()
		Expect(backup.Query(history.Span{From: time.Now().Add(-time.Hour), To: time.Now()}, nil)).To(HaveField("Period.Spend", BeNumerically(">", 0)))
	})

	Describe("faults", faultSpecs)
})
