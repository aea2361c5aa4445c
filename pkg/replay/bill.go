package replay

import (
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

// Hour is one hour of a run. The last may be a part of one.
type Hour struct {
	Cost float64 `json:"cost"`
	// Nodes is the mean number of instances.
	Nodes float64 `json:"nodes"`
}

// bill charges as EC2 does: by the second, for at least a minute, with commitments settled by the hour,
// and nothing for a spot instance that it takes back in its first hour.
func bill(instances []*simulation.Node, start time.Time, length time.Duration, commitments []cost.Commitment) []Hour {
	hours := make([]Hour, (length+time.Hour-1)/time.Hour)
	part := func(h int) float64 { return min(1, length.Hours()-float64(h)) }
	usage := make([][]cost.Usage, len(hours))
	for _, n := range instances {
		from, to := n.LaunchedAt.Sub(start), length
		if !n.TerminatedAt.IsZero() {
			to = min(length, max(n.TerminatedAt.Sub(start), from+time.Minute))
		}
		for h := int(from / time.Hour); from < to; h++ {
			end := min(to, time.Duration(h+1)*time.Hour)
			ran := (end - from).Hours()
			hours[h].Nodes, from = hours[h].Nodes+ran/part(h), end
			if n.Offering.CapacityType != karpv1.CapacityTypeSpot {
				usage[h] = append(usage[h], cost.Usage{InstanceType: n.Offering.InstanceType, Zone: n.Offering.Zone, Price: n.Price, Hours: ran / part(h)})
			} else if !n.Reclaimed || n.TerminatedAt.Sub(n.LaunchedAt) >= time.Hour {
				hours[h].Cost += ran * n.Price
			}
		}
	}
	return lo.Map(hours, func(hour Hour, h int) Hour {
		inForce := cost.AsBilled(cost.InForce(commitments, start.Add(time.Duration(h)*time.Hour), 1))
		hour.Cost += part(h) * cost.NewLedger(inForce).Settle(usage[h]).Bill()
		return hour
	})
}
