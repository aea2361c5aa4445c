package planner_test

import (
	"context"
	"fmt"
	"log"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// onDemandPool allows one instance family at the built-in prices.
func onDemandPool(family string) planner.Pool {
	instanceTypes, err := catalog.BuiltIn().InstanceTypes(context.Background(), nil)
	if err != nil {
		log.Fatal(err)
	}
	nodePool := &karpv1.NodePool{}
	nodePool.Name = "general"
	nodePool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	nodePool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		{Key: awsv1.LabelInstanceFamily, Operator: corev1.NodeSelectorOpIn, Values: []string{family}},
		{Key: karpv1.CapacityTypeLabelKey, Operator: corev1.NodeSelectorOpIn, Values: []string{karpv1.CapacityTypeOnDemand}},
	}
	return planner.Pool{NodePool: nodePool, InstanceTypes: instanceTypes}
}

func replicasOf(count int, cpu, memory string) planner.Group {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	return planner.Group{Count: count, Pod: &corev1.Pod{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}},
	}}}
}

// Two sizes of node cost less than the one c6i.2xlarge that would hold both pods.
func ExampleSolve() {
	plan, err := planner.Solve(planner.Input{
		Pools:  []planner.Pool{onDemandPool("c6i")},
		Groups: []planner.Group{replicasOf(1, "3", "3Gi"), replicasOf(1, "1", "1Gi")},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, claim := range plan.Claims {
		fmt.Printf("%s at $%.3f/h for group %d\n", claim.InstanceType, claim.HourlyCost, claim.Pods[0].Group)
	}
	// Unordered output:
	// c6i.xlarge at $0.170/h for group 0
	// c6i.large at $0.085/h for group 1
}

// A plan's cost is that of the new nodes, so pods that fit free room cost nothing.
func ExampleSolve_freeRoom() {
	room := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("50")}
	plan, err := planner.Solve(planner.Input{
		Pools:  []planner.Pool{onDemandPool("m6i")},
		Nodes:  []planner.Node{{Name: "running", Capacity: room, Allocatable: room}},
		Groups: []planner.Group{replicasOf(5, "1", "2Gi"), replicasOf(1, "500", "1Gi")},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d pods fit the running node\n", plan.Placements[0].Pods[0].Count)
	fmt.Printf("new nodes cost $%.3f/h\n", plan.HourlyCost)
	fmt.Printf("group %d fits nowhere\n", plan.Unplaced[0].Group)
	// Output:
	// 4 pods fit the running node
	// new nodes cost $0.096/h
	// group 1 fits nowhere
}
