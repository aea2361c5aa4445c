// Package v1alpha1 holds Cluster Orchestrator's API: [ClusterOrchestratorConfig], [ClusterSchedule],
// [VPARule], and the names that it reads and writes on other Kubernetes objects.
//
// +groupName=cluster-orch.io
// +kubebuilder:object:generate=true
package v1alpha1

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.20.1 object crd paths=. output:crd:dir=crds
