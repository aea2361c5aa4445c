package addons_test

import (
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
	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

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
	const each, present, timed = 100, 20_000, 4_000
	box = sandboxtest.Start(ctx, sandbox.Options{Mode: sandbox.Coexist})
	box.StopAddon(sandbox.Operator)
	box.StopAddon(sandbox.Distributor)
	apply(ctx, team{name: "load", instanceTypes: "m6i.large"}.yaml())

	// No controller or scheduler takes these Jobs and their pods, since two processors cannot run those at this rate too.
	jobs := lo.Times((present+timed)/each, func(i int) *batchv1.Job {
		job := named[batchv1.Job]("load", fmt.Sprint("batch-", i))
		job.Spec = batchv1.JobSpec{ManagedBy: new("example.com/none"), Parallelism: new(int32(each)), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			SchedulerName: "none", RestartPolicy: corev1.RestartPolicyNever, NodeSelector: map[string]string{"team": "load"}, Containers: []corev1.Container{{Name: "app", Image: "app"}},
		}}}
		Expect(box.Client.Create(ctx, job)).To(Succeed())
		return job
	})
	var creating errgroup.Group
	var onDemand atomic.Int32
	create := func(i int) {
		creating.Go(func() error {
			job := jobs[i/each]
			pod := &corev1.Pod{Spec: *job.Spec.Template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
				Namespace: "load", Name: fmt.Sprint("pod-", i), OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))},
			}}
			err := box.Client.Create(ctx, pod)
			onDemand.Add(lo.Ternary[int32](pod.Labels[v1alpha1.Capacity] == "on-demand", 1, 0))
			return err
		})
	}
	creating.SetLimit(32)
	start := time.Now()
	for i := range present {
		create(i)
	}
	Expect(creating.Wait()).To(Succeed())
	say("%d pods created in %s", present, time.Since(start))

	apply(ctx, distributionRule("load", seventyThirty))
	Expect(box.StartAddon(ctx, sandbox.Distributor)).To(Succeed())
	Eventually(ctx, read(theWebhook)).Should(HaveField("Webhooks", HaveLen(1)))
	port := strconv.Itoa(int(*lo.Must(read(theWebhook)(ctx)).Webhooks[0].ClientConfig.Service.Port))
	listener, err := net.Listen("tcp", "127.0.0.2:"+port)
	Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	calls := &tap{}
	go calls.serve(listener, "127.0.0.1:"+port)
	patch(ctx, named[corev1.Service]("kube-system", distributor.Name), `{"spec": {"externalName": "127.0.0.2"}}`)
	Expect(awaitSplit(ctx, box, "load")).To(Succeed())
	time.Sleep(5 * time.Second)

	calls.take()
	start = time.Now()
	for i := range timed {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / 200)))
		create(present + i)
	}
	Expect(creating.Wait()).To(Succeed())
	took, times := time.Since(start), calls.take()
	Expect(len(times)).To(BeNumerically(">=", timed))
	say("%d calls at %.0f a second: median %s, 99th percentile %s, longest %s; the larger replica peaked at %d MiB", len(times), timed/took.Seconds(),
		times[len(times)/2], times[len(times)*99/100], lo.Max(times), box.AddonPeakMemory(sandbox.Distributor)>>20)
	Expect(onDemand.Load()).To(BeEquivalentTo(timed * 3 / 10))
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
