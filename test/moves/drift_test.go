package moves_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

func (c cluster) drift(nodes ...*simulation.Node) []*simulation.Node {
	for _, n := range nodes {
		c.Drift(n)
	}
	return nodes
}

var _ = Describe("Drift", func() {
	It("rolls a fleet under tight PodDisruptionBudgets without giving a move up", func() {
		c := newCluster(only("m6i.2xlarge"))
		c.budget(8)
		var nodes []*simulation.Node
		for i := range 12 {
			w := c.deployment(fmt.Sprint("w", i), "1800m/2Gi")
			nodes = append(nodes, c.drift(c.nodes(5, "m6i.2xlarge", 4, w)...)...)
			c.protect(w, maxUnavailable(1))
		}
		c.until(time.Hour, func() bool { return allGone(nodes) })
		Expect(c.Moves).To(HaveEach(HaveField("Abandoned", 0)))
	})

	It("keeps the PodDisruptionBudget of pods that tolerate every taint", func() {
		c := newCluster(only("m6i.2xlarge"))
		w := c.deployment("tolerant", "7/2Gi", shape.Tolerating(""))
		nodes := c.drift(c.nodes(3, "m6i.2xlarge", 1, w)...)
		c.protect(w, maxUnavailable(1))
		c.watch(20*time.Minute, func() { Expect(w.Ready()).To(BeNumerically(">=", 2)) })
		Expect(allGone(nodes)).To(BeTrue())
	})

	It("takes spread pods out of a zone that the NodePool has given up", func() {
		c := newCluster(family("m6i"))
		w := c.deployment("web", "1/1Gi", shape.Spread(shape.Zone))
		nodes := lo.Map([]string{"us-east-1a", "us-east-1b", "us-east-1d", "us-east-1d"}, func(zone string, i int) *simulation.Node {
			return c.given(simulation.Given{InstanceType: "m6i.xlarge", Zone: zone, Pods: slices.Repeat([]*simulation.Workload{w}, 2-i/2)})
		})
		c.pool.Spec.Template.Spec.Requirements = append(c.pool.Spec.Template.Spec.Requirements, shape.In(shape.Zone, "us-east-1a", "us-east-1b"))
		c.drift(nodes[2:]...)
		c.until(30*time.Minute, func() bool { return allGone(nodes[2:]) && c.AllReady() })
	})

	It("leaves a protected pod to Karpenter's drain only under a terminationGracePeriod", func() {
		c := newCluster(family("m6i"))
		n := c.drift(c.nodes(1, "m6i.xlarge", 1, c.deployment("long", "1/1Gi", doNotDisrupt))...)[0]
		c.run(10 * time.Minute)
		Expect(c.stay(n)).To(Equal(fleet.DoNotDisrupt))
		n.Claim.Spec.TerminationGracePeriod = &metav1.Duration{Duration: time.Hour}
		c.until(15*time.Minute, func() bool { return n.Claim.DeletionTimestamp != nil })
		Expect(c.Launched).To(HaveLen(1))
		Expect(c.Evictions).To(BeEmpty())
	})
})
