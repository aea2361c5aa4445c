package kubelet

import (
	"context"
	"fmt"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awsoptions "github.com/aws/karpenter-provider-aws/pkg/operator/options"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

// memoryOverhead is the share of an instance's memory that its kernel never sees.
const memoryOverhead = 0.075

// deviceResources are known to a kubelet only through a device plugin.
var deviceResources = []corev1.ResourceName{
	awsv1.ResourceNVIDIAGPU, awsv1.ResourceAMDGPU, awsv1.ResourceAWSNeuron,
	awsv1.ResourceAWSNeuronCore, awsv1.ResourceHabanaGaudi, awsv1.ResourceEFA,
}

// NodeOf returns the Node that an instance registers, and the devices that it
// advertises once a device plugin runs.
func NodeOf(ctx context.Context, i fakeaws.Instance) (*corev1.Node, corev1.ResourceList, error) {
	s, err := parseUserData(i.UserData)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the user data of %s: %w", i.ID, err)
	}
	machine := machineOf(ctx, i, s)
	present := func(_ corev1.ResourceName, q resource.Quantity) bool { return q.Sign() > 0 }
	capacity, allocatable := lo.PickBy(machine.Capacity, present), lo.PickBy(machine.Allocatable(), present)

	if !slices.ContainsFunc(s.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&karpv1.UnregisteredNoExecuteTaint) }) {
		s.Taints = append(s.Taints, karpv1.UnregisteredNoExecuteTaint)
	}
	system := lo.Ternary(s.family == awsv1.AMIFamilyWindows2022, "windows", "linux")
	arch := machine.Requirements.Get(corev1.LabelArchStable).Any()
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: i.Hostname, Labels: catalog.WithAliases(lo.Assign(s.labels, map[string]string{
			corev1.LabelHostname:           i.Hostname,
			corev1.LabelOSStable:           system,
			corev1.LabelArchStable:         arch,
			corev1.LabelInstanceTypeStable: i.InstanceType,
			corev1.LabelTopologyRegion:     i.Region,
			corev1.LabelTopologyZone:       i.Zone,
			awsv1.LabelTopologyZoneID:      i.ZoneID,
		}))},
		Spec: corev1.NodeSpec{ProviderID: "aws:///" + i.Zone + "/" + i.ID, Taints: s.Taints},
		Status: corev1.NodeStatus{
			Capacity:    lo.OmitByKeys(capacity, deviceResources),
			Allocatable: lo.OmitByKeys(allocatable, deviceResources),
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: i.Address}, {Type: corev1.NodeInternalDNS, Address: i.Hostname},
			},
			NodeInfo: corev1.NodeSystemInfo{OperatingSystem: system, Architecture: arch},
		},
	}, lo.PickByKeys(capacity, deviceResources), nil
}

// machineOf applies the provider's arithmetic to what the instance was really given.
func machineOf(ctx context.Context, i fakeaws.Instance, s settings) *cloudprovider.InstanceType {
	volumes := lo.FilterMap(i.Volumes, func(v fakeaws.Volume, _ int) (*awsv1.BlockDeviceMapping, bool) {
		size := resource.NewQuantity(int64(v.GiB)<<30, resource.BinarySI)
		return &awsv1.BlockDeviceMapping{DeviceName: &v.Device, EBS: &awsv1.BlockDevice{VolumeSize: size}}, v.GiB > 0
	})
	if len(volumes) == 0 && s.family == awsv1.AMIFamilyCustom {
		s.family = awsv1.AMIFamilyAL2023 // the disk is the image's own
	}
	var store *awsv1.InstanceStorePolicy
	if s.raid {
		store = new(awsv1.InstanceStorePolicyRAID0)
	}
	ctx = awsoptions.ToContext(ctx, &awsoptions.Options{VMMemoryOverheadPercent: memoryOverhead})
	return instancetype.NewInstanceType(ctx, i.Info, i.Region, nil, nil, volumes, store, nil,
		s.MaxPods, s.PodsPerCore, s.KubeReserved, s.SystemReserved, s.EvictionHard, s.EvictionSoft, s.family, nil)
}
