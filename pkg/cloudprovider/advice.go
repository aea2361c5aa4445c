package cloudprovider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// AdvisorFileVariable names the environment variable with the path of a spot-advisor-data.json.
const AdvisorFileVariable = "SPOT_ADVISOR_FILE"

const (
	adviceLife = 15 * time.Minute
	// EC2 allows only a few different questions a day, but any number of repeats.
	questionLife = 6 * time.Hour
	// With fewer than fewestTypes, every score is low.
	fewestTypes, mostTypes = 3, 10
	scoredCapacity         = 10
)

// Advisor keeps what AWS says of spot pools. Only one goroutine may call Refresh.
type Advisor struct {
	ec2    ec2.GetSpotPlacementScoresAPIClient
	region string

	latest atomic.Pointer[advice]
	// question is the instance types that scores are asked for.
	question        []string
	asked, answered time.Time
	scored          bool
}

type advice struct {
	cost.Advice
	err error
}

// Advice returns the latest, and why any part that was asked for is missing.
func (a *Advisor) Advice() (cost.Advice, error) {
	latest := lo.FromPtr(a.latest.Load())
	return latest.Advice, latest.err
}

// Refresh reads the file again and, if scores are wanted, asks about the types that the spot claims allow.
// It does nothing while the last answers are fresh. zones gives names by zone ID.
func (a *Advisor) Refresh(ctx context.Context, now time.Time, scores bool, claims []*karpv1.NodeClaim, zones map[string]string) {
	if types := commonSpotTypes(claims); scores && now.Sub(a.asked) > questionLife && len(types) >= fewestTypes {
		a.question, a.asked = types, now
	}
	scores = scores && a.question != nil
	if now.Sub(a.answered) < adviceLife && scores == a.scored {
		return
	}
	var latest advice
	var fileErr, scoresErr error
	if path := os.Getenv(AdvisorFileVariable); path != "" {
		if latest.Bands, fileErr = catalog.ReadSpotAdvisor(path, a.region); fileErr != nil {
			fileErr = fmt.Errorf("%s is not used: %w", AdvisorFileVariable, fileErr)
		}
	}
	if scores {
		latest.Scores, scoresErr = a.scores(ctx, zones)
	}
	latest.err, a.answered, a.scored = errors.Join(fileErr, scoresErr), now, scores
	a.latest.Store(&latest)
}

func (a *Advisor) scores(ctx context.Context, zones map[string]string) (map[string]int, error) {
	out, err := a.ec2.GetSpotPlacementScores(ctx, &ec2.GetSpotPlacementScoresInput{
		InstanceTypes: a.question, TargetCapacity: new(int32(scoredCapacity)), RegionNames: []string{a.region}, SingleAvailabilityZone: new(true),
	})
	if err != nil {
		return nil, fmt.Errorf("spec.spot.placementScores has no effect, since ec2:GetSpotPlacementScores failed with %s", lo.CoalesceOrEmpty(codeOf(err), "no answer"))
	}
	scores := map[string]int{}
	for _, s := range out.SpotPlacementScores {
		if zone := zones[lo.FromPtr(s.AvailabilityZoneId)]; zone != "" {
			scores[zone] = int(lo.FromPtr(s.Score))
		}
	}
	return scores, nil
}

// commonSpotTypes returns, by name, the instance types that the most spot claims allow.
func commonSpotTypes(claims []*karpv1.NodeClaim) []string {
	counts := map[string]int{}
	for _, claim := range claims {
		for _, r := range claim.Spec.Requirements {
			if r.Key == corev1.LabelInstanceTypeStable && r.Operator == corev1.NodeSelectorOpIn && claim.Labels[karpv1.CapacityTypeLabelKey] == karpv1.CapacityTypeSpot {
				for _, name := range r.Values {
					counts[name]++
				}
			}
		}
	}
	names := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(names, func(a, b string) int { return counts[b] - counts[a] })
	return slices.Sorted(slices.Values(lo.Subset(names, 0, mostTypes)))
}
