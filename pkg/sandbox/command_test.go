package sandbox_test

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"github.com/prometheus/procfs"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

var _ = Describe("cluster-orch sandbox", func() {
	var dir string
	BeforeEach(func() { dir = GinkgoT().TempDir() })

	run := func(args ...string) *gexec.Session {
		GinkgoHelper()
		command := exec.Command(sandboxtest.Program("cluster-orch"), append([]string{"sandbox", "--dir", dir}, args...)...)
		session, err := gexec.Start(command, GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { session.Kill().Wait(patience) })
		return session
	}
	// children finds the programs whose arguments name a file of this sandbox.
	children := func() []procfs.Proc {
		return lo.Filter(lo.Must(procfs.AllProcs()), func(p procfs.Proc, _ int) bool {
			args, _ := p.CmdLine()
			return strings.Contains(strings.Join(args, " "), dir+"/")
		})
	}
	up := func() *gexec.Session {
		GinkgoHelper()
		if runtime.GOOS != "linux" {
			Skip("processes are found through /proc")
		}
		sandboxtest.NeedControlPlane()
		session := run("up", "--autoscaler", "none")
		Eventually(session).Should(gbytes.Say("export KUBECONFIG=" + filepath.Join(dir, "kubeconfig")))
		Expect(children()).To(HaveLen(4))
		return session
	}

	It("prints its bill, and leaves no process after Ctrl-C", func() {
		session := up()
		bill := run("bill", "-o", "json")
		Eventually(bill).Should(gexec.Exit(0))
		Expect(bill.Out.Contents()).To(MatchJSON(`{"hourlyCost": 0, "totalCost": 0, "instances": []}`))
		Eventually(session.Interrupt()).Should(gexec.Exit(0))
		Expect(children()).To(BeEmpty())
	})

	It("leaves no process after a crash, and can start again in the same folder", func() {
		up().Kill().Wait(patience)
		Eventually(children).Should(BeEmpty())
		up()
	})

	It("stops with the log of a program that dies", func() {
		session := up()
		Expect(syscall.Kill(children()[0].PID, syscall.SIGKILL)).To(Succeed())
		Eventually(session).Should(gexec.Exit(1))
		Expect(session.Err).To(gbytes.Say(`ended \(signal: killed\)`))
		Expect(children()).To(BeEmpty())
	})

	It("says how to start one when asked for the bill of none", func() {
		bill := run("bill")
		Eventually(bill).Should(gexec.Exit(1))
		Expect(bill.Err).To(gbytes.Say("sandbox up"))
	})
})

var _ = It("cluster-orch demo runs every pod, compares the cost and rides out spot faults", func() {
	sandboxtest.NeedControlPlane()
	sandboxtest.Program("cluster-orch-autoscaler")
	session, err := gexec.Start(exec.Command(sandboxtest.Program("cluster-orch"), "demo"), GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill().Wait(patience) })
	Eventually(session, 9*time.Minute).Should(gexec.Exit(0))
	Expect(session.Out).To(gbytes.Say(`(?s)300 running.*Cluster Orchestrator bought +\$\d.*Karpenter's scheduler would buy +\$\d.*The floor +\$\d`))
	Expect(session.Out).To(gbytes.Say(`(?s)Interruption.*\(spot, .*Fallback.*\(on-demand, .*Reverse fallback.*\(spot, .*At least [456] of`))
	Expect(session.Out).To(gbytes.Say(`The collector has recorded \$0\.\d*[1-9]`))
})
