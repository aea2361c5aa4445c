package catalog

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/samber/lo"
)

// BuiltIn returns a catalogue of us-east-1 that needs no files. It has the common
// Nitro families in three zones, with the on-demand prices and network limits that
// the provider publishes. Spot prices are estimated.
func BuiltIn() *Catalog {
	c := &Catalog{Region: defaultRegion, TypeZones: map[string][]string{}, Reservations: map[string]int{}}
	zones := []string{defaultRegion + "a", defaultRegion + "b", defaultRegion + "c"}
	for i, name := range zones {
		c.Zones = append(c.Zones, Zone{Name: name, ID: madeUpZoneID(c.Region, i)})
	}
	c.usePublishedPrices()

	sold := map[string][]string{}
	for name := range c.OnDemand {
		familyName, sizeName, _ := strings.Cut(name, ".")
		sold[familyName] = append(sold[familyName], sizeName)
	}
	for _, f := range families {
		for familyName := range strings.FieldsSeq(f.names) {
			for _, sizeName := range sold[familyName] {
				name := familyName + "." + sizeName
				s, known := f.size(familyName, sizeName, sold[familyName])
				if network := instancetype.Limits[name]; known && network != nil {
					c.Types = append(c.Types, f.describe(name, s, network))
					c.TypeZones[name] = slices.Clone(zones)
				}
			}
		}
	}
	slices.SortFunc(c.Types, compareTypes)
	c.estimateSpot()
	return c
}

func (f family) size(familyName, sizeName string, siblings []string) (size, bool) {
	if s, ok := f.sizes[sizeName]; ok || f.device != nil {
		return s, ok
	}
	if sizeName == "metal" {
		// A plain metal size is the whole host, like the family's largest virtual size.
		largest := slices.MaxFunc(siblings, func(a, b string) int { return cmp.Compare(cpusOf(a), cpusOf(b)) })
		if largest != sizeName {
			return f.size(familyName, largest, nil)
		}
	}
	cpus := cpusOf(sizeName)
	gibPerCPU := cmp.Or(f.gibPerCPU, categoryGiBPerCPU[familyName[0]])
	return size{cpus: cpus, gib: float64(cpus) * gibPerCPU, disk: int32(math.Floor(float64(cpus) * f.diskPerCPU))}, cpus > 0
}

// cpusOf reads the vCPU count from a size's name, or returns zero.
func cpusOf(sizeName string) int32 {
	if cpus, ok := map[string]int32{"medium": 1, "large": 2, "xlarge": 4}[sizeName]; ok {
		return cpus
	}
	digits, _, _ := strings.Cut(strings.TrimPrefix(sizeName, "metal-"), "xl")
	multiple, _ := strconv.ParseInt(digits, 10, 16)
	return 4 * int32(multiple)
}

