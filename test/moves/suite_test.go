package moves_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/simulation"
)

func TestMoves(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Moves")
}

var saved struct {
	sync.Once
	types []*cloudprovider.InstanceType
}

func savedTypes(t corpus.T) []*cloudprovider.InstanceType {
	c := corpus.Catalog(t)
	saved.Do(func() { saved.types = lo.Must(c.InstanceTypes(context.Background(), nil)) })
	return saved.types
}

// cluster is a simulation with one NodePool. Its spec fails if the autoscaler breaks a rule.
type cluster struct {
	*simulation.Simulation
	pool *karpv1.NodePool
}

func newCluster(requirements ...shape.Requirement) cluster {
	return clusterAt(monday, requirements...)
}

func clusterAt(start time.Time, requirements ...shape.Requirement) cluster {
	c := cluster{newSimulation(1, start), shape.NodePool("default", requirements...)}
	c.AddPool(planner.Pool{NodePool: c.pool, InstanceTypes: savedTypes(GinkgoT())})
	DeferCleanup(func() { Expect(c.Violations).To(BeEmpty()) })
	return c
}

func family(name string) shape.Requirement     { return shape.In(shape.Family, name) }
func only(names ...string) shape.Requirement   { return shape.In(shape.Type, names...) }
func (c cluster) run(d time.Duration)          { c.Run(context.Background(), d) }
func (c cluster) budget(nodes int)             { c.pool.Spec.Disruption.Budgets = budgetOf(nodes) }
func budgetOf(nodes int) []karpv1.Budget       { return []karpv1.Budget{{Nodes: strconv.Itoa(nodes)}} }
func atMost(bound float64) types.GomegaMatcher { return BeNumerically("<=", bound+1e-6) }

var spot = shape.In(shape.CapacityType, karpv1.CapacityTypeSpot)

// until fails unless done comes true in time.
func (c cluster) until(limit time.Duration, done func() bool) {
	GinkgoHelper()
	Expect(c.RunUntil(context.Background(), limit, done)).To(BeTrue(), "waited %s; the last search left %v", limit, c.LastSearch.Stays)
}

// watch runs look after every step.
func (c cluster) watch(d time.Duration, look func()) {
	c.RunUntil(context.Background(), d, func() bool { look(); return false })
}

func (c cluster) evicting() bool { return len(c.Evictions) > 0 }
func (c cluster) moving() bool   { return len(c.Moves) > 0 }

func (c cluster) deployment(name, size string, options ...shape.Option) *simulation.Workload {
	return c.Add(simulation.Deployment, shape.Pod(name, size, options...), 0)
}

func (c cluster) given(g simulation.Given) *simulation.Node {
	GinkgoHelper()
	n, err := c.AddNode(g)
	Expect(err).NotTo(HaveOccurred())
	return n
}

// nodes adds on-demand nodes that each run some more replicas of a workload.
func (c cluster) nodes(count int, instanceType string, replicas int, w *simulation.Workload) []*simulation.Node {
	GinkgoHelper()
	return lo.Times(count, func(int) *simulation.Node {
		return c.given(simulation.Given{InstanceType: instanceType, Pods: slices.Repeat([]*simulation.Workload{w}, replicas)})
	})
}

func (c cluster) protect(w *simulation.Workload, spec policyv1.PodDisruptionBudgetSpec) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: w.Name + "-pdb"}, Spec: spec}
	pdb.Spec.Selector = shape.App(w.Name)
	c.AddDisruptionBudget(pdb)
	return pdb
}

func maxUnavailable(n int32) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(n))}
}

func minAvailable(n int32) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(n))}
}

func annotated(key, value string) shape.Option {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

var doNotDisrupt = annotated(karpv1.DoNotDisruptAnnotationKey, "true")

// stay is the reason that the last search gave for a node.
func (c cluster) stay(n *simulation.Node) string { return c.LastSearch.Stays[n.Name].Reason }

func (c cluster) expectRest() {
	GinkgoHelper()
	Expect(c.Leftovers()).To(BeEmpty())
	Expect(c.AllReady()).To(BeTrue(), "all pods are Ready")
}

// expectCost is for a cluster that has come to rest.
func (c cluster) expectCost(bound float64) {
	GinkgoHelper()
	Expect(c.HourlyCost()).To(atMost(bound), "the last search left %v", c.LastSearch.Stays)
	c.expectRest()
}

func (c cluster) expectUntouched() {
	GinkgoHelper()
	Expect(c.Writes).To(BeZero())
	Expect(len(c.Evictions) + len(c.Launched)).To(BeZero())
}

func (c cluster) expectNoPodMovedTwice() {
	GinkgoHelper()
	Expect(lo.CountBy(c.Evictions, func(e simulation.Eviction) bool { return e.Earlier > 0 })).To(BeZero())
}

func allGone(nodes []*simulation.Node) bool { return lo.EveryBy(nodes, (*simulation.Node).Gone) }

// oversized is one m6i.8xlarge that is half full.
func oversized() cluster {
	c := newCluster(family("m6i"))
	c.nodes(1, "m6i.8xlarge", 16, c.deployment("web", "1/2Gi"))
	return c
}

// threeForTwo is three nodes whose pods fit on two of another type.
func threeForTwo() cluster {
	c := newCluster(only("c7i.24xlarge", "m7i.24xlarge"))
	c.nodes(3, "c7i.24xlarge", 2, c.deployment("big", "30/80Gi"))
	return c
}

// pairInCrowd is twenty full nodes, and two that can become one.
func pairInCrowd() (c cluster, crowd, pair []*simulation.Node) {
	c = newCluster(only("m7g.2xlarge", "r7g.2xlarge"))
	return c, c.nodes(20, "m7g.2xlarge", 1, c.deployment("busy", "7500m/8Gi")), c.nodes(2, "m7g.2xlarge", 2, c.deployment("cache", "1500m/13Gi"))
}

// tenPercentDearer is one pod on an m6i.2xlarge that an m6a.2xlarge could replace.
func tenPercentDearer(options ...shape.Option) (cluster, *simulation.Workload, *simulation.Node) {
	c := newCluster(only("m6i.2xlarge", "m6a.2xlarge"))
	c.Settings.MinSaving = 0.05
	w := c.deployment("app", "7/16Gi", options...)
	return c, w, c.nodes(1, "m6i.2xlarge", 1, w)[0]
}
