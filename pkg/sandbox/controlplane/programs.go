package controlplane

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	// Version is the Kubernetes release that tools/install-control-plane pins.
	Version = "1.34"
	// DirVariable names the environment variable for a folder that holds the programs.
	DirVariable = "CLUSTER_ORCH_CONTROL_PLANE"
)

// Programs are the paths of the control plane's executables.
type Programs struct {
	Etcd, APIServer, Controllers, Scheduler string
}

// Find looks in the folder that [DirVariable] names or, if it is unset, in the
// cache folder and then on PATH.
func Find() (Programs, error) {
	var p Programs
	for _, program := range []struct {
		name string
		path *string
	}{
		{"etcd", &p.Etcd}, {"kube-apiserver", &p.APIServer},
		{"kube-controller-manager", &p.Controllers}, {"kube-scheduler", &p.Scheduler},
	} {
		var err error
		if *program.path, err = find(program.name); err != nil {
			return Programs{}, err
		}
	}
	return p, nil
}

func find(name string) (string, error) {
	if dir := os.Getenv(DirVariable); dir != "" {
		path, err := filepath.Abs(filepath.Join(dir, name))
		if err == nil {
			path, err = exec.LookPath(path)
		}
		if err != nil {
			return "", fmt.Errorf("%s is not in %s, which %s names", name, dir, DirVariable)
		}
		return path, nil
	}
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	for _, candidate := range []string{filepath.Join(cache, "cluster-orch", "control-plane-"+Version, "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; run `make control-plane` in a checkout or tools/install-control-plane in an archive, or set %s to a folder "+
		"that holds conda-forge's kubernetes-server %s and etcd", name, DirVariable, Version)
}
