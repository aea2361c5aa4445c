package fakeaws_test

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/karpenter-provider-aws/pkg/controllers/interruption"
	"github.com/aws/karpenter-provider-aws/pkg/controllers/interruption/messages"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

var _ = Describe("Spot", func() {
	var a *account
	BeforeEach(func(ctx SpecContext) { a = newAccount(ctx, catalog.BuiltIn()) })
	one := func(ctx context.Context, capacityType string, instanceType ec2types.InstanceType) string {
		return a.launch(ctx, fleet(capacityType, 1, instanceType)).Instances[0].InstanceIds[0]
	}
	codes := func(out *ec2.CreateFleetOutput) []string {
		return lo.Map(out.Errors, func(e ec2types.CreateFleetError, _ int) string { return *e.ErrorCode })
	}

	Describe("interruptions", func() {
		DescribeTable("end an instance after the warning", func(ctx SpecContext, age time.Duration, free bool) {
			id := one(ctx, "spot", "c5.large")
			a.clock.Step(age)
			Expect(a.Interrupt(id)).To(Succeed())
			a.clock.Step(119 * time.Second)
			Expect(a.Instances()).To(HaveLen(1))
			a.clock.Step(time.Second)
			Eventually(a.Instances).Should(BeEmpty())
			Expect(a.Bill().TotalCost).To(BeNumerically(lo.Ternary(free, "==", ">"), 0))
		}, Entry("free in its first hour", time.Minute, true), Entry("charged after that", time.Hour, false))

		DescribeTable("are charged if the owner terminates first", func(ctx SpecContext, keepFreeHour bool) {
			a.KeepFreeHour(keepFreeHour)
			id := one(ctx, "spot", "c5.large")
			Expect(a.Interrupt(id)).To(Succeed())
			Expect(a.Terminate(id)).To(Succeed())
			Expect(a.Bill().TotalCost).To(BeNumerically(lo.Ternary(keepFreeHour, "==", ">"), 0))
		}, Entry("by default", false), Entry("unless told otherwise", true))

		It("take a whole pool and nothing else", func(ctx SpecContext) {
			id, onDemand := one(ctx, "spot", "c5.large"), one(ctx, "on-demand", "c5.large")
			one(ctx, "spot", "m5.large")
			Expect(a.Reclaim(fakeaws.Offering{InstanceType: "c5.large", Zone: zone})).To(ConsistOf(id))
			Expect(codes(a.launch(ctx, fleet("spot", 1, "c5.large")))).To(ConsistOf("InsufficientInstanceCapacity"))
			Expect(a.Interrupt(onDemand)).To(MatchError(ContainSubstring("only a spot instance")))
			Expect(a.Interrupt("i-0")).To(MatchError(ContainSubstring("no instance")))
		})
	})

	It("shows maintenance in an instance's status until it ends", func(ctx SpecContext) {
		id := one(ctx, "on-demand", "c5.large")
		in := &ec2.DescribeInstanceStatusInput{Filters: []ec2types.Filter{{Name: new("event.code"), Values: []string{"instance-retirement"}}}}
		Expect(a.ScheduleMaintenance(id, a.clock.Now().Add(time.Hour))).To(Succeed())
		Expect(a.ec2.DescribeInstanceStatus(ctx, in)).To(HaveField("InstanceStatuses", ConsistOf(HaveField("Events", HaveLen(1)))))
		Expect(a.EndMaintenance(id, fakeaws.MaintenanceCanceled)).To(Succeed())
		Expect(a.ec2.DescribeInstanceStatus(ctx, in)).To(HaveField("InstanceStatuses", BeEmpty()))
	})

	Describe("the queue", func() {
		var client *sqs.Client
		var url *string
		BeforeEach(func(ctx SpecContext) {
			client = sqs.NewFromConfig(a.config)
			url = lo.Must(client.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: new(fakeaws.QueueName)})).QueueUrl
		})
		receive := func(ctx context.Context, wait int32) []sqstypes.Message {
			return lo.Must(client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
				QueueUrl: url, MaxNumberOfMessages: 10, VisibilityTimeout: 20, WaitTimeSeconds: wait,
			})).Messages
		}
		bodies := func(all []sqstypes.Message) []string {
			return lo.Map(all, func(m sqstypes.Message, _ int) string { return *m.Body })
		}

		It("carries events that Karpenter understands", func(ctx SpecContext) {
			id := one(ctx, "spot", "c5.large")
			Expect(a.Rebalance(id)).To(Succeed())
			Expect(a.ScheduleMaintenance(id, a.clock.Now())).To(Succeed())
			Expect(a.Interrupt(id)).To(Succeed())
			Expect(a.Terminate(id)).To(Succeed())
			parser := interruption.NewEventParser(interruption.DefaultParsers...)
			Expect(lo.Map(bodies(receive(ctx, 0)), func(body string, _ int) messages.Kind {
				m := lo.Must(parser.Parse(body))
				Expect(m.EC2InstanceIDs()).To(ConsistOf(id))
				return m.Kind()
			})).To(HaveExactElements(messages.RebalanceRecommendationKind, messages.ScheduledChangeKind, messages.SpotInterruptionKind, messages.InstanceTerminatedKind))
		})

		It("holds a long poll, and hides a message until it is deleted or due again", func(ctx SpecContext) {
			time.AfterFunc(100*time.Millisecond, func() { a.SendMessage("late") })
			Expect(bodies(receive(ctx, 20))).To(ConsistOf("late"))
			Expect(receive(ctx, 0)).To(BeEmpty())
			a.clock.Step(20 * time.Second)
			Expect(client.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: url, ReceiptHandle: receive(ctx, 0)[0].ReceiptHandle})).NotTo(BeNil())
			Expect(a.QueueLength()).To(BeZero())
			Expect(client.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: new("other")})).Error().To(haveCode("QueueDoesNotExist"))
		})

		DescribeTable("can", func(ctx SpecContext, faults fakeaws.QueueFaults, now, later []string) {
			a.SetQueueFaults(faults)
			a.SendMessage("a")
			a.SendMessage("b")
			Expect(bodies(receive(ctx, 0))).To(HaveExactElements(now))
			a.clock.Step(time.Second)
			Expect(bodies(receive(ctx, 0))).To(HaveExactElements(later))
		},
			Entry("duplicate", fakeaws.QueueFaults{Duplicate: true}, []string{"a", "a", "b", "b"}, nil),
			Entry("reorder", fakeaws.QueueFaults{Reorder: true}, []string{"b", "a"}, nil),
			Entry("delay", fakeaws.QueueFaults{Delay: time.Second}, nil, []string{"a", "b"}),
			Entry("drop", fakeaws.QueueFaults{Drop: true}, nil, nil),
		)
	})

	Describe("fleets", func() {
		It("stay within the vCPU quota of their capacity type and families", func(ctx SpecContext) {
			Expect(a.SetQuota(fakeaws.Spot, fakeaws.Standard, 6)).To(Succeed())
			Expect(a.SetQuota(fakeaws.OnDemand, "g", 0)).To(Succeed())
			Expect(codes(a.launch(ctx, fleet("spot", 2, "m5.xlarge")))).To(ConsistOf("MaxSpotInstanceCountExceeded"))
			one(ctx, "spot", "c5.large")
			one(ctx, "on-demand", "r5.large")
			Expect(codes(a.launch(ctx, fleet("on-demand", 1, "g4dn.xlarge")))).To(ConsistOf("VcpuLimitExceeded"))
			Expect(a.runningTypes()).To(ConsistOf("m5.xlarge", "c5.large", "r5.large"))
			Expect(a.SetQuota(fakeaws.Spot, "m", 1)).To(MatchError(ContainSubstring("no family group")))
		})

		It("name a missing role once, with filler on the other overrides", func(ctx SpecContext) {
			a.RemoveSpotRole(true)
			a.UseFiller(true)
			Expect(codes(a.launch(ctx, fleet("spot", 1, "c5.large", "m5.large")))).To(
				ConsistOf("AuthFailure.ServiceLinkedRoleCreationNotPermitted", "UnfulfillableCapacity"))
			Expect(a.launch(ctx, fleet("on-demand", 1, "c5.large")).Instances).To(HaveLen(1))
		})

		It("are throttled either way, and log every request", func(ctx SpecContext) {
			a.Throttle(fakeaws.Inside200, 1)
			Expect(codes(a.launch(ctx, fleet("spot", 1, "c5.large")))).To(ConsistOf("RequestLimitExceeded"))
			a.Throttle(fakeaws.As503, 1)
			one(ctx, "spot", "c5.large")
			Expect(a.Fleets()).To(HaveExactElements(
				HaveField("Errors", HaveLen(1)), HaveField("CallError", "RequestLimitExceeded"), HaveField("InstanceIDs", HaveLen(1))))
			Expect(a.Fleets()).To(HaveEach(And(HaveField("At", a.clock.Now()), HaveField("CapacityType", "spot"))))
		})

		It("fail as a whole for one capacity type", func(ctx SpecContext) {
			a.FailFleets(fakeaws.Spot, "InternalError")
			Expect(a.ec2.CreateFleet(ctx, fleet("spot", 1, "c5.large"))).Error().To(haveCode("InternalError"))
			Expect(a.launch(ctx, fleet("on-demand", 1, "c5.large")).Instances).To(HaveLen(1))
		})
	})

	It("scores zones by what is on sale, for a limited number of configurations a day", func(ctx SpecContext) {
		ask := func(target int32) (*ec2.GetSpotPlacementScoresOutput, error) {
			return a.ec2.GetSpotPlacementScores(ctx, &ec2.GetSpotPlacementScoresInput{
				InstanceTypes: []string{"c5.large", "m5.large", "r5.large"}, TargetCapacity: &target, SingleAvailabilityZone: new(true),
			})
		}
		a.LimitScoreConfigurations(1)
		a.SellOut(fakeaws.Offering{Zone: zone})
		scores := lo.Must(ask(1)).SpotPlacementScores
		Expect([]int32{*scores[0].Score, *scores[len(scores)-1].Score}).To(Equal([]int32{9, 1}))
		Expect(ask(2)).Error().To(haveCode("MaxConfigLimitExceededException"))
		Expect(ask(1)).NotTo(BeNil())
		a.clock.Step(24 * time.Hour)
		Expect(ask(2)).NotTo(BeNil())
	})
})
