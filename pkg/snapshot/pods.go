package snapshot

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

const (
	daemonSet      = "DaemonSet"
	countedByOwner = "counted through the workload that owns it"
)

// census counts each pod once: through its topmost owner in the snapshot, or by itself.
type census struct {
	*remarks
	in        *planner.Input
	admission *admission
	storage   *storage
	workloads map[reference]*workload
	scalers   map[reference]*autoscaler
	// newest is each workload's latest pod, which shows what webhooks have changed.
	newest map[*workload]*corev1.Pod
	// retired are the workloads that a Rollout scales down.
	retired map[reference]bool
	daemons map[reference]bool
	pods    int
}

func (s *Snapshot) addPods(in *planner.Input, r *remarks) error {
	c := &census{
		remarks: r, in: in, admission: newAdmission(s, r), storage: newStorage(s, r),
		workloads: lo.KeyBy(s.workloads, (*workload).reference),
		scalers: lo.KeyBy(s.autoscalers, func(a *autoscaler) reference {
			return reference{a.Namespace, a.Spec.ScaleTargetRef.Kind, a.Spec.ScaleTargetRef.Name}
		}),
		newest: map[*workload]*corev1.Pod{}, retired: map[reference]bool{}, daemons: map[reference]bool{},
	}
	for _, w := range s.workloads {
		if from := w.templateFrom; from != nil && from.ScaleDown != "" && from.ScaleDown != "never" {
			c.retired[reference{w.GetNamespace(), from.Kind, from.Name}] = true
		}
	}
	var errs []error
	for _, pod := range s.Pods {
		errs = append(errs, c.addPod(pod, s.origins[pod]))
	}
	for _, w := range s.workloads {
		errs = append(errs, c.addWorkload(w))
	}
	in.Namespaces = s.namespaceLabels(in.Groups)
	if free := lo.SumBy(in.Groups, func(g planner.Group) int { return lo.Ternary(asksForNothing(g.Pod), g.Count, 0) }); free > 0 {
		r.note("%d of %d pods request neither CPU nor memory, so no room is kept for what they use.", free, c.pods)
	}
	return manifest.Join(errs)
}

func (s *Snapshot) namespaceLabels(groups []planner.Group) map[string]map[string]string {
	labels := map[string]map[string]string{}
	for _, group := range groups {
		if name := group.Pod.Namespace; labels[name] == nil {
			labels[name] = map[string]string{corev1.LabelMetadataName: name}
		}
	}
	for _, namespace := range s.namespaces {
		labels[namespace.Name] = lo.Assign(namespace.Labels, map[string]string{corev1.LabelMetadataName: namespace.Name})
	}
	return labels
}

func asksForNothing(pod *corev1.Pod) bool {
	return pod.Spec.Resources == nil && lo.EveryBy(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Resources.Requests.Cpu().IsZero() && c.Resources.Requests.Memory().IsZero()
	})
}

// owner returns the topmost workload of the snapshot that accounts for an object.
func (c *census) owner(object metav1.Object) *workload {
	var top *workload
	// Ownership is at most pod, ReplicaSet, Deployment. The bound also ends a cycle.
	for range 2 {
		controller := metav1.GetControllerOfNoCopy(object)
		if controller == nil {
			break
		}
		next := c.workloads[reference{object.GetNamespace(), controller.Kind, controller.Name}]
		if next == nil {
			next = c.workloads[ownerName(object, controller)]
		}
		if next == nil || next.Object == object {
			break
		}
		top, object = next, next.Object
	}
	return top
}

// ownerName looks through a ReplicaSet, whose name is that of its owner plus a hash.
func ownerName(object metav1.Object, controller *metav1.OwnerReference) reference {
	if controller.Kind == "ReplicaSet" {
		for _, owner := range [][2]string{{"Rollout", rolloutHashLabel}, {"Deployment", appsv1.DefaultDeploymentUniqueLabelKey}} {
			if name, ok := strings.CutSuffix(controller.Name, "-"+object.GetLabels()[owner[1]]); ok {
				return reference{object.GetNamespace(), owner[0], name}
			}
		}
	}
	return reference{object.GetNamespace(), controller.Kind, controller.Name}
}

func (c *census) addPod(pod *corev1.Pod, origin *manifest.Object) error {
	name := reference{pod.Namespace, "Pod", pod.Name}
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		name = ownerName(pod, controller)
	}
	switch owner := c.owner(pod); {
	case podutils.IsTerminal(pod) || podutils.IsTerminating(pod):
		c.skip("Pod", pod.Name, finished)
	case owner != nil:
		if newest := c.newest[owner]; newest == nil || newest.CreationTimestamp.Before(&pod.CreationTimestamp) {
			c.newest[owner] = pod
		}
		c.skip("Pod", pod.Name, countedByOwner)
	case name.kind == "Node":
		c.skip("Pod", pod.Name, "a static pod, which belongs to its node")
	case c.daemons[name]:
		c.skip("Pod", pod.Name, countedByOwner)
	case pod.Annotations["helm.sh/hook"] != "":
		c.skip("Pod", pod.Name, helmHook)
	default:
		pod = pod.DeepCopy()
		pod.Spec.NodeName = ""
		if name.kind == daemonSet {
			unpin(pod)
		}
		if err := c.admission.admit(pod, origin, "spec"); err != nil {
			return err
		}
		if name.kind == daemonSet {
			c.addDaemon(name, pod)
			return nil
		}
		if err := c.count(1, origin, ""); err != nil {
			return err
		}
		c.in.Groups = append(c.in.Groups, c.storage.group(name, pod, nil))
	}
	return nil
}

