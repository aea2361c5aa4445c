// Package prices passes the prices that the autoscaler reads from AWS to the roles that have no AWS account, in a ConfigMap.
package prices

import (
	"encoding/json"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// The ConfigMap's name, and its key.
const Name, key = "cluster-orch-prices", "prices.json"

// A list is written again after renewal even if it is the same, and is not used after life.
const renewal, life = time.Hour, 6 * time.Hour

// List is in dollars an hour, as in a catalog.Catalog.
type List struct {
	Time     time.Time                     `json:"time"`
	OnDemand map[string]float64            `json:"onDemand"`
	Spot     map[string]map[string]float64 `json:"spot"`
	// Commitments are the discovered ones.
	Commitments []cost.Commitment `json:"commitments,omitempty"`
}

// Read returns the list in a ConfigMap, unless it is too old or cannot be read.
func Read(object *corev1.ConfigMap, now time.Time) (list List, ok bool) {
	ok = json.Unmarshal([]byte(object.Data[key]), &list) == nil
	return list, ok && now.Sub(list.Time) < life
}

// Over returns a catalogue with the list's prices.
func (l List) Over(c *catalog.Catalog) *catalog.Catalog {
	priced := *c
	priced.OnDemand, priced.OnDemandRegion, priced.Spot, priced.SpotEstimated = maps.Clone(c.OnDemand), c.Region, l.Spot, false
	maps.Copy(priced.OnDemand, l.OnDemand)
	return &priced
}
