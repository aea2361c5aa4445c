package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// queueRoom is below the number of commands that Karpenter's queue takes with no manager to read its channel.
const queueRoom = 5000

// karpenter drives stock Karpenter's own provisioner, disruption controller and queue. Their thinking takes no virtual time.
type karpenter struct {
	clock.RealClock
	s       *Simulation
	api     *api
	cloud   *cloud
	options options.Options
	// ctx is that of the run under way.
	ctx context.Context

	cluster     *state.Cluster
	provisioner *provisioning.Provisioner
	queue       *disruption.Queue
	disruption  *disruption.Controller
	commands    int

	// The informers have been told of nodes and pods as these have them, and of all up to the change told.
	nodes map[*Node]nodeState
	pods  map[*pod]bool // whether it is active
	told  int

	// validating is set while the disruption controller waits to check a command again.
	validating bool
	// nextPass is when the disruption controller wakes, and weighed the state that it last looked at.
	nextPass, weighed time.Time
}

type nodeState struct {
	taints, conditions int
	joined, deleted    bool
	lastPodEvent       time.Time
}

// UseKarpenter puts stock Karpenter, with its interruption queue, in the autoscaler's place. Call it before the first run.
// Karpenter walks maps and uses goroutines, so equal seeds no longer give equal runs.
func (s *Simulation) UseKarpenter(spotToSpot bool) {
	k := &karpenter{s: s, api: &api{s: s}, cloud: &cloud{s: s, unavailable: map[cost.Offering]time.Time{}}, nodes: map[*Node]nodeState{}, pods: map[*pod]bool{}, options: options.Options{
		BatchMaxDuration: batchMost, BatchIdleDuration: batchIdle, CPURequests: 1000, IgnoreDRARequests: true,
		PreferencePolicy: options.PreferencePolicyRespect, MinValuesPolicy: options.MinValuesPolicyStrict,
		FeatureGates: options.FeatureGates{ReservedCapacity: true, SpotToSpotConsolidation: spotToSpot},
	}}
	k.cluster = state.NewCluster(k, k.api, k.cloud)
	k.provisioner = provisioning.NewProvisioner(k.api, k, k.cloud, k.cluster, k, nil, nil)
	k.startDisruption()
	s.stock = k
}

func (k *karpenter) startDisruption() {
	k.queue, k.commands = disruption.NewQueue(k.api, k, k.cluster, k, k.provisioner), 0
	k.disruption = disruption.NewController(k, k.api, k.provisioner, k.cloud, k, k.cluster, k.queue, nil)
}

// Publish drops events.
func (*karpenter) Publish(...events.Event) {}

// Now adds a nanosecond for each change, since Karpenter tells the states of a cluster apart by their times.
func (k *karpenter) Now() time.Time { return k.s.now.Add(time.Duration(k.told)) }

func (k *karpenter) Since(t time.Time) time.Duration { return k.Now().Sub(t) }

// After is how the disruption controller waits. All else goes on meanwhile.
func (k *karpenter) After(d time.Duration) <-chan time.Time {
	k.validating = true
	k.s.Run(k.ctx, d)
	k.validating = false
	return lo.SliceToChannel(1, []time.Time{k.Now()})
}

// control runs each controller that is due, and returns when the next one is.
func (k *karpenter) control(ctx context.Context) time.Time {
	s, a := k.s, &k.s.autoscaler
	if !k.validating {
		k.ctx = options.ToContext(log.IntoContext(ctx, logr.Discard()), &k.options)
	}
	for _, command := range k.queue.GetCommands() {
		k.inform()
		_, err := k.queue.Reconcile(k.ctx, command.Candidates[0].NodeClaim)
		k.check(err)
		s.react()
	}
	waiting := func() bool {
		return s.PendingPods() > 0 || s.Draining() > 0
	}
	if a.batchCloses.IsZero() && waiting() && s.now.Sub(a.launched) >= passEvery {
		a.trigger(s.now)
	}
	if !a.batchCloses.IsZero() && !s.now.Before(a.batchCloses) {
		k.provision()
	}
	if !k.validating && !s.now.Before(k.nextPass) {
		k.disrupt()
	}
	k.inform()
	next := lo.Ternary(k.validating, s.now.Add(time.Minute), k.nextPass)
	if !a.batchCloses.IsZero() || waiting() {
		next = lo.Earliest(next, lo.CoalesceOrEmpty(a.batchCloses, a.launched.Add(passEvery)))
	}
	return next
}

