package listener_test

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/notice"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/controlplane"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
)

// BenchmarkMemory reports the program's peak resident set over an hour's worth of polls and a write.
func BenchmarkMemory(b *testing.B) {
	if _, err := controlplane.Find(); err != nil {
		b.Skip(err)
	}
	g, ctx := NewWithT(b), b.Context()
	g.Expect(exec.Command("make", "-C", "../..", "bin/"+program).Run()).To(Succeed())
	s := lo.Must(sandbox.Start(ctx, sandbox.Options{Dir: b.TempDir()}))
	defer s.Stop()
	var peak int64
	for b.Loop() {
		m := newMachine(ctx, b, fakeaws.Spot)
		name := "node-" + rand.String(5)
		g.Expect(s.AddNode(node(name))).To(Succeed())
		flags := m.flags(b, name, clientcmdapi.Cluster{Server: s.Config.Host, CertificateAuthorityData: s.Config.CAData}, s.Config.BearerToken)
		p := lo.Must(process.Start(process.Command{
			Path: lo.Must(filepath.Abs("../../bin/" + program)), Args: append(flags, "--interval", "2ms"),
			Env: []string{"AWS_EC2_METADATA_DISABLED=true", "GOMAXPROCS=1"}, Log: filepath.Join(s.LogDir(), "listener.log"),
			OnCrash: func(err error) { b.Error(err) },
		}))
		g.Eventually(m.MetadataRequests, 5*time.Minute).WithArguments(m.id).Should(BeNumerically(">", 3*3600))
		g.Expect(m.Interrupt(m.id)).To(Succeed())
		g.Eventually(func() (map[string]string, error) {
			n := &corev1.Node{}
			err := s.Client.Get(ctx, client.ObjectKey{Name: name}, n)
			return n.Annotations, err
		}, time.Minute).Should(HaveKey(notice.Annotation))
		peak = max(peak, p.PeakMemory())
		p.Kill()
	}
	b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
}
