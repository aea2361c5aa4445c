// Package cost says what a node really costs. It does no I/O.
package cost

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// DefaultMargin is the price margin of a NodePool that sets none.
const DefaultMargin = 0.10

// Policy is what a NodePool's annotations say about prices and sizes.
type Policy struct {
	// Surcharge is dollars an hour for each node.
	Surcharge float64
	// MaxCPU is the most vCPUs of one node.
	MaxCPU float64
	// Margin is the fraction by which an alternative may be dearer than the planned offering.
	Margin float64
}

// PolicyOf reads a NodePool's annotations. With an error, which names each bad
// annotation and its fix, it returns the policy that the others make.
func PolicyOf(annotations map[string]string) (Policy, error) {
	p := Policy{MaxCPU: math.Inf(1), Margin: DefaultMargin}
	read := func(key, suffix string, into *float64, scale, least float64, want string) error {
		text, ok := annotations[key]
		if !ok {
			return nil
		}
		number, hasSuffix := strings.CutSuffix(strings.TrimSpace(text), suffix)
		v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err != nil || !hasSuffix || math.IsNaN(v) || v < least || v > 1e6 {
			return fmt.Errorf("metadata.annotations[%s]: %q is not valid; write %s", key, text, want)
		}
		*into = v * scale
		return nil
	}
	err := errors.Join(
		read(v1alpha1.NodeSurcharge, "", &p.Surcharge, 1, 0, `dollars an hour, such as "0.10"`),
		read(v1alpha1.MaxNodeCPU, "", &p.MaxCPU, 1, 1, `a number of vCPUs, such as "32"`),
		read(v1alpha1.PriceMargin, "%", &p.Margin, 0.01, 0, `a percentage, such as "10%"`),
	)
	return p, err
}

// Hourly is what a node costs when its offering has the given price.
func (p Policy) Hourly(price float64) float64 { return price + p.Surcharge }

// MaxPrice is the dearest offering that may stand in for one with the given price.
func (p Policy) MaxPrice(price float64) float64 { return price + p.Hourly(price)*p.Margin }
