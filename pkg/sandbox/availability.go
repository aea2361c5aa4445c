package sandbox

import (
	"context"
	"fmt"
	"path"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/kubelet"
)

// Availability is how Deployments and StatefulSets have fared since a [Meter] started.
type Availability struct {
	// Unavailable is the sum over all workloads, in replica-seconds.
	Unavailable float64
	// Workloads has keys such as "default/Deployment/web".
	Workloads map[string]WorkloadAvailability
}

// WorkloadAvailability counts as ready the pods that are Ready and not terminating.
type WorkloadAvailability struct {
	Wanted, Ready, LowestReady int
	// Unavailable is the replica-seconds for which fewer were ready than wanted.
	Unavailable float64
}

// Meter follows every change to pods, so it misses no dip however short.
type Meter struct {
	mu        sync.Mutex
	workloads map[replica]*gauge
}

type gauge struct {
	WorkloadAvailability
	ready sets.Set[types.UID]
	since time.Time
}

// MeterAvailability starts a meter that runs as long as the sandbox.
func (s *Sandbox) MeterAvailability(ctx context.Context) (*Meter, error) {
	m := &Meter{workloads: map[replica]*gauge{}}
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.StatefulSet{}, &corev1.Pod{}} {
		informer, err := s.cache.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(o any) { m.note(o.(client.Object), true) },
			UpdateFunc: func(_, o any) { m.note(o.(client.Object), true) },
			DeleteFunc: func(o any) {
				if missed, ok := o.(toolscache.DeletedFinalStateUnknown); ok {
					o = missed.Obj
				}
				m.note(o.(client.Object), false)
			},
		})
		if err != nil {
			return nil, err
		}
		if err := await(ctx, fmt.Sprintf("the watch of %T", kind), handler.HasSynced); err != nil {
			return nil, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.workloads {
		g.Unavailable, g.LowestReady, g.since = 0, g.Ready, time.Now()
	}
	return m, nil
}

// Read returns the figures up to now.
func (m *Meter) Read() Availability {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := Availability{Workloads: map[string]WorkloadAvailability{}}
	for place, g := range m.workloads {
		g.advance()
		a.Unavailable += g.Unavailable
		a.Workloads[path.Join(place.namespace, place.kind, place.name)] = g.WorkloadAvailability
	}
	return a
}

func (m *Meter) note(o client.Object, exists bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	live := exists && o.GetDeletionTimestamp() == nil
	switch o := o.(type) {
	case *appsv1.Deployment:
		m.gauge(replica{o.Namespace, "Deployment", o.Name, ""}).want(*o.Spec.Replicas, live)
	case *appsv1.StatefulSet:
		m.gauge(replica{o.Namespace, "StatefulSet", o.Name, ""}).want(*o.Spec.Replicas, live)
	case *corev1.Pod:
		if place := placeOf(o); place.kind == "Deployment" || place.kind == "StatefulSet" {
			m.gauge(place).count(o.UID, live && kubelet.IsReady(o))
		}
	}
}

// gauge returns a workload's gauge, brought up to now.
func (m *Meter) gauge(place replica) *gauge {
	if m.workloads[place] == nil {
		m.workloads[place] = &gauge{ready: sets.New[types.UID]()}
	}
	m.workloads[place].advance()
	return m.workloads[place]
}

func (g *gauge) advance() {
	now := time.Now()
	g.Unavailable += float64(max(0, g.Wanted-g.Ready)) * now.Sub(g.since).Seconds()
	g.since = now
}

func (g *gauge) want(replicas int32, live bool) {
	if g.Wanted = 0; live {
		g.Wanted = int(replicas)
	}
}

func (g *gauge) count(pod types.UID, ready bool) {
	if g.ready.Delete(pod); ready {
		g.ready.Insert(pod)
	}
	g.Ready = g.ready.Len()
	g.LowestReady = min(g.LowestReady, g.Ready)
}
