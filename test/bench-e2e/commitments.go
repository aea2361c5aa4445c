package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

// holdings cover $25.30 an hour at on-demand prices, which is 40% of what services-1000 costs at those.
var holdings = []fakeaws.Commitment{
	{InstanceType: "c6a.4xlarge", Count: 4, Zone: "us-east-1a", HourlyCost: 1.52},
	{InstanceType: "m6a.4xlarge", Count: 8, HourlyCost: 3.43},
	{Family: "r6a", HourlyCost: 4, Discount: 0.37},
	{HourlyCost: 8, Discount: 0.27},
}

const widePool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %s}
spec:
  %s
  disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 1m}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [%s]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: kubernetes.io/os, operator: In, values: [linux]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}
        - {key: karpenter.k8s.aws/instance-%s, operator: In, values: [%s]}
`

// commitments runs the workload in an account that has the holdings, until it has settled.
func (t *trial) commitments(ctx context.Context) error {
	for _, c := range holdings {
		if _, err := t.sandbox.AWS.Commit(c); err != nil {
			return err
		}
	}
	pools := fmt.Sprintf(widePool, poolName, "", "spot, on-demand", "category", "c, m, r")
	switch t.contender {
	case weighted:
		// The usual workaround: the committed families first, up to the vCPUs that the holdings pay for.
		pools += "---" + fmt.Sprintf(widePool, "committed", "weight: 100\n  limits: {cpu: 560}", "on-demand", "family", "c6a, m6a, r6a")
	case ours:
		if err := t.sandbox.Apply(ctx, config("commitments: {discover: true}")); err != nil {
			return err
		}
	}
	t.workload.pool = filepath.Join(t.dir, t.name, "pools.yaml")
	err := os.WriteFile(t.workload.pool, []byte(pools), 0o600)
	if err != nil {
		return err
	}
	if t.launched, err = t.launch(ctx); err != nil {
		return err
	}
	t.recordBill("at launch")
	rest, err := t.settle(ctx)
	if err != nil {
		return err
	}
	t.recordBill("settled")
	t.record("nodes", float64(rest.Nodes))
	t.record("evictions", float64(rest.evictions))
	t.record("still moving", lo.Ternary(rest.moving, 1.0, 0))
	return nil
}

func (t *trial) recordBill(when string) {
	bill := t.sandbox.Bill()
	t.record("bill "+when+", $/h", bill.HourlyCost)
	t.record("commitments used "+when+", %", 100*bill.Commitments.Used/bill.Commitments.Owed)
	t.record("uncovered on-demand "+when+", $/h", bill.Commitments.Uncovered)
}
