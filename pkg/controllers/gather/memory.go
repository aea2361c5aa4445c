package gather

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// The ConfigMap that holds the memory of interruptions, and its key.
const MemoryName, MemoryKey = "cluster-orch-interruptions", "interruptions.json"

const memoryRetry = 10 * time.Second

// memory is the cluster's interruptions. While its ConfigMap cannot be read or written, it lives in the process.
type memory struct {
	sync.Mutex
	known           cost.Interruptions
	loaded, unsaved bool
	// err is from the last request, and retry when to make the next after one that failed.
	err   error
	retry time.Time
}

// try makes a request, unless one has just failed, and reports whether it worked.
func (m *memory) try(ctx context.Context, now time.Time, request func(context.Context) error) bool {
	if now.Before(m.retry) {
		return false
	}
	limited, cancel := context.WithTimeout(ctx, configLife)
	defer cancel()
	object, failing := configMap(ctx, MemoryName), m.err != nil
	if m.err = request(limited); m.err != nil {
		m.err, m.retry = fmt.Errorf("a restart would forget the interruptions, since ConfigMap %s cannot be used: %w", client.ObjectKeyFromObject(object), m.err), now.Add(memoryRetry)
		if !failing {
			log.FromContext(ctx).Error(m.err, "keeping the memory of interruptions")
		}
	}
	return m.err == nil
}

func (s *Source) interruptions(ctx context.Context) cost.Interruptions {
	m, now := &s.memory, s.Clock.Now()
	m.Lock()
	defer m.Unlock()
	m.loaded = m.loaded || m.try(ctx, now, func(ctx context.Context) error {
		stored, err := Load[cost.Interruptions](ctx, s, MemoryName, MemoryKey)
		if err == nil {
			m.known = stored.With(now, m.known...)
		}
		return err
	})
	return m.known
}

// Remember adds the notices on a cluster's nodes to the memory of interruptions, and saves it.
func (s *Source) Remember(ctx context.Context, c *fleet.Cluster) {
	s.interruptions(ctx)
	m := &s.memory
	m.Lock()
	defer m.Unlock()
	if known := m.known.With(c.Now, fleet.Remember(c)...); !slices.Equal(known, m.known) {
		m.known, m.unsaved = known, true
	}
	m.unsaved = m.unsaved && (!m.loaded || !m.try(ctx, c.Now, func(ctx context.Context) error { return Save(ctx, s, MemoryName, MemoryKey, m.known) }))
}

// MemoryError says why the memory of interruptions would not survive a restart, if so.
func (s *Source) MemoryError() error {
	s.memory.Lock()
	defer s.memory.Unlock()
	return s.memory.err
}
