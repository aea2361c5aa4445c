package planner

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// Largest returns, for each group, the CPU and memory that one pod could have on the roomiest
// offering that holds it, after DaemonSets. It is nil for a group that no offering holds.
//
// Both amounts are of one offering: that whose scarcer resource comes closest to the most that any has.
func Largest(in Input) ([]corev1.ResourceList, error) {
	m, err := compile(&in, false)
	if err != nil {
		return nil, err
	}
	const memoryIndex = cpuIndex + 1
	rooms := make([]corev1.ResourceList, len(in.Groups))
	for _, c := range m.pending {
		allowed := m.lastRung(c).allowed
		holding := lo.Filter(m.offerings, func(o offering, site int) bool { return allowed.Has(site) && o.room.Holds(c.size) })
		if ordinary := lo.Reject(holding, func(o offering, _ int) bool { return o.lastResort() }); len(ordinary) > 0 {
			holding = ordinary
		}
		var cpu, memory int64 = 1, 1
		for _, o := range holding {
			cpu, memory = max(cpu, o.room[cpuIndex]), max(memory, o.room[memoryIndex])
		}
		share := func(o offering) float64 {
			return min(float64(o.room[cpuIndex])/float64(cpu), float64(o.room[memoryIndex])/float64(memory))
		}
		best := lo.MaxBy(holding, func(a, b offering) bool { return share(a) > share(b) })
		for _, member := range lo.Ternary(len(holding) > 0, c.members, nil) {
			rooms[member.Group] = lo.PickByKeys(m.list(best.room), []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory})
		}
	}
	return rooms, nil
}
