package fakeaws_test

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

var _ = Describe("Fleets", func() {
	var a *account
	BeforeEach(func(ctx SpecContext) { a = newAccount(ctx, catalog.BuiltIn()) })

	It("buy the cheapest override, the first by priority, or the dearest on request", func(ctx SpecContext) {
		a.launch(ctx, fleet("on-demand", 1, "m5.large", "c5.large", "r5.large"))
		prioritized := fleet("on-demand", 1, "m5.large", "c5.large", "r5.large")
		prioritized.OnDemandOptions = &ec2types.OnDemandOptionsRequest{AllocationStrategy: "prioritized"}
		a.launch(ctx, prioritized)
		a.PickDearest(true)
		a.launch(ctx, fleet("on-demand", 1, "m5.large", "c5.large", "r5.large"))
		Expect(a.runningTypes()).To(Equal([]string{"c5.large", "m5.large", "r5.large"}))
	})

	It("fill in part from pools of finite depth, with an error for each override", func(ctx SpecContext) {
		a.LimitDepth(fakeaws.Offering{CapacityType: fakeaws.Spot}, 2)
		out := a.launch(ctx, fleet("spot", 5, "c5.large", "r5.xlarge"))
		Expect(a.runningTypes()).To(Equal([]string{"c5.large", "c5.large", "r5.xlarge", "r5.xlarge"}))
		Expect(out.Errors).To(HaveLen(2))
		Expect(*out.Errors[1].ErrorCode).To(Equal("InsufficientInstanceCapacity"))
		Expect(out.Errors[1].LaunchTemplateAndOverrides.Overrides).To(And(
			HaveField("InstanceType", BeEquivalentTo("r5.xlarge")), HaveField("AvailabilityZone", HaveValue(Equal(zone))), HaveField("SubnetId", Not(BeNil()))))

		Expect(a.Terminate(a.Instances()[0].ID)).To(Succeed())
		Expect(a.launch(ctx, fleet("spot", 1, "c5.large")).Instances).To(HaveLen(1))
	})

	DescribeTable("report why nothing launched", func(ctx SpecContext, instanceType ec2types.InstanceType, fault func(), code string) {
		fault()
		out := a.launch(ctx, fleet("on-demand", 1, instanceType))
		Expect(out.Instances).To(BeEmpty())
		Expect(out.Errors).To(ConsistOf(HaveField("ErrorCode", HaveValue(Equal(code)))))
		Expect(a.Fleets()[0].Errors).To(ConsistOf(code))
	},
		Entry("a sold-out zone", ec2types.InstanceTypeM5Large, func() { a.SellOut(fakeaws.Offering{Zone: zone}) }, "InsufficientInstanceCapacity"),
		Entry("a quota", ec2types.InstanceTypeM5Large, func() { a.Refuse(fakeaws.Offering{}, "VcpuLimitExceeded") }, "VcpuLimitExceeded"),
		Entry("a full subnet", ec2types.InstanceTypeM5Large, func() { a.SetFreeAddresses(zone, 0) }, "InsufficientFreeAddressesInSubnet"),
		Entry("a type that is not offered", ec2types.InstanceType("zz9.large"), func() {}, "Unsupported"),
	)

	It("launch again once restocked", func(ctx SpecContext) {
		a.SellOut(fakeaws.Offering{InstanceType: "c5.large", Zone: zone})
		a.SellOut(fakeaws.Offering{InstanceType: "m5.large"})
		a.Restock(fakeaws.Offering{InstanceType: "c5.large"})
		a.launch(ctx, fleet("on-demand", 1, "c5.large"))
		a.launch(ctx, fleet("on-demand", 1, "m5.large"))
		Expect(a.runningTypes()).To(ConsistOf("c5.large"))
	})

	It("use up a reservation, which is billed whether used or not", func(ctx SpecContext) {
		id, err := a.Reserve("m5.large", zone, 2)
		Expect(err).NotTo(HaveOccurred())
		Expect(a.Bill().HourlyCost).To(BeNumerically("~", 0.192))
		Expect(a.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: new("reserved"),
			LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
				CapacityReservationSpecification: &ec2types.LaunchTemplateCapacityReservationSpecificationRequest{
					CapacityReservationTarget: &ec2types.CapacityReservationTarget{CapacityReservationId: &id},
				},
			},
		})).Error().NotTo(HaveOccurred())
		in := fleet("on-demand", 3, "m5.large")
		in.LaunchTemplateConfigs[0].LaunchTemplateSpecification.LaunchTemplateName = new("reserved")
		Expect(*a.launch(ctx, in).Errors[0].ErrorCode).To(Equal("ReservationCapacityExceeded"))
		Expect(a.Instances()).To(HaveLen(2))
		Expect(a.Bill().HourlyCost).To(BeNumerically("~", 0.192))
		Expect(a.ec2.DescribeCapacityReservations(ctx, nil)).To(
			HaveField("CapacityReservations", ConsistOf(HaveField("AvailableInstanceCount", HaveValue(BeZero())))))
	})

	It("launch once when a reply is lost and the SDK tries again", func(ctx SpecContext) {
		a.HoldFleetReply().Lose()
		Expect(a.launch(ctx, fleet("on-demand", 1, "m5.large")).Instances).To(HaveLen(1))
		Expect(a.Calls()).To(HaveKeyWithValue("CreateFleet", 2))
		Expect(a.Instances()).To(HaveLen(1))
	})

	It("refuse a token that returns with other parameters", func(ctx SpecContext) {
		in := fleet("on-demand", 1, "m5.large")
		in.ClientToken = new("token")
		a.launch(ctx, in)
		in.TargetCapacitySpecification.TotalTargetCapacity = new(int32(2))
		Expect(a.ec2.CreateFleet(ctx, in)).Error().To(haveCode("IdempotentParameterMismatch"))
	})

	It("act before a held reply is sent", func(ctx SpecContext) {
		hold, replied := a.HoldFleetReply(), make(chan error, 1)
		go func() {
			_, err := a.ec2.CreateFleet(ctx, fleet("on-demand", 1, "m5.large"))
			replied <- err
		}()
		<-hold.Reached
		Expect(a.Instances()).To(HaveLen(1))
		Expect(replied).NotTo(Receive())
		hold.Release()
		Expect(<-replied).To(Succeed())
	})

	It("launch nothing on a dry run or while throttled", func(ctx SpecContext) {
		in := fleet("on-demand", 1, "m5.large")
		a.FailNext("CreateFleet", "RequestLimitExceeded", 3)
		Expect(a.ec2.CreateFleet(ctx, in)).Error().To(haveCode("RequestLimitExceeded"))
		in.DryRun = new(true)
		Expect(a.ec2.CreateFleet(ctx, in)).Error().To(haveCode("DryRunOperation"))
		Expect(a.Instances()).To(BeEmpty())
	})

	It("give instances their faults", func(ctx SpecContext) {
		a.NeverRegister(1)
		a.SetBootTime(func(fakeaws.Instance) time.Duration { return time.Hour })
		a.launch(ctx, fleet("on-demand", 2, "m5.large"))
		Expect(a.Instances()).To(HaveExactElements(HaveField("NeverRegisters", true), HaveField("NeverRegisters", false)))
		Expect(a.Instances()).To(HaveEach(HaveField("BootTime", time.Hour)))
	})
})

