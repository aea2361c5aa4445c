package catalog

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awsoptions "github.com/aws/karpenter-provider-aws/pkg/operator/options"
	"github.com/aws/karpenter-provider-aws/pkg/providers/amifamily"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype/compatibility"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

const (
	// vmMemoryOverhead is the default of the provider's VM_MEMORY_OVERHEAD_PERCENT.
	vmMemoryOverhead = 0.075
	// reservedDiscount makes a paid-for reservation all but free, as in the provider.
	reservedDiscount = 1e7
	resolveWorkers   = 4
)

// InstanceTypes lists what a node class can launch, ordered by name, as the
// provider does in a cluster. A nil class means AL2023 with its defaults. A class
// whose status has no subnets may use every zone, and one whose status has AMIs
// may use only the types that they suit. The provider's options are taken from
// ctx if it has them.
//
// Offerings of one zone and capacity type share their Requirements.
func (c *Catalog) InstanceTypes(ctx context.Context, nodeClass *awsv1.EC2NodeClass) ([]*cloudprovider.InstanceType, error) {
	if awsoptions.FromContext(ctx) == nil {
		ctx = awsoptions.ToContext(ctx, &awsoptions.Options{VMMemoryOverheadPercent: vmMemoryOverhead})
	}
	class, err := c.resolve(nodeClass)
	if err != nil {
		return nil, err
	}
	resolver := instancetype.NewDefaultResolver(c.Region)
	types := make([]*cloudprovider.InstanceType, len(c.Types))
	workqueue.ParallelizeUntil(ctx, resolveWorkers, len(types), func(i int) {
		info := c.Types[i]
		it := resolver.Resolve(ctx, info, c.TypeZones[string(info.InstanceType)], class)
		it.Offerings = c.offerings(it, class, class.launches(it, info))
		types[i] = it
	}, workqueue.WithChunkSize(32))
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return types, nil
}

// resolvedClass is a node class with the status that its controllers would write.
type resolvedClass struct {
	*awsv1.EC2NodeClass
	zones []awsv1.ZoneInfo
	// sold holds the requirements of unreserved offerings, by zone and capacity type.
	sold map[[2]string]scheduling.Requirements
}

// ZoneInfo saves the provider from regrouping the subnets for every type.
func (r *resolvedClass) ZoneInfo() []awsv1.ZoneInfo { return r.zones }

func (c *Catalog) resolve(nodeClass *awsv1.EC2NodeClass) (*resolvedClass, error) {
	if nodeClass == nil {
		nodeClass = &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: new(awsv1.AMIFamilyAL2023)}}
	}
	if err := CheckNodeClass(nodeClass); err != nil {
		return nil, fmt.Errorf("EC2NodeClass %q: %w", nodeClass.Name, err)
	}
	class := &resolvedClass{EC2NodeClass: nodeClass, sold: map[[2]string]scheduling.Requirements{}}
	for _, zone := range c.Zones {
		subnet, found := lo.Find(nodeClass.Status.Subnets, func(s awsv1.Subnet) bool { return s.Zone == zone.Name })
		if found || len(nodeClass.Status.Subnets) == 0 {
			class.zones = append(class.zones, awsv1.ZoneInfo{Zone: zone.Name, ZoneID: lo.CoalesceOrEmpty(subnet.ZoneID, zone.ID)})
		}
		for _, capacityType := range []string{karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot} {
			class.sold[[2]string{zone.Name, capacityType}] = class.requirements(zone.Name, capacityType, nil)
		}
	}
	if len(class.zones) == 0 {
		return nil, fmt.Errorf("EC2NodeClass %q: status.subnets: the catalogue is for %s and lacks zone %q; save one for that region with \"cluster-orch catalog save\" and pass it with --catalog",
			nodeClass.Name, c.Region, nodeClass.Status.Subnets[0].Zone)
	}
	return class, nil
}

func (r *resolvedClass) launches(it *cloudprovider.InstanceType, info ec2types.InstanceTypeInfo) bool {
	return compatibility.IsCompatibleWithNodeClass(info, r, nil) &&
		(len(r.AMIs()) == 0 || len(amifamily.MapToInstanceTypes([]*cloudprovider.InstanceType{it}, r.AMIs())) > 0)
}

func (r *resolvedClass) requirements(zone, capacityType string, reservation *awsv1.CapacityReservation) scheduling.Requirements {
	labels := map[string]string{corev1.LabelTopologyZone: zone, karpv1.CapacityTypeLabelKey: capacityType}
	if i := slices.IndexFunc(r.zones, func(z awsv1.ZoneInfo) bool { return z.Zone == zone }); i >= 0 {
		labels[awsv1.LabelTopologyZoneID] = r.zones[i].ZoneID
	}
	if reservation != nil {
		labels[awsv1.LabelCapacityReservationID] = reservation.ID
		labels[awsv1.LabelCapacityReservationType] = string(lo.CoalesceOrEmpty(reservation.ReservationType, awsv1.CapacityReservationTypeDefault))
		labels[awsv1.LabelCapacityReservationInterruptible] = strconv.FormatBool(reservation.Interruptible)
	}
	requirements := scheduling.NewLabelRequirements(labels)
	for _, key := range []string{awsv1.LabelCapacityReservationID, awsv1.LabelCapacityReservationType, awsv1.LabelCapacityReservationInterruptible} {
		if !requirements.Has(key) {
			requirements.Add(scheduling.NewRequirement(key, corev1.NodeSelectorOpDoesNotExist))
		}
	}
	return requirements
}

func (c *Catalog) offerings(it *cloudprovider.InstanceType, class *resolvedClass, launches bool) cloudprovider.Offerings {
	zones, capacityTypes := it.Requirements.Get(corev1.LabelTopologyZone), it.Requirements.Get(karpv1.CapacityTypeLabelKey)
	offerings := make(cloudprovider.Offerings, 0, 2*len(c.Zones))
	add := func(zone, capacityType string, price float64) {
		if capacityTypes.Has(capacityType) {
			offerings = append(offerings, &cloudprovider.Offering{
				Requirements: class.sold[[2]string{zone, capacityType}],
				Price:        price,
				Available:    launches && price > 0 && zones.Has(zone),
			})
		}
	}
	for _, zone := range c.Zones {
		add(zone.Name, karpv1.CapacityTypeOnDemand, c.OnDemand[it.Name])
		add(zone.Name, karpv1.CapacityTypeSpot, c.Spot[it.Name][zone.Name])
	}
	for _, reservation := range class.CapacityReservations() {
		if reservation.InstanceType != it.Name {
			continue
		}
		free := c.Reservations[reservation.ID]
		offerings = append(offerings, &cloudprovider.Offering{
			Requirements:        class.requirements(reservation.AvailabilityZone, karpv1.CapacityTypeReserved, &reservation),
			Price:               c.OnDemand[it.Name] / reservedDiscount,
			Available:           launches && free > 0 && zones.Has(reservation.AvailabilityZone) && reservation.State != awsv1.CapacityReservationStateExpiring,
			ReservationCapacity: free,
		})
	}
	return offerings
}
