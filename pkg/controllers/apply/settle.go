package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (w *Writer) remember(object client.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = append(w.written, object)
}

// Settle waits until the caches show all that this Writer wrote. A decision
// made before then would not see its own last step, and might buy twice.
func (w *Writer) Settle(ctx context.Context) error {
	polls := 0
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
		polls++
		w.written = slices.DeleteFunc(w.written, func(written client.Object) bool { return w.shown(ctx, written, polls%25 == 0) })
		return len(w.written) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the cache to show %d writes: %w", len(w.written), err)
	}
	return nil
}

// shown reports whether the cache has caught up with one object. If it lacks the
// object, only the API server can tell "not yet" from "deleted since".
func (w *Writer) shown(ctx context.Context, written client.Object, askServer bool) bool {
	key := client.ObjectKeyFromObject(written)
	current, _ := written.DeepCopyObject().(client.Object)
	err := w.Client.Get(ctx, key, current)
	if apierrors.IsNotFound(err) {
		return written.GetUID() != "" || (askServer && apierrors.IsNotFound(w.Live.Get(ctx, key, current)))
	}
	order, incomparable := resourceversion.CompareResourceVersion(current.GetResourceVersion(), written.GetResourceVersion())
	return err == nil && (incomparable != nil || order >= 0)
}
