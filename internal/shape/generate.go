package shape

import (
	"fmt"
	"math"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Shapes names the kinds of workload that [Generate] makes.
var Shapes = []string{"services", "tiny", "memory-heavy", "all-different", "anti-affinity", "many-pools", "large-pods"}

// dice is a seeded source of choices.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 7))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between is spread evenly over the orders of magnitude.
func (d dice) between(low, high float64) int {
	return int(low * math.Pow(high/low, d.Float64()))
}

func (d dice) size(lowCPU, highCPU, lowRatio, highRatio float64) string {
	milli := d.between(lowCPU, highCPU)
	return fmt.Sprintf("%dm/%dMi", milli, 1+milli*d.between(1000*lowRatio, 1000*highRatio)/1000)
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// GeneralPool allows the c, m and r families from the third generation on, on amd64.
func GeneralPool(name string, capacityTypes ...string) *karpv1.NodePool {
	return NodePool(name, In(Arch, "amd64"), In(Category, "c", "m", "r"), In(CapacityType, capacityTypes...),
		Requirement{Key: "karpenter.k8s.aws/instance-generation", Operator: corev1.NodeSelectorOpGt, Values: []string{"2"}})
}

// Generate makes an input of one of the [Shapes] with so many pods. Odd seeds use spot.
func Generate(shape string, pods int, seed uint64, instanceTypes []*cloudprovider.InstanceType) planner.Input {
	d := newDice(seed)
	capacityType := [...]string{karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot}[seed%2]
	in := planner.Input{
		Pools:   []planner.Pool{{NodePool: GeneralPool("default", capacityType), InstanceTypes: instanceTypes}},
		Daemons: []*corev1.Pod{Daemon("network", "125m/100Mi", Tolerating("")), Daemon("logs", "100m/250Mi", Tolerating(""))},
	}
	const teams = 12
	if shape == "many-pools" {
		for team := range teams {
			np := NodePool(fmt.Sprintf("team-%d", team), In(CapacityType, capacityType),
				In(Family, oneOf(d, "m5", "m6i", "m7g"), oneOf(d, "c5", "c6a", "c7g"), oneOf(d, "r5", "r6a", "r7g")))
			np.Spec.Weight = new(int32(1 + d.IntN(3)))
			np.Spec.Template.Spec.Taints = []corev1.Taint{{Key: np.Name, Effect: corev1.TaintEffectNoSchedule}}
			in.Pools = append(in.Pools, planner.Pool{NodePool: np, InstanceTypes: instanceTypes})
		}
	}
	for w := 0; pods > 0; w++ {
		name, count, size := fmt.Sprintf("w%d", w), d.between(1, float64(min(150, 3+pods))), d.size(50, 4000, 0.5, 12)
		var options []Option
		switch shape {
		case "tiny":
			size = d.size(5, 40, 1, 4)
		case "memory-heavy":
			size = d.size(100, 2000, 8, 60)
		case "all-different":
			count = 1
		case "large-pods":
			size = d.size(6000, 40000, 1, 8)
		case "anti-affinity":
			if d.chance(0.7) {
				options = append(options, Apart(Host, name, 0))
			}
		case "many-pools":
			team := fmt.Sprintf("team-%d", d.IntN(teams+3))
			options = append(options, Tolerating(team))
		case "services":
			if count > 1 && d.chance(0.3) {
				options = append(options, Spread(Zone))
			}
			if count < 10 && d.chance(0.2) {
				options = append(options, Apart(Host, name, 0))
			}
		}
		count = min(count, pods)
		in.Groups, pods = append(in.Groups, Group(name, count, size, options...)), pods-count
	}
	return in
}
