package planner

import (
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// ownLabel returns a label that differs between the offerings of one machine.
// settled is false if the label is not one of those.
func (o *offering) ownLabel(key string) (value string, present, settled bool) {
	switch key {
	case corev1.LabelTopologyZone:
		return o.zone, true, true
	case karpv1.CapacityTypeLabelKey:
		return o.capacityType, true, true
	}
	if value, ok := o.pool.variants[o.variant][key]; ok {
		return value, true, true
	}
	r, settled := o.source.Requirements[key]
	value, present = onlyValue(r)
	return value, present, settled
}

func (mach *machine) label(key string) (string, bool) {
	if key == corev1.LabelHostname {
		return "(new node)", true
	}
	r, ok := mach.it.Requirements[key]
	if !ok {
		r = mach.pool.requirements[key]
	}
	if r != nil && r.Len() > 1 && r.Operator() == corev1.NodeSelectorOpIn {
		if values := allowedValues(r, mach.pool.requirements.Get(key)); len(values) > 0 {
			return values[0], true
		}
	}
	return onlyValue(r)
}

// labels returns those of a node launched from the offering.
func (o *offering) labels() map[string]string {
	labels := make(map[string]string, len(o.it.Requirements)+len(o.pool.requirements))
	for _, source := range [...]scheduling.Requirements{o.pool.requirements, o.it.Requirements, o.source.Requirements} {
		for key := range source {
			value, present, settled := o.ownLabel(key)
			if !settled {
				value, present = o.label(key)
			}
			if present {
				labels[key] = value
			}
		}
	}
	return labels
}
