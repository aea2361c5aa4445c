package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awspricing "github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

// Save asks AWS what the configured region sells and writes the answers to dir for
// [Load]. It only describes and lists. Nothing is written unless every call succeeds.
func Save(ctx context.Context, config aws.Config, dir string) (*Catalog, error) {
	r, err := fetch(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("reading %s from AWS: %w", config.Region, err)
	}
	c, err := r.catalog()
	if err != nil {
		return nil, fmt.Errorf("reading %s from AWS: %w", config.Region, err)
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	return c, errors.Join(
		writeReply(dir, typesFile, r.types), writeReply(dir, offeringsFile, r.offerings), writeReply(dir, spotFile, r.spot),
		writeReply(dir, zonesFile, r.zones), writeReply(dir, reservationsFile, r.reservations), writeReply(dir, onDemandFile, r.onDemand))
}

func writeReply[T any](dir, name string, reply T) error {
	data, err := json.Marshal(reply)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", name, err)
	}
	return os.WriteFile(filepath.Join(dir, name), data, 0o644)
}

func fetch(ctx context.Context, config aws.Config) (*replies, error) {
	var r replies
	api := ec2.NewFromConfig(config)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		return eachPage(ctx, ec2.NewDescribeInstanceTypesPaginator(api, &ec2.DescribeInstanceTypesInput{MaxResults: new(int32(100))}),
			func(page *ec2.DescribeInstanceTypesOutput) {
				r.types.InstanceTypes = append(r.types.InstanceTypes, page.InstanceTypes...)
			})
	})
	g.Go(func() error {
		input := &ec2.DescribeInstanceTypeOfferingsInput{LocationType: ec2types.LocationTypeAvailabilityZone, MaxResults: new(int32(1000))}
		return eachPage(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(api, input), func(page *ec2.DescribeInstanceTypeOfferingsOutput) {
			r.offerings.InstanceTypeOfferings = append(r.offerings.InstanceTypeOfferings, page.InstanceTypeOfferings...)
		})
	})
	g.Go(func() (err error) {
		r.spot.SpotPriceHistory, err = fetchSpotRows(ctx, api)
		return err
	})
	g.Go(func() error {
		input := &ec2.DescribeCapacityReservationsInput{Filters: []ec2types.Filter{{Name: new("state"), Values: []string{"active"}}}}
		return eachPage(ctx, ec2.NewDescribeCapacityReservationsPaginator(api, input), func(page *ec2.DescribeCapacityReservationsOutput) {
			for _, reservation := range page.CapacityReservations {
				// The rest, such as the account and the tags, does not belong in a file that gets shared.
				r.reservations.CapacityReservations = append(r.reservations.CapacityReservations, ec2types.CapacityReservation{
					CapacityReservationId: reservation.CapacityReservationId, AvailableInstanceCount: reservation.AvailableInstanceCount})
			}
		})
	})
	g.Go(func() error {
		// Subnets give the IDs of the zones in use, and need no permission that Karpenter's role lacks.
		return eachPage(ctx, ec2.NewDescribeSubnetsPaginator(api, &ec2.DescribeSubnetsInput{}), func(page *ec2.DescribeSubnetsOutput) {
			for _, subnet := range page.Subnets {
				r.zones.AvailabilityZones = append(r.zones.AvailabilityZones, ec2types.AvailabilityZone{ZoneName: subnet.AvailabilityZone, ZoneId: subnet.AvailabilityZoneId})
			}
			r.zones.AvailabilityZones = lo.UniqBy(r.zones.AvailabilityZones, func(zone ec2types.AvailabilityZone) string { return lo.FromPtr(zone.ZoneName) })
		})
	})
	g.Go(func() (err error) {
		r.onDemand.OnDemandPrices, err = fetchOnDemand(ctx, config)
		return err
	})
	return &r, g.Wait()
}

type paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (*Page, error)
}

func eachPage[Page, Options any](ctx context.Context, pages paginator[Page, Options], use func(*Page)) error {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		use(page)
	}
	return nil
}

// fetchOnDemand lets the provider read the Pricing API, but keeps only the prices
// that AWS returned: the provider would fill gaps with those of us-east-1.
func fetchOnDemand(ctx context.Context, config aws.Config) (map[string]float64, error) {
	api := &listedTypes{api: pricing.NewAPI(config)}
	provider := pricing.NewDefaultProvider(api, nil, config.Region, false)
	if err := provider.UpdateOnDemandPricing(ctx); err != nil {
		return nil, err
	}
	prices := map[string]float64{}
	for name := range api.names.Range {
		if price, ok := provider.OnDemandPrice(ec2types.InstanceType(name.(string))); ok {
			prices[name.(string)] = price
		}
	}
	return prices, nil
}

// listedTypes notes the instance types in the Pricing API's replies.
type listedTypes struct {
	api   *awspricing.Client
	names sync.Map
}

func (l *listedTypes) GetProducts(ctx context.Context, input *awspricing.GetProductsInput, opts ...func(*awspricing.Options)) (*awspricing.GetProductsOutput, error) {
	page, err := l.api.GetProducts(ctx, input, opts...)
	if err != nil {
		return nil, err
	}
	for _, text := range page.PriceList {
		var item struct {
			Product struct{ Attributes struct{ InstanceType string } }
		}
		if err := json.Unmarshal([]byte(text), &item); err != nil {
			return nil, fmt.Errorf("decoding a price: %w", err)
		}
		l.names.Store(item.Product.Attributes.InstanceType, true)
	}
	return page, nil
}
