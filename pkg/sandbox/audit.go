package sandbox

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/controlplane"
)

// Audit returns the API server's record of every request that Cluster Orchestrator's accounts have made.
func (s *Sandbox) Audit() ([]auditv1.Event, error) {
	file, err := os.Open(filepath.Join(s.LogDir(), controlplane.AuditLog))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var all []auditv1.Event
	for decoder := json.NewDecoder(file); ; {
		var event auditv1.Event
		// The last line may be half written.
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all = append(all, event)
	}
}
