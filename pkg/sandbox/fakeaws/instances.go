package fakeaws

import (
	"maps"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

// Instance is a launched instance, with all that its kubelet could know.
type Instance struct {
	Offering
	ID, Region, ZoneID string
	Address, Hostname  string
	Info               ec2types.InstanceTypeInfo
	UserData           string
	Volumes            []Volume
	Tags               map[string]string
	LaunchedAt         time.Time
	BootTime           time.Duration
	// NeverRegisters marks an instance that runs but does not join the cluster.
	NeverRegisters bool
	// Terminated is closed when the instance ends.
	Terminated <-chan struct{}
}

// Volume is an EBS volume of an instance.
type Volume struct {
	Device string
	GiB    int
}

type instance struct {
	Instance
	origin       override
	meter        meter
	notices      notices
	metadata     metadata
	terminatedAt *time.Time
	end          chan struct{}
}

// Instances returns the instances that are not terminated, oldest first.
func (c *Cloud) Instances() []Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	return lo.FilterMap(c.instances, func(i *instance, _ int) (Instance, bool) { return i.Instance, i.terminatedAt == nil })
}

// Terminate ends an instance without notice, as if from outside the cluster.
func (c *Cloud) Terminate(id string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	instances, err := c.instancesNamed([]string{id})
	if err == nil {
		c.terminate(instances[0])
	}
	return err
}

func (c *Cloud) launch(o override, tags map[string]string) string {
	address, end := o.subnet.takeAddress(), make(chan struct{})
	i := &instance{origin: o, end: end, metadata: metadata{tokens: map[string]time.Time{}}, Instance: Instance{
		Offering: o.Offering, ID: c.newID("i"), Region: c.opts.Catalog.Region, ZoneID: o.subnet.zone.ID,
		Address: address, Hostname: "ip-" + strings.ReplaceAll(address, ".", "-") + ".ec2.internal",
		Info: c.types[o.InstanceType], UserData: o.template.userData, Volumes: o.template.volumes(),
		Tags: tags, LaunchedAt: c.now(), BootTime: c.opts.BootTime, Terminated: end,
	}}
	if c.faults.bootTime != nil {
		i.BootTime = c.faults.bootTime(i.Instance)
	}
	if c.faults.neverRegister > 0 {
		c.faults.neverRegister--
		i.NeverRegisters = true
	}
	price, _ := c.price(o.Offering)
	i.meter.set(price, i.LaunchedAt)
	c.instances = append(c.instances, i)
	c.byID[i.ID] = i
	c.running[o.Offering]++
	if c.opts.OnLaunch != nil {
		c.opts.OnLaunch(i.Instance)
	}
	return i.ID
}

func (c *Cloud) terminate(i *instance) {
	if i.terminatedAt != nil {
		return
	}
	now := c.now()
	i.terminatedAt = &now
	i.meter.accrued += i.meter.rate * max(0, minimumCharge-now.Sub(i.LaunchedAt)).Hours()
	i.meter.set(0, now)
	i.origin.subnet.free++
	c.running[i.Offering]--
	close(i.end)
	if c.faults.keepFreeHour && !i.notices.deadline.IsZero() {
		c.waiveFirstHour(i)
	}
	c.emit(stateChangeEvent, now, eventDetail{InstanceID: i.ID, State: string(c.state(i).Name)})
}

func (c *Cloud) state(i *instance) *ec2types.InstanceState {
	switch {
	case i.terminatedAt != nil:
		return &ec2types.InstanceState{Name: ec2types.InstanceStateNameTerminated, Code: new(int32(48))}
	case c.now().Sub(i.LaunchedAt) < i.BootTime:
		return &ec2types.InstanceState{Name: ec2types.InstanceStateNamePending, Code: new(int32(0))}
	}
	return &ec2types.InstanceState{Name: ec2types.InstanceStateNameRunning, Code: new(int32(16))}
}

