// Package charts holds the Helm charts, for the commands that need neither Helm nor a checkout.
package charts

import (
	"embed"
	"io/fs"
	"path"

	"github.com/samber/lo"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/cluster-orch/cluster-orch/deploy"
)

//go:embed */*.yaml */*.json */templates/*
var files embed.FS

// Orchestrator returns charts/cluster-orchestrator. On disk its _deploy is a link, which a Go module cannot hold.
func Orchestrator() *chart.Chart {
	return load(read(lo.Must(fs.Sub(files, "cluster-orchestrator")), ""), read(deploy.Files, "_deploy"))
}

// NodePool returns charts/nodepool.
func NodePool() *chart.Chart { return load(read(lo.Must(fs.Sub(files, "nodepool")), "")) }

func load(parts ...[]*archive.BufferedFile) *chart.Chart {
	return lo.Must(loader.LoadFiles(lo.Flatten(parts)))
}

func read(from fs.FS, prefix string) (all []*archive.BufferedFile) {
	lo.Must0(fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(from, name)
		all = append(all, &archive.BufferedFile{Name: path.Join(prefix, name), Data: data})
		return err
	}))
	return all
}

// Version is that of the chart, the images and the programs.
func Version() string { return Orchestrator().Metadata.Version }
