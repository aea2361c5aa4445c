// Package collector watches a cluster, and keeps what it costs and what was decided in a history.
//
// It reads only Kubernetes, so it works the same under any Karpenter.
package collector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

const (
	// longestLook is the most time between two looks at the caches.
	longestLook = 10 * time.Second
	// While the file cannot be written, so many samples and decisions wait in memory. The oldest are then dropped.
	waitingSamples, waitingDecisions = 30, 10_000
)

// Options configure a [Collector].
type Options struct {
	Cluster *rest.Config
	// Namespace is the one that Cluster Orchestrator runs in.
	Namespace string
	// Catalog is nil for the built-in one. The autoscaler's prices are laid over either.
	Catalog *catalog.Catalog
	Store   *history.Store
	// Interval is the length of a sample.
	Interval time.Duration
}

// Collector is a running collector. Its methods are safe for concurrent use.
type Collector struct {
	Options
	*watch
	market   atomic.Pointer[market]
	usage    atomic.Pointer[usage]
	previews chan struct{}

	// mu guards the rest, and the watch's meter and decisions.
	mu      sync.Mutex
	cluster *telemetry.Cluster
	groups  []planner.Group
	prices  telemetry.Prices
	// sampled is where the next sample begins. unsaved holds those that are not yet in the store.
	sampled  time.Time
	unsaved  []*history.Period
	writeErr error
}

// Start returns once the collector has seen the cluster. It runs until the context ends, and then closes done.
func Start(ctx context.Context, o Options) (c *Collector, done <-chan struct{}, err error) {
	c = &Collector{Options: o, previews: make(chan struct{}, 1)}
	if c.watch, err = startWatch(ctx, o.Cluster, o.Namespace, &c.mu); err != nil {
		return nil, nil, err
	}
	c.measure(ctx)
	c.survey(ctx)
	if err := c.look(ctx); err != nil {
		return nil, nil, err
	}
	last, _ := o.Store.Last()
	c.sampled = lo.Latest(time.Now().Truncate(time.Microsecond), last)
	var loops sync.WaitGroup
	loops.Go(func() { c.record(ctx) })
	loops.Go(func() { c.advise(ctx) })
	loops.Go(func() { wait.UntilWithContext(ctx, c.measure, max(o.Interval, 15*time.Second)) })
	return c, lo.Async0(loops.Wait), nil
}

// record ends samples at multiples of the interval, so that none straddles an hour, and a last one as it stops.
func (c *Collector) record(ctx context.Context) {
	for ctx.Err() == nil {
		due := c.sampled.Truncate(c.Interval).Add(c.Interval)
		select {
		case <-ctx.Done():
			due = time.Now().Truncate(time.Microsecond)
		case <-time.After(min(time.Until(due), longestLook)):
			if err := c.look(ctx); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "reading the cluster")
			}
		}
		if now := time.Now(); !now.Before(due) && due.After(c.sampled) {
			c.sample(lo.Latest(due, now.Truncate(c.Interval)))
			c.save(ctx)
		}
	}
}

func (c *Collector) sample(until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	span := history.Span{From: c.sampled, To: until}
	// What the caches held while the API server was away is not known to be true.
	if c.sampled = until; c.blind(until) {
		return
	}
	bill := c.meter.Account(span, c.cluster, c.prices, history.Dimensions...)
	c.meter.Settle(bill)
	c.unsaved = append(c.unsaved[max(0, len(c.unsaved)+1-waitingSamples):], bill.Period)
	observe(bill.Totals)
}

// save writes under the lock, so that a query sees each sample once. The watches queue meanwhile.
func (c *Collector) save(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.saveDecisions()
	for err == nil && len(c.unsaved) > 0 {
		if err = c.Store.Append(c.unsaved[0]); err == nil {
			c.unsaved = slices.Delete(c.unsaved, 0, 1)
		}
	}
	if err != nil && c.writeErr == nil {
		log.FromContext(ctx).Error(err, "writing the history")
	}
	c.writeErr = err
}

func (c *Collector) saveDecisions() (err error) {
	if c.decisions = c.decisions[max(0, len(c.decisions)-waitingDecisions):]; len(c.decisions) > 0 {
		if err = c.Store.AddDecisions(c.decisions); err == nil {
			c.decisions = nil
		}
	}
	return err
}

// look describes the cluster anew.
func (c *Collector) look(ctx context.Context) error {
	m, u := c.market.Load(), c.usage.Load()
	objects, err := c.objects(ctx)
	if err != nil {
		return err
	}
	objects.Usage, objects.Prices = u.pods, c.pricesOver(ctx, m.catalog, objects.Config)
	cluster := telemetry.Describe(objects)
	cluster.NodeClasses, cluster.Components = m.classes, c.components(ctx)
	groups := telemetry.Groups(cluster, objects.Pods)
	cluster.Advice = m.advice.With(cluster, groups)

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, err := range []error{u.err, m.err} {
		if err != nil {
			cluster.Problems = append(cluster.Problems, err.Error())
		}
	}
	if c.writeErr != nil {
		cluster.Problems = append(cluster.Problems, fmt.Sprintf("The history cannot be written (%v). The last %d samples wait in memory. Enlarge the volume.", c.writeErr, waitingSamples))
	}
	if c.blind(objects.Now) {
		cluster.Problems = append(cluster.Problems, "The API server does not answer, so nothing is being recorded.")
	}
	c.cluster, c.groups, c.prices = cluster, groups, objects.Prices
	return nil
}

// Now returns the cluster as it was at most ten seconds ago. It must not be changed.
func (c *Collector) Now() *telemetry.Cluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cluster
}

// Costs adds up a span, up to this very moment.
func (c *Collector) Costs(span history.Span, dimensions ...history.Dimension) (history.Answer, error) {
	// The store is read outside the lock. It ignores the samples that it was given meanwhile.
	c.mu.Lock()
	unsaved := slices.Clone(c.unsaved)
	var owed *history.Period
	if now := time.Now(); now.After(c.sampled) && !c.blind(now) {
		bill := c.meter.Account(history.Span{From: c.sampled, To: now}, c.cluster, c.prices, dimensions...)
		unsaved, owed = append(unsaved, bill.Period), lo.Ternary(c.sampled.Before(span.To), bill.Owed, nil)
	}
	c.mu.Unlock()
	a, err := c.Store.Query(span, unsaved, dimensions...)
	if err == nil && owed != nil {
		a.Add(owed)
	}
	return a, err
}

// Decisions searches the log.
func (c *Collector) Decisions(q history.Search) ([]history.Decision, bool, error) {
	c.mu.Lock()
	c.writeErr = lo.CoalesceOrEmpty(c.saveDecisions(), c.writeErr)
	c.mu.Unlock()
	return c.Store.Decisions(q)
}

// Backup writes a copy of the history.
func (c *Collector) Backup(w io.Writer) error { return c.Store.Backup(w) }

// ErrBusy refuses a preview while another is being planned.
var ErrBusy = errors.New("another change is being priced; try again in a moment")
