package cloudprovider_test

import (
	"log"

	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	karpoperator "sigs.k8s.io/karpenter/pkg/operator"

	"github.com/cluster-orch/cluster-orch/pkg/cloudprovider"
)

// This needs a cluster and an AWS account, so tests only compile it.
func ExampleNew() {
	ctx, op := awsoperator.NewOperator(karpoperator.NewOperator())
	provider := cloudprovider.New(ctx, op)

	instances, err := provider.List(ctx)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("the cluster has %d instances", len(instances))
}
