package moves_test

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

var _ = DescribeTable("An interrupted node, while spot is sold out, is replaced on-demand ahead of time",
	func(label string, replaced bool) {
		c := newCluster(family("m6i"), eitherType)
		pinned := func(pod *corev1.Pod) { pod.Labels[v1alpha1.Capacity] = label }
		c.Scale(c.deployment("web", "1/2Gi", shape.NodeTerm(0, shape.CapacityType, corev1.NodeSelectorOpIn, "spot"), pinned), 1)
		c.until(2*time.Minute, c.AllReady)
		c.SoldOut = isSpot
		c.Interrupt(c.Nodes()[0])
		c.run(30 * time.Second)
		Expect(slices.ContainsFunc(c.Launched, isFallback)).To(Equal(replaced))
	},
	Entry("if the distributor pinned its pods to spot", "spot", true),
	Entry("but not if their owner did", "", false),
)
