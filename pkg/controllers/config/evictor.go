package config

import (
	"fmt"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// evictorState says what the pod evictor does, and why it has nothing to do, if so.
func evictorState(s fleet.Settings, nodePools []*karpv1.NodePool) (message string, idle v1alpha1.Obstacle) {
	if s.Evictor == nil {
		return "", v1alpha1.Obstacle{Reason: "Off", Message: "spec.binpacking.podEviction is unset"}
	}
	return fmt.Sprintf("Nodes of WhenEmpty NodePools under %.0f%% of CPU and %.0f%% of memory are emptied onto the others", 100*s.Evictor.CPU, 100*s.Evictor.Memory),
		v1alpha1.When(!lo.SomeBy(nodePools, s.EvictsIn), "NoNodePool",
			"No NodePool is WhenEmpty with a consolidateAfter other than Never. Under the other policies, consolidation makes these moves")
}
