package fakeaws

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/samber/lo"
)

// Standard is the quota group of the A, C, D, H, I, M, R, T and Z families.
const Standard = "standard"

// quotaGroups has the letters that begin the families which are not [Standard].
var quotaGroups = map[string]string{
	"g": "g", "gr": "g", "vt": "g", "p": "p", "inf": "inf", "trn": "trn", "dl": "dl", "f": "f", "x": "x", "hpc": "hpc", "u": "u",
}

// quota names one limit on running vCPUs.
type quota struct{ capacityType, group string }

// SetQuota limits the vCPUs that may run as [Spot] or [OnDemand] in a group of families:
// [Standard], g (with VT), p, inf, trn, dl, f, x, hpc or u. A negative number lifts the limit.
func (c *Cloud) SetQuota(capacityType, group string, vCPUs int) error {
	if capacityType != Spot && capacityType != OnDemand {
		return fmt.Errorf("there is no quota for the capacity type %q; choose %s or %s", capacityType, Spot, OnDemand)
	}
	if groups := append(lo.UniqValues(quotaGroups), Standard); !slices.Contains(groups, group) {
		slices.Sort(groups)
		return fmt.Errorf("there is no family group %q; choose from %s", group, strings.Join(groups, ", "))
	}
	c.inject(func(f *faults) { f.quotas[quota{capacityType, group}] = vCPUs })
	return nil
}

func quotaOf(o Offering) quota {
	letters := o.InstanceType[:max(0, strings.IndexFunc(o.InstanceType, func(r rune) bool { return !unicode.IsLetter(r) }))]
	return quota{lo.Ternary(o.CapacityType == Spot, Spot, OnDemand), lo.ValueOr(quotaGroups, letters, Standard)}
}

// exceedsQuota says whether one more instance would. A reservation's slots were granted when it was made.
func (c *Cloud) exceedsQuota(o Offering) bool {
	q := quotaOf(o)
	allowed, ok := c.faults.quotas[q]
	if !ok || allowed < 0 || o.CapacityType == Reserved {
		return false
	}
	used := c.vCPUs(o.InstanceType)
	for other, count := range c.running {
		if quotaOf(other) == q {
			used += count * c.vCPUs(other.InstanceType)
		}
	}
	return used > allowed
}

func (c *Cloud) vCPUs(instanceType string) int {
	return int(lo.FromPtr(lo.FromPtr(c.types[instanceType].VCpuInfo).DefaultVCpus))
}
