package install

import (
	"strings"

	"github.com/samber/lo"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/doctor"
)

// inherited are the settings that the autoscaler takes over from Karpenter's Deployment, with their places in the values.
var inherited = lo.Assign(
	map[string]string{"CLUSTER_NAME": "eksCluster.name", "AWS_REGION": "eksCluster.region", "CLUSTER_ENDPOINT": "eksCluster.endpoint", "INTERRUPTION_QUEUE": "autoscaler.interruptionQueue"},
	lo.SliceToMap(strings.Fields(`FEATURE_GATES BATCH_MAX_DURATION BATCH_IDLE_DURATION PREFERENCE_POLICY MIN_VALUES_POLICY IGNORE_DRA_REQUESTS
		CLUSTER_CA_BUNDLE ISOLATED_VPC EKS_CONTROL_PLANE VM_MEMORY_OVERHEAD_PERCENT RESERVED_ENIS DISABLE_DRY_RUN ENABLE_ZONAL_SHIFT
		AMI_REFRESH_INTERVAL SUBNET_REFRESH_INTERVAL LOG_LEVEL`), func(name string) (string, string) { return name, "autoscaler.env." + name }),
)

// Set returns values with one more, at a path such as "eksCluster.name".
func Set[T string | bool](values charts.Tree, path string, value T) charts.Tree {
	keys := strings.Split(path, ".")
	one := charts.Tree{keys[len(keys)-1]: value}
	for i := len(keys) - 2; i >= 0; i-- {
		one = charts.Tree{keys[i]: one}
	}
	return loader.MergeMaps(values, one)
}

// chooseValues lays what the user gives over the release's values, and those over what the cluster shows.
// It leaves out all under harness, so that Helm does not record a token.
func chooseValues(deployed, given charts.Tree, f doctor.Facts, stage doctor.Stage) charts.Tree {
	seen := charts.Tree{}
	if region := lo.FirstOrEmpty(f.Nodes).Labels[corev1.LabelTopologyRegion]; region != "" {
		seen = Set(seen, "eksCluster.region", region)
	}
	seen = Set(seen, "autoscaler.enabled", len(deployed) > 0 || f.Rival().Reason == "" && !lo.SomeBy(f.Karpenters(), doctor.Runs))
	if stage == doctor.Migrating {
		for name, value := range doctor.Settings(lo.FirstOrEmpty(f.Karpenters())) {
			if path, ok := inherited[name]; ok {
				seen = Set(seen, path, value)
			}
		}
		given = Set(given, "autoscaler.enabled", true)
	}
	return lo.OmitByKeys(loader.MergeMaps(loader.MergeMaps(seen, deployed), given), []string{"harness"})
}
