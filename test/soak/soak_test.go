// Package soak_test runs every component through random faults while workloads churn, and checks the promises all along.
// By default it is short. "make soak" runs it for half an hour.
package soak_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

var (
	length = flag.Duration("length", 45*time.Second, "how long faults go on")
	seed   = flag.Uint64("seed", 1, "draws the faults and the churn")
)

func TestSoak(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Soak")
}

var _ = It("keeps every promise through faults and churn", func(ctx SpecContext) {
	ended := make(chan error, 100)
	box := sandboxtest.Start(ctx, sandbox.Options{
		Autoscaler: sandbox.ClusterOrch, Mode: sandbox.Full, InterruptionQueue: true, BootTime: 5 * time.Second, PodStartTime: time.Second,
		OnRoleExit: func(err error) { ended <- err },
	})
	Expect(sandboxtest.Launch(ctx, box.AWSEndpoint, fakeaws.OnDemand)).Error().NotTo(HaveOccurred())
	stranger := box.AWS.Instances()[0]
	Expect(box.AddNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: foreignNode},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("4Gi"), "pods": resource.MustParse("20")}},
	})).To(Succeed())
	Expect(box.Apply(ctx, manifests()...)).To(Succeed())
	Expect(box.Await(ctx, sandbox.Progress.AllRunning)).Error().NotTo(HaveOccurred())

	w := newWatcher(ctx, box, stranger.ID)
	during, stop := context.WithTimeout(ctx, *length)
	defer stop()
	watching, stopWatching := context.WithCancel(ctx)
	var loops sync.WaitGroup
	loops.Go(func() { wait.UntilWithContext(watching, w.look, time.Second) })
	loops.Go(func() { churn(during, box) })
	defer func() { stop(); stopWatching(); loops.Wait() }()

	(&injector{box, rand.New(rand.NewPCG(*seed, 1)), ended}).run(ctx, during, w)
	Eventually(ctx, w.leftovers).WithTimeout(patience).WithPolling(time.Second).Should(BeEmpty())
	Expect(w.broken()).To(BeEmpty())
	Expect(w.growth()).To(BeEmpty())
	AddReportEntry("soak", fmt.Sprintf("seed %d for %s: %d launches and %d evictions", *seed, *length, len(box.Bill().Instances), box.Evictions()))
})

func churn(ctx context.Context, box *sandbox.Sandbox) {
	random := rand.New(rand.NewPCG(*seed, 2))
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		s := churning[random.IntN(len(churning))]
		// It may fail while the API server is down.
		_ = box.Client.Patch(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: s.name}},
			client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, lo.Ternary(random.IntN(3) == 0, 1, 1+random.IntN(2*s.replicas)))))
	}, 12*time.Second)
}
