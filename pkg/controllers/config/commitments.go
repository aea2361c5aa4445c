package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// overdue is the age from which Cost Explorer should know a commitment.
const overdue = 4 * 24 * time.Hour

// naming is empty for no names.
func naming(text string, names []string) string {
	const most = 10
	more := lo.Ternary(len(names) > most, fmt.Sprintf(" and %d more", len(names)-most), "")
	return lo.Ternary(len(names) == 0, "", text+strings.Join(lo.Slice(names, 0, most), ", ")+more)
}

// commitments says what is done about them, and why that is not all that the settings ask for, if so.
func commitments(spec v1alpha1.Commitments, seen gather.Commitments, now time.Time) (message string, problem v1alpha1.Obstacle) {
	const meanwhile = ". Meanwhile launches go by list prices, and no on-demand node is replaced for a saving"
	declared, _, mistakes := fleet.DeclaredCommitments(spec)
	// One in its last hour is closed anyway.
	closed := lo.Filter(lo.FromPtr(seen.Discovered).Commitments, func(c cost.Commitment, _ int) bool { return c.Closed && (c.End.IsZero() || c.End.Sub(now) > time.Hour) })
	unreported := naming("Nothing is bought for these until Cost Explorer reports their use: ", lo.Map(closed, func(c cost.Commitment, _ int) string { return c.ID }))
	return strings.Join(lo.Compact([]string{
			"Idle Reserved Instances and Savings Plans are filled before spot is bought",
			lo.Ternary(spec.Discover && !spec.CostExplorer, "Without spec.commitments.costExplorer, nothing outside the cluster is taken to use them", ""),
			unreported, naming("No NodePool can launch on-demand what these cover: ", seen.Unusable),
		}), ". "),
		cmp.Or(
			v1alpha1.When(mistakes != nil, "InvalidSetting", fmt.Sprint(mistakes)),
			v1alpha1.When(!spec.Discover && len(declared) == 0, "Off", "spec.commitments declares none, and discover is false"),
			v1alpha1.When(spec.Discover && seen.Discovered == nil, "Reading", "AWS has not answered yet, or no NodePool is ready"+meanwhile),
			v1alpha1.When(spec.Discover && seen.Err != nil, "Stale", fmt.Sprint("The figures are stale: ", seen.Err, meanwhile)),
			v1alpha1.When(lo.SomeBy(closed, func(c cost.Commitment) bool { return now.Sub(c.Start) > overdue }), "Unreported", unreported),
			v1alpha1.When(len(seen.Status) == 0, "NoneInForce", "No Reserved Instance or Savings Plan for EC2 in this region is in force"),
		)
}
