// Package harness holds the one resource of Harness's API that is accepted unchanged: [WorkloadDistributionRule].
//
// +groupName=ccm.harness.io
// +versionName=v1
// +kubebuilder:object:generate=true
package harness

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.20.1 object crd paths=. output:crd:dir=crds