// describe builds what DescribeInstanceTypes says about one type.
func (f family) describe(name string, s size, network *instancetype.VPCLimits) ec2types.InstanceTypeInfo {
	info := ec2types.InstanceTypeInfo{
		InstanceType:                  ec2types.InstanceType(name),
		BareMetal:                     new(network.IsBareMetal),
		BurstablePerformanceSupported: new(name[0] == 't' && f.device == nil),
		Hypervisor:                    lo.Ternary(network.IsBareMetal, "", ec2types.InstanceTypeHypervisorNitro),
		SupportedUsageClasses:         []ec2types.UsageClassType{ec2types.UsageClassTypeOnDemand, ec2types.UsageClassTypeSpot},
		SupportedVirtualizationTypes:  []ec2types.VirtualizationType{ec2types.VirtualizationTypeHvm},
		VCpuInfo:                      &ec2types.VCpuInfo{DefaultVCpus: new(s.cpus)},
		MemoryInfo:                    &ec2types.MemoryInfo{SizeInMiB: new(int64(s.gib * 1024))},
		ProcessorInfo: &ec2types.ProcessorInfo{
			Manufacturer:             new(f.maker),
			SupportedArchitectures:   []ec2types.ArchitectureType{lo.Ternary(f.maker == graviton, ec2types.ArchitectureTypeArm64, ec2types.ArchitectureTypeX8664)},
			SustainedClockSpeedInGhz: new(f.ghz),
		},
		PlacementGroupInfo:       &ec2types.PlacementGroupInfo{SupportedStrategies: []ec2types.PlacementGroupStrategy{ec2types.PlacementGroupStrategyPartition, ec2types.PlacementGroupStrategySpread}},
		EbsInfo:                  f.ebs(s),
		NetworkInfo:              f.network(network),
		InstanceStorageSupported: new(s.disk > 0),
	}
	if s.disk > 0 {
		info.InstanceStorageInfo = &ec2types.InstanceStorageInfo{NvmeSupport: ec2types.EphemeralNvmeSupportRequired, TotalSizeInGB: new(int64(s.disk))}
	}
	if f.efa && s.cpus >= 32 {
		info.NetworkInfo.EfaSupported, info.NetworkInfo.EfaInfo = new(true), &ec2types.EfaInfo{MaximumEfaInterfaces: info.NetworkInfo.MaximumNetworkCards}
	}
	switch d := f.device; {
	case d == nil:
	case d.cores == 0:
		info.GpuInfo = &ec2types.GpuInfo{Gpus: []ec2types.GpuDeviceInfo{{
			Name: new(d.name), Manufacturer: new(d.maker), Count: new(s.devices), MemoryInfo: &ec2types.GpuDeviceMemoryInfo{SizeInMiB: new(d.mib)},
		}}}
	default:
		info.NeuronInfo = &ec2types.NeuronInfo{NeuronDevices: []ec2types.NeuronDeviceInfo{{
			Name: new(d.name), Count: new(s.devices), CoreInfo: &ec2types.NeuronDeviceCoreInfo{Count: new(d.cores)},
			MemoryInfo: &ec2types.NeuronDeviceMemoryInfo{SizeInMiB: new(d.mib)},
		}}}
	}
	return info
}

// ebs gives the attachment limit of a family's smaller sizes. Where it is shared,
// each device takes a slot, and so do local disks: up to four, or eight past 20 TB.
func (f family) ebs(s size) *ec2types.EbsInfo {
	if f.dedicatedEBS {
		return &ec2types.EbsInfo{AttachmentLimitType: ec2types.AttachmentLimitTypeDedicated, MaximumEbsAttachments: new(int32(32))}
	}
	slots := 27 - s.devices - lo.If[int32](s.disk > 20_000, 8).ElseIf(s.disk > 0, 4).Else(0)
	return &ec2types.EbsInfo{AttachmentLimitType: ec2types.AttachmentLimitTypeShared, MaximumEbsAttachments: new(slots)}
}

func (f family) network(limits *instancetype.VPCLimits) *ec2types.NetworkInfo {
	return &ec2types.NetworkInfo{
		EnaSupport:                   ec2types.EnaSupportRequired,
		EncryptionInTransitSupported: new(!f.plaintext),
		DefaultNetworkCardIndex:      new(int32(limits.DefaultNetworkCardIndex)),
		Ipv4AddressesPerInterface:    new(int32(limits.IPv4PerInterface)),
		MaximumNetworkInterfaces:     new(int32(limits.Interface)),
		MaximumNetworkCards:          new(int32(len(limits.NetworkCards))),
		NetworkCards: lo.Map(limits.NetworkCards, func(card instancetype.NetworkCard, _ int) ec2types.NetworkCardInfo {
			return ec2types.NetworkCardInfo{NetworkCardIndex: new(int32(card.NetworkCardIndex)), MaximumNetworkInterfaces: new(int32(card.MaximumNetworkInterfaces))}
		}),
	}
}
