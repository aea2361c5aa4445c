// Package catalog holds instance types and prices for planning with no AWS account.
//
// Start at [BuiltIn] or [Load], then call [Catalog.InstanceTypes]. Labels and
// allocatable come from the AWS provider's own code, so they are those that the
// autoscaler sees in a cluster.
package catalog

import (
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"
	"github.com/samber/lo"
)

// Zone is an availability zone.
type Zone struct{ Name, ID string }

// Catalog is what one region sells. Prices are in dollars an hour.
type Catalog struct {
	Region string
	// Zones and Types are ordered by name.
	Zones []Zone
	Types []ec2types.InstanceTypeInfo
	// TypeZones lists the zones that offer each instance type.
	TypeZones map[string][]string
	// OnDemand holds prices by instance type.
	OnDemand map[string]float64
	// Spot holds prices by instance type, then zone.
	Spot map[string]map[string]float64
	// SpotEstimated is set when Spot is derived from OnDemand and not observed.
	SpotEstimated bool
	// OnDemandRegion is the region that OnDemand was published for. It differs
	// from Region when no prices were saved and the provider has none for Region.
	OnDemandRegion string
	// Reservations holds the free instances of each capacity reservation, by ID.
	Reservations map[string]int
}

const defaultRegion = "us-east-1"

// spotShare is the estimated spot price as a share of the on-demand price. It
// was about the median over the spot pools of us-east-1 in January 2024.
const spotShare = 0.45

// SpotEstimate guesses a spot price.
func SpotEstimate(onDemand float64) float64 { return onDemand * spotShare }

// usePublishedPrices takes on-demand prices from the table compiled into the provider.
func (c *Catalog) usePublishedPrices() {
	tables := lo.Assign(pricing.InitialOnDemandPricesAWS, pricing.InitialOnDemandPricesUSGov, pricing.InitialOnDemandPricesCN)
	c.OnDemandRegion = lo.Ternary(tables[c.Region] != nil, c.Region, defaultRegion)
	c.OnDemand = lo.MapKeys(tables[c.OnDemandRegion], func(_ float64, name ec2types.InstanceType) string { return string(name) })
}

func (c *Catalog) estimateSpot() {
	c.SpotEstimated = true
	c.Spot = map[string]map[string]float64{}
	for name, zones := range c.TypeZones {
		if price, ok := c.OnDemand[name]; ok {
			c.Spot[name] = lo.SliceToMap(zones, func(zone string) (string, float64) { return zone, SpotEstimate(price) })
		}
	}
}

// AttachLimit is how many EBS volumes the pods of one instance can attach, after
// the root volume. Where Nitro shares the limit with network interfaces, room is
// kept for every interface that the VPC CNI may add. It reports false when EC2
// publishes no limit for the type.
func AttachLimit(info ec2types.InstanceTypeInfo) (int, bool) {
	if info.EbsInfo == nil || info.EbsInfo.MaximumEbsAttachments == nil {
		return 0, false
	}
	limit := int(*info.EbsInfo.MaximumEbsAttachments) - 1
	if info.EbsInfo.AttachmentLimitType != ec2types.AttachmentLimitTypeDedicated && info.Hypervisor != ec2types.InstanceTypeHypervisorXen {
		// The published figure already leaves out the first interface.
		limit -= max(defaultCardInterfaces(info)-1, 0)
	}
	return max(limit, 0), true
}

// AttachLimits holds the [AttachLimit] of every type that has one.
func (c *Catalog) AttachLimits() map[string]int {
	limits := make(map[string]int, len(c.Types))
	for i := range c.Types {
		if limit, ok := AttachLimit(c.Types[i]); ok {
			limits[string(c.Types[i].InstanceType)] = limit
		}
	}
	return limits
}

func defaultCardInterfaces(info ec2types.InstanceTypeInfo) int {
	network := lo.FromPtr(info.NetworkInfo)
	card, _ := lo.Nth(network.NetworkCards, lo.FromPtr(network.DefaultNetworkCardIndex))
	return int(lo.FromPtr(card.MaximumNetworkInterfaces))
}

func compareTypes(a, b ec2types.InstanceTypeInfo) int {
	return strings.Compare(string(a.InstanceType), string(b.InstanceType))
}
