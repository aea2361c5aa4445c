package gather

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

const (
	// configLife is how long one read of the settings serves, and how long it may take.
	configLife = 2 * time.Second
	// definitionLife is the wait for the custom resource to be installed. Each look costs a discovery request.
	definitionLife = 10 * time.Second
)

// Config is the cluster's settings. Object is nil if it has no ClusterOrchestratorConfig.
type Config struct {
	Object   *v1alpha1.ClusterOrchestratorConfig
	Settings fleet.Settings
}

type lastConfig struct {
	sync.Mutex
	Config
	expires time.Time
	failing bool
}

// Config reads the settings. It polls, since a watch on a resource that is not
// installed or not permitted would keep the manager from starting. If a read
// fails, the last settings hold; before the first, voluntary actions wait.
func (s *Source) Config(ctx context.Context) Config {
	last := &s.config
	last.Lock()
	defer last.Unlock()
	if s.Clock.Now().Before(last.expires) {
		return last.Config
	}
	limited, cancel := context.WithTimeout(ctx, configLife)
	defer cancel()
	object, life, failing := &v1alpha1.ClusterOrchestratorConfig{}, configLife, false
	switch err := s.Live.Get(limited, client.ObjectKey{Name: v1alpha1.ConfigName}, object); {
	case err == nil:
		last.Object = object
		last.Settings, _ = fleet.SettingsOf(object.Spec) // the object's conditions report mistakes
	case meta.IsNoMatchError(err):
		last.Config, life = Config{Settings: fleet.DefaultSettings()}, definitionLife
	case apierrors.IsNotFound(err):
		last.Config = Config{Settings: fleet.DefaultSettings()}
	default:
		if failing = true; last.expires.IsZero() {
			last.Settings = fleet.DefaultSettings()
			last.Settings.Disabled = true
		}
		if !last.failing {
			log.FromContext(ctx).Error(err, "reading the ClusterOrchestratorConfig", "paused", last.Settings.Disabled)
		}
	}
	last.expires, last.failing = s.Clock.Now().Add(life), failing
	return last.Config
}
