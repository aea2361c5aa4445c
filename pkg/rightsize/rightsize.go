// Package rightsize decides which VerticalPodAutoscalers a cluster's VPARules call for
// ([Decide]), and what their recommendations are worth ([Price]). It does no I/O.
package rightsize

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

const ruleKind = "VPARule"

// Cluster is a cluster at one moment.
type Cluster struct {
	Rules     []*v1alpha1.VPARule
	Workloads []*workload.Workload
	VPAs      []*vpav1.VerticalPodAutoscaler
	// Market has the pools and the DaemonSets.
	Market planner.Input
	// Off, if set, removes our VerticalPodAutoscalers. Paused keeps them, to recommend only.
	Off, Paused v1alpha1.Obstacle
}

// Decision is what [Decide] wants done.
type Decision struct {
	Delete, Create, Update []*vpav1.VerticalPodAutoscaler
	// Outcomes is by rule.
	Outcomes map[types.UID]Outcome
}

// Outcome is one rule's part in a decision.
type Outcome struct {
	Active metav1.Condition
	Sized  []Sized
}

// Sized is a workload and its VerticalPodAutoscaler as it is to be.
type Sized struct {
	*workload.Workload
	VPA *vpav1.VerticalPodAutoscaler
}

// choice is a workload that a rule has taken.
type choice struct {
	*workload.Workload
	rule       *v1alpha1.VPARule
	containers []string
	resources  []corev1.ResourceName
}

type decider struct {
	*Cluster
	// ours and theirs are by target.
	ours, theirs map[string]*vpav1.VerticalPodAutoscaler
	takenBy      map[*workload.Workload]string
	notes        map[types.UID][]v1alpha1.Obstacle
}

// IsOurs reports whether a VPARule made a VerticalPodAutoscaler.
func IsOurs(vpa *vpav1.VerticalPodAutoscaler) bool {
	owner := lo.FromPtr(metav1.GetControllerOfNoCopy(vpa))
	return owner.Kind == ruleKind && strings.HasPrefix(owner.APIVersion, v1alpha1.Group+"/")
}

func targetOf(vpa *vpav1.VerticalPodAutoscaler) string {
	target := lo.FromPtr(vpa.Spec.TargetRef)
	return workload.Name(target.Kind, vpa.Namespace, target.Name)
}

// Decide gives each workload to the oldest rule that selects it, unless the user has a VerticalPodAutoscaler for it.
func Decide(c *Cluster) (Decision, error) {
	ours, theirs := lo.FilterReject(c.VPAs, func(vpa *vpav1.VerticalPodAutoscaler, _ int) bool { return IsOurs(vpa) })
	d := &decider{
		Cluster: c, ours: lo.KeyBy(ours, targetOf), theirs: lo.KeyBy(theirs, targetOf),
		takenBy: map[*workload.Workload]string{}, notes: map[types.UID][]v1alpha1.Obstacle{},
	}
	var choices []choice
	for _, rule := range slices.SortedFunc(slices.Values(c.Rules), func(a, b *v1alpha1.VPARule) int { return v1alpha1.Older(a, b) }) {
		if c.Off.Reason == "" && rule.DeletionTimestamp == nil {
			choices = append(choices, d.choose(rule)...)
		}
	}
	market := c.Market
	market.Groups = lo.Map(choices, func(c choice, _ int) planner.Group { return planner.Group{Pod: c.unsized(), Count: 1} })
	rooms, err := planner.Largest(market)
	if err != nil {
		return Decision{}, err
	}

	decision, sized := Decision{Delete: ours}, map[types.UID][]Sized{}
	for i, chosen := range choices {
		vpa := d.vpaFor(chosen, rooms[i])
		if old := d.ours[chosen.String()]; old == nil {
			decision.Create = append(decision.Create, vpa)
		} else {
			wanted := vpa
			vpa, decision.Delete = old.DeepCopy(), lo.Without(decision.Delete, old)
			if vpa.Spec, vpa.OwnerReferences = wanted.Spec, wanted.OwnerReferences; !equality.Semantic.DeepEqual(old, vpa) {
				decision.Update = append(decision.Update, vpa)
			}
		}
		sized[chosen.rule.UID] = append(sized[chosen.rule.UID], Sized{chosen.Workload, vpa})
	}
	decision.Outcomes = lo.SliceToMap(c.Rules, func(rule *v1alpha1.VPARule) (types.UID, Outcome) {
		return rule.UID, Outcome{Sized: sized[rule.UID], Active: v1alpha1.Condition(v1alpha1.ConditionActive,
			fmt.Sprintf("%d workload(s) have a VerticalPodAutoscaler", len(sized[rule.UID])),
			c.Off, c.Paused, v1alpha1.Together(d.notes[rule.UID]), v1alpha1.When(len(sized[rule.UID]) == 0, "NoWorkloads", "The rule selects no workload"))}
	})
	return decision, nil
}

