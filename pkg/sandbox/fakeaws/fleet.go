package fakeaws

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

const createFleet = "CreateFleet"

// Fleet records one CreateFleet request and its outcome.
type Fleet struct {
	At time.Time
	// CapacityType is Spot or OnDemand.
	CapacityType string
	Target       int
	// Overrides are in the order in which they were considered.
	Overrides   []Offering
	InstanceIDs []string
	// Errors holds the code of each override that was tried and failed.
	Errors map[Offering]string
	// CallError is the code with which the whole call failed, if it did.
	CallError string
}

// Fleets returns every fleet so far, oldest first. Each of the SDK's retries of a failed call counts.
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
	fleet := Fleet{
		At: c.now(), CapacityType: capacityTypeOf(p), Target: p.number("TargetCapacitySpecification.TotalTargetCapacity"),
		Overrides: lo.Map(overrides, func(o override, _ int) Offering { return o.Offering }), Errors: map[Offering]string{},
	}
	defer func() { c.fleets = append(c.fleets, fleet) }()
	var refusal string
	if fleet.CallError, refusal = c.faults.fleetFailure(fleet.CapacityType); fleet.CallError != "" {
		return nil, injected(createFleet, fleet.CallError)
	}
	out := c.fill(&fleet, overrides, refusal, p.tagsFor("instance"))
	if token != "" {
		c.replies[token] = fleetReply{request: p, output: out}
	}
	return out, nil
}

func capacityTypeOf(p *params) string {
	return lo.Ternary(p.text("TargetCapacitySpecification.DefaultTargetCapacityType") == Spot, Spot, OnDemand)
}

// overrides lists a request's overrides in the order in which to try them.
func (c *Cloud) overrides(p *params) ([]override, error) {
	capacityType := capacityTypeOf(p)
	strategy := p.text(lo.Ternary(capacityType == Spot, "SpotOptions", "OnDemandOptions") + ".AllocationStrategy")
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
// A refusal is an error code for all of them.
func (c *Cloud) fill(fleet *Fleet, overrides []override, refusal string, tags map[string]string) *ec2.CreateFleetOutput {
	out := &ec2.CreateFleetOutput{FleetId: new(c.newID("fleet"))}
	for _, o := range overrides {
		lifecycle := lo.Ternary(o.CapacityType == Spot, ec2types.InstanceLifecycleSpot, ec2types.InstanceLifecycleOnDemand)
		before := len(fleet.InstanceIDs)
		for len(fleet.InstanceIDs) < fleet.Target {
			if code := cmp.Or(refusal, c.obstacle(o)); code != "" {
				if c.faults.filler && isAccountWide(code) && slices.Contains(lo.Values(fleet.Errors), code) {
					code = filler
				}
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
	return out
}

func isAccountWide(code string) bool {
	return slices.Contains([]string{spotQuotaExceeded, onDemandQuotaExceeded, spotRoleMissing, throttled}, code)
}

// obstacle returns the error code that keeps one more instance from launching, if any.
func (c *Cloud) obstacle(o override) string {
	if _, ok := c.price(o.Offering); !ok {
		return "Unsupported"
	}
	if o.CapacityType == Spot && c.faults.noSpotRole {
		return spotRoleMissing
	}
	if c.exceedsQuota(o.Offering) {
		return lo.Ternary(o.CapacityType == Spot, spotQuotaExceeded, onDemandQuotaExceeded)
	}
	if o.subnet.free <= 0 {
		return "InsufficientFreeAddressesInSubnet"
	}
	if o.CapacityType == Reserved && !c.reservationHasRoom(o) {
		return "ReservationCapacityExceeded"
	}
	return c.shortage(o.Offering)
}

// shortage returns the error code of the limit that an offering has reached, if any.
func (c *Cloud) shortage(o Offering) string {
	for _, l := range c.faults.limits {
		if l.selects(o) && c.running[o] >= l.depth {
			return l.code
		}
	}
	return ""
}
