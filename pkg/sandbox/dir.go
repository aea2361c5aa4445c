package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

// What a sandbox keeps in its folder.
const (
	kubeconfigFile = "kubeconfig"
	endpointFile   = "aws-endpoint"
	billFile       = "bill.json"
	lockFile       = ".sandbox.lock"
	stateDir       = ".control-plane"
	logDir         = "logs"
)

const billRoute = "/sandbox/bill"

// Kubeconfig returns the path of an administrator's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return s.path(kubeconfigFile) }

// LogDir returns the folder that has a log for each program.
func (s *Sandbox) LogDir() string { return s.path(logDir) }

func (s *Sandbox) path(name string) string { return filepath.Join(s.opts.Dir, name) }

// claimDir locks the folder and clears what an earlier sandbox published there.
func (s *Sandbox) claimDir(context.Context) error {
	if err := os.MkdirAll(s.LogDir(), 0o750); err != nil {
		return err
	}
	lock, err := os.Create(s.path(lockFile))
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = lock.Close() })
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return fmt.Errorf("another sandbox is running in %s; stop it or choose another folder", s.opts.Dir)
	}
	s.removeFiles(kubeconfigFile, endpointFile, billFile)
	return nil
}

func (s *Sandbox) removeFiles(names ...string) {
	for _, name := range names {
		_ = os.Remove(s.path(name)) // usually absent
	}
}

// publish tells other programs that the sandbox is ready. The kubeconfig is
// linked into place, so it is never seen half written.
func (s *Sandbox) publish(context.Context) error {
	s.cleanups = append(s.cleanups, func() {
		if bill, err := json.Marshal(s.Bill()); err == nil {
			_ = os.WriteFile(s.path(billFile), bill, 0o600) // ReadBill reports a missing file
		}
		s.removeFiles(kubeconfigFile, endpointFile)
	})
	if err := os.WriteFile(s.path(endpointFile), []byte(s.AWSEndpoint), 0o600); err != nil {
		return err
	}
	return os.Link(s.plane.Kubeconfig, s.Kubeconfig())
}

func (s *Sandbox) serveBill(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.Bill()) // the caller may have gone
}

// ReadBill returns the bill of the sandbox that runs in a folder, or the last
// bill of the one that was stopped there.
func ReadBill(ctx context.Context, dir string) (fakeaws.Bill, error) {
	var bill fakeaws.Bill
	if text, err := os.ReadFile(filepath.Join(dir, billFile)); err == nil {
		err = json.Unmarshal(text, &bill)
		return bill, err
	}
	endpoint, err := readEndpoint(dir)
	if err != nil {
		return bill, err
	}
	body, err := get(ctx, endpoint+billRoute)
	if err != nil {
		return bill, fmt.Errorf("the sandbox in %s does not answer, and left no bill: %w", dir, err)
	}
	err = json.Unmarshal(body, &bill)
	return bill, err
}

func readEndpoint(dir string) (string, error) {
	endpoint, err := os.ReadFile(filepath.Join(dir, endpointFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("no sandbox is ready in %s; start one with `cluster-orch sandbox up --dir %[1]s`", dir)
	}
	return string(endpoint), err
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
