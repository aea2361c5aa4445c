package fakeaws

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

type spotRow struct {
	Offering
	price float64
	since time.Time
}

// SetOnDemandPrice changes a type's price in dollars an hour, for running instances too.
func (c *Cloud) SetOnDemandPrice(instanceType string, price float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onDemand[instanceType] = price
	c.reprice()
}

// SetSpotPrice changes a spot pool's price in dollars an hour, for running instances too.
func (c *Cloud) SetSpotPrice(instanceType, zone string, price float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordSpotPrice(Offering{instanceType, zone, Spot}, price, c.now())
	c.reprice()
}

func (c *Cloud) recordSpotPrice(o Offering, price float64, since time.Time) {
	c.spot[o] = price
	c.spotHistory = append(c.spotHistory, spotRow{o, price, since.Truncate(time.Millisecond)})
}

// price also says whether the offering exists. A reserved instance adds nothing
// to what its reservation costs.
func (c *Cloud) price(o Offering) (float64, bool) {
	if !slices.Contains(c.opts.Catalog.TypeZones[o.InstanceType], o.Zone) {
		return 0, false
	}
	price, ok := c.onDemand[o.InstanceType]
	switch o.CapacityType {
	case Spot:
		price, ok = c.spot[o]
	case Reserved:
		price = 0
	}
	return price, ok
}

func (c *Cloud) describeInstanceTypes(p *params) (*ec2.DescribeInstanceTypesOutput, error) {
	types, err := named(c.opts.Catalog.Types, p.texts("InstanceType"), "InvalidInstanceType",
		func(t ec2types.InstanceTypeInfo) string { return string(t.InstanceType) })
	if err != nil {
		return nil, err
	}
	types, next, err := describe(p, types, 100, func(t ec2types.InstanceTypeInfo) facts {
		return facts{
			"instance-type":                 {string(t.InstanceType)},
			"supported-virtualization-type": {"hvm"},
			"processor-info.supported-architecture": lo.Map(lo.FromPtr(t.ProcessorInfo).SupportedArchitectures,
				func(a ec2types.ArchitectureType, _ int) string { return string(a) }),
		}
	})
	return &ec2.DescribeInstanceTypesOutput{InstanceTypes: types, NextToken: next}, err
}

func (c *Cloud) describeOfferings(p *params) (*ec2.DescribeInstanceTypeOfferingsOutput, error) {
	var all []ec2types.InstanceTypeOffering
	for _, t := range c.opts.Catalog.Types {
		for _, zone := range c.opts.Catalog.TypeZones[string(t.InstanceType)] {
			all = append(all, ec2types.InstanceTypeOffering{
				InstanceType: t.InstanceType, Location: &zone, LocationType: ec2types.LocationTypeAvailabilityZone,
			})
		}
	}
	found, next, err := describe(p, all, 1000, func(o ec2types.InstanceTypeOffering) facts {
		return facts{"instance-type": {string(o.InstanceType)}, "location": {*o.Location}}
	})
	return &ec2.DescribeInstanceTypeOfferingsOutput{InstanceTypeOfferings: found, NextToken: next}, err
}

// describeSpotPriceHistory lists, newest first, the changes after StartTime and
// the price that each spot pool had at that moment.
func (c *Cloud) describeSpotPriceHistory(p *params) (*ec2.DescribeSpotPriceHistoryOutput, error) {
	var start time.Time
	if text := p.text("StartTime"); text != "" {
		var err error
		if start, err = time.Parse(time.RFC3339, text); err != nil {
			return nil, refuse("InvalidParameterValue", "StartTime: %v", err)
		}
	}
	types, zone := p.texts("InstanceType"), Offering{Zone: p.text("AvailabilityZone")}
	var rows []spotRow
	complete := map[Offering]bool{}
	for _, row := range slices.Backward(c.spotHistory) {
		if !complete[row.Offering] && zone.selects(row.Offering) && (len(types) == 0 || slices.Contains(types, row.InstanceType)) {
			rows = append(rows, row)
			complete[row.Offering] = !row.since.After(start)
		}
	}
	rows, next, err := describe(p, rows, 1000, func(row spotRow) facts {
		return facts{"instance-type": {row.InstanceType}, "availability-zone": {row.Zone}}
	})
	return &ec2.DescribeSpotPriceHistoryOutput{
		NextToken: next,
		SpotPriceHistory: lo.Map(rows, func(row spotRow, _ int) ec2types.SpotPrice {
			return ec2types.SpotPrice{
				InstanceType: ec2types.InstanceType(row.InstanceType), AvailabilityZone: &row.Zone,
				ProductDescription: "Linux/UNIX", SpotPrice: new(dollars(row.price)), Timestamp: &row.since,
			}
		}),
	}, err
}

type productsReply struct {
	PriceList []string
	NextToken *string `json:",omitempty"`
}

const productFormat = `{"product":{"attributes":{"instanceType":%q}},` +
	`"terms":{"OnDemand":{"term":{"priceDimensions":{"hour":{"unit":"Hrs","pricePerUnit":{"USD":%q}}}}}}}`

// getProducts lists bare metal as a product family of its own, as Pricing does.
func (c *Cloud) getProducts(in jsonRequest) (productsReply, error) {
	names := slices.Sorted(maps.Keys(c.onDemand))
	for _, filter := range in.Filters {
		if filter.Field == "productFamily" {
			names = lo.Filter(names, func(name string, _ int) bool {
				return strings.Contains(name, ".metal") == strings.Contains(filter.Value, "bare metal")
			})
		}
	}
	names, next, err := page(names, in.NextToken, in.MaxResults, 100)
	return productsReply{
		NextToken: next,
		PriceList: lo.Map(names, func(name string, _ int) string {
			return fmt.Sprintf(productFormat, name, dollars(c.onDemand[name]))
		}),
	}, err
}

func dollars(price float64) string { return strconv.FormatFloat(price, 'f', -1, 64) }
