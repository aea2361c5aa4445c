package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The files of a saved catalogue. Only the first two are required.
const (
	typesFile        = "describe-instance-types.json"
	offeringsFile    = "describe-instance-type-offerings.json"
	spotFile         = "describe-spot-price-history.json"
	zonesFile        = "describe-availability-zones.json"
	reservationsFile = "describe-capacity-reservations.json"
	onDemandFile     = "on-demand-prices.json"
)

type (
	typesReply     struct{ InstanceTypes []ec2types.InstanceTypeInfo }
	offeringsReply struct {
		InstanceTypeOfferings []ec2types.InstanceTypeOffering
	}
	spotReply         struct{ SpotPriceHistory []ec2types.SpotPrice }
	zonesReply        struct{ AvailabilityZones []ec2types.AvailabilityZone }
	reservationsReply struct {
		CapacityReservations []ec2types.CapacityReservation
	}
	onDemandReply struct{ OnDemandPrices map[string]float64 }
)

// replies is the content of a saved catalogue.
type replies struct {
	types        typesReply
	offerings    offeringsReply
	spot         spotReply
	zones        zonesReply
	reservations reservationsReply
	onDemand     onDemandReply
}

var regionOfZone = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+`)

// Load reads a folder of saved AWS CLI replies, such as [Save] writes. With no
// saved on-demand prices it uses the provider's table, and with no saved spot
// prices it estimates them.
func Load(dir string) (*Catalog, error) {
	var r replies
	var g errgroup.Group
	g.Go(func() error { return readReply(dir, typesFile, &r.types) })
	g.Go(func() error { return readReply(dir, offeringsFile, &r.offerings) })
	g.Go(func() error { return optional(readReply(dir, spotFile, &r.spot)) })
	g.Go(func() error { return optional(readReply(dir, zonesFile, &r.zones)) })
	g.Go(func() error { return optional(readReply(dir, reservationsFile, &r.reservations)) })
	g.Go(func() error { return optional(readReply(dir, onDemandFile, &r.onDemand)) })
	if err := g.Wait(); err != nil {
		return nil, fmt.Errorf("reading the catalogue: %w; \"cluster-orch catalog save\" writes a complete one", err)
	}
	c, err := r.catalog()
	if err != nil {
		return nil, fmt.Errorf("reading the catalogue in %s: %w", dir, err)
	}
	return c, nil
}

func readReply[T any](dir, name string, reply *T) error {
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		err = json.Unmarshal(data, reply)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func optional(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (r *replies) catalog() (*Catalog, error) {
	c := &Catalog{TypeZones: map[string][]string{}, Reservations: map[string]int{}}
	if err := errors.Join(c.setTypes(r.types), c.setZones(r.offerings, r.zones)); err != nil {
		return nil, err
	}
	c.OnDemand, c.OnDemandRegion = r.onDemand.OnDemandPrices, c.Region
	if len(c.OnDemand) == 0 {
		c.usePublishedPrices()
	}
	for name, price := range c.OnDemand {
		if price <= 0 {
			return nil, fmt.Errorf("%s: %q costs %v; give a price above zero", onDemandFile, name, price)
		}
	}
	for _, reservation := range r.reservations.CapacityReservations {
		c.Reservations[lo.FromPtr(reservation.CapacityReservationId)] = int(lo.FromPtr(reservation.AvailableInstanceCount))
	}
	if len(r.spot.SpotPriceHistory) == 0 {
		c.estimateSpot()
		return c, nil
	}
	return c, c.setSpot(r.spot)
}

// setTypes keeps the types that the provider asks EC2 for: HVM, on x86_64 or arm64.
func (c *Catalog) setTypes(reply typesReply) error {
	for _, info := range reply.InstanceTypes {
		if field := missingField(info); field != "" {
			return fmt.Errorf("%s: %q has no %s; save the whole reply, with no --query", typesFile, info.InstanceType, field)
		}
		if slices.Contains(info.SupportedVirtualizationTypes, ec2types.VirtualizationTypeHvm) &&
			lo.Some(info.ProcessorInfo.SupportedArchitectures, []ec2types.ArchitectureType{ec2types.ArchitectureTypeX8664, ec2types.ArchitectureTypeArm64}) {
			c.Types = append(c.Types, info)
		}
	}
	if len(c.Types) == 0 {
		return fmt.Errorf("%s lists no instance types; save the output of \"aws ec2 describe-instance-types --output json\"", typesFile)
	}
	slices.SortFunc(c.Types, compareTypes)
	return nil
}

// missingField names a field that the provider dereferences and the reply lacks.
func missingField(info ec2types.InstanceTypeInfo) string {
	neuron := lo.FromPtr(info.NeuronInfo).NeuronDevices
	switch {
	case lo.FromPtr(info.VCpuInfo).DefaultVCpus == nil:
		return "VCpuInfo.DefaultVCpus"
	case lo.FromPtr(info.MemoryInfo).SizeInMiB == nil:
		return "MemoryInfo.SizeInMiB"
	case info.ProcessorInfo == nil:
		return "ProcessorInfo"
	case defaultCardInterfaces(info) == 0 || lo.FromPtrOr(info.NetworkInfo.DefaultNetworkCardIndex, -1) < 0 || info.NetworkInfo.Ipv4AddressesPerInterface == nil:
		return "complete NetworkInfo"
	case slices.ContainsFunc(lo.FromPtr(info.GpuInfo).Gpus, func(g ec2types.GpuDeviceInfo) bool {
		return g.Count == nil || g.Manufacturer == nil || g.MemoryInfo == nil
	}):
		return "complete GpuInfo"
	case info.NeuronInfo != nil && len(neuron) == 0, slices.ContainsFunc(neuron, func(d ec2types.NeuronDeviceInfo) bool {
		return d.Count == nil || lo.FromPtr(d.CoreInfo).Count == nil
	}):
		return "complete NeuronInfo"
	}
	return ""
}

func (c *Catalog) setZones(offerings offeringsReply, zones zonesReply) error {
	ids := map[string]string{}
	for _, offering := range offerings.InstanceTypeOfferings {
		if offering.LocationType == ec2types.LocationTypeAvailabilityZone {
			name, zone := string(offering.InstanceType), lo.FromPtr(offering.Location)
			c.TypeZones[name] = append(c.TypeZones[name], zone)
			ids[zone] = ""
		}
	}
	if len(ids) == 0 {
		return fmt.Errorf("%s lists no zones; save it with \"--location-type availability-zone\"", offeringsFile)
	}
	for name, list := range c.TypeZones {
		slices.Sort(list)
		c.TypeZones[name] = slices.Compact(list)
	}
	names := lo.Keys(ids)
	slices.Sort(names)
	for _, zone := range zones.AvailabilityZones {
		ids[lo.FromPtr(zone.ZoneName)] = lo.FromPtr(zone.ZoneId)
	}
	if c.Region = regionOfZone.FindString(names[0]); c.Region == "" {
		return fmt.Errorf("%s: %q is not the name of a zone", offeringsFile, names[0])
	}
	spare := lo.Without(lo.Times(len(ids), func(i int) string { return madeUpZoneID(c.Region, i) }), lo.Values(ids)...)
	for _, name := range names {
		if ids[name] == "" {
			ids[name], spare = spare[0], spare[1:]
		}
		c.Zones = append(c.Zones, Zone{Name: name, ID: ids[name]})
	}
	return nil
}

// madeUpZoneID numbers zones in AWS's style, such as use1-az1. The real mapping
// differs from account to account.
func madeUpZoneID(region string, index int) string {
	short := strings.NewReplacer("north", "n", "south", "s", "east", "e", "west", "w", "central", "c", "gov", "g", "-", "")
	return fmt.Sprintf("%s-az%d", short.Replace(region), index+1)
}

func (c *Catalog) setSpot(reply spotReply) (err error) {
	if c.Spot, err = newestSpotPrices(reply.SpotPriceHistory); err != nil {
		return fmt.Errorf("%s: %w", spotFile, err)
	}
	return nil
}
