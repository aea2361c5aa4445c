package report

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

// Explanation says why one workload is where it is. The nodes that hold it give their own reasons.
type Explanation struct {
	Workload string `json:"workload"`
	// Requests are those of one pod.
	Requests Room `json:"requests"`
	// Options says what each NodePool can offer the pod, or what rules it out.
	Options []string `json:"options"`
}

// Explain finds a workload by "<namespace>/<Kind>/<name>", or by as many of those
// parts as tell it apart, and says what its pods may run on.
func Explain(in planner.Input, name string) (*Explanation, error) {
	first := map[string]int{}
	for i, group := range slices.Backward(in.Groups) {
		first[group.Workload] = i
	}
	matches := lo.Filter(lo.Keys(first), func(workload string, _ int) bool {
		return slices.Contains(planner.Names(workload), strings.ToLower(name))
	})
	slices.Sort(matches)
	if len(matches) > 1 {
		return nil, fmt.Errorf("%q names more than one workload; use one of %s", name, strings.Join(lo.Slice(matches, 0, 10), ", "))
	}
	if len(matches) == 0 {
		fix := "give <namespace>/<Kind>/<name> of a workload that has pods and is not a DaemonSet"
		if meant, ok := manifest.Nearest(path.Base(name), lo.Map(lo.Keys(first), func(workload string, _ int) string { return path.Base(workload) })); ok {
			fix = fmt.Sprintf("try %q", meant)
		}
		return nil, fmt.Errorf("the plan has no workload %q; %s", name, fix)
	}
	group := first[matches[0]]
	e := &Explanation{Workload: matches[0], Requests: roomOf(resources.RequestsForPods(in.Groups[group].Pod))}
	e.Options = strings.Split(planner.Explain(in, group), "\n")
	if reason, ok := planner.Unmodelled(in)[group]; ok {
		e.Options = append(e.Options, "Karpenter's scheduler places it: "+reason)
	}
	return e, nil
}
