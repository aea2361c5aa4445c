//go:build coexist

package operator

import (
	"context"
	"errors"
)

// HasAutoscaler is false in the coexist build.
const HasAutoscaler = false

// RunAutoscaler only says that this build has none.
func RunAutoscaler(context.Context, []string) error {
	return errors.New("this is the coexist build, which has no autoscaler; use the full build, and stop the other Karpenter first")
}
