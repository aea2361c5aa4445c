package gather

import (
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Interruptions is an event recorder that remembers the spot interruptions that
// the AWS provider reports through it. The provider offers no other way to hear of them.
type Interruptions struct {
	events.Recorder
	Clock clock.PassiveClock

	mu     sync.Mutex
	memory cost.Interruptions
}

// Publish passes every event on.
func (i *Interruptions) Publish(all ...events.Event) {
	i.Recorder.Publish(all...)
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, e := range all {
		// The first notice deletes the claim, so one for a deleted claim is a repeat.
		if claim, ok := e.InvolvedObject.(*karpv1.NodeClaim); ok && e.Reason == "SpotInterrupted" && claim.DeletionTimestamp == nil {
			i.memory = lo.CoalesceMapOrEmpty(i.memory)
			i.memory.Record(cost.Offering{
				InstanceType: claim.Labels[corev1.LabelInstanceTypeStable], Zone: claim.Labels[corev1.LabelTopologyZone], CapacityType: karpv1.CapacityTypeSpot,
			}, i.Clock.Now())
		}
	}
}

// Risks prices the remembered interruptions, for fleet.Cluster.
func (i *Interruptions) Risks(pools []planner.Pool) map[cost.Offering]float64 {
	i.mu.Lock()
	defer i.mu.Unlock()
	risks := map[cost.Offering]float64{}
	for o := range i.memory {
		for _, pool := range pools {
			if it, ok := lo.Find(pool.InstanceTypes, func(it *cloudprovider.InstanceType) bool { return it.Name == o.InstanceType }); ok {
				price, _ := it.OfferingPrice(o.Zone, o.CapacityType)
				risks[o] = max(risks[o], price*i.memory.Risk(o, i.Clock.Now()))
			}
		}
	}
	return risks
}
