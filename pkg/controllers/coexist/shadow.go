package coexist

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/survey"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// +kubebuilder:rbac:groups=karpenter.sh,resources=nodeclaims,verbs=list;watch

const (
	// A plan lists the whole cluster. It is made again after longestRest or, once nodes
	// have changed, after rest times as long as it took, but at least shortestRest.
	shortestRest, longestRest, rest = 30 * time.Second, 10 * time.Minute, 50
	// searchTime is after how long a forecast starts no further search.
	searchTime = 30 * time.Second
)

var shadowCost = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "cluster_orch_shadow_hourly_dollars", Help: "What the nodes cost today, and would after the autoscaler's moves: reachable, or unconstrained by consolidationPolicy.",
}, []string{"plan"})

// Shadow reports what the autoscaler's moves would save. It needs every exported field.
type Shadow struct {
	Client client.Client
	Clock  clock.PassiveClock
	Survey survey.Source

	plan      *v1alpha1.ShadowPlan
	condition metav1.Condition
	// shape sums up the config and the nodes that the plan is for.
	shape           shape
	soonest, latest time.Time
}

type shape struct {
	generation      int64
	claims, started int
}

// Loop returns the loop to register.
func (s *Shadow) Loop() loop.Loop {
	return loop.Loop{Name: "shadow", Pace: 5 * time.Second, Pass: s.pass}
}

func (s *Shadow) pass(ctx context.Context) error {
	var claims karpv1.NodeClaimList
	config, err := loop.Config(ctx, s.Client)
	if err := errors.Join(err, s.Client.List(ctx, &claims, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	start, current := s.Clock.Now(), shape{config.Generation, len(claims.Items), lo.CountBy(claims.Items, func(c karpv1.NodeClaim) bool { return c.Status.NodeName != "" })}
	if start.After(s.latest) || current.generation != s.shape.generation || (current != s.shape && start.After(s.soonest)) {
		var message string
		s.plan, message, err = s.forecast(ctx)
		s.condition = v1alpha1.Condition(v1alpha1.ConditionShadowPlan, message,
			v1alpha1.When(err != nil, "Failing", fmt.Sprint(err)), v1alpha1.When(s.plan == nil, "NoNodes", "No pod runs on a node yet"))
		s.shape, s.soonest, s.latest = current, start.Add(max(shortestRest, rest*s.Clock.Since(start))), start.Add(longestRest)
		if s.plan == nil {
			s.latest = s.soonest
		}
	}
	after := config.DeepCopy()
	after.Status.ShadowPlan = s.plan
	loop.Set(&after.Status.Conditions, config, s.condition)
	return errors.Join(err, loop.WriteStatus(ctx, s.Client, config, after))
}

func (s *Shadow) forecast(ctx context.Context) (*v1alpha1.ShadowPlan, string, error) {
	shadowCost.Reset()
	seen, err := s.Survey.Take(ctx)
	if err != nil {
		return nil, "", err
	}
	today, err := seen.Today(ctx, seen.Scenario, seen.Catalog, s.Clock.Now())
	if today.Cluster == nil {
		return nil, "", err
	}
	outlooks, err := lo.MapErr([]*fleet.Cluster{today.Cluster, unconstrained(*today.Cluster)}, func(c *fleet.Cluster, _ int) (fleet.Outlook, error) {
		limited, cancel := context.WithTimeout(ctx, searchTime)
		defer cancel()
		return fleet.Forecast(limited, c, today.ListPrices)
	})
	if err != nil {
		return nil, "", err
	}
	o, freed := outlooks[0], outlooks[1].ReachableHourlyCost
	dollars := func(plan string, amount float64) string {
		shadowCost.WithLabelValues(plan).Set(amount)
		return fmt.Sprintf("%.4f", max(amount, 0))
	}
	plan := &v1alpha1.ShadowPlan{
		Time: metav1.NewTime(s.Clock.Now().Truncate(time.Second)), HourlyCost: dollars("today", o.HourlyCost),
		ReachableHourlyCost: dollars("reachable", o.ReachableHourlyCost), UnconstrainedHourlyCost: dollars("unconstrained", freed),
		Moves: int32(len(o.Moves)), Evictions: int32(lo.SumBy(o.Moves, func(m fleet.Move) int { return m.Pods })),
	}
	message := fmt.Sprintf("The nodes cost $%s an hour. Full mode would take that to $%s, or to $%s with every NodePool set to WhenEmptyOrUnderutilized",
		plan.HourlyCost, plan.ReachableHourlyCost, plan.UnconstrainedHourlyCost) +
		lo.Ternary(seen.Catalog.SpotEstimated, ". Spot prices are estimated", "") +
		lo.Ternary(len(o.Unpriced) > 0, fmt.Sprintf(". %d node(s) with no known price are left out", len(o.Unpriced)), "") +
		lo.Ternary(o.Complete && outlooks[1].Complete, "", ". The search stopped early, so more may be saved")
	log.FromContext(ctx).Info("made a shadow plan", "plan", message)
	return plan, message, nil
}

// unconstrained lets every NodePool consolidate. Those that are WhenEmpty often are because stock consolidation moves too many pods.
func unconstrained(c fleet.Cluster) *fleet.Cluster {
	c.Settings.Policy, c.Settings.Disabled = "", false
	c.NodePools = lo.Map(c.NodePools, func(np *karpv1.NodePool, _ int) *karpv1.NodePool {
		np = np.DeepCopy()
		np.Spec.Disruption.ConsolidationPolicy, np.Spec.Disruption.ConsolidateAfter = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized, karpv1.MustParseNillableDuration("0s")
		return np
	})
	return &c
}