func (d *decider) note(rule *v1alpha1.VPARule, reason, format string, args ...any) {
	d.notes[rule.UID] = append(d.notes[rule.UID], v1alpha1.Obstacle{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (d *decider) choose(rule *v1alpha1.VPARule) (choices []choice) {
	spec := rule.Spec
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(spec.Selector, &metav1.LabelSelector{}))
	if err != nil {
		d.note(rule, "Invalid", "spec.selector: %v", err)
	}
	if d.checkBounds(rule); len(d.notes[rule.UID]) > 0 {
		return nil
	}
	missing := spec.Workloads
	for _, w := range d.Workloads {
		if w.GetNamespace() != rule.Namespace || w.Selector == nil || (len(spec.Workloads) > 0 && !slices.Contains(spec.Workloads, w.GetName())) {
			continue
		}
		missing = lo.Without(missing, w.GetName())
		containers := lo.FilterMap(w.Template.Spec.Containers, func(c corev1.Container, _ int) (string, bool) {
			return c.Name, len(spec.Containers) == 0 || slices.Contains(spec.Containers, c.Name)
		})
		refused, resources := lo.FilterReject(spec.Resources, func(name corev1.ResourceName, _ int) bool { return slices.Contains(w.ScaledOn(), name) })
		switch {
		case !selector.Matches(labels.Set(w.GetLabels())):
		case len(containers) == 0:
			if len(spec.Workloads) > 0 {
				d.note(rule, "NotFound", "spec.containers: %s has none of them", w)
			}
		case d.theirs[w.String()] != nil:
			d.note(rule, "UserVPA", "%s is left to VerticalPodAutoscaler %q", w, d.theirs[w.String()].Name)
		case d.takenBy[w] != "":
			d.note(rule, "Superseded", "%s is left to the older rule %q", w, d.takenBy[w])
		default:
			for _, name := range refused {
				d.note(rule, "HPAConflict", "%s is scaled horizontally on %s, so its %[2]s requests are left alone", w, name)
			}
			if len(resources) > 0 {
				d.takenBy[w], choices = rule.Name, append(choices, choice{w, rule, containers, resources})
			}
		}
	}
	for _, name := range missing {
		d.note(rule, "NotFound", "spec.workloads: there is no Deployment or StatefulSet %q", name)
	}
	return choices
}

func (d *decider) checkBounds(rule *v1alpha1.VPARule) {
	least, most := rule.Spec.MinAllowed, rule.Spec.MaxAllowed
	for _, name := range slices.Sorted(slices.Values(lo.UniqKeys(least, most))) {
		low, high := least[name], most[name]
		switch {
		case name != corev1.ResourceCPU && name != corev1.ResourceMemory:
			d.note(rule, "Invalid", "spec.minAllowed or spec.maxAllowed: %q cannot be sized; write cpu or memory", name)
		case low.Sign() < 0:
			d.note(rule, "Invalid", "spec.minAllowed.%s: %s is negative", name, &low)
		case lo.HasKey(most, name) && (high.Sign() <= 0 || high.Cmp(low) < 0):
			d.note(rule, "Invalid", "spec.maxAllowed.%s: %s must be above zero, and at least spec.minAllowed.%[1]s", name, &high)
		}
	}
}
