package catalog

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// The AWS provider's operator registers this alias too, but a program that only plans does not link it.
func init() { karpv1.NormalizedLabels["topology.ebs.csi.aws.com/zone"] = corev1.LabelTopologyZone }

// WithAliases returns a node's labels with the older names that the kubelet, the cloud controller and the EBS driver also set.
func WithAliases(labels map[string]string) map[string]string {
	all := maps.Clone(labels)
	for alias, key := range karpv1.NormalizedLabels {
		if value, ok := labels[key]; ok {
			all[alias] = value
		}
	}
	return all
}
