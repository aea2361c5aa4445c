package fakeaws

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

const (
	defaultScoreConfigurations = 10
	scoreWindow                = 24 * time.Hour
	// A request for fewer than diverseTypes scores at most narrowScore.
	diverseTypes, narrowScore = 3, 3
)

// SetPlacementScore fixes a zone's Spot Placement Score, from 1 to 10. With 0 the
// score again runs from 1 to 9 with the share of the requested types that are on sale.
func (c *Cloud) SetPlacementScore(zone string, score int) {
	c.inject(func(f *faults) { f.scores[zone] = score })
}

// LimitScoreConfigurations sets how many different requests for scores are answered in 24 hours. It starts at 10.
func (c *Cloud) LimitScoreConfigurations(n int) {
	c.inject(func(f *faults) { f.scoreConfigurations = n })
}

func (c *Cloud) getSpotPlacementScores(p *params) (*ec2.GetSpotPlacementScoresOutput, error) {
	types, byZone := lo.Uniq(p.texts("InstanceType")), p.text("SingleAvailabilityZone") == "true"
	if len(types) == 0 || p.number("TargetCapacity") < 1 {
		return nil, refuse("InvalidParameterValue", "the sandbox needs instance types and a target capacity")
	}
	slices.Sort(types)
	if err := c.admitConfiguration(fmt.Sprint(types, byZone, p.number("TargetCapacity"), p.text("TargetCapacityUnitType"), p.texts("RegionName"))); err != nil {
		return nil, err
	}
	var scores []ec2types.SpotPlacementScore
	for _, zone := range c.opts.Catalog.Zones {
		scores = append(scores, ec2types.SpotPlacementScore{
			Region: &c.opts.Catalog.Region, AvailabilityZoneId: lo.Ternary(byZone, &zone.ID, nil), Score: new(int32(c.score(types, zone.Name))),
		})
	}
	slices.SortStableFunc(scores, func(a, b ec2types.SpotPlacementScore) int { return cmp.Compare(*b.Score, *a.Score) })
	return &ec2.GetSpotPlacementScoresOutput{SpotPlacementScores: lo.Slice(scores, 0, lo.Ternary(byZone, 10, 1))}, nil
}

func (c *Cloud) admitConfiguration(key string) error {
	maps.DeleteFunc(c.scored, func(_ string, first time.Time) bool { return c.now().Sub(first) >= scoreWindow })
	if _, ok := c.scored[key]; ok {
		return nil
	}
	if len(c.scored) >= c.faults.scoreConfigurations {
		return refuse("MaxConfigLimitExceededException", "%d configurations have been scored in 24 hours", len(c.scored))
	}
	c.scored[key] = c.now()
	return nil
}

func (c *Cloud) score(types []string, zone string) int {
	onSale := lo.CountBy(types, func(name string) bool {
		o := Offering{name, zone, Spot}
		_, offered := c.price(o)
		return offered && c.shortage(o) == ""
	})
	score := cmp.Or(c.faults.scores[zone], 1+8*onSale/len(types))
	if len(types) < diverseTypes {
		return min(score, narrowScore)
	}
	return score
}
