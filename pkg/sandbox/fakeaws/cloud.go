// Package fakeaws is an AWS account in memory, served over the real wire
// protocols of EC2, IAM, SSM, SQS, Pricing, EKS, STS, Savings Plans, Cost Explorer and the instance metadata service.
//
// A [Cloud] is an http.Handler; point AWS_ENDPOINT_URL at it. Its methods inject
// faults and read what happened, and may be called at any time. It keeps a bill
// that shares no code with the autoscaler's cost model.
package fakeaws

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"k8s.io/utils/clock"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
)

// The capacity types of an [Offering].
const (
	OnDemand = "on-demand"
	Spot     = "spot"
	Reserved = "reserved"
)

const account = "123456789012"

// Offering is an instance type in a zone with a capacity type. Where it selects
// offerings, an empty field matches everything.
type Offering struct {
	InstanceType string `json:"instanceType"`
	Zone         string `json:"zone"`
	CapacityType string `json:"capacityType"`
}

func (o Offering) selects(other Offering) bool {
	return other == Offering{
		InstanceType: cmp.Or(o.InstanceType, other.InstanceType),
		Zone:         cmp.Or(o.Zone, other.Zone),
		CapacityType: cmp.Or(o.CapacityType, other.CapacityType),
	}
}

// Cluster is the account's one EKS cluster. Subnets, the security group and
// capacity reservations carry its name in the tag karpenter.sh/discovery.
type Cluster struct {
	Name, Endpoint, Version, ServiceCIDR string
}

// Options describe the account.
type Options struct {
	// Catalog is what is for sale. It is never changed.
	Catalog *catalog.Catalog
	Cluster Cluster
	// BootTime is how long a new instance stays pending.
	BootTime time.Duration
	// Clock defaults to the real one.
	Clock clock.WithDelayedExecution
	// OnLaunch is told of each new instance. It must not block or call the Cloud.
	OnLaunch func(Instance)
}

// Cloud is one region of one account.
type Cloud struct {
	opts  Options
	types map[string]ec2types.InstanceTypeInfo

	mu           sync.Mutex
	onDemand     map[string]float64
	spot         map[Offering]float64
	spotHistory  []spotRow // oldest first
	subnets      []*subnet
	images       []ec2types.Image
	profiles     map[string]*iamtypes.InstanceProfile
	templates    []*launchTemplate
	instances    []*instance
	byID         map[string]*instance
	running      map[Offering]int
	reservations []*reservation
	commitments  []*commitment
	outsiders    []*outsider
	replies      map[string]fleetReply // by client token
	fleets       []Fleet
	queue        []*message           // oldest first
	scored       map[string]time.Time // when each configuration was first scored
	calls        map[string]int
	actions      map[[2]string]bool // by access key and IAM action
	withheld     map[string]bool
	faults       faults
	serial       int
}

// New returns an account with a subnet in each zone and no instances.
func New(opts Options) *Cloud {
	if opts.Clock == nil {
		opts.Clock = clock.RealClock{}
	}
	c := &Cloud{
		opts:     opts,
		types:    map[string]ec2types.InstanceTypeInfo{},
		onDemand: maps.Clone(opts.Catalog.OnDemand),
		spot:     map[Offering]float64{},
		profiles: map[string]*iamtypes.InstanceProfile{},
		byID:     map[string]*instance{},
		running:  map[Offering]int{},
		replies:  map[string]fleetReply{},
		calls:    map[string]int{},
		actions:  map[[2]string]bool{},
		withheld: map[string]bool{},
		faults:   newFaults(),
		scored:   map[string]time.Time{},
	}
	for i, zone := range opts.Catalog.Zones {
		c.subnets = append(c.subnets, &subnet{id: c.newID("subnet"), zone: zone, index: i, free: subnetSize})
	}
	anHourAgo := c.now().Add(-time.Hour)
	for _, info := range opts.Catalog.Types {
		name := string(info.InstanceType)
		c.types[name] = info
		for _, zone := range opts.Catalog.Zones {
			if price, ok := opts.Catalog.Spot[name][zone.Name]; ok {
				c.recordSpotPrice(Offering{name, zone.Name, Spot}, price, anHourAgo)
			}
		}
	}
	return c
}

// Calls counts the requests so far by action, such as "CreateFleet". Each page
// and each retry counts; dry runs do not.
func (c *Cloud) Calls() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.calls)
}

func (c *Cloud) now() time.Time { return c.opts.Clock.Now().UTC() }

func (c *Cloud) newID(prefix string) string {
	c.serial++
	return fmt.Sprintf("%s-%017x", prefix, c.serial)
}

func (c *Cloud) discoveryTags() map[string]string {
	return map[string]string{"karpenter.sh/discovery": c.opts.Cluster.Name}
}
