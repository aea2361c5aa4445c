package gather_test

import (
	"context"
	"testing"
	"time"

	interruptionevents "github.com/aws/karpenter-provider-aws/pkg/controllers/interruption/events"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

func TestGather(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Gather")
}

var _ = It("makes a spot pool dearer when the AWS provider reports an interruption, and lets that fade", func(ctx context.Context) {
	prices, clock := catalog.BuiltIn(), clocktesting.NewFakePassiveClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	pools := []planner.Pool{{InstanceTypes: lo.Must(prices.InstanceTypes(ctx, nil))}}
	hit, price := cost.Offering{InstanceType: "m6i.large", Zone: "us-east-1a", CapacityType: "spot"}, prices.Spot["m6i.large"]["us-east-1a"]
	claim := &karpv1.NodeClaim{}
	claim.Labels = map[string]string{shape.Type: hit.InstanceType, shape.Zone: hit.Zone}
	passedOn := record.NewFakeRecorder(10)
	interruptions := &gather.Interruptions{Recorder: events.NewRecorder(passedOn), Clock: clock}

	interruptions.Publish(interruptionevents.RebalanceRecommendation(nil, claim)...)
	Expect(interruptions.Risks(pools)).To(BeEmpty())
	interruptions.Publish(interruptionevents.SpotInterrupted(nil, claim)...)
	Expect(interruptions.Risks(pools)).To(And(HaveLen(1), HaveKeyWithValue(hit, BeNumerically("~", 0.2*price, 1e-9))))
	Expect(passedOn.Events).To(HaveLen(2))
	clock.SetTime(clock.Now().Add(2 * time.Hour))
	Expect(interruptions.Risks(pools)).To(HaveKeyWithValue(hit, BeNumerically("~", 0.1*price, 1e-9)))
})
