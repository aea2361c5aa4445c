package telemetry_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

func faultSpecs() {
	It("keeps answering on a full disk, says so, and loses nothing", func(ctx SpecContext) {
		if runtime.GOOS != "linux" {
			Skip("it needs prlimit")
		}
		// A limit on the size of files makes every write to the history fail. The log has room below it.
		limit := func(bytes string) {
			Expect(exec.CommandContext(ctx, "prlimit", "--pid", fmt.Sprint(box.AddonPIDs(sandbox.Telemetry)[0]), "--fsize="+bytes+":").CombinedOutput()).To(BeEmpty())
		}
		limit(fmt.Sprint(2 * os.Getpagesize()))
		Eventually(ctx, cluster).Should(HaveField("Problems", ContainElement(HavePrefix("The history cannot be written"))))
		full := lo.Must(report(ctx))
		limit("unlimited")
		Eventually(ctx, cluster).Should(HaveField("Problems", BeEmpty()))
		Expect(report(ctx)).To(And(HaveField("Gaps", BeEmpty()), HaveField("Spend", BeNumerically(">", full.Spend))))
	})

	It("loses at most a sample when it is killed, and shows the gap", func(ctx SpecContext) {
		const sample = 5 * time.Second
		before := lo.Must(report(ctx))
		box.KillAddon(sandbox.Telemetry)
		time.Sleep(2 * time.Second)
		Expect(box.StartAddon(ctx, sandbox.Telemetry)).To(Succeed())
		after := lo.Must(report(ctx))
		Expect(after.Gaps).To(ConsistOf(HaveField("From", BeTemporally(">=", before.To.Add(-2*sample)))))
		Expect(after.Recorded).To(BeNumerically(">=", before.Recorded-(2*sample).Hours()))
		Expect(decisionTypes(ctx)).NotTo(BeEmpty())
		_, page := get(ctx, "overview", box.Config.BearerToken)
		Expect(page).To(ContainSubstring("Not recorded from"))
	})
}
