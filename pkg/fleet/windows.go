package fleet

import (
	"errors"
	"fmt"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

// WindowsOf converts the windows in a field of a spec. With an error, the schedule is never open.
func WindowsOf(field string, windows []v1alpha1.Window) (window.Schedule, error) {
	r := &specReader{}
	spans := lo.Map(windows, func(w v1alpha1.Window, i int) window.Span { return r.span(fmt.Sprintf("%s[%d]", field, i), w) })
	return window.Schedule{Restricted: true, Spans: lo.Ternary(r.errs == nil, spans, nil)}, errors.Join(r.errs...)
}