func (c *Cloud) instancesNamed(ids []string) ([]*instance, error) {
	var instances []*instance
	for _, id := range lo.Uniq(ids) {
		i, ok := c.byID[id]
		if !ok {
			return nil, refuse("InvalidInstanceID.NotFound", "%q does not exist", id)
		}
		instances = append(instances, i)
	}
	return instances, nil
}

func (c *Cloud) describeInstances(p *params) (*ec2.DescribeInstancesOutput, error) {
	instances, err := c.instancesNamed(p.texts("InstanceId"))
	if err != nil {
		return nil, err
	}
	if len(instances) == 0 {
		instances = c.instances
	}
	instances = lo.Reject(instances, func(i *instance, _ int) bool { return c.now().Sub(i.LaunchedAt) < c.faults.describeLag })
	instances, next, err := describe(p, instances, 1000, func(i *instance) facts {
		return facts{
			"instance-id": {i.ID}, "instance-type": {i.InstanceType}, "availability-zone": {i.Zone},
			"instance-state-name": {string(c.state(i).Name)},
		}.withTags(i.Tags)
	})
	return &ec2.DescribeInstancesOutput{
		NextToken: next,
		Reservations: lo.Map(instances, func(i *instance, _ int) ec2types.Reservation {
			return ec2types.Reservation{OwnerId: new(account), Instances: []ec2types.Instance{c.describeInstance(i)}}
		}),
	}, err
}

func (c *Cloud) describeInstance(i *instance) ec2types.Instance {
	template := i.origin.template
	out := ec2types.Instance{
		InstanceId: &i.ID, InstanceType: ec2types.InstanceType(i.InstanceType), ImageId: &i.origin.image,
		State: c.state(i), LaunchTime: &i.LaunchedAt, Tags: ec2Tags(i.Tags),
		SubnetId: &i.origin.subnet.id, VpcId: new(vpcID), PrivateIpAddress: &i.Address, PrivateDnsName: &i.Hostname,
		Placement: &ec2types.Placement{
			AvailabilityZone: &i.Zone, AvailabilityZoneId: &i.ZoneID,
			Tenancy: ec2types.Tenancy(template.data.text("Placement.Tenancy")),
		},
		SecurityGroups: lo.Map(template.securityGroups(), func(id string, _ int) ec2types.GroupIdentifier {
			return ec2types.GroupIdentifier{GroupId: &id}
		}),
		NetworkInterfaces: lo.Map(template.data.list("NetworkInterface"), func(n *params, _ int) ec2types.InstanceNetworkInterface {
			return ec2types.InstanceNetworkInterface{InterfaceType: lo.EmptyableToPtr(n.text("InterfaceType"))}
		}),
	}
	switch i.CapacityType {
	case Spot:
		out.InstanceLifecycle, out.SpotInstanceRequestId = ec2types.InstanceLifecycleTypeSpot, new("sir"+i.ID[1:])
	case Reserved:
		out.CapacityReservationId = new(template.reservationID())
		out.CapacityReservationSpecification = &ec2types.CapacityReservationSpecificationResponse{
			CapacityReservationPreference: ec2types.CapacityReservationPreference(
				template.data.text("CapacityReservationSpecification.CapacityReservationPreference")),
		}
	}
	return out
}

func (c *Cloud) terminateInstances(p *params) (*ec2.TerminateInstancesOutput, error) {
	instances, err := c.instancesNamed(p.texts("InstanceId"))
	out := &ec2.TerminateInstancesOutput{}
	for _, i := range instances {
		previous := c.state(i)
		c.terminate(i)
		out.TerminatingInstances = append(out.TerminatingInstances,
			ec2types.InstanceStateChange{InstanceId: &i.ID, PreviousState: previous, CurrentState: c.state(i)})
	}
	return out, err
}

func (c *Cloud) createTags(p *params) error {
	instances, err := c.instancesNamed(p.texts("ResourceId"))
	for _, i := range instances {
		i.Tags = maps.Clone(i.Tags) // callers and the rest of its fleet hold the old map
		maps.Copy(i.Tags, p.tags("Tag"))
	}
	return err
}
