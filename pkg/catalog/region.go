package catalog

import (
	"slices"

	"github.com/samber/lo"
)

// BuiltInFor is [BuiltIn] for a cluster's own region: its published on-demand
// prices, with every type taken to be sold in each of the zones.
func BuiltInFor(region string, zones []string) *Catalog {
	c := BuiltIn()
	zones = slices.Sorted(slices.Values(lo.Uniq(zones)))
	c.Region, c.TypeZones = region, lo.MapValues(c.TypeZones, func([]string, string) []string { return zones })
	c.Zones = lo.Map(zones, func(name string, i int) Zone { return Zone{Name: name, ID: madeUpZoneID(region, i)} })
	c.usePublishedPrices()
	c.estimateSpot()
	return c
}
