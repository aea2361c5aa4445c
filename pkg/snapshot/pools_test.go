package snapshot_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

const onDemandM6i = `{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: kubernetes.io/arch, operator: In, values: [amd64]},
	{key: karpenter.k8s.aws/instance-family, operator: In, values: [m6i]}`

func m6iLarge(documents ...string) *cloudprovider.InstanceType {
	GinkgoHelper()
	return lo.Must(lo.Find(scenario(documents...).Input.Pools[0].InstanceTypes, func(it *cloudprovider.InstanceType) bool { return it.Name == "m6i.large" }))
}

func overlay(name, spec string) string {
	return object("karpenter.sh/v1alpha1", "NodeOverlay", name, "spec: {requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m6i.large]}], "+spec+"}")
}

var _ = Describe("NodePools", func() {
	It("default to a stated one", func() {
		s := scenario(deployment("", container))
		Expect(s.Input.Pools).To(HaveLen(1))
		Expect(s.Notes).To(ContainElement(ContainSubstring("no NodePool")))
	})

	It("may have placeholders that do not matter", func() {
		Expect(scenario(nodePool("disruption: {consolidateAfter: $WAIT}", "")).Input.Pools).To(HaveLen(1))
	})

	It("take the kubelet settings and disks of their class", func() {
		it := m6iLarge(nodePool("", ""), nodeClass(`spec: {amiSelectorTerms: [{alias: al2023@latest}], kubelet: {maxPods: 7},
			blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100Gi, iops: $IOPS}}]}`))
		Expect(it.Capacity.Pods().Value()).To(BeEquivalentTo(7))
		Expect(it.Capacity.StorageEphemeral().String()).To(Equal("100Gi"))
	})

	It("may reuse the reserved instances of today's nodes", func() {
		claim := func(name string) string {
			return object("karpenter.sh/v1", "NodeClaim", name+", labels: {karpenter.k8s.aws/capacity-reservation-id: cr-1}", "")
		}
		it := m6iLarge(nodePool("", ""), claim("a"), claim("b"),
			nodeClass("status: {capacityReservations: [{id: cr-1, instanceType: m6i.large, availabilityZone: us-east-1a, reservationType: default}]}"))
		Expect(it.Offerings.Available()).To(ContainElement(HaveField("ReservationCapacity", 2)))
	})

	It("take the price of the heaviest overlay", func() {
		Expect(m6iLarge(overlay("a", "price: '0.5', weight: 2"), overlay("b", "price: '0.7', weight: 1")).Offerings).To(HaveEach(HaveField("Price", 0.5)))
		Expect(read(overlay("a", "price: '0.5'"), overlay("b", "price: '0.7'"))).Error().To(MatchError(ContainSubstring("conflict")))
	})

	It("become nodes when static", func() {
		s := scenario(nodePool("replicas: 2", onDemandM6i))
		Expect(s.Input.Pools).To(BeEmpty())
		Expect(s.Input.Nodes).To(HaveLen(2))
		Expect(s.Static).To(HaveEach(HaveField("InstanceType", "m6i.large")))
	})

	DescribeTable("are widened on a copy",
		func(ctx context.Context, changes []snapshot.Change, instanceType, capacityType string) {
			in := scenario(nodePool("", onDemandM6i), requesting("requests: {cpu: 1, memory: 5Gi}")).Input
			before := in.Pools[0].NodePool.DeepCopy()
			Expect(upstream.Solve(ctx, snapshot.WhatIf(in, changes...))).
				To(HaveField("Claims", ConsistOf(And(HaveField("InstanceType", instanceType), HaveField("CapacityType", capacityType)))))
			Expect(in.Pools[0].NodePool).To(Equal(before))
		},
		Entry("to spot", []snapshot.Change{snapshot.Spot}, "m6i.large", "spot"),
		Entry("to arm64, which one Intel family lacks", []snapshot.Change{snapshot.ARM64}, "m6i.large", "on-demand"),
		Entry("to more families, but not burstable ones", []snapshot.Change{snapshot.Families}, "m5a.large", "on-demand"),
		Entry("to both", []snapshot.Change{snapshot.ARM64, snapshot.Families}, "m6g.large", "on-demand"),
	)
})