var _ = Describe("The bill", func() {
	var a *account
	BeforeEach(func(ctx SpecContext) {
		a = newAccount(ctx, catalog.BuiltIn())
		a.SetSpotPrice("m5.large", zone, 3.6)
		a.launch(ctx, fleet("spot", 1, "m5.large"))
	})

	It("charges each second at the price of that second", func(ctx SpecContext) {
		Expect(a.Bill().Instances[0].State).To(Equal("pending"))
		a.clock.Step(100 * time.Second)
		a.SetSpotPrice("m5.large", zone, 7.2)
		a.clock.Step(50 * time.Second)
		Expect(a.Bill()).To(And(HaveField("HourlyCost", 7.2), HaveField("Instances", ConsistOf(HaveField("State", "running")))))
		Expect(a.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{a.Instances()[0].ID}})).To(
			HaveField("TerminatingInstances", HaveLen(1)))
		a.clock.Step(time.Hour)
		Expect(a.Bill()).To(And(HaveField("HourlyCost", BeZero()), HaveField("TotalCost", BeNumerically("~", 0.2))))
	})

	It("charges at least a minute", func() {
		a.clock.Step(10 * time.Second)
		Expect(a.Terminate(a.Instances()[0].ID)).To(Succeed())
		Expect(a.Bill().TotalCost).To(BeNumerically("~", 0.06))
	})
})
