// Command price plans 16 pods onto on-demand m6i nodes.
package main

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

func main() {
	instanceTypes, err := catalog.BuiltIn().InstanceTypes(context.Background(), nil)
	if err != nil {
		log.Fatal(err)
	}
	nodePool := &karpv1.NodePool{}
	nodePool.Name = "general"
	nodePool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		NodeSelector: map[string]string{"karpenter.k8s.aws/instance-family": "m6i", "karpenter.sh/capacity-type": "on-demand"},
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("2Gi")},
		}}},
	}}
	plan, err := planner.Solve(planner.Input{
		Pools:  []planner.Pool{{NodePool: nodePool, InstanceTypes: instanceTypes}},
		Groups: []planner.Group{{Pod: pod, Count: 16}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d nodes for $%.3f/h\n", len(plan.Claims), plan.HourlyCost)
}
