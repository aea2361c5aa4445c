package snapshot

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

// maxQuantity is beyond any node, and keeps sums of requests far from overflow.
const maxQuantity = 1e15

var standardResources = []string{"cpu", "memory", "ephemeral-storage"}

// findings collects the mistakes in one object.
type findings struct {
	origin *manifest.Object
	errs   []error
}

func (f *findings) add(field, fix, format string, args ...any) {
	f.errs = append(f.errs, f.origin.Error(field, fmt.Sprintf(format, args...), fix))
}

// addAll takes the first of the API machinery's errors for each field.
func (f *findings) addAll(list field.ErrorList) {
	for _, err := range lo.UniqBy(list, func(err *field.Error) string { return err.Field }) {
		switch detail, _, _ := strings.Cut(err.Detail, " (e.g. "); {
		case f.origin.Stored && strings.Contains(err.Field, ".values["):
			// Older API servers let any text into a selector, and such objects still run.
		case err.Field == "<nil>" && len(list) > 1:
			// It repeats another error, without the field.
		case err.Type == field.ErrorTypeTypeInvalid:
			f.add(err.Field, "it "+strings.TrimPrefix(detail, err.Field+" in body "), "it has the wrong type")
		case err.Type == field.ErrorTypeRequired:
			f.add(err.Field, lo.CoalesceOrEmpty(detail, "add it"), "it is missing")
		case lo.IsNil(err.BadValue) || err.BadValue == field.OmitValueType{}:
			f.add(err.Field, detail, "it is not valid")
		default:
			f.add(err.Field, strings.TrimPrefix(detail, err.Field+" in body "), "%q is not valid", lo.Ellipsis(fmt.Sprint(err.BadValue), 60))
		}
	}
}

func oneOf[T ~string](f *findings, field string, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		f.add(field, fmt.Sprintf("use one of %q", lo.Compact(allowed)), "%q is not allowed", value)
	}
}

func indexed(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// validatePod refuses what the API server would refuse, in the fields that a plan reads.
func validatePod(pod *corev1.Pod, origin *manifest.Object, spec string) error {
	f := &findings{origin: origin}
	if len(pod.Spec.Containers) == 0 {
		f.add(spec+".containers", `add one; if this is a Kustomize patch, pipe in "kustomize build"`, "there is no container")
	}
	for _, list := range []lo.Entry[string, []corev1.Container]{{Key: ".initContainers", Value: pod.Spec.InitContainers}, {Key: ".containers", Value: pod.Spec.Containers}} {
		for i := range list.Value {
			f.container(indexed(spec+list.Key, i), &list.Value[i], pod.Spec.HostNetwork)
		}
	}
	f.resources(spec+".resources", lo.FromPtr(pod.Spec.Resources))
	f.quantities(spec+".overhead", pod.Spec.Overhead)
	f.placement(spec, pod)
	return manifest.Join(f.errs)
}

func (f *findings) container(at string, c *corev1.Container, hostNetwork bool) {
	f.resources(at+".resources", c.Resources)
	oneOf(f, at+".restartPolicy", lo.FromPtr(c.RestartPolicy), "", corev1.ContainerRestartPolicyAlways, corev1.ContainerRestartPolicyNever, corev1.ContainerRestartPolicyOnFailure)
	for i, port := range c.Ports {
		if hostNetwork && port.ContainerPort == 0 {
			f.add(indexed(at+".ports", i)+".containerPort", "write the number, since hostNetwork makes it a host port", "it is not a port")
		}
		if hostNetwork || port.HostPort != 0 {
			oneOf(f, indexed(at+".ports", i)+".protocol", port.Protocol, "", corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
		}
	}
}

func (f *findings) resources(at string, r corev1.ResourceRequirements) {
	before := len(f.errs)
	f.quantities(at+".requests", r.Requests)
	f.quantities(at+".limits", r.Limits)
	if len(f.errs) > before || len(r.Limits) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(r.Limits)) {
		if request, limit := r.Requests[name], r.Limits[name]; request.Cmp(limit) > 0 {
			f.add(at+".requests."+string(name), "lower the request or raise the limit", "%s is above the limit of %s", &request, &limit)
		}
	}
}

func (f *findings) quantities(at string, list corev1.ResourceList) {
	for _, key := range slices.Sorted(maps.Keys(list)) {
		name, quantity := string(key), list[key]
		if !slices.Contains(standardResources, name) && !strings.Contains(name, "/") && !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) {
			fix := "use cpu, memory, ephemeral-storage or a name with a domain, such as nvidia.com/gpu"
			if meant, ok := manifest.Nearest(name, standardResources); ok {
				fix = fmt.Sprintf("write %q", meant)
			}
			f.add(at+"."+name, fix, "there is no such resource")
		}
		if value := quantity.AsApproximateFloat64(); value < 0 || value > maxQuantity {
			f.add(at+"."+name, "write a quantity from 0 to 1P", "%s is out of range", &quantity)
		}
	}
}

