// Package corpus finds the third-party data that tests and benchmarks read in place.
//
// The data may not be redistributed, so it lives beside the repository, in
// ../shared/data or where CLUSTER_ORCH_TEST_DATA says. Without it a test is skipped.
package corpus

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
)

// T is the part of testing.TB that GinkgoT() has too.
type T interface {
	Helper()
	Skipf(format string, args ...any)
	Fatalf(format string, args ...any)
}

var root = sync.OnceValue(func() string {
	_, file, _, _ := runtime.Caller(0)
	return cmp.Or(os.Getenv("CLUSTER_ORCH_TEST_DATA"), filepath.Join(filepath.Dir(file), "..", "..", "..", "shared", "data"))
})

var saved = sync.OnceValues(func() (*catalog.Catalog, error) { return catalog.Load(filepath.Join(root(), "aws")) })

// Path locates a file or folder of the data, such as "workloads/services-100.yaml".
func Path(t T, name string) string {
	t.Helper()
	if _, err := os.Stat(root()); err != nil {
		t.Skipf("the third-party test data is absent (%v); set CLUSTER_ORCH_TEST_DATA to its folder", err)
	}
	return filepath.Join(root(), name)
}

// Catalog returns the saved us-east-1 catalogue. It is loaded once and shared, so do not change it.
func Catalog(t T) *catalog.Catalog {
	t.Helper()
	Path(t, "aws")
	c, err := saved()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return c
}
