package config

import (
	"cmp"
	"fmt"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// commitments says what is done about them, and why that is not all that the settings ask for, if so.
func commitments(spec v1alpha1.Commitments, seen gather.Commitments) (message string, problem obstacle) {
	const meanwhile = ". Meanwhile launches go by list prices, and no on-demand node is replaced for a saving"
	declared, _, mistakes := fleet.DeclaredCommitments(spec)
	return "Idle Reserved Instances and Savings Plans are filled before spot is bought" +
			lo.Ternary(spec.Discover && !spec.CostExplorer, ". Without spec.commitments.costExplorer, nothing outside the cluster is taken to use them", ""),
		cmp.Or(
			when(mistakes != nil, "InvalidSetting", fmt.Sprint(mistakes)),
			when(!spec.Discover && len(declared) == 0, "Off", "spec.commitments declares none, and discover is false"),
			when(spec.Discover && seen.Discovered == nil, "Reading", "AWS has not answered yet, or no NodePool is ready"+meanwhile),
			when(spec.Discover && seen.Err != nil, "Stale", fmt.Sprint("The figures are stale: ", seen.Err, meanwhile)),
			when(len(seen.Status) == 0, "NoneInForce", "No Reserved Instance or Savings Plan for EC2 in this region is in force"),
		)
}
