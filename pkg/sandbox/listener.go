package sandbox

import (
	"context"
	"log/slog"

	"github.com/samber/lo"
	"k8s.io/client-go/metadata"

	"github.com/cluster-orch/cluster-orch/pkg/listener"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

// listeners returns what runs the interrupt listener on a node, or nil if the sandbox has none.
func (s *Sandbox) listeners(log *slog.Logger) (func(context.Context, fakeaws.Instance), error) {
	if !lo.FromPtrOr(s.opts.Listener, s.opts.Autoscaler == ClusterOrch) {
		return nil, nil
	}
	client, err := metadata.NewForConfig(s.Config)
	return func(ctx context.Context, i fakeaws.Instance) {
		listener.Listener{
			Node: i.Hostname, Client: client, MetadataEndpoint: s.MetadataEndpoint(i.ID),
			Interval: listener.DefaultInterval, Log: log.With("node", i.Hostname),
		}.Run(ctx)
	}, err
}
