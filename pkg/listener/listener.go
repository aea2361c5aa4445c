// Package listener copies EC2's notices about an instance from its metadata
// service to its Node. It runs on every node, so it avoids Kubernetes' typed
// clients, which would multiply its memory. Begin at [Listener.Run].
package listener

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"

	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

// DefaultInterval leaves a second of the two in which a replacement should be requested.
const DefaultInterval = time.Second

const apiTimeout = 5 * time.Second

var nodes = schema.GroupVersionResource{Version: "v1", Resource: "nodes"}

// Listener keeps [notice.Annotation] up to date on one Node. Every field is required.
type Listener struct {
	Node   string
	Client metadata.Interface
	// MetadataEndpoint is the URL of the instance's metadata service.
	MetadataEndpoint string
	// Interval is the time between polls, and between attempts at a write that fails.
	Interval time.Duration
	Log      *slog.Logger
}

// finding is the latest answer about one kind of notice, which may be that there is none.
type finding struct {
	kind   notice.Kind
	notice notice.Notice
}

// Run returns when the context ends. Each kind of notice is polled by itself,
// so that neither a slow reply nor a slow write delays the others.
func (l Listener) Run(ctx context.Context) {
	client, changes := newMetadataClient(l.MetadataEndpoint), make(chan finding, len(sources))
	var polls sync.WaitGroup
	defer polls.Wait()
	for _, s := range sources {
		polls.Go(func() { l.poll(ctx, client, s, changes) })
	}
	found, writing := map[notice.Kind]notice.Notice{}, trouble{log: l.Log, task: "recording the notice"}
	var retry <-chan time.Time
	for {
		select {
		case f := <-changes:
			// An interruption is never called off, even if it could not be written yet.
			if f.kind != notice.Interruption || f.notice.Supersedes(found[f.kind]) {
				found[f.kind] = f.notice
			}
		case <-retry:
		case <-ctx.Done():
			return
		}
		if retry = nil; writing.failed(ctx, l.record(ctx, found)) {
			retry = time.After(l.Interval)
		}
	}
}

func (l Listener) poll(ctx context.Context, client *imds.Client, s source, changes chan<- finding) {
	reading := trouble{log: l.Log, task: "reading " + s.path}
	var last finding
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		n, err := s.read(ctx, client)
		if f := (finding{s.kind, n}); !reading.failed(ctx, err) && f != last {
			last = f
			select {
			case changes <- f:
			case <-ctx.Done():
			}
		}
	}, l.Interval)
}

// record reads the Node first, since an earlier run may have left a notice there.
func (l Listener) record(ctx context.Context, found map[notice.Kind]notice.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	node, err := l.Client.Resource(nodes).Get(ctx, l.Node, metav1.GetOptions{})
	if err != nil {
		return err
	}
	old := node.Annotations[notice.Annotation]
	text, value := "", "null"
	if n := mostUrgent(found, old); n.Kind != "" {
		text, value = n.String(), fmt.Sprintf("%q", n)
	}
	if text == old {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, notice.Annotation, value)
	if _, err := l.Client.Resource(nodes).Patch(ctx, l.Node, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	l.Log.Info("recorded", "notice", text, "was", old)
	return nil
}

// mostUrgent lets the recorded notice stand while nothing is known of its kind, and an interruption always.
func mostUrgent(found map[notice.Kind]notice.Notice, recorded string) notice.Notice {
	best, _ := notice.Parse(recorded) // anything else counts as none
	if _, known := found[best.Kind]; known && best.Kind != notice.Interruption {
		best = notice.Notice{}
	}
	for _, n := range found {
		if n.Supersedes(best) {
			best = n
		}
	}
	return best
}

// trouble logs when a repeated task begins to fail and when it recovers, and nothing in between.
type trouble struct {
	log     *slog.Logger
	task    string
	failing bool
}

func (t *trouble) failed(ctx context.Context, err error) bool {
	switch {
	case ctx.Err() != nil:
	case err != nil && !t.failing:
		t.log.Warn("failing, and will keep trying", "task", t.task, "error", err)
	case err == nil && t.failing:
		t.log.Info("recovered", "task", t.task)
	}
	t.failing = err != nil
	return t.failing
}
