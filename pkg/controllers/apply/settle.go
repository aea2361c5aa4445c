package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (w *Writer) remember(object client.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = append(w.written, object)
}

// rememberDeleted is for requests that return no object. The cache has caught up once it shows the deletion.
func (w *Writer) rememberDeleted(object client.Object) {
	object.SetDeletionTimestamp(new(metav1.Now()))
	w.remember(object)
}

// Settle waits until the caches show all that this Writer wrote. A decision
// made before then would not see its own last step, and might buy twice.
func (w *Writer) Settle(ctx context.Context) error {
	polls := 0
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
		polls++
		// Caches catch up in about the order of writing, so a poll ends at the first write that is not there yet.
		w.written = lo.DropWhile(w.written, func(written client.Object) bool { return w.shown(ctx, written, polls%25 == 0) })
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
	if err == nil && written.GetDeletionTimestamp() != nil {
		return current.GetDeletionTimestamp() != nil || current.GetUID() != written.GetUID()
	}
	order, incomparable := resourceversion.CompareResourceVersion(current.GetResourceVersion(), written.GetResourceVersion())
	return err == nil && (incomparable != nil || order >= 0)
}
