package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// tile pictures how full a node is. CPU and Memory are percentages.
type tile struct {
	Type, Price, Title, Link string
	CPU, Memory              int
	Spot                     bool
}

func capacityBadge(n telemetry.Node) cell {
	return cell{Text: n.CapacityType, Tone: lo.Ternary(n.CapacityType == "spot", "spot", "plain"), Note: lo.Ternary(n.Covered > 0, share(n.Covered, 1)+" committed", lo.Ternary(n.Fallback, "fallback", ""))}
}

func nodes(v *view) error {
	c := v.cluster
	t := newTable("nodes", "All nodes", "The cluster has no node yet. One is launched as soon as a pod needs it.",
		"Node", "Instance", "Capacity", "$/hour", "CPU", "Memory (GiB)", "Pods", "Age", "Status", "Why it stays")
	used := func(amount float64) float64 { return lo.Ternary(c.Measured, amount, -1) }
	for _, n := range c.Nodes {
		price := lo.Ternary(n.Unknown, cell{Text: "unknown", Number: true}, money(n.HourlyCost).guessed(n.Estimated))
		cpu, memory := gauge(n.Requested.CPU, used(n.Used.CPU), n.Allocatable.CPU), gauge(n.Requested.Memory, used(n.Used.Memory), n.Allocatable.Memory)
		t.add(cell{Text: n.Name, Note: cmp.Or(n.NodePool, "no NodePool")}, cell{Text: cmp.Or(n.InstanceType, none), Note: n.Zone}, capacityBadge(n), price, cpu, memory,
			count(n.Pods), age(n.Created, c.Time), cell{Text: n.State, Tone: map[string]string{"Ready": "good", "Not ready": "bad"}[n.State]}.badged(), text(n.Stays))
		v.Tiles = append(v.Tiles, tile{
			Type: cmp.Or(n.InstanceType, n.Name), Price: lo.Ternary(n.Estimated, "≈ ", "") + price.Text, CPU: int(cpu.Bar[0]), Memory: int(memory.Bar[0]), Spot: n.CapacityType == "spot",
			Title: fmt.Sprintf("%s: %s, %.0f%% of CPU and %.0f%% of memory requested, %s an hour", n.Name, n.InstanceType, cpu.Value, memory.Value, price.Text),
			Link:  with(nil, t.param("q"), n.Name) + "#" + t.ID,
		})
	}
	slices.SortStableFunc(v.Tiles, func(a, b tile) int { return max(a.CPU, a.Memory) - max(b.CPU, b.Memory) })
	v.Figures, v.Tables = capacityFigures(c), []*table{t}
	return nil
}

func (c cell) badged() cell {
	c.Tone = cmp.Or(c.Tone, "plain")
	return c
}

func (s server) workloads(v *view) error {
	a, err := s.Costs(v.span, history.ByWorkload)
	if err != nil {
		return err
	}
	c, lines, guessed := v.cluster, a.Lines[history.ByWorkload], a.Estimated > 0
	running := lo.KeyBy(lo.ToSlicePtr(c.Workloads), func(w *telemetry.Workload) string { return w.ID })
	for id := range running {
		lines.Add(id, history.Line{})
	}
	t := newTable("workloads", "All workloads", "No pod ran in this period.", "Workload", "Namespace", "Spend", "$/hour", "Pods", "On spot", "CPU", "Memory (GiB)", "VPA recommends")
	asked := func(requested, used float64) cell {
		return cell{Text: amount(requested), Value: requested, Number: true, Note: lo.Ternary(c.Measured && requested+used > 0, amount(used)+" used", "")}
	}
	for _, row := range lines.Rows() {
		w, parts := lo.FromPtr(running[row.Name]), append(strings.SplitN(row.Name, "/", 3), "", "")
		pods, onSpot := count(w.Pods.All()), percent(float64(w.Pods.Spot), float64(w.Pods.All()))
		if w.Pods.Unscheduled > 0 {
			pods.Note = strconv.Itoa(w.Pods.Unscheduled) + " unscheduled"
		}
		t.add(cell{Text: parts[2], Note: parts[1]}, text(parts[0]), money(row.Cost).guessed(guessed && row.Spot != 0), money(w.HourlyCost).guessed(c.SpotEstimated && w.Pods.Spot > 0), pods,
			cell{Text: fmt.Sprintf("%d / %d", w.Pods.Spot, w.Pods.All()), Value: onSpot, Number: true, Bar: &[2]float64{onSpot}},
			asked(w.Requested.CPU, w.Used.CPU), asked(w.Requested.Memory, w.Used.Memory), recommendation(w.Sizing))
	}
	v.Figures = []figure{
		{"Workloads", dollars(a.Spend - a.Idle), plural(len(lines), "workload"), "Each node's cost, divided by what its pods request.", guessed},
		{"Idle", dollars(a.Idle), share(a.Idle, a.Spend) + " of the spend", "Room that no pod requested, nodes that were starting, and unused commitments.", guessed},
		{"Total", dollars(a.Spend), dollars(c.HourlyCost) + " an hour now", "The two together.", guessed},
	}
	var resizes []history.Decision
	if len(c.VPARules) > 0 {
		resizes, _, err = s.Decisions(history.Search{Span: v.span, Type: telemetry.Resize, Limit: history.MaxDecisions})
	}
	v.Tables = []*table{t, vpaRules(c, lo.GroupBy(resizes, func(d history.Decision) string { return path.Dir(d.Object) }))}
	return err
}

