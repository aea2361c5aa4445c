package addons_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/distributor"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

// measure labels the long runs of make bench-addons, which go test leaves out. They print their figures.
const measure = "measure"

func say(format string, args ...any) { fmt.Printf("MEASURED "+format+"\n", args...) }

// tap sits between the API server and the webhook's Service. It times each
// call from the first byte of the request to the first of the answer.
type tap struct {
	mu    sync.Mutex
	times []time.Duration
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

func (t *tap) serve(listener net.Listener, service string) {
	for {
		in, err := listener.Accept()
		if err != nil {
			return
		}
		out := lo.Must(net.Dial("tcp", service))
		var asked atomic.Pointer[time.Time]
		go func() {
			defer out.Close()
			_, _ = io.Copy(io.MultiWriter(writerFunc(func() { asked.CompareAndSwap(nil, new(time.Now())) }), out), in)
		}()
		go func() {
			defer in.Close()
			_, _ = io.Copy(io.MultiWriter(writerFunc(func() {
				if at := asked.Swap(nil); at != nil {
					t.mu.Lock()
					defer t.mu.Unlock()
					t.times = append(t.times, time.Since(*at))
				}
			}), in), out)
		}()
	}
}

func (t *tap) take() (sorted []time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sorted, t.times = slices.Sorted(slices.Values(t.times)), nil
	return sorted
}

var _ = It("measures the webhook's latency", Label(measure), func(ctx SpecContext) {
	const workloads, each, step, steps = 200, 100, 2, 3000
	box = sandboxtest.Start(ctx, sandbox.Options{Mode: sandbox.Coexist})
	box.StopAddon(sandbox.Operator)
	apply(ctx, team{name: "load", instanceTypes: "m6i.large"}.yaml(), distributionRule("load", seventyThirty))
	Eventually(ctx, read(theWebhook)).Should(HaveField("Webhooks", HaveLen(1)))
	port := strconv.Itoa(int(*lo.Must(read(theWebhook)(ctx)).Webhooks[0].ClientConfig.Service.Port))
	listener, err := net.Listen("tcp", "127.0.0.2:"+port)
	Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	calls := &tap{}
	go calls.serve(listener, "127.0.0.1:"+port)
	patch(ctx, named[corev1.Service]("kube-system", distributor.Name), `{"spec": {"externalName": "127.0.0.2"}}`)
	Expect(awaitSplit(ctx, box, "load")).To(Succeed())

	// No scheduler takes the pods, which leaves the processors to their creation.
	for i := range workloads {
		apply(ctx, app{team: "load", name: fmt.Sprint("web-", i), kind: "ReplicaSet", replicas: each, podSpec: "schedulerName: none"}.yaml())
	}
	created := func(ctx context.Context) (int, error) {
		var sets appsv1.ReplicaSetList
		err := box.Client.List(ctx, &sets, client.InNamespace("load"))
		return lo.SumBy(sets.Items, func(set appsv1.ReplicaSet) int { return int(set.Status.Replicas) }), err
	}
	Eventually(ctx, created).WithPolling(time.Second).WithTimeout(10 * time.Minute).Should(Equal(workloads * each))
	time.Sleep(10 * time.Second)

	calls.take()
	start := time.Now()
	for i := range steps {
		time.Sleep(time.Until(start.Add(time.Duration(i) * step * time.Second / 200)))
		patch(ctx, named[appsv1.ReplicaSet]("load", fmt.Sprint("web-", i%workloads)), fmt.Sprintf(`{"spec": {"replicas": %d}}`, each+step*(1+i/workloads)))
	}
	Eventually(ctx, created).Should(Equal(workloads*each + step*steps))
	took, times := time.Since(start), calls.take()
	Expect(len(times)).To(BeNumerically(">=", step*steps))
	say("%d calls at %.0f a second: median %s, 99th percentile %s, longest %s; the larger replica peaked at %d MiB", len(times), step*steps/took.Seconds(),
		times[len(times)/2], times[len(times)*99/100], lo.Max(times), box.AddonPeakMemory(sandbox.Distributor)>>20)
	var pods corev1.PodList
	Expect(box.Client.List(ctx, &pods, client.InNamespace("load"), client.MatchingLabels{v1alpha1.Capacity: "on-demand"})).To(Succeed())
	Expect(lo.CountBy(pods.Items, func(pod corev1.Pod) bool { return pod.Labels["app"] != "" })).To(Equal((workloads*each + step*steps) * 3 / 10))
})

var _ = It("measures the evictor's saving, and then ten idle minutes with every add-on at work", Label(measure), func(ctx SpecContext) {
	box = sandboxtest.Start(ctx, sandbox.Options{Autoscaler: sandbox.Karpenter, Mode: sandbox.Coexist, BootTime: 2 * time.Second})
	Expect(box.ApplyFiles(ctx, lo.Must(vpaDefinitions()))).To(Succeed())
	apply(ctx, "apiVersion: cluster-orch.io/v1alpha1\nkind: ClusterOrchestratorConfig\nmetadata: {name: default}\nspec: {vpa: {enabled: true}}",
		team{name: "shop", instanceTypes: "m6i.xlarge, m6i.2xlarge", capacityTypes: "on-demand",
			disruption: "consolidationPolicy: WhenEmpty, consolidateAfter: 10s, budgets: [{nodes: 20%}]"}.yaml())
	apps := lo.Times(12, func(i int) app {
		return app{team: "shop", name: fmt.Sprint("web-", i), replicas: 20, requests: fmt.Sprintf("cpu: %dm, memory: %dMi", 250*(1+i%5), 512*(1+i%4))}
	})
	// quiet returns the bill once all pods run and nothing has changed for a minute.
	quiet := func() sandbox.Progress {
		var last sandbox.Progress
		since, evictions := time.Now(), 0
		return lo.Must(box.Await(ctx, func(p sandbox.Progress) bool {
			if p.Nodes != last.Nodes || box.Evictions() != evictions || !p.AllRunning() {
				since = time.Now()
			}
			last, evictions = p, box.Evictions()
			return time.Since(since) > time.Minute
		}))
	}
	apply(ctx, lo.Map(apps, func(a app, _ int) string { return a.yaml() })...)
	Expect(box.Await(ctx, sandbox.Progress.AllRunning)).Error().NotTo(HaveOccurred())
	for _, a := range apps {
		a.scale(ctx, "8")
	}
	stock := quiet()
	say("stock Karpenter: %s", stock)
	say("shadow plan: %s", lo.Must(condition(v1alpha1.ConditionShadowPlan)(ctx)).Message)
	configure(ctx, `{"binpacking": {"podEviction": {"threshold": {"cpu": 50, "memory": 50}}}}`)
	packed := quiet()
	say("with the evictor: %s; %.1f%% less, for %d evictions", packed, 100*(1-packed.HourlyCost/stock.HourlyCost), box.Evictions())

	apply(ctx, team{name: "split", instanceTypes: "m6i.large"}.yaml(), distributionRule("split", seventyThirty), team{name: "night", instanceTypes: "m6i.large"}.yaml(),
		"apiVersion: cluster-orch.io/v1alpha1\nkind: VPARule\nmetadata: {namespace: shop, name: all}", asleepNow("nights", "namespaces: [night]"))
	Expect(awaitSplit(ctx, box, "split")).To(Succeed())
	web := app{team: "split", name: "web", replicas: 10}
	apply(ctx, web.yaml(), nightWeb.yaml())
	Eventually(ctx, web.sides).Should(Equal(sides{Spot: 7, OnDemand: 3}))
	Eventually(ctx, nightWeb.pods).Should(BeEmpty())
	time.Sleep(30 * time.Second)
	evictions, audited, logged := box.Evictions(), len(lo.Must(box.Audit())), len(lo.Must(os.ReadFile(box.AutoscalerLog())))
	launches := len(box.AWS.Fleets())
	time.Sleep(10 * time.Minute)

	requests := lo.Must(box.Audit())
	writes := lo.Filter(requests[audited:], func(e auditv1.Event, _ int) bool { return isWrite(e) && e.ObjectRef.Resource != "leases" })
	say("idle: %d evictions, %d launches, %d requests of which %d are writes other than to leases; the operator peaked at %d MiB",
		box.Evictions()-evictions, len(box.AWS.Fleets())-launches, len(requests)-audited, len(writes), box.AddonPeakMemory(sandbox.Operator)>>20)
	Expect(box.Evictions()).To(Equal(evictions))
	Expect(loggedErrors(box)).To(BeEmpty())
	Expect(string(lo.Must(os.ReadFile(box.AutoscalerLog()))[logged:])).NotTo(ContainSubstring(`"level":"ERROR"`))
	Expect(lo.Filter(requests, writesKarpenter)).To(BeEmpty())
	Expect(box.AddonAWSRequests()).To(BeZero())
})
