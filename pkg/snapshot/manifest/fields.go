package manifest

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Fields are told apart by name, which works for every kind that a plan reads.
var (
	// Everything below these affects the plan.
	planTrees = sets.New(strings.Fields(`resources affinity tolerations topologySpreadConstraints nodeSelector overhead labels
		requirements limits taints startupTaints nodeClassRef kubeReserved systemReserved evictionHard networkInterfaces
		scaleTargetRef workloadRef allowedTopologies nodeAffinity capacity scheduling binpacking nodePreferences replacementSchedule commitments`)...)
	// These affect it, but not all that is below them does.
	planFields = sets.New(strings.Fields(`metadata namespace spec template containers initContainers restartPolicy ports hostPort hostIP protocol hostNetwork
		replicas minReplicas maxReplicas parallelism completions suspend priority priorityClassName runtimeClassName value globalDefault
		volumes persistentVolumeClaim claimName ephemeral volumeClaimTemplate volumeClaimTemplates storageClassName volumeName provisioner
		weight kubelet maxPods podsPerCore amiFamily amiSelectorTerms alias blockDeviceMappings deviceName rootVolume ebs volumeSize instanceStorePolicy
		price priceAdjustment disabled`)...)
	// Nothing below these does, whatever its name.
	inertTrees = sets.New(strings.Fields(`status env envFrom livenessProbe readinessProbe startupProbe lifecycle securityContext volumeMounts
		strategy updateStrategy metrics behavior dnsConfig configMap secret projected downwardAPI emptyDir storage disruption managedFields`)...)
	// These affect the plan and are often indented to the wrong depth.
	oftenMisplaced = sets.New(strings.Fields(`resources requests limits affinity nodeAffinity podAffinity podAntiAffinity tolerations
		topologySpreadConstraints nodeSelector replicas parallelism containers initContainers template spec labels namespace hostNetwork hostPort
		priorityClassName runtimeClassName volumeClaimTemplates requirements taints startupTaints nodeClassRef weight kubelet maxPods minReplicas`)...)
)

// path leads to a value. List indexes are segments such as "[0]".
type path []string

func (p path) String() string { return strings.ReplaceAll(strings.Join(p, "."), ".[", "[") }

func (p path) child(name string) path { return append(slices.Clip(p), name) }

// AffectsPlan reports whether a field, written as in an error message, can change a plan.
func AffectsPlan(field string) bool {
	return path(strings.Split(strings.ReplaceAll(field, "[", ".["), ".")).affectsPlan()
}

func (p path) affectsPlan() bool {
	for _, name := range p {
		if planTrees.Has(name) {
			// The size of a volume is the one quantity that does not matter.
			return p[len(p)-1] != "storage"
		}
		if inertTrees.Has(name) {
			return false
		}
	}
	last, _, _ := lo.FindLastIndexOf(p, func(name string) bool { return !strings.HasPrefix(name, "[") })
	return planFields.Has(last) || strings.HasPrefix(last, "cluster-orch.io/") || p.String() == "metadata.name"
}

func (p path) inPlanTree() bool { return p.affectsPlan() && slices.ContainsFunc(p, planTrees.Has) }

// Nearest returns the candidate that name is most likely a misspelling of, if any.
func Nearest(name string, candidates []string) (string, bool) {
	best, least := "", lo.Ternary(len(name) < 6, 2, 3)
	for _, candidate := range candidates {
		if max(len(name)-len(candidate), len(candidate)-len(name)) > least {
			continue
		}
		if d := editDistance(strings.ToLower(name), strings.ToLower(candidate)); d < least || d == least && candidate < best {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	var older []int
	previous := lo.Range(len(b) + 1)
	for i := range len(a) {
		row := make([]int, len(b)+1)
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(previous[j+1]+1, row[j]+1, previous[j]+lo.Ternary(a[i] == b[j], 0, 1))
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, previous = previous, row
	}
	return previous[len(b)]
}
