// Package deploy holds what each role needs in a cluster. The files in rbac are generated
// from the markers beside the code that makes the requests.
package deploy

import "embed"

//go:generate -command rbac go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.20.1 output:rbac:dir=rbac
//go:generate rbac rbac:roleName=cluster-orch-autoscaler,fileName=autoscaler.yaml paths=../pkg/controllers paths=../pkg/controllers/prices paths=../pkg/controllers/rival paths=../pkg/controllers/eviction
//go:generate rbac rbac:roleName=cluster-orch-distributor,fileName=distributor.yaml paths=../pkg/controllers/distributor paths=../pkg/controllers/loop paths=../pkg/controllers/eviction
//go:generate rbac rbac:roleName=cluster-orch-operator,fileName=operator.yaml paths=../pkg/operator paths=../pkg/controllers/loop paths=../pkg/controllers/schedules paths=../pkg/controllers/vpa paths=../pkg/controllers/workloads paths=../pkg/controllers/survey
//go:generate rbac rbac:roleName=cluster-orch-coexist,fileName=coexist.yaml paths=../pkg/controllers/coexist paths=../pkg/controllers/eviction
//go:generate rbac rbac:roleName=cluster-orch-metrics,fileName=metrics.yaml paths=../pkg/controllers/collector paths=../pkg/dashboard paths=../pkg/controllers/survey paths=../pkg/controllers/workloads
//go:generate rbac rbac:roleName=cluster-orch-cleanup,fileName=cleanup.yaml paths=../pkg/controllers/cleanup paths=../pkg/controllers/schedules paths=../pkg/controllers/workloads paths=../pkg/controllers/eviction
//go:generate rbac rbac:roleName=cluster-orch-setup,fileName=setup.yaml paths=../pkg/controllers/setup

// Files has, for each role, its rules as rbac/ROLE.yaml and the account that gets them as accounts/ROLE.yaml.
//
//go:embed rbac accounts interrupt-listener.yaml
var Files embed.FS
