package fakeaws

import (
	"cmp"
	"context"
	"slices"
	"time"
)

const (
	insufficientCapacity  = "InsufficientInstanceCapacity"
	spotQuotaExceeded     = "MaxSpotInstanceCountExceeded"
	onDemandQuotaExceeded = "VcpuLimitExceeded"
	spotRoleMissing       = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
	throttled             = "RequestLimitExceeded"
	filler                = "UnfulfillableCapacity"
)

type faults struct {
	limits               []limit
	failures             map[string][]string // error codes, by action
	holds                []*Hold
	pickDearest          bool
	neverRegister        int
	bootTime             func(Instance) time.Duration
	warning, describeLag time.Duration
	keepFreeHour         bool
	queue                QueueFaults
	quotas               map[quota]int
	noSpotRole           bool
	filler               bool
	fleetFailures        map[string]string // error codes, by capacity type
	throttling           Throttling
	throttles            int            // how many more fleets; negative for all
	scores               map[string]int // by zone
	scoreConfigurations  int
}

func newFaults() faults {
	return faults{
		failures: map[string][]string{}, warning: DefaultWarning, quotas: map[quota]int{}, fleetFailures: map[string]string{},
		scores: map[string]int{}, scoreConfigurations: defaultScoreConfigurations,
	}
}

// limit refuses a launch with code once depth instances of one selected offering run.
type limit struct {
	Offering
	depth int
	code  string
}

func (c *Cloud) inject(change func(*faults)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.faults)
}

// SellOut makes the selected offerings fail with InsufficientInstanceCapacity.
func (c *Cloud) SellOut(selected Offering) { c.Refuse(selected, insufficientCapacity) }

// Refuse makes the selected offerings fail in fleets with an error code, such as VcpuLimitExceeded.
func (c *Cloud) Refuse(selected Offering, code string) {
	c.inject(func(f *faults) { f.limits = append(f.limits, limit{Offering: selected, code: code}) })
}

// LimitDepth makes each selected offering sell out while depth instances of it run.
func (c *Cloud) LimitDepth(selected Offering, depth int) {
	c.inject(func(f *faults) { f.limits = append(f.limits, limit{selected, depth, insufficientCapacity}) })
}

// Restock undoes each SellOut, Refuse and LimitDepth that lies within selected.
// The zero Offering undoes them all.
func (c *Cloud) Restock(selected Offering) {
	c.inject(func(f *faults) {
		f.limits = slices.DeleteFunc(f.limits, func(l limit) bool { return selected.selects(l.Offering) })
	})
}

// SetDescribeLag hides instances from DescribeInstances until they are so old, as EC2's eventual consistency may.
func (c *Cloud) SetDescribeLag(lag time.Duration) { c.inject(func(f *faults) { f.describeLag = lag }) }

// PickDearest makes fleets choose their dearest override, whatever their strategy.
func (c *Cloud) PickDearest(on bool) {
	c.inject(func(f *faults) { f.pickDearest = on })
}

// FailNext answers the next n requests for an action with an error code. The
// SDK's own retries count as requests.
func (c *Cloud) FailNext(action, code string, n int) {
	c.inject(func(f *faults) {
		f.failures[action] = append(f.failures[action], slices.Repeat([]string{code}, n)...)
	})
}

// nextFailure takes the error code that FailNext has queued for an action, if any.
func (f *faults) nextFailure(action string) string {
	codes := f.failures[action]
	if len(codes) == 0 {
		return ""
	}
	f.failures[action] = codes[1:]
	return codes[0]
}

// FailFleets fails every CreateFleet call for [Spot] or [OnDemand] as a whole,
// with an error code such as InternalError. An empty code ends that.
func (c *Cloud) FailFleets(capacityType, code string) {
	c.inject(func(f *faults) { f.fleetFailures[capacityType] = code })
}

// Throttling is a way in which EC2 says RequestLimitExceeded.
type Throttling int

const (
	// As503 fails the call, and the SDK tries again by itself.
	As503 Throttling = iota
	// Inside200 answers with the error on each override.
	Inside200
)

// Throttle throttles the next n CreateFleet requests, or all if n is negative. Zero ends it.
func (c *Cloud) Throttle(how Throttling, n int) {
	c.inject(func(f *faults) { f.throttling, f.throttles = how, n })
}

// fleetFailure returns the error code that one fleet request gets as a whole, or else on each override.
func (f *faults) fleetFailure(capacityType string) (ofCall, ofOverrides string) {
	if f.throttles == 0 {
		return cmp.Or(f.nextFailure(createFleet), f.fleetFailures[capacityType]), ""
	}
	f.throttles--
	if f.throttling == Inside200 {
		return "", throttled
	}
	return throttled, ""
}

// RemoveSpotRole makes every spot launch fail for want of the service-linked role.
func (c *Cloud) RemoveSpotRole(on bool) {
	c.inject(func(f *faults) { f.noSpotRole = on })
}

// UseFiller makes a fleet name a quota, a missing role or throttling on one
// override only. The others that it stopped say UnfulfillableCapacity.
func (c *Cloud) UseFiller(on bool) {
	c.inject(func(f *faults) { f.filler = on })
}

// KeepFreeHour leaves an interrupted instance's first hour free even if its
// owner terminates it before EC2 does. AWS does not say which it does.
func (c *Cloud) KeepFreeHour(on bool) {
	c.inject(func(f *faults) { f.keepFreeHour = on })
}

// NeverRegister keeps the next n instances from joining the cluster.
func (c *Cloud) NeverRegister(n int) {
	c.inject(func(f *faults) { f.neverRegister = n })
}

// SetBootTime decides each later instance's boot time; nil restores the default.
// The function must not call the Cloud.
func (c *Cloud) SetBootTime(of func(Instance) time.Duration) {
	c.inject(func(f *faults) { f.bootTime = of })
}

// Hold is a CreateFleet reply that is kept back after its instances have launched.
type Hold struct {
	// Reached is closed once the fleet has been filled.
	Reached chan struct{}
	deliver chan bool
}

// HoldFleetReply keeps back the reply of the next fleet that is not held
// already, until it is released or lost, or its caller goes away.
func (c *Cloud) HoldFleetReply() *Hold {
	h := &Hold{Reached: make(chan struct{}), deliver: make(chan bool, 1)}
	c.inject(func(f *faults) { f.holds = append(f.holds, h) })
	return h
}

// Release sends the reply.
func (h *Hold) Release() { h.decide(true) }

// Lose cuts the connection instead of replying. It may be called before the
// fleet is requested. The SDK then tries again with the same client token.
func (h *Hold) Lose() { h.decide(false) }

func (h *Hold) decide(deliver bool) {
	select {
	case h.deliver <- deliver:
	default: // decided already
	}
}

// awaitFleetReply says whether a fleet's reply is to be sent.
func (c *Cloud) awaitFleetReply(ctx context.Context) bool {
	var h *Hold
	c.inject(func(f *faults) {
		if len(f.holds) > 0 {
			h, f.holds = f.holds[0], f.holds[1:]
		}
	})
	if h == nil {
		return true
	}
	close(h.Reached)
	select {
	case deliver := <-h.deliver:
		return deliver
	case <-ctx.Done():
		return false
	}
}
