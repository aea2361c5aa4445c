package telemetry_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

const largeNodes, largePods, largeWorkloads, largeNamespaces, largeDays = 1000, 30_000, 3000, 100, 90

// BenchmarkLargeCluster times each page and API call of the shipped collector. Run "make build" first.
func BenchmarkLargeCluster(b *testing.B) {
	RegisterTestingT(b)
	log.SetLogger(logr.Discard())
	ctx := b.Context()
	box = lo.Must(sandbox.Start(ctx, sandbox.Options{Dir: b.TempDir(), Mode: sandbox.Full, BinDir: filepath.Join(sandboxtest.Root(), "bin")}))
	defer box.Stop()
	for _, role := range []sandbox.Addon{sandbox.Operator, sandbox.Distributor, sandbox.Telemetry} {
		box.StopAddon(role)
	}
	fillCluster(ctx)
	file := filepath.Join(box.HistoryDir(), "history.db")
	fillHistory(file)
	Expect(box.StartAddon(ctx, sandbox.Telemetry)).To(Succeed())
	Eventually(ctx, cluster).WithTimeout(3 * time.Minute).Should(And(HaveField("Planned", true), HaveField("Pods.OnDemand", largePods)))

	for _, path := range append(lo.Map(pages, func(page string, _ int) string { return page + "?since=90d" }),
		"overview?since=7d", "workloads?since=7d", "decisions?since=90d&decisions.q=absent", "metrics", "edit?kind=NodePool&name=default",
		"api/v1/cluster", "api/v1/costs?since=90d&by=workload", "api/v1/costs?since=7d&by=workload", "api/v1/costs?since=90d&by=node", "api/v1/decisions?since=90d&q=absent") {
		b.Run(strings.TrimPrefix(path, "api/v1/"), func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				start := time.Now()
				if status, body := get(ctx, path, box.Config.BearerToken); status != 200 {
					b.Fatal(status, body)
				}
				longest = max(longest, time.Since(start))
			}
			b.ReportMetric(float64(longest.Milliseconds()), "longest-ms")
			b.ReportMetric(float64(box.AddonPeakMemory(sandbox.Telemetry)>>20), "peak-MiB")
			b.ReportMetric(float64(lo.Must(os.Stat(file)).Size()>>20), "file-MiB")
		})
	}
}

func namespaceOf(workload int) string { return fmt.Sprint("team-", workload%largeNamespaces) }

// fillCluster binds the pods itself, and lets a ConfigMap stand for each one's owner.
func fillCluster(ctx context.Context) {
	each := func(n int, do func(i int)) { workqueue.ParallelizeUntil(ctx, 16, n, do) }
	apply(ctx, strings.Replace(pool, "cpu: 200", "cpu: 20000", 1))
	size := corev1.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("32Gi"), "pods": resource.MustParse("58")}
	each(largeNodes, func(i int) {
		meta := metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{
			karpv1.NodePoolLabelKey: "default", karpv1.CapacityTypeLabelKey: "on-demand", corev1.LabelInstanceTypeStable: "m6i.2xlarge", corev1.LabelTopologyZone: "us-east-1a",
		}}
		claim := &karpv1.NodeClaim{ObjectMeta: meta, Spec: karpv1.NodeClaimSpec{
			NodeClassRef: &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}, Requirements: []karpv1.NodeSelectorRequirementWithMinValues{},
		}}
		lo.Must0(box.AddNode(&corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{ProviderID: meta.Name}, Status: corev1.NodeStatus{Capacity: size}}))
		lo.Must0(box.Client.Create(ctx, claim))
		claim.Status.ProviderID, claim.Status.NodeName = meta.Name, meta.Name
		lo.Must0(box.Client.Status().Update(ctx, claim))
	})
	each(largeNamespaces, func(i int) {
		lo.Must0(box.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaceOf(i)}}))
	})
	each(largeWorkloads, func(w int) {
		owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespaceOf(w), Name: fmt.Sprint("service-", w)}}
		lo.Must0(box.Client.Create(ctx, owner))
		requests := corev1.ResourceList{"cpu": resource.MustParse(fmt.Sprint(50+25*(w%13), "m")), "memory": resource.MustParse(fmt.Sprint(128*(1+w%11), "Mi"))}
		for i := w; i < largePods; i += largeWorkloads {
			lo.Must0(box.Client.Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: owner.Namespace, GenerateName: owner.Name + "-", Labels: map[string]string{"app": owner.Name},
					OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))},
				},
				Spec: corev1.PodSpec{
					NodeName:   fmt.Sprint("node-", (i+i/largeWorkloads*97)%largeNodes),
					Containers: []corev1.Container{{Name: "app", Image: "app", Resources: corev1.ResourceRequirements{Requests: requests}}},
				},
			}))
		}
	})
	awaitPods(ctx)
}

// fillHistory writes samples that roll up as those of each minute would. A tenth of the nodes is replaced each day, with ten decisions each.
func fillHistory(path string) {
	lo.Must0(os.Remove(path))
	store := lo.Must(history.Open(path, 400*24*time.Hour))
	defer store.Close()
	random, now := rand.New(rand.NewPCG(1, 1)), time.Now().Truncate(time.Minute)
	line := func() history.Line {
		return history.Line{Cost: random.Float64(), Idle: random.Float64(), Spot: random.Float64(), CPURequested: random.Float64(), CPUUsed: random.Float64(), MemoryRequested: random.Float64(), MemoryUsed: random.Float64()}
	}
	start := now.AddDate(0, 0, -largeDays).Truncate(24 * time.Hour)
	for at := start; at.Before(now); {
		step := time.Minute
		if age := now.Sub(at); age > 10*24*time.Hour {
			step = 24 * time.Hour
		} else if age > 5*time.Hour {
			step = time.Hour
		}
		p := history.NewPeriod(history.Span{From: at, To: at.Add(step)}, history.Dimensions...)
		p.Totals = history.Totals{Recorded: step.Hours(), Spend: 384 * step.Hours(), OnDemand: 384 * step.Hours()}
		replaced := func(t time.Time) int { return int(t.Sub(start).Hours() / 24 * largeNodes / 10) }
		for i := replaced(p.From); i < largeNodes+replaced(p.To); i++ {
			p.Lines[history.ByNode].Add(fmt.Sprint("default-", i), line())
		}
		for w := range largeWorkloads {
			p.Lines[history.ByWorkload].Add(fmt.Sprint(namespaceOf(w), "/ConfigMap/service-", w), line())
			p.Lines[history.ByNamespace].Add(namespaceOf(w), line())
		}
		lo.Must0(store.Append(p))
		lo.Must0(store.AddDecisions(lo.Times(10*(replaced(p.To)-replaced(p.From)), func(i int) history.Decision {
			return history.Decision{Time: at.Add(time.Duration(i) * time.Second), Type: "NodeProvisioned", Object: fmt.Sprint("NodeClaim/default-", i), Message: "Launched m6i.2xlarge (on-demand, us-east-1a) in NodePool default"}
		})))
		at = p.To
	}
}
