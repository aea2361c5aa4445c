package snapshot_test

import (
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

// FuzzPlan wants a plan or an error from any input, never a panic.
func FuzzPlan(f *testing.F) {
	small := *catalog.BuiltIn()
	small.Types = small.Types[:3]
	for _, seed := range []string{
		clean, cleanJSON, replicaSetPod + "\n---\n" + replicaSet, hpa("minReplicas: 2") + "\n---\n" + clean, limitRange + "\n---\n" + clean,
		nodePool("limits: {cpu: 8}", "{key: a, operator: Gt, values: ['1']}") + "\n---\n" + clean, nodePool("replicas: 1", ""),
		overlay("a", "priceAdjustment: '-10%', capacity: {a/b: 1}"),
		nodePool("", "") + "\n---\n" + nodeClass("spec: {amiFamily: AL2, kubelet: {maxPods: 9}, blockDeviceMappings: [{deviceName: a, ebs: {volumeSize: 9Gi}}]}"),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := snapshot.Read(t.Context(), snapshot.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(text)})
		if err != nil {
			return
		}
		if scenario, err := s.Scenario(t.Context(), &small); err == nil {
			_, _ = upstream.Complete(t.Context(), scenario.Input)
		}
	})
}

// FuzzCommitments wants the same of a file of commitments.
func FuzzCommitments(f *testing.F) {
	small := *catalog.BuiltIn()
	small.Types = small.Types[:3]
	f.Add(`{apiVersion: cluster-orch.io/v1alpha1, kind: ClusterOrchestratorConfig, metadata: {name: default}, spec: {commitments: {
reservedInstances: [{name: a, instanceType: m6i.xlarge, count: 4, hourlyFee: "0.1", end: 2099-01-01}],
savingsPlans: [{name: b, type: Compute, hourlyCommitment: "2", discountPercent: 27, usedElsewhere: 1}]}}}`)
	f.Add(`{"ReservedInstances": [{"ReservedInstancesId": "a", "InstanceType": "m6i.large", "InstanceCount": 2, "State": "active", "Scope": "Region",
"Duration": 31536000, "FixedPrice": 9, "ProductDescription": "Linux/UNIX", "RecurringCharges": [{"Amount": 0.1, "Frequency": "Hourly"}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		s := lo.Must(snapshot.Read(t.Context(), snapshot.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(clean)}))
		if s.ReadCommitments(t.Context(), &small, strings.NewReader(text), "-") != nil {
			return
		}
		if scenario, err := s.Scenario(t.Context(), &small); err == nil {
			_, _ = upstream.Complete(t.Context(), scenario.Input)
		}
	})
}
