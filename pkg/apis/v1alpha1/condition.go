package v1alpha1

import (
	"cmp"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// longestMessage keeps a condition readable, and far below the API server's limit.
const longestMessage = 2000

// Obstacle is why a condition is False. The zero value is none.
//
// +kubebuilder:object:generate=false
type Obstacle struct{ Reason, Message string }

// When returns an obstacle if it holds.
func When(holds bool, reason, message string) Obstacle {
	return lo.Ternary(holds, Obstacle{reason, message}, Obstacle{})
}

// Condition is True with the reason Active, or False for the first of the obstacles.
func Condition(conditionType, message string, obstacles ...Obstacle) metav1.Condition {
	first := cmp.Or(obstacles...)
	return metav1.Condition{
		Type: conditionType, Status: lo.Ternary(first == Obstacle{}, metav1.ConditionTrue, metav1.ConditionFalse),
		Reason: cmp.Or(first.Reason, "Active"), Message: lo.Ellipsis(cmp.Or(first.Message, message), longestMessage),
	}
}

// Paused says why no add-on may change a workload, if so.
func (s *ConfigSpec) Paused() Obstacle {
	return cmp.Or(When(s.Disabled, "Disabled", "The ClusterOrchestratorConfig is disabled"), When(s.DryRun, "DryRun", "The ClusterOrchestratorConfig is set to dry run"))
}

// Older orders rules that compete for one thing: the first to be created wins.
func Older(a, b metav1.Object) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

// Together has the first obstacle's reason, and a line for each.
func Together(obstacles []Obstacle) Obstacle {
	return Obstacle{lo.FirstOrEmpty(obstacles).Reason, strings.Join(lo.Uniq(lo.Map(obstacles, func(o Obstacle, _ int) string { return o.Message })), "\n")}
}
