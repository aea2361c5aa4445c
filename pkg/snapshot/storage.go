package snapshot

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const (
	inTreeEBS    = "kubernetes.io/aws-ebs"
	ebsZoneLabel = "topology.ebs.csi.aws.com/zone"
	// maxAlternatives bounds the product of the terms of a pod's volumes. Keeping
	// only some of them can make a plan dearer, but not invalid.
	maxAlternatives = 64
)

// storage finds out which driver attaches a pod's volumes, and where.
type storage struct {
	*remarks
	claims  map[reference]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	// classes holds the default under the empty name.
	classes map[string]*storagev1.StorageClass
}

// attachment is what one volume asks of a node.
type attachment struct {
	driver string
	// terms are alternatives. With none, any node will do.
	terms [][]corev1.NodeSelectorRequirement
}

func claimName(namespace, name string) reference {
	return reference{namespace, "PersistentVolumeClaim", name}
}

func newStorage(s *Snapshot, r *remarks) *storage {
	st := &storage{
		remarks: r,
		claims:  lo.KeyBy(s.volumeClaims, func(c *corev1.PersistentVolumeClaim) reference { return claimName(c.Namespace, c.Name) }),
		volumes: lo.KeyBy(s.volumes, (*corev1.PersistentVolume).GetName),
		classes: lo.KeyBy(s.storageClasses, (*storagev1.StorageClass).GetName),
	}
	for _, class := range s.storageClasses {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			st.classes[""] = class
		}
	}
	return st
}

// groups splits a workload's replicas by where their volumes are, which differs only in a StatefulSet.
func (s *storage) groups(w *workload, pod *corev1.Pod, replicas int) []planner.Group {
	fresh := lo.Map(w.claimTemplates, func(c corev1.PersistentVolumeClaim, _ int) attachment { return s.attachment(&c) })
	if len(fresh) == 0 || len(s.claims) == 0 {
		group := s.group(w.reference(), pod, fresh)
		group.Count = replicas
		return []planner.Group{group}
	}
	var groups []planner.Group
	index := map[string]int{}
	for ordinal := w.firstOrdinal; ordinal < w.firstOrdinal+replicas; ordinal++ {
		own := lo.Map(w.claimTemplates, func(template corev1.PersistentVolumeClaim, i int) attachment {
			if claim := s.claims[claimName(pod.Namespace, fmt.Sprintf("%s-%s-%d", template.Name, w.GetName(), ordinal))]; claim != nil {
				return s.attachment(claim)
			}
			return fresh[i]
		})
		if i, ok := index[fmt.Sprint(own)]; ok {
			groups[i].Count++
			continue
		}
		index[fmt.Sprint(own)] = len(groups)
		groups = append(groups, s.group(w.reference(), pod, own))
	}
	return groups
}

// group describes one pod, with its own volumes and some more.
func (s *storage) group(name reference, pod *corev1.Pod, more []attachment) planner.Group {
	group := planner.Group{Workload: name.String(), Pod: pod, Count: 1}
	var attachments []attachment
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			claim := s.claims[claimName(pod.Namespace, volume.PersistentVolumeClaim.ClaimName)]
			attachments = append(attachments, s.attachment(lo.CoalesceOrEmpty(claim, &corev1.PersistentVolumeClaim{})))
		case volume.Ephemeral != nil:
			attachments = append(attachments, s.attachment(&corev1.PersistentVolumeClaim{Spec: lo.FromPtr(volume.Ephemeral.VolumeClaimTemplate).Spec}))
		}
	}
	for _, a := range append(attachments, more...) {
		if a.driver != "" {
			group.Volumes = lo.Assign(group.Volumes, map[string]int{a.driver: group.Volumes[a.driver] + 1})
		}
		group.VolumeTopology = narrow(group.VolumeTopology, a.terms)
	}
	return group
}

func (s *storage) attachment(claim *corev1.PersistentVolumeClaim) attachment {
	if volume := s.volumes[claim.Spec.VolumeName]; volume != nil {
		return existingAttachment(volume)
	}
	name := lo.CoalesceOrEmpty(claim.Annotations[corev1.BetaStorageClassAnnotation], lo.FromPtr(claim.Spec.StorageClassName))
	class := s.classes[name]
	if class == nil {
		s.note("A volume whose PersistentVolume and StorageClass are not in the input counts as an EBS volume that can be in any zone.")
		return attachment{driver: planner.EBSDriver}
	}
	return attachment{
		driver: lo.Ternary(class.Provisioner == inTreeEBS, planner.EBSDriver, class.Provisioner),
		terms: lo.Map(class.AllowedTopologies, func(term corev1.TopologySelectorTerm, _ int) []corev1.NodeSelectorRequirement {
			return lo.Map(term.MatchLabelExpressions, func(e corev1.TopologySelectorLabelRequirement, _ int) corev1.NodeSelectorRequirement {
				return corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOpIn, Values: e.Values}
			})
		}),
	}
}

func existingAttachment(volume *corev1.PersistentVolume) attachment {
	a := attachment{driver: lo.Ternary(volume.Spec.AWSElasticBlockStore != nil, planner.EBSDriver, lo.FromPtr(volume.Spec.CSI).Driver)}
	for _, term := range lo.FromPtr(lo.FromPtr(volume.Spec.NodeAffinity).Required).NodeSelectorTerms {
		// A local volume is made again on a new node, so its host does not matter.
		a.terms = append(a.terms, lo.Filter(term.MatchExpressions, func(e corev1.NodeSelectorRequirement, _ int) bool {
			return e.Key != corev1.LabelHostname && (len(e.Values) > 0 || strings.Contains(string(e.Operator), "Exist"))
		}))
	}
	return a
}

// narrow keeps the alternatives that also meet one of the terms.
func narrow(alternatives []scheduling.Requirements, terms [][]corev1.NodeSelectorRequirement) []scheduling.Requirements {
	if len(terms) == 0 {
		return alternatives
	}
	var possible []scheduling.Requirements
	var both scheduling.Requirements
	for _, before := range lo.CoalesceSliceOrEmpty(alternatives, []scheduling.Requirements{{}}) {
		for _, term := range terms {
			both = scheduling.NewNodeSelectorRequirements(lo.Map(term, func(e corev1.NodeSelectorRequirement, _ int) corev1.NodeSelectorRequirement {
				e.Key = lo.Ternary(e.Key == ebsZoneLabel, corev1.LabelTopologyZone, e.Key)
				return e
			})...)
			compatible := both.Intersects(before) == nil
			both.Add(before.Values()...)
			if compatible && len(possible) < maxAlternatives {
				possible = append(possible, both)
			}
		}
	}
	// Volumes in different zones leave one alternative that no node meets.
	return lo.CoalesceSliceOrEmpty(possible, []scheduling.Requirements{both})
}
