package fakeaws

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

// Fleet records one CreateFleet request and its outcome.
type Fleet struct {
	Target int
	// Overrides are in the order in which they were considered.
	Overrides   []Offering
	InstanceIDs []string
	// Errors holds the code of each override that was tried and failed.
	Errors map[Offering]string
}

// Fleets returns every fleet so far, oldest first.
func (c *Cloud) Fleets() []Fleet {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.fleets)
}

type fleetReply struct {
	request *params
	output  *ec2.CreateFleetOutput
}

// override is one way to fill a fleet.
type override struct {
	Offering
	template *launchTemplate
	subnet   *subnet
	image    string
	rank     float64 // lowest first
}

func (o override) echo() *ec2types.LaunchTemplateAndOverridesResponse {
	return &ec2types.LaunchTemplateAndOverridesResponse{
		LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecification{LaunchTemplateId: &o.template.id, Version: new("1")},
		Overrides: &ec2types.FleetLaunchTemplateOverrides{
			InstanceType: ec2types.InstanceType(o.InstanceType), AvailabilityZone: &o.Zone, SubnetId: &o.subnet.id, ImageId: &o.image,
		},
	}
}

func (c *Cloud) createFleet(p *params) (*ec2.CreateFleetOutput, error) {
	token := p.text("ClientToken")
	if earlier, ok := c.replies[token]; ok {
		if !reflect.DeepEqual(earlier.request, p) {
			return nil, refuse("IdempotentParameterMismatch", "token %q was used with other parameters", token)
		}
		return earlier.output, nil
	}
	if p.text("Type") != "instant" {
		return nil, refuse("InvalidParameterValue", "the sandbox has only fleets of type instant")
	}
	overrides, err := c.overrides(p)
	if err != nil {
		return nil, err
	}
	out := c.fill(overrides, p.number("TargetCapacitySpecification.TotalTargetCapacity"), p.tagsFor("instance"))
	if token != "" {
		c.replies[token] = fleetReply{request: p, output: out}
	}
	return out, nil
}

// overrides lists a request's overrides in the order in which to try them.
func (c *Cloud) overrides(p *params) ([]override, error) {
	capacityType, strategy := OnDemand, p.text("OnDemandOptions.AllocationStrategy")
	if p.text("TargetCapacitySpecification.DefaultTargetCapacityType") == Spot {
		capacityType, strategy = Spot, p.text("SpotOptions.AllocationStrategy")
	}
	var overrides []override
	for _, config := range p.list("LaunchTemplateConfigs") {
		template, err := c.template(config.at("LaunchTemplateSpecification"))
		if err != nil {
			return nil, err
		}
		for _, item := range config.list("Overrides") {
			id, zone := item.text("SubnetId"), item.text("AvailabilityZone")
			s, ok := lo.Find(c.subnets, func(s *subnet) bool { return s.id == id || id == "" && s.zone.Name == zone })
			if !ok {
				return nil, refuse("InvalidSubnetID.NotFound", "no subnet %q in zone %q", id, zone)
			}
			o := override{
				Offering: Offering{item.text("InstanceType"), s.zone.Name, lo.Ternary(template.reservationID() == "", capacityType, Reserved)},
				template: template, subnet: s, image: cmp.Or(item.text("ImageId"), template.data.text("ImageId")),
			}
			o.rank, _ = c.price(o.Offering)
			if c.faults.pickDearest {
				o.rank = -o.rank
			} else if priority, err := strconv.ParseFloat(item.text("Priority"), 64); err == nil && strings.HasSuffix(strategy, "prioritized") {
				o.rank = priority
			}
			overrides = append(overrides, o)
		}
	}
	if len(overrides) == 0 {
		return nil, refuse("MissingParameter", "the sandbox needs at least one override")
	}
	slices.SortStableFunc(overrides, func(a, b override) int { return cmp.Compare(a.rank, b.rank) })
	return overrides, nil
}

// fill takes all that it can from each override in turn. Running short is no
// error of the call: each override that failed is reported in the reply.
func (c *Cloud) fill(overrides []override, target int, tags map[string]string) *ec2.CreateFleetOutput {
	out := &ec2.CreateFleetOutput{FleetId: new(c.newID("fleet"))}
	fleet := Fleet{Target: target, Errors: map[Offering]string{}}
	for _, o := range overrides {
		fleet.Overrides = append(fleet.Overrides, o.Offering)
		lifecycle := lo.Ternary(o.CapacityType == Spot, ec2types.InstanceLifecycleSpot, ec2types.InstanceLifecycleOnDemand)
		before := len(fleet.InstanceIDs)
		for len(fleet.InstanceIDs) < target {
			if code := c.obstacle(o); code != "" {
				fleet.Errors[o.Offering] = code
				out.Errors = append(out.Errors, ec2types.CreateFleetError{
					ErrorCode: &code, ErrorMessage: new("cannot launch " + o.InstanceType + " in " + o.Zone),
					LaunchTemplateAndOverrides: o.echo(), Lifecycle: lifecycle,
				})
				break
			}
			fleet.InstanceIDs = append(fleet.InstanceIDs, c.launch(o, tags))
		}
		if ids := fleet.InstanceIDs[before:]; len(ids) > 0 {
			out.Instances = append(out.Instances, ec2types.CreateFleetInstance{
				InstanceIds: ids, InstanceType: ec2types.InstanceType(o.InstanceType),
				LaunchTemplateAndOverrides: o.echo(), Lifecycle: lifecycle,
			})
		}
	}
	c.fleets = append(c.fleets, fleet)
	return out
}

// obstacle returns the error code that keeps one more instance from launching, if any.
func (c *Cloud) obstacle(o override) string {
	if _, ok := c.price(o.Offering); !ok {
		return "Unsupported"
	}
	if o.subnet.free <= 0 {
		return "InsufficientFreeAddressesInSubnet"
	}
	if o.CapacityType == Reserved && !c.reservationHasRoom(o) {
		return "ReservationCapacityExceeded"
	}
	for _, l := range c.faults.limits {
		if l.selects(o.Offering) && c.running[o.Offering] >= l.depth {
			return l.code
		}
	}
	return ""
}
