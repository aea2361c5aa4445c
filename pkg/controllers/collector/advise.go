package collector

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/survey"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// +kubebuilder:rbac:groups=karpenter.hypershift.openshift.io,resources=openshiftec2nodeclasses,verbs=list

// The planner rests for so many times as long as it took: less if the pods have changed much, and never beyond longestRest.
const usualRest, hurriedRest, longestRest = 50, 5, 10 * time.Minute

// market is what the cluster can launch, and what the planner made of that.
type market struct {
	// catalog does not have the autoscaler's prices.
	catalog *catalog.Catalog
	classes []telemetry.NodeClass
	advice  telemetry.Advice
	err     error
}

// planned names the resources that a plan of the running pods depends on.
var planned = slices.Concat(lo.Without(survey.Market, "nodes"), []string{"clusterorchestratorconfigs"})

func (c *Collector) advise(ctx context.Context) {
	var took time.Duration
	var ended time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		c.mu.Lock()
		outdated := c.market.Load().advice.Outdated(c.groups)
		c.mu.Unlock()
		start := time.Now()
		if start.Sub(ended) < min(lo.Ternary[time.Duration](outdated, hurriedRest, usualRest)*took, longestRest) {
			return
		}
		m := c.survey(ctx)
		in, cluster, err := c.input(ctx, nil)
		if err == nil {
			m.advice, err = telemetry.Advise(ctx, in, cluster.SpotEstimated)
		}
		if err = cmp.Or(m.err, err); err != nil {
			m.advice, m.err = telemetry.Advice{}, fmt.Errorf("the floor and the next best actions are not known: %w", err)
		}
		c.market.Store(&m)
		took, ended = time.Since(start), time.Now()
	}, c.Interval)
}

// survey finds the region and the node classes. After a failure the last ones stand.
func (c *Collector) survey(ctx context.Context) market {
	m := lo.FromPtrOr(c.market.Load(), market{catalog: cmp.Or(c.Catalog, catalog.BuiltIn())})
	seen, err := survey.Source{Cluster: c.Cluster, Catalog: c.Catalog}.Take(ctx, "ec2nodeclasses", "nodes")
	if m.err = err; err == nil {
		m.catalog, m.classes = seen.Catalog, c.nodeClasses(ctx, seen.NodeClasses)
	}
	c.market.CompareAndSwap(nil, &m)
	return m
}

// nodeClasses names a class by the kind that users write, which on ROSA is not the one that NodePools refer to.
func (c *Collector) nodeClasses(ctx context.Context, classes []*awsv1.EC2NodeClass) []telemetry.NodeClass {
	const rosaKind = "OpenshiftEC2NodeClass"
	rosa := &unstructured.UnstructuredList{}
	if mapping, err := c.live.RESTMapper().RESTMapping(schema.GroupKind{Group: "karpenter.hypershift.openshift.io", Kind: rosaKind}); err == nil {
		rosa.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(rosaKind + "List"))
		_ = c.live.List(ctx, rosa) // they then show as the classes made from them
	}
	all := lo.SliceToMap(classes, func(class *awsv1.EC2NodeClass) (string, telemetry.NodeClass) {
		zones := lo.UniqMap(class.Status.Subnets, func(s awsv1.Subnet, _ int) string { return s.Zone })
		slices.Sort(zones)
		return class.Name, telemetry.NodeClass{
			Name: class.Name, Kind: "EC2NodeClass", Problem: telemetry.NotReady(class.Status.Conditions), Zones: zones,
			Image: cmp.Or(lo.FirstOrEmpty(class.Spec.AMISelectorTerms).Alias, lo.FromPtr(class.Spec.AMIFamily)),
		}
	})
	for _, written := range rosa.Items {
		class := lo.ValueOr(all, written.GetName(), telemetry.NodeClass{Name: written.GetName(), Problem: "The platform has not made its EC2NodeClass yet"})
		version, _, _ := unstructured.NestedString(written.Object, "status", "version")
		class.Kind, class.Image = rosaKind, "OpenShift "+version
		all[class.Name] = class
	}
	return slices.SortedFunc(slices.Values(lo.Values(all)), func(a, b telemetry.NodeClass) int { return cmp.Compare(a.Name, b.Name) })
}

// input describes the running pods for the planner, with a manifest, if any, in place of the object of that name.
func (c *Collector) input(ctx context.Context, edited []byte) (planner.Input, *telemetry.Cluster, error) {
	c.mu.Lock()
	cluster, groups, prices := c.cluster, c.groups, c.prices
	c.mu.Unlock()
	seen, err := survey.Source{Cluster: c.Cluster, Catalog: prices.Catalog, Edited: edited}.Take(ctx, planned...)
	if err != nil {
		return planner.Input{}, nil, err
	}
	in := seen.Scenario.Input
	in.Groups, in.Commitments = groups, nil
	return in, cluster, nil
}
