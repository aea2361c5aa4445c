package catalog

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

// FetchSpotPrices asks EC2 for the current Linux spot prices, by instance type and zone.
func FetchSpotPrices(ctx context.Context, api ec2.DescribeSpotPriceHistoryAPIClient) (map[string]map[string]float64, error) {
	rows, err := fetchSpotRows(ctx, api)
	if err != nil {
		return nil, err
	}
	return newestSpotPrices(rows)
}

func fetchSpotRows(ctx context.Context, api ec2.DescribeSpotPriceHistoryAPIClient) (rows []ec2types.SpotPrice, err error) {
	input := &ec2.DescribeSpotPriceHistoryInput{ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"}, StartTime: new(time.Now())}
	err = eachPage(ctx, ec2.NewDescribeSpotPriceHistoryPaginator(api, input), func(page *ec2.DescribeSpotPriceHistoryOutput) {
		rows = append(rows, page.SpotPriceHistory...)
	})
	return rows, err
}

// newestSpotPrices goes by the rows' timestamps, since EC2 promises no order.
func newestSpotPrices(rows []ec2types.SpotPrice) (map[string]map[string]float64, error) {
	prices, newest := map[string]map[string]float64{}, map[[2]string]time.Time{}
	for _, row := range rows {
		if !strings.HasPrefix(string(row.ProductDescription), "Linux/UNIX") {
			continue
		}
		name, zone, at := string(row.InstanceType), lo.FromPtr(row.AvailabilityZone), lo.FromPtr(row.Timestamp)
		price, err := strconv.ParseFloat(lo.FromPtr(row.SpotPrice), 64)
		if valid := err == nil && price > 0 && price < 1e9; !valid {
			return nil, fmt.Errorf("%q in %q costs %q; give a price above zero", name, zone, lo.FromPtr(row.SpotPrice))
		}
		if seen, ok := newest[[2]string{name, zone}]; ok && !at.After(seen) {
			continue
		}
		newest[[2]string{name, zone}] = at
		if prices[name] == nil {
			prices[name] = map[string]float64{}
		}
		prices[name][zone] = price
	}
	return prices, nil
}
