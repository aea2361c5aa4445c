// These tests hold the planner to Karpenter's own scheduler and predicates, and to known optima.
package planner_test

import (
	"context"
	"os"
	"strconv"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

func TestPlanner(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Planner")
}

var builtInTypes = sync.OnceValue(func() []*cloudprovider.InstanceType {
	return lo.Must(catalog.BuiltIn().InstanceTypes(context.Background(), nil))
})

// seeds is how many random cases a test tries. SEEDS multiplies it for a longer search.
func seeds(usual uint64) uint64 {
	factor, _ := strconv.ParseUint(os.Getenv("SEEDS"), 10, 64)
	return usual * max(factor, 1)
}

func inputOf(its []*cloudprovider.InstanceType, groups []planner.Group, nodePools ...*karpv1.NodePool) planner.Input {
	return planner.Input{Groups: groups, Pools: lo.Map(nodePools, func(np *karpv1.NodePool, _ int) planner.Pool {
		return planner.Pool{NodePool: np, InstanceTypes: its}
	})}
}

// solve returns a plan that Karpenter's predicates accept.
func solve(in planner.Input) planner.Plan {
	GinkgoHelper()
	plan, err := planner.Solve(in)
	Expect(err).NotTo(HaveOccurred())
	Expect(upstream.Check(context.Background(), in, plan)).To(Succeed())
	return plan
}

// solveAll is solve for inputs in which every pod has a place.
func solveAll(in planner.Input) planner.Plan {
	GinkgoHelper()
	plan := solve(in)
	Expect(plan.Unplaced).To(BeEmpty())
	return plan
}

func unplaced(plan planner.Plan) int {
	return lo.SumBy(plan.Unplaced, func(u planner.Unplaced) int { return u.Count })
}

func podsOn(c planner.Claim) int {
	return lo.SumBy(c.Pods, func(s planner.Share) int { return s.Count })
}

// podsBy counts the planned pods by one label of their nodes.
func podsBy(plan planner.Plan, key string) map[string]int {
	counts := map[string]int{}
	for _, c := range plan.Claims {
		counts[c.Labels[key]] += podsOn(c)
	}
	return counts
}
