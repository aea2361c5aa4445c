// Package e2e_test runs the shipped autoscaler on the sandbox.
//
// The specs of a container share one cluster. Each has a team: a NodePool whose
// nodes only its own pods select.
package e2e_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

// patience bounds a wait that would otherwise hang. It is shorter than a
// hold's deadline, so that no spec passes just because a hold ran out.
const patience = 2 * time.Minute

func TestEndToEnd(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	SetDefaultConsistentlyPollingInterval(250 * time.Millisecond)
	RunSpecs(t, "End to end")
}

// cluster is the sandbox of one container.
type cluster struct{ *sandbox.Sandbox }

// sharedCluster starts a sandbox for the calling container. After each spec it
// checks that the cluster has come to rest, and removes workloads and faults.
func sharedCluster(options func() sandbox.Options) *cluster {
	c := &cluster{}
	BeforeAll(func(ctx SpecContext) {
		opts := options()
		opts.Autoscaler, opts.BootTime = sandbox.ClusterOrch, time.Second
		c.Sandbox = sandboxtest.Start(ctx, opts)
	})
	JustAfterEach(func(ctx SpecContext) {
		if c.Sandbox != nil && !CurrentSpecReport().Failed() {
			c.awaitRest(ctx)
		}
	})
	AfterEach(func(ctx SpecContext) {
		if c.Sandbox == nil {
			return
		}
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Println(process.Tail(c.AutoscalerLog(), 20))
		}
		c.AWS.SetBootTime(nil)
		c.AWS.Restock(fakeaws.Offering{})
		c.AWS.PickDearest(false)
		for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.DaemonSet{}} {
			Expect(c.Client.DeleteAllOf(ctx, kind, client.InNamespace("default"))).To(Succeed())
		}
	})
	return c
}

func defaults() sandbox.Options { return sandbox.Options{} }

// awaitRest waits until every pod runs, no node is held, and instances and NodeClaims pair off.
func (c *cluster) awaitRest(ctx context.Context) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(c.Progress(ctx)).To(Satisfy(sandbox.Progress.AllRunning))
		var nodes corev1.NodeList
		var claims karpv1.NodeClaimList
		g.Expect(c.Client.List(ctx, &nodes)).To(Succeed())
		g.Expect(c.Client.List(ctx, &claims)).To(Succeed())
		for _, node := range nodes.Items {
			g.Expect(fleet.IsHeld(&node) || node.Spec.Unschedulable).To(BeFalse(), "%s is held", node.Name)
		}
		for _, claim := range claims.Items {
			g.Expect(claim.Annotations).NotTo(HaveKey(v1alpha1.PromisedPods), claim.Name)
			g.Expect(claim.DeletionTimestamp).To(BeNil(), claim.Name)
		}
		g.Expect(lo.Map(c.AWS.Instances(), func(i fakeaws.Instance, _ int) string { return "aws:///" + i.Zone + "/" + i.ID })).
			To(ConsistOf(lo.Map(claims.Items, func(claim karpv1.NodeClaim, _ int) string { return claim.Status.ProviderID })))
	}).WithTimeout(patience).Should(Succeed())
}
