package upstream_test

import (
	"context"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const zoneKey, hostKey = corev1.LabelTopologyZone, corev1.LabelHostname

var builtIn = sync.OnceValue(func() []*cloudprovider.InstanceType {
	return lo.Must(catalog.BuiltIn().InstanceTypes(context.Background(), nil))
})

func requirement(key string, values ...string) karpv1.NodeSelectorRequirementWithMinValues {
	return karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// input has one NodePool of on-demand m6i.
func input(groups ...planner.Group) planner.Input {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		requirement(karpv1.CapacityTypeLabelKey, "on-demand"), requirement("karpenter.k8s.aws/instance-family", "m6i")}
	return planner.Input{Pools: []planner.Pool{{NodePool: pool, InstanceTypes: builtIn()}}, Groups: groups}
}

func amounts(cpu string) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(cpu)}
}

// group is pods labelled app=name, with more of their spec in YAML.
func group(name string, count int, cpu, spec string) planner.Group {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": name}}}
	pod.Spec.Containers = []corev1.Container{{}}
	lo.Must0(yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	pod.Spec.Containers[0].Resources.Requests = amounts(cpu)
	return planner.Group{Workload: "default/Deployment/" + name, Pod: pod, Count: count}
}

func spread(key, app string) string {
	return "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: " + key + ", labelSelector: {matchLabels: {app: " + app + "}}}]"
}

func term(kind, key, app string) string {
	return "affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " + key + ", labelSelector: {matchLabels: {app: " + app + "}}}]}}"
}

const hostPort = "containers: [{ports: [{hostPort: 80, protocol: TCP}]}]"

func node(name, zone, cpu string, pods ...planner.Group) planner.Node {
	room := corev1.ResourceList{"cpu": resource.MustParse(cpu), "pods": resource.MustParse("20")}
	return planner.Node{Name: name, Labels: map[string]string{zoneKey: zone}, Capacity: room, Allocatable: room, Pods: pods}
}
