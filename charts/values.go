package charts

import (
	"encoding/json"
	"fmt"

	"helm.sh/helm/v4/pkg/chart/common/util"
)

// Values are those of charts/cluster-orchestrator that the commands decide by.
type Values struct {
	Image      struct{ Registry string }
	EKSCluster struct {
		Name, Region, ControllerRoleARN string
		DefaultInstanceProfile          struct{ Name string }
		NodeRole                        struct{ ARN string }
	}
	Autoscaler, Listener, Defaults, VPA struct{ Enabled bool }
	ClusterOrchestrator                 struct {
		InstallCRDs bool
		Karpenter   struct{ InstallCRD bool }
	}
}

// Tree is values as Helm holds them.
type Tree = map[string]any

// Resolve lays a user's values over the chart's defaults, and holds them to its schema.
func Resolve(given Tree) (v Values, err error) {
	c := Orchestrator()
	all, err := util.CoalesceValues(c, given)
	if err == nil {
		err = util.ValidateAgainstSchema(c, all)
	}
	if err != nil {
		return v, fmt.Errorf("the values do not fit the chart: %w", err)
	}
	text, err := json.Marshal(all)
	if err != nil {
		return v, err
	}
	err = json.Unmarshal(text, &v)
	return v, err
}
