// Package nodepool renders charts/nodepool, and checks that the result can launch something.
package nodepool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/engine"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
)

// Render returns the manifest that the chart gives a release of this name.
func Render(name string, fields map[string]string) (string, error) {
	if problems := slices.Concat(validation.IsDNS1123Subdomain(name), validation.IsValidLabelValue(name)); len(problems) > 0 {
		return "", fmt.Errorf("NodePool %q: metadata.name: %s", name, problems[0])
	}
	c := charts.NodePool()
	values, err := util.ToRenderValues(c, lo.MapValues(fields, func(text, _ string) any { return text }), common.ReleaseOptions{Name: name}, nil)
	if err != nil {
		return "", fmt.Errorf("NodePool %q: %w", name, err)
	}
	files, err := engine.Render(c, values)
	return files["nodepool/templates/nodepool.yaml"], err
}

// Check refuses a manifest that can launch nothing, or no GPU if it needs one, and names the nearest change that helps.
// With anyZone, its zone is taken to sell what some zone of the catalogue does.
func Check(ctx context.Context, manifest string, c *catalog.Catalog, needsGPU, anyZone bool) error {
	pool := &karpv1.NodePool{}
	types, err := c.InstanceTypes(ctx, nil)
	if err := cmp.Or(err, yaml.UnmarshalStrict([]byte(manifest), pool)); err != nil {
		return err
	}
	types = lo.Filter(types, func(t *cloudprovider.InstanceType, _ int) bool {
		return !needsGPU || t.Requirements.Get(awsv1.LabelInstanceGPUCount).Len() > 0 && t.Requirements.Has(awsv1.LabelInstanceGPUCount)
	})
	ignored := lo.Ternary(anyZone, []string{corev1.LabelTopologyZone}, nil)
	if len(launchable(pool, types, ignored)) > 0 {
		return nil
	}
	problem := fmt.Sprintf("NodePool %q can launch %s in %s", pool.Name, lo.Ternary(needsGPU, "no node with a GPU", "nothing"), c.Region)
	for _, remedy := range []struct{ key, why string }{
		{corev1.LabelInstanceTypeStable, "none of its instance types has its architecture, categories and minimum CPU, fits its limits, and is sold in its zone"},
		{awsv1.LabelInstanceCategory, "its instance categories have no type that suits it"},
		{limits, "no type that suits it fits its limits"},
	} {
		ignored = append(ignored, remedy.key)
		if found := launchable(pool, types, ignored); len(found) > 0 {
			return fmt.Errorf("%s: %s\nThis would work: %s", problem, remedy.why, suggest(found, ignored))
		}
	}
	return fmt.Errorf("%s: no type has its architecture and minimum CPU and is sold in its zone; the zones are %s", problem,
		strings.Join(lo.Map(c.Zones, func(z catalog.Zone, _ int) string { return z.Name }), ", "))
}

// limits stands among the ignored requirements for the NodePool's limits.
const limits = "limits"

// launchable returns the types that a pool allows, cheapest first, with those of fewer than 4 vCPUs after the rest.
func launchable(pool *karpv1.NodePool, types []*cloudprovider.InstanceType, ignored []string) []*cloudprovider.InstanceType {
	wanted := scheduling.NewNodeSelectorRequirementsWithMinValues(lo.Reject(pool.Spec.Template.Spec.Requirements,
		func(r karpv1.NodeSelectorRequirementWithMinValues, _ int) bool {
			return slices.Contains(ignored, r.Key)
		})...)
	found := cloudprovider.InstanceTypes(lo.Filter(types, func(t *cloudprovider.InstanceType, _ int) bool {
		return t.Requirements.Intersects(wanted) == nil && t.Offerings.Available().HasCompatible(wanted) &&
			(slices.Contains(ignored, limits) || pool.Spec.Limits.ExceededBy(t.Capacity) == nil)
	})).OrderByPrice(wanted)
	return slices.Concat(lo.FilterReject(found, func(t *cloudprovider.InstanceType, _ int) bool { return t.Capacity.Cpu().Value() >= 4 }))
}

func suggest(found []*cloudprovider.InstanceType, changed []string) string {
	found = lo.Subset(found, 0, 5)
	flags := "--instance-types " + strings.Join(lo.Map(found, func(t *cloudprovider.InstanceType, _ int) string { return t.Name }), ",")
	if slices.Contains(changed, awsv1.LabelInstanceCategory) {
		flags += " --instance-categories " + strings.Join(lo.Uniq(lo.Map(found, func(t *cloudprovider.InstanceType, _ int) string {
			return t.Requirements.Get(awsv1.LabelInstanceCategory).Any()
		})), ",")
	}
	if size := found[0].Capacity; slices.Contains(changed, limits) {
		flags += fmt.Sprintf(" --cpu-limit %d --memory-limit %dGi", size.Cpu().Value(), size.Memory().Value()>>30+1)
	}
	return flags
}