func (f *findings) placement(spec string, pod *corev1.Pod) {
	f.addAll(metavalidation.ValidateLabels(pod.Spec.NodeSelector, field.NewPath(spec, "nodeSelector")))
	if a := lo.FromPtr(pod.Spec.Affinity).NodeAffinity; a != nil {
		at := field.NewPath(spec, "affinity", "nodeAffinity")
		if required := a.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			at := at.Child("requiredDuringSchedulingIgnoredDuringExecution")
			if len(required.NodeSelectorTerms) == 0 {
				f.add(at.String(), "add nodeSelectorTerms", "it has no term")
			}
			_, err := nodeaffinity.NewNodeSelector(required, field.WithPath(at))
			f.addAll(fieldErrors(err))
		}
		_, err := nodeaffinity.NewPreferredSchedulingTerms(a.PreferredDuringSchedulingIgnoredDuringExecution,
			field.WithPath(at.Child("preferredDuringSchedulingIgnoredDuringExecution")))
		f.addAll(fieldErrors(err))
	}
	for _, term := range podTerms(pod) {
		at := spec + ".affinity." + term.Key
		f.topology(at, term.Value.TopologyKey, term.Value.LabelSelector)
		f.addAll(metavalidation.ValidateLabelSelector(term.Value.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, field.NewPath(at, "namespaceSelector")))
	}
	for i, spread := range pod.Spec.TopologySpreadConstraints {
		f.spread(indexed(spec+".topologySpreadConstraints", i), spread)
	}
	for i, toleration := range pod.Spec.Tolerations {
		at := indexed(spec+".tolerations", i)
		oneOf(f, at+".operator", toleration.Operator, "", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt)
		oneOf(f, at+".effect", toleration.Effect, "", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		if toleration.Key != "" {
			f.addAll(metavalidation.ValidateLabels(map[string]string{toleration.Key: toleration.Value}, field.NewPath(at)))
		}
	}
}

func (f *findings) topology(at, key string, selector *metav1.LabelSelector) {
	if key == "" {
		f.add(at+".topologyKey", "name a node label, such as topology.kubernetes.io/zone", "it is missing")
	} else {
		f.addAll(metavalidation.ValidateLabelName(key, field.NewPath(at, "topologyKey")))
	}
	f.addAll(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, field.NewPath(at, "labelSelector")))
}

func (f *findings) spread(at string, spread corev1.TopologySpreadConstraint) {
	f.topology(at, spread.TopologyKey, spread.LabelSelector)
	oneOf(f, at+".whenUnsatisfiable", spread.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
	oneOf(f, at+".nodeAffinityPolicy", lo.FromPtr(spread.NodeAffinityPolicy), "", corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
	oneOf(f, at+".nodeTaintsPolicy", lo.FromPtr(spread.NodeTaintsPolicy), "", corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
	if spread.MaxSkew < 1 {
		f.add(at+".maxSkew", "write 1 or more", "it is missing or too small")
	}
	if lo.FromPtrOr(spread.MinDomains, 1) < 1 {
		f.add(at+".minDomains", "write 1 or more", "it is too small")
	}
	if len(spread.MatchLabelKeys) > 0 && spread.LabelSelector == nil {
		f.add(at+".labelSelector", "add it, since matchLabelKeys only narrows a selector", "it is missing")
	}
}

// fieldErrors unpacks the aggregate that the selector parsers return.
func fieldErrors(err error) field.ErrorList {
	if aggregate, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		return lo.FlatMap(aggregate.Errors(), func(err error, _ int) []*field.Error { return fieldErrors(err) })
	}
	if invalid, ok := errors.AsType[*field.Error](err); ok {
		return field.ErrorList{invalid}
	}
	return nil
}
