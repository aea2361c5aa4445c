package doctor

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/cleanup"
)

// spotReady is the taint that Harness's webhook gives pods the toleration for.
const spotReady = "ccm.harness.io/spot-ready"

func harnessOnly(taints []corev1.Taint) scheduling.Taints {
	return lo.Filter(taints, func(t corev1.Taint, _ int) bool { return t.Key == spotReady })
}

// harnessTaints is by node.
func (f Facts) harnessTaints() map[string]scheduling.Taints {
	return lo.FilterSliceToMap(f.Nodes, func(n corev1.Node) (string, scheduling.Taints, bool) {
		taints := harnessOnly(n.Spec.Taints)
		return n.Name, taints, len(taints) > 0
	})
}

func (d *diagnosis) harness() {
	for _, w := range d.Deployments {
		if !Ours(&w) && (slices.Contains(cleanup.Workloads, w.Name) || w.Name == "cluster-telemetry-collector") {
			d.add(true, "HarnessInstalled", "remove Harness's workloads as docs/migrate.md shows; its own uninstall would delete its NodePools, and so their nodes",
				"The Deployment %s belongs to another install.", nameOf(w))
			break
		}
	}
	var pools []string
	for _, pool := range d.NodePools {
		if len(harnessOnly(pool.Spec.Template.Spec.Taints)) > 0 {
			pools = append(pools, pool.Name)
		}
	}
	taints := d.harnessTaints()
	fix := fmt.Sprintf("set spec.disabled or a budget of 0 so that no node drifts away, take the taint out of the NodePools, and run `kubectl taint nodes --all %s-`", spotReady)
	if stranded := d.stranded(taints); len(stranded) > 0 {
		d.add(true, "HarnessTaints", fix+"; or let those workloads tolerate it",
			"Only Harness's webhook lets new pods of %s onto their nodes, which have the taint %s.", some(stranded), spotReady)
	} else if len(pools)+len(taints) > 0 {
		d.add(false, "HarnessTaints", fix, "%d nodes and %d NodePools have the taint %s, which new workloads will not tolerate.", len(taints), len(pools), spotReady)
	}
}

// stranded names the owners whose pods run under the taint and whose next pods could not.
// A Job's template is not read, so it is taken to have no toleration.
func (f Facts) stranded(taints map[string]scheduling.Taints) (names []string) {
	type template struct {
		name     string
		selector labels.Selector
		pod      *corev1.Pod
	}
	templates := map[string][]template{}
	add := func(kind string, o metav1.ObjectMeta, selector *metav1.LabelSelector, spec corev1.PodSpec) {
		if s, err := metav1.LabelSelectorAsSelector(selector); err == nil {
			templates[o.Namespace] = append(templates[o.Namespace], template{kind + " " + o.Namespace + "/" + o.Name, s, &corev1.Pod{Spec: spec}})
		}
	}
	for _, w := range f.Deployments {
		add("Deployment", w.ObjectMeta, w.Spec.Selector, w.Spec.Template.Spec)
	}
	for _, w := range f.StatefulSets {
		add("StatefulSet", w.ObjectMeta, w.Spec.Selector, w.Spec.Template.Spec)
	}
	for _, w := range f.DaemonSets {
		add("DaemonSet", w.ObjectMeta, w.Spec.Selector, w.Spec.Template.Spec)
	}
	for _, pod := range f.Pods {
		owner := metav1.GetControllerOf(&pod)
		if owner == nil || owner.Kind == "Node" || len(taints[pod.Spec.NodeName]) == 0 {
			continue
		}
		next := lo.FindOrElse(templates[pod.Namespace], template{name: owner.Kind + " " + pod.Namespace + "/" + owner.Name, pod: &corev1.Pod{}},
			func(t template) bool { return t.selector.Matches(labels.Set(pod.Labels)) })
		if taints[pod.Spec.NodeName].ToleratesPod(next.pod) != nil {
			names = append(names, next.name)
		}
	}
	return names
}
