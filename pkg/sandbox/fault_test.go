package sandbox_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/cli"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

var _ = Describe("cluster-orch sandbox fault", Ordered, ContinueOnFailure, func() {
	var s *sandbox.Sandbox
	var dir string
	BeforeAll(func(ctx SpecContext) {
		dir = GinkgoT().TempDir()
		s = sandboxtest.Start(ctx, sandbox.Options{Dir: dir, Listener: new(true)})
	})
	fault := func(ctx context.Context, args string) error {
		cmd := cli.NewCommand()
		cmd.SetArgs(append([]string{"sandbox", "fault", "--dir", dir}, strings.Fields(args)...))
		return cmd.ExecuteContext(ctx)
	}
	// launch returns the error codes of one spot launch.
	launch := func(ctx context.Context) []string {
		_, _ = sandboxtest.Launch(ctx, s.AWSEndpoint, fakeaws.Spot)
		fleet := lo.Must(lo.Last(s.AWS.Fleets()))
		return lo.Compact(append(lo.Values(fleet.Errors), fleet.CallError))
	}

	DescribeTable("fails launches until cleared", func(ctx SpecContext, args, more, code string) {
		Expect(fault(ctx, args+" "+more)).To(Succeed())
		Expect(launch(ctx)).To(ConsistOf(code))
		Expect(fault(ctx, args+" --clear")).To(Succeed())
		Expect(launch(ctx)).To(BeEmpty())
	},
		Entry("shortage", "shortage --capacity-type spot", "--zone us-east-1a --instance-type m5.large", "InsufficientInstanceCapacity"),
		Entry("quota", "quota --capacity-type spot", "--vcpus 1", "MaxSpotInstanceCountExceeded"),
		Entry("throttle", "throttle", "", "RequestLimitExceeded"),
		Entry("throttle inside a 200", "throttle", "--inside-200", "RequestLimitExceeded"),
		Entry("missing-role", "missing-role", "", "AuthFailure.ServiceLinkedRoleCreationNotPermitted"),
	)

	It("gives a node each kind of notice", func(ctx SpecContext) {
		Expect(launch(ctx)).To(BeEmpty())
		name := lo.Must(lo.Last(s.AWS.Instances())).Hostname
		recorded := func() (string, error) {
			node := &corev1.Node{}
			err := s.Client.Get(ctx, client.ObjectKey{Name: name}, node)
			return node.Annotations[notice.Annotation], err
		}
		Eventually(recorded).Should(BeEmpty())
		for _, step := range [][2]string{
			{"rebalance", "Rebalance"}, {"maintenance", "Maintenance"}, {"maintenance --clear", "Rebalance"}, {"interrupt", "Interruption"},
		} {
			Expect(fault(ctx, step[0]+" "+name)).To(Succeed())
			Eventually(recorded).Should(HavePrefix(step[1]))
		}
	})

	It("changes a price, and reclaims a pool", func(ctx SpecContext) {
		Expect(launch(ctx)).To(BeEmpty())
		id := lo.Must(lo.Last(s.AWS.Instances())).ID
		Expect(fault(ctx, "price --capacity-type spot --instance-type m5.large --hourly 7")).To(Succeed())
		Expect(s.Bill().Instances).To(ContainElement(And(HaveField("ID", id), HaveField("HourlyCost", 7.0))))
		Expect(fault(ctx, "reclaim --instance-type m5.large --warning 0s")).To(Succeed())
		Eventually(s.AWS.Instances).ShouldNot(ContainElement(HaveField("ID", id)))
	})

	DescribeTable("explains", func(ctx SpecContext, args, message string) {
		Expect(fault(ctx, args)).To(MatchError(ContainSubstring(message)))
	},
		Entry("an unknown node", "interrupt nowhere", `"nowhere" not found`),
		Entry("an unknown zone", "shortage --capacity-type spot --zone mars", "choose from us-east-1a"),
		Entry("an unknown type", "reclaim --instance-type zz9.large", "no instance type"),
		Entry("an unknown capacity type", "shortage --capacity-type cheap", "choose spot or on-demand"),
		Entry("a negative quota", "quota --capacity-type spot --vcpus -1", "cannot be negative"),
		Entry("a free instance", "price --capacity-type spot --instance-type m5.large --hourly 0", "above zero"),
		Entry("a folder with no sandbox", "throttle --dir /nonexistent", "sandbox up"),
	)
})
