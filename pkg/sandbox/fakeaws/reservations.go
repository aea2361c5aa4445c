package fakeaws

import (
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

type reservation struct {
	Offering
	id    string
	count int
	meter meter
	start time.Time
}

// Reserve makes a targeted capacity reservation and returns its id. Every slot
// is billed at the on-demand price from now on, used or not.
func (c *Cloud) Reserve(instanceType, zone string, count int) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &reservation{Offering: Offering{instanceType, zone, Reserved}, id: c.newID("cr"), count: count, start: c.now()}
	if _, ok := c.price(r.Offering); !ok {
		return "", fmt.Errorf("the catalogue has no %s in %s", instanceType, zone)
	}
	c.reservations = append(c.reservations, r)
	c.reprice()
	return r.id, nil
}

func (c *Cloud) freeSlots(r *reservation) int {
	return r.count - lo.CountBy(c.instances, func(i *instance) bool {
		return i.terminatedAt == nil && i.Offering == r.Offering && i.origin.template.reservationID() == r.id
	})
}

func (c *Cloud) reservationHasRoom(o override) bool {
	return lo.SomeBy(c.reservations, func(r *reservation) bool {
		return r.id == o.template.reservationID() && r.Offering == o.Offering && c.freeSlots(r) > 0
	})
}

func (c *Cloud) describeReservations(p *params) (*ec2.DescribeCapacityReservationsOutput, error) {
	reservations, err := named(c.reservations, p.texts("CapacityReservationId"), "InvalidCapacityReservationId.NotFound",
		func(r *reservation) string { return r.id })
	if err != nil {
		return nil, err
	}
	reservations, next, err := describe(p, reservations, 1000, func(r *reservation) facts {
		return facts{
			"state": {"active"}, "owner-id": {account}, "instance-match-criteria": {"targeted"},
			"instance-type": {r.InstanceType}, "availability-zone": {r.Zone},
		}.withTags(c.discoveryTags())
	})
	return &ec2.DescribeCapacityReservationsOutput{
		NextToken: next,
		CapacityReservations: lo.Map(reservations, func(r *reservation, _ int) ec2types.CapacityReservation {
			return ec2types.CapacityReservation{
				CapacityReservationId: &r.id, OwnerId: new(account), InstanceType: &r.InstanceType, AvailabilityZone: &r.Zone,
				State: ec2types.CapacityReservationStateActive, ReservationType: ec2types.CapacityReservationTypeDefault,
				InstanceMatchCriteria: ec2types.InstanceMatchCriteriaTargeted,
				InstancePlatform:      ec2types.CapacityReservationInstancePlatformLinuxUnix,
				TotalInstanceCount:    new(int32(r.count)), AvailableInstanceCount: new(int32(c.freeSlots(r))),
				Tags: ec2Tags(c.discoveryTags()),
			}
		}),
	}, err
}