func recommendation(w *v1alpha1.SizedWorkload) cell {
	if w == nil {
		return text("")
	}
	c := cell{Text: resourceText(w.Recommended), Note: "now " + resourceText(w.Requests)}
	before, badBefore := strconv.ParseFloat(w.HourlyCost, 64)
	if after, badAfter := strconv.ParseFloat(w.RecommendedHourlyCost, 64); badBefore == nil && badAfter == nil {
		c.Value = before - after
		c.Note += lo.Ternary(after <= before, "; saves ", "; adds ") + dollars(max(c.Value, -c.Value)) + " an hour"
	}
	return c
}

func resourceText(list corev1.ResourceList) string {
	return strings.Join(lo.Map(slices.Sorted(maps.Keys(list)), func(name corev1.ResourceName, _ int) string {
		return string(name) + " " + list.Name(name, "").String()
	}), ", ")
}

func editLink(kind, namespace, name string) string {
	return "edit" + with(url.Values{}, "kind", kind, "namespace", namespace, "name", name)
}

// resizes is by "Pod/<namespace>".
func vpaRules(c *telemetry.Cluster, resizes map[string][]history.Decision) *table {
	t := newTable("vpa", "VPA rules", "No VPARule sizes a workload yet.", "Rule", "Namespace", "Mode", "Bounds", "Workloads", "Resizes", "Saves $/hour", "Age", "Status")
	t.Add = editLink("VPARule", "", "")
	for _, r := range byName(c.VPARules) {
		saving, _ := strconv.ParseFloat(r.Status.HourlySaving, 64)
		resized := lo.CountBy(resizes["Pod/"+r.Namespace], func(d history.Decision) bool {
			return slices.ContainsFunc(r.Status.Workloads, func(w v1alpha1.SizedWorkload) bool { return strings.HasPrefix(path.Base(d.Object), w.Name+"-") })
		})
		t.add(text(r.Name).linked(editLink("VPARule", r.Namespace, r.Name)), text(r.Namespace), text(r.Spec.Mode),
			cell{Text: "at least " + cmp.Or(resourceText(r.Spec.MinAllowed), "any"), Note: "at most " + cmp.Or(resourceText(r.Spec.MaxAllowed), "any")},
			count(len(r.Status.Workloads)), count(resized).linked("decisions"+with(nil, "type", telemetry.Resize, "decisions.q", "Pod/"+r.Namespace+"/")), money(saving), age(r.CreationTimestamp.Time, c.Time), explained(meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionActive)))
	}
	return t
}

func readiness(problem string) cell {
	c := badge(lo.Ternary(problem == "", "Ready", "Not ready"), problem == "")
	c.Note = problem
	return c
}

func (s server) nodePools(v *view) error {
	a, err := s.Costs(v.span, history.ByNodePool)
	if err != nil {
		return err
	}
	c := v.cluster
	pools := newTable("nodepools", "All NodePools", "There is no NodePool, so no node can be launched.",
		"NodePool", "Status", "Nodes", "CPU limit", "Memory limit (GiB)", "Other limits", "Spend", "Idle", "$/hour", "Weight", "Consolidation")
	pools.Add = editLink("NodePool", "", "")
	for _, p := range c.NodePools {
		used, limits, line := telemetry.ResourcesOf(p.Capacity), telemetry.ResourcesOf(corev1.ResourceList(p.Limits)), lo.FromPtr(a.Lines[history.ByNodePool][p.Name])
		against := func(name corev1.ResourceName, used, limit float64) cell {
			return lo.Ternary(lo.HasKey(p.Limits, name), gauge(used, -1, limit), cell{Text: amount(used), Note: "no limit", Number: true})
		}
		others := lo.Map(lo.Without(slices.Sorted(maps.Keys(p.Limits)), corev1.ResourceCPU, corev1.ResourceMemory), func(name corev1.ResourceName, _ int) string {
			return fmt.Sprintf("%s %s / %s", name, p.Capacity.Name(name, ""), new(p.Limits[name]))
		})
		guessed := a.Estimated > 0 && line.Spot != 0
		pools.add(cell{Text: p.Name, Note: "class " + p.NodeClass, Link: editLink("NodePool", "", p.Name)}, readiness(p.Problem), count(p.Nodes),
			against(corev1.ResourceCPU, used.CPU, limits.CPU), against(corev1.ResourceMemory, used.Memory, limits.Memory), text(strings.Join(others, ", ")),
			money(line.Cost).guessed(guessed), money(line.Idle), money(p.HourlyCost).guessed(guessed), count(int(p.Weight)), text(p.Policy))
	}
	classes := newTable("classes", "Node classes", "There is no node class, so no NodePool can launch.", "Node class", "Kind", "Status", "Image", "Zones", "NodePools")
	for _, class := range c.NodeClasses {
		classes.add(text(class.Name), text(class.Kind), readiness(class.Problem), text(class.Image), text(strings.Join(class.Zones, ", ")),
			count(lo.CountBy(c.NodePools, func(p telemetry.NodePool) bool { return p.NodeClass == class.Name })))
	}
	v.Tables = []*table{pools, classes}
	return nil
}
