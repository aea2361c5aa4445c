package telemetry_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
)

var pages = []string{"overview", "nodes", "workloads", "nodepools", "commitments", "schedules", "decisions", "settings"}

// browser is a headless Chromium that resolves no name.
type browser struct {
	ctx  context.Context
	base string
}

func startBrowser() *browser {
	GinkgoHelper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		Skip("chromium is not on PATH")
	}
	Expect(err).NotTo(HaveOccurred())
	ctx, stop := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, stopProgram := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, stopTab := chromedp.NewContext(ctx)
	DeferCleanup(func() { stopTab(); stopProgram(); stop() })
	return &browser{ctx: ctx}
}

// openDashboard goes to the address that the command line prints.
func openDashboard(args ...string) *browser {
	GinkgoHelper()
	b, session := startBrowser(), run(append([]string{"dashboard", "--no-browser"}, args...)...)
	Eventually(session.Out).Should(gbytes.Say(`key=\w+\n`))
	address := regexp.MustCompile(`(http://\S+/)(\?key=\w+)`).FindStringSubmatch(string(session.Out.Contents()))
	b.base = address[1]
	Expect(b.open(address[2])).To(Equal(200))
	return b
}

// do returns the status of the page that the actions lead to.
func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) int {
	GinkgoHelper()
	reply, err := chromedp.RunResponse(b.ctx, actions...)
	Expect(err).NotTo(HaveOccurred())
	return int(reply.Status)
}

func (b *browser) open(path string) int {
	GinkgoHelper()
	return b.do(chromedp.Navigate(b.base + path))
}

func (b *browser) text() string {
	return lo.Must(chromedp.Run(b.ctx, chromedp.Text(chromedp.CSS("body"))))
}

// look checks that the page fits a laptop and a phone without scrolling sideways.
func (b *browser) look(name string) {
	GinkgoHelper()
	for _, width := range []int64{390, 1366} {
		Expect(chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 800))).To(Succeed())
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			picture := lo.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))
			Expect(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600)).To(Succeed())
		}
		Expect(chromedp.Run(b.ctx, chromedp.Evaluate[int64]("document.documentElement.scrollWidth"))).To(BeNumerically("<=", width), name)
	}
}

// tour opens every page, and returns the text of each.
func (b *browser) tour(mode string) map[string]string {
	GinkgoHelper()
	texts := map[string]string{}
	for _, page := range pages {
		Expect(b.do(chromedp.Click(chromedp.CSS(fmt.Sprintf(`nav.menu a[href^=%q]`, page))))).To(Equal(200), page)
		texts[page] = b.text()
		Expect(strings.ToLower(texts[page])).NotTo(MatchRegexp(`\bnan\b|[+-]inf\b|%!|<nil>`), page)
		b.look(mode + "-" + page)
	}
	return texts
}
