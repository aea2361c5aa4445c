package snapshot_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

// This plans and prices a Deployment with no cluster and no AWS account.
func Example() {
	const manifests = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m6i]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 16
  template:
    spec:
      containers:
        - resources: {requests: {cpu: 1, memory: 2Gi}}
`
	ctx := context.Background()
	objects, err := snapshot.Read(ctx, snapshot.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(manifests)})
	if err != nil {
		log.Fatal(err)
	}
	scenario, err := objects.Scenario(ctx, catalog.BuiltIn())
	if err != nil {
		log.Fatal(err)
	}
	plan, err := upstream.Complete(ctx, scenario.Input)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d nodes for $%.3f an hour\n", len(plan.Claims), plan.HourlyCost)
	// Output: 2 nodes for $0.864 an hour
}