func (k *karpenter) provision() {
	if k.inform(); !k.cluster.Synced(k.ctx) {
		return
	}
	a := &k.s.autoscaler
	a.launched, a.batchOpened, a.batchCloses = k.s.now, time.Time{}, time.Time{}
	results, err := k.provisioner.Schedule(k.ctx)
	if k.check(err); len(results.NewNodeClaims) > 0 {
		_, _ = k.provisioner.CreateNodeClaims(k.ctx, results.NewNodeClaims) // only a NodePool's limit makes it fail
	}
	k.s.react()
}

// disrupt skips the passes in which Karpenter would see at once that nothing has changed since its last.
func (k *karpenter) disrupt() {
	s := k.s
	k.nextPass = s.now.Add(passEvery)
	k.markConsolidatable()
	// A node that pods were nominated for is left alone for 20 seconds.
	if k.inform(); k.cluster.ConsolidationState().Equal(k.weighed) && s.now.Sub(lo.Latest(s.changed, s.autoscaler.launched)) > 40*time.Second {
		return
	}
	if k.weighed = k.cluster.ConsolidationState(); k.commands > queueRoom && k.queue.IsEmpty() {
		k.startDisruption()
	}
	result, err := k.disruption.Reconcile(k.ctx)
	k.check(err)
	k.commands += lo.Ternary(result.RequeueAfter < time.Second, 1, 0)
	k.nextPass = s.now.Add(result.RequeueAfter)
	s.react()
}

func (k *karpenter) check(err error) {
	if err != nil && k.ctx.Err() == nil {
		k.s.violate("Karpenter failed: %v", err)
	}
}

func (k *karpenter) markConsolidatable() {
	for _, n := range k.s.nodes {
		if n.Claim == nil || n.ReadyAt.IsZero() || n.deleted() {
			continue
		}
		pool := k.s.market.pool(n.pool()).NodePool
		if pool.Spec.Disruption.ConsolidateAfter.Duration != nil && !disruptionutils.IsUnderConsolidateAfter(pool, n.Claim, k) {
			k.s.setCondition(n, karpv1.ConditionTypeConsolidatable)
		} else if n.has(karpv1.ConditionTypeConsolidatable) {
			n.Claim.Status.Conditions = slices.DeleteFunc(n.Claim.Status.Conditions, func(c status.Condition) bool { return c.Type == karpv1.ConditionTypeConsolidatable })
			k.s.stir()
		}
	}
}

// inform does the work of Karpenter's informers.
func (k *karpenter) inform() {
	s := k.s
	if k.told == s.changes {
		return
	}
	k.told = s.changes
	for p := range k.pods {
		if p.gone {
			k.cluster.DeletePod(client.ObjectKeyFromObject(p.Pod))
			delete(k.pods, p)
		}
	}
	for n := range k.nodes {
		if n.gone {
			k.cluster.DeleteNodeClaim(n.Name)
			k.cluster.DeleteNode(n.Name)
			delete(k.nodes, n)
		}
	}
	for _, n := range s.nodes {
		k.informOf(n)
		for _, p := range n.pods {
			if active, known := k.pods[p]; !known || active != p.active() {
				k.pods[p] = p.active()
				k.check(k.cluster.UpdatePod(k.ctx, new(*p.Pod)))
			}
		}
	}
}

func (k *karpenter) informOf(n *Node) {
	now := nodeState{joined: n.Object != nil, deleted: n.deleted()}
	if n.Claim != nil {
		now.conditions, now.lastPodEvent = len(n.Claim.Status.Conditions), n.Claim.Status.LastPodEventTime.Time
	}
	if now.joined {
		now.taints = len(n.Object.Spec.Taints)
	}
	before, known := k.nodes[n]
	if k.nodes[n] = now; known && before == now {
		return
	}
	if n.Claim != nil {
		k.cluster.UpdateNodeClaim(n.Claim.DeepCopy())
	}
	if before.conditions, before.lastPodEvent = now.conditions, now.lastPodEvent; now.joined && before != now {
		k.check(k.cluster.UpdateNode(k.ctx, n.Object.DeepCopy()))
	}
}
