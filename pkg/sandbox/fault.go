package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

const faultRoute = "/sandbox/fault"

// FaultKind names a [Fault].
type FaultKind string

// The faults that another process can inject.
const (
	Interrupt   FaultKind = "interrupt"
	Rebalance   FaultKind = "rebalance"
	Maintenance FaultKind = "maintenance"
	Reclaim     FaultKind = "reclaim"
	Shortage    FaultKind = "shortage"
	Quota       FaultKind = "quota"
	Throttle    FaultKind = "throttle"
	MissingRole FaultKind = "missing-role"
	Price       FaultKind = "price"
)

// Fault is a request to a sandbox in another process. Each kind reads only the fields that it needs.
type Fault struct {
	Kind FaultKind
	Node string
	fakeaws.Offering
	// After is the time until an interruption or maintenance.
	After time.Duration
	// Group and VCPUs are those of a quota.
	Group     string
	VCPUs     int
	Inside200 bool
	Price     float64
	// Clear undoes the fault.
	Clear bool
}

// Inject sends a fault to the sandbox that runs in a folder.
func Inject(ctx context.Context, dir string, fault Fault) error {
	endpoint, err := readEndpoint(dir)
	if err != nil {
		return err
	}
	body, err := json.Marshal(fault)
	if err != nil {
		return fmt.Errorf("encoding the fault: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint+faultRoute, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("the sandbox in %s does not answer: %w", dir, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, err := io.ReadAll(response.Body)
	return errors.Join(errors.New(strings.TrimSpace(string(reason))), err)
}

func (s *Sandbox) serveFault(w http.ResponseWriter, r *http.Request) {
	var fault Fault
	err := json.NewDecoder(r.Body).Decode(&fault)
	if err == nil {
		err = fault.check(s.opts.Catalog)
	}
	if err == nil {
		err = s.inject(r.Context(), fault)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

// check catches the slips that would otherwise select nothing, in silence.
func (f Fault) check(c *catalog.Catalog) error {
	zones := lo.Map(c.Zones, func(z catalog.Zone, _ int) string { return z.Name })
	switch {
	case !slices.Contains([]string{"", fakeaws.Spot, fakeaws.OnDemand}, f.CapacityType):
		return fmt.Errorf("there is no capacity type %q; choose %s or %s", f.CapacityType, fakeaws.Spot, fakeaws.OnDemand)
	case f.Zone != "" && !slices.Contains(zones, f.Zone):
		return fmt.Errorf("there is no zone %q; choose from %s", f.Zone, strings.Join(zones, ", "))
	case f.InstanceType != "" && len(c.TypeZones[f.InstanceType]) == 0:
		return fmt.Errorf("the catalogue has no instance type %q", f.InstanceType)
	case f.InstanceType != "" && f.Zone != "" && !slices.Contains(c.TypeZones[f.InstanceType], f.Zone):
		return fmt.Errorf("the catalogue has no %s in %s", f.InstanceType, f.Zone)
	case f.After < 0 || f.VCPUs < 0:
		return errors.New("a time or a quota cannot be negative")
	}
	return nil
}

func (s *Sandbox) inject(ctx context.Context, f Fault) error {
	switch f.Kind {
	case Interrupt, Rebalance, Maintenance:
		return s.announce(ctx, f)
	case Reclaim:
		s.AWS.SetWarning(f.After)
		s.AWS.Reclaim(f.Offering)
	case Shortage:
		lo.Ternary(f.Clear, s.AWS.Restock, s.AWS.SellOut)(f.Offering)
	case Quota:
		return s.AWS.SetQuota(f.CapacityType, f.Group, lo.Ternary(f.Clear, -1, f.VCPUs))
	case Throttle:
		s.AWS.Throttle(lo.Ternary(f.Inside200, fakeaws.Inside200, fakeaws.As503), lo.Ternary(f.Clear, 0, -1))
	case MissingRole:
		s.AWS.RemoveSpotRole(!f.Clear)
	case Price:
		return s.setPrice(f.Offering, f.Price)
	default:
		return fmt.Errorf("there is no fault %q", f.Kind)
	}
	return nil
}

func (s *Sandbox) announce(ctx context.Context, f Fault) error {
	id, err := s.InstanceID(ctx, f.Node)
	switch {
	case err != nil:
		return err
	case f.Kind == Interrupt:
		s.AWS.SetWarning(f.After)
		return s.AWS.Interrupt(id)
	case f.Kind == Rebalance:
		return s.AWS.Rebalance(id)
	case f.Clear:
		return s.AWS.EndMaintenance(id, fakeaws.MaintenanceCanceled)
	}
	return s.AWS.ScheduleMaintenance(id, time.Now().Add(f.After))
}

func (s *Sandbox) setPrice(o fakeaws.Offering, price float64) error {
	switch {
	case price <= 0 || o.InstanceType == "":
		return errors.New("a price needs an instance type and an amount above zero")
	case o.CapacityType == fakeaws.Spot:
		for _, zone := range s.opts.Catalog.TypeZones[o.InstanceType] {
			if o.Zone == "" || o.Zone == zone {
				s.AWS.SetSpotPrice(o.InstanceType, zone, price)
			}
		}
	case o.Zone != "":
		return errors.New("an on-demand price is the same in every zone; leave the zone out")
	default:
		s.AWS.SetOnDemandPrice(o.InstanceType, price)
	}
	return nil
}