const helmHook = "a Helm hook, which runs only briefly"

// unpin removes the term that ties a DaemonSet's pod to one node.
func unpin(pod *corev1.Pod) {
	if affinity := lo.FromPtr(pod.Spec.Affinity).NodeAffinity; affinity != nil {
		terms := lo.FilterMap(requiredTerms(pod), func(term corev1.NodeSelectorTerm, _ int) (corev1.NodeSelectorTerm, bool) {
			return corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions}, len(term.MatchExpressions) > 0
		})
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = lo.Ternary(len(terms) == 0, nil, &corev1.NodeSelector{NodeSelectorTerms: terms})
	}
}

func requiredTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	return lo.FromPtr(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms
}

func (c *census) addDaemon(name reference, pod *corev1.Pod) {
	c.daemons[name] = true
	pod.Name = name.name
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: daemonSet, Name: name.name, Controller: new(true)}}
	addDaemonTolerations(pod)
	c.in.Daemons = append(c.in.Daemons, pod)
}

func (c *census) addWorkload(w *workload) error {
	name, replicas := w.reference(), c.replicas(w)
	field := lo.Ternary(name.kind == "Job", "spec.parallelism", "spec.replicas")
	if replicas < 0 {
		return w.origin.Error(field, fmt.Sprintf("%d is negative", replicas), "write 0 or more")
	}
	if reason := c.reasonToSkip(w, replicas); reason != "" {
		c.skip(name.kind, name.name, reason)
		return nil
	}
	pod, err := c.podOf(w)
	if err != nil {
		return err
	}
	if name.kind == daemonSet {
		c.addDaemon(name, pod)
		return nil
	}
	if err := c.count(replicas, w.origin, field); err != nil {
		return err
	}
	c.in.Groups = append(c.in.Groups, c.storage.groups(w, pod, replicas)...)
	return nil
}

func (c *census) reasonToSkip(w *workload, replicas int) string {
	switch {
	case c.owner(w.Object) != nil:
		return countedByOwner
	case w.idle != "":
		return w.idle
	case w.GetDeletionTimestamp() != nil:
		return "being deleted"
	case c.retired[w.reference()]:
		return "scaled down by the Rollout that refers to it"
	case replicas == 0:
		return "scaled to zero"
	case w.template.Spec.NodeName != "":
		return "tied to one node by nodeName"
	case w.origin.Kind == "Job" && w.GetAnnotations()["helm.sh/hook"] != "":
		return helmHook
	}
	return ""
}

// replicas keeps a workload within its autoscaler's range. An autoscaler does not wake one from zero.
func (c *census) replicas(w *workload) int {
	replicas := lo.FromPtrOr(w.replicas, 1)
	if scaler := c.scalers[w.reference()]; scaler != nil && replicas > 0 {
		replicas = max(min(replicas, lo.CoalesceOrEmpty(scaler.Spec.MaxReplicas, replicas)), lo.FromPtrOr(scaler.Spec.MinReplicas, 1))
	}
	return int(replicas)
}

func (c *census) count(pods int, origin *manifest.Object, field string) error {
	if c.pods+pods > MaxPods {
		return origin.Error(field, fmt.Sprintf("%d more would pass the limit of %d pods in one plan", pods, MaxPods), "lower the count, or plan one part at a time")
	}
	c.pods += pods
	return nil
}

func (c *census) podOf(w *workload) (*corev1.Pod, error) {
	source := w
	if from := w.templateFrom; from != nil {
		if source = c.workloads[reference{w.GetNamespace(), from.Kind, from.Name}]; source == nil {
			return nil, w.origin.Error("spec.workloadRef", fmt.Sprintf("%s %q is not in the input", from.Kind, from.Name), "add it")
		}
	}
	template := source.template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), Name: w.GetName(), Labels: lo.Assign(template.Labels), Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	for _, key := range w.revisionLabels {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(w.reference().String()))
		pod.Labels[key] = lo.CoalesceOrEmpty(pod.Labels[key], strconv.FormatUint(hash.Sum64(), 36))
	}
	// Injected sidecars and resized requests show only on pods. A manifest that
	// replaces the stored workload is taken as written.
	if newest := c.newest[w]; newest != nil && w.origin.Stored {
		running := newest.Spec.DeepCopy()
		pod.Spec.Containers, pod.Spec.InitContainers, pod.Spec.Overhead, pod.Spec.Resources = running.Containers, running.InitContainers, running.Overhead, running.Resources
	}
	return pod, c.admission.admit(pod, source.origin, "spec.template.spec")
}
