package fakeaws

import (
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

// DefaultWarning is how long EC2 lets a spot instance run after its interruption notice.
const DefaultWarning = 2 * time.Minute

// The ways in which scheduled maintenance ends, as the metadata service spells them.
const (
	MaintenanceCanceled  = "canceled"
	MaintenanceCompleted = "completed"
)

const (
	maintenanceActive = "active"
	maintenanceCode   = "instance-retirement"
)

// notices are what has been announced about an instance. A zero time means nothing.
type notices struct {
	deadline, rebalance, maintenance time.Time
	maintenanceState                 string
}

// SetWarning sets the time from each later interruption notice until the instance ends.
func (c *Cloud) SetWarning(warning time.Duration) {
	c.inject(func(f *faults) { f.warning = warning })
}

// Interrupt gives a spot instance its notice, in its metadata and on the queue,
// and terminates it after the warning. A second call changes nothing.
func (c *Cloud) Interrupt(id string) error { return c.announce(id, Spot, c.interrupt) }

// Reclaim sells out the selected spot pools and interrupts all their instances, whose ids it returns.
func (c *Cloud) Reclaim(selected Offering) []string {
	selected.CapacityType = Spot
	c.SellOut(selected)
	c.mu.Lock()
	defer c.mu.Unlock()
	var ids []string
	for _, i := range c.instances {
		if i.terminatedAt == nil && selected.selects(i.Offering) {
			c.interrupt(i)
			ids = append(ids, i.ID)
		}
	}
	return ids
}

// Rebalance gives a spot instance a rebalance recommendation, in its metadata and on the queue.
func (c *Cloud) Rebalance(id string) error {
	return c.announce(id, Spot, func(i *instance) {
		i.notices.rebalance = c.now()
		c.emit(rebalanceEvent, c.now(), eventDetail{InstanceID: id})
	})
}

// ScheduleMaintenance announces an instance's retirement in its metadata, on
// the queue and in DescribeInstanceStatus. Nothing happens when the time comes.
func (c *Cloud) ScheduleMaintenance(id string, notBefore time.Time) error {
	return c.announce(id, "", func(i *instance) {
		i.notices.maintenance, i.notices.maintenanceState = notBefore.UTC(), maintenanceActive
		c.emit(healthEvent, c.now(), eventDetail{Service: "EC2", Category: "scheduledChange", StartTime: notBefore.UTC().Format(http.TimeFormat), Entities: []eventEntity{{id}}})
	})
}

// EndMaintenance marks an instance's maintenance as [MaintenanceCanceled] or [MaintenanceCompleted].
func (c *Cloud) EndMaintenance(id, state string) error {
	return c.announce(id, "", func(i *instance) { i.notices.maintenanceState = state })
}

// InterruptReserved warns on the queue that an instance's capacity reservation
// is being taken back, and terminates the instance after the warning.
func (c *Cloud) InterruptReserved(id string) error { return c.announce(id, Reserved, c.interrupt) }

// announce acts on a live instance, which must be of the capacity type if one is given.
func (c *Cloud) announce(id, capacityType string, act func(*instance)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, ok := c.byID[id]
	switch {
	case !ok || i.terminatedAt != nil:
		return fmt.Errorf("no instance %q is running", id)
	case capacityType != "" && i.CapacityType != capacityType:
		return fmt.Errorf("%s is %s, and only a %s instance gets this notice", id, i.CapacityType, capacityType)
	}
	act(i)
	return nil
}

func (c *Cloud) interrupt(i *instance) {
	if !i.notices.deadline.IsZero() {
		return
	}
	i.notices.deadline = c.now().Add(c.faults.warning)
	// An event names no deadline, so a short warning is dated as one that arrived late.
	sent := lo.Earliest(c.now(), i.notices.deadline.Add(-DefaultWarning))
	c.emit(lo.Ternary(i.CapacityType == Spot, interruptionEvent, reservationEvent), sent, eventDetail{InstanceID: i.ID, Action: "terminate"})
	// A fake clock runs the function while it holds the lock that Now needs.
	c.opts.Clock.AfterFunc(c.faults.warning, func() { go c.takeBack(i) })
}

func (c *Cloud) takeBack(i *instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i.terminatedAt == nil {
		c.terminate(i)
		c.waiveFirstHour(i)
	}
}

// describeInstanceStatus lists only instances with maintenance ahead. None fails a status check.
func (c *Cloud) describeInstanceStatus(p *params) (*ec2.DescribeInstanceStatusOutput, error) {
	due := lo.Filter(c.instances, func(i *instance, _ int) bool {
		return i.terminatedAt == nil && i.notices.maintenanceState == maintenanceActive
	})
	due, next, err := describe(p, due, 1000, func(*instance) facts {
		return facts{"event.code": {maintenanceCode}, "instance-status.status": {"ok"}, "system-status.status": {"ok"}}
	})
	return &ec2.DescribeInstanceStatusOutput{
		NextToken: next,
		InstanceStatuses: lo.Map(due, func(i *instance, _ int) ec2types.InstanceStatus {
			return ec2types.InstanceStatus{
				InstanceId: &i.ID, AvailabilityZone: &i.Zone, InstanceState: c.state(i),
				Events: []ec2types.InstanceStatusEvent{{Code: maintenanceCode, NotBefore: new(i.notices.maintenance)}},
			}
		}),
	}, err
}
