package snapshot_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

// pager fails the spec on any write, and asks for pages of two objects.
type pager struct{ http.RoundTripper }

func (p pager) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		return nil, fmt.Errorf("%s is not a read", request.Method)
	}
	request = request.Clone(request.Context())
	query := request.URL.Query()
	query.Set("limit", "2")
	request.URL.RawQuery = query.Encode()
	return p.RoundTripper.RoundTrip(request)
}

var _ = Describe("A live cluster", Ordered, Label("sandbox"), func() {
	const selector = "selector: {matchLabels: {app: web}}, "
	var config *rest.Config
	BeforeAll(func(ctx context.Context) {
		s := sandboxtest.Start(ctx, sandbox.Options{Dir: GinkgoT().TempDir()})
		Expect(s.Apply(ctx, "# web\n"+deployment(selector+"replicas: 5", container), "# pool\n"+nodePool("", onDemandM6i))).To(Succeed())
		Expect(s.AddNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "old"}})).To(Succeed())
		Eventually(func() ([]corev1.Pod, error) {
			var pods corev1.PodList
			err := s.Client.List(ctx, &pods)
			return pods.Items, err
		}, "1m", "200ms").Should(HaveLen(5))
		config = rest.CopyConfig(s.Config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return pager{next} })
	})

	It("is read page by page, with each pod counted once", func(ctx context.Context) {
		s, err := snapshot.Read(ctx, snapshot.Sources{Cluster: config})
		Expect(err).NotTo(HaveOccurred())
		Expect(s).To(And(HaveField("Pods", HaveLen(5)), HaveField("Nodes", HaveLen(1)), HaveField("NodePools", HaveLen(1)), HaveField("NodeClasses", HaveLen(1))))
		Expect(s.Scenario(ctx, builtIn())).To(WithTransform(counts, Equal(tally{"Deployment/web": 5})))
	})

	It("gives way to a manifest of the same name", func(ctx context.Context) {
		s, err := snapshot.Read(ctx, snapshot.Sources{Cluster: config, Paths: []string{"-"}, Stdin: strings.NewReader(deployment("replicas: 8", container))})
		Expect(err).NotTo(HaveOccurred())
		Expect(s.Scenario(ctx, builtIn())).To(WithTransform(counts, Equal(tally{"Deployment/web": 8})))
	})

	It("says which permission is missing", func(ctx context.Context) {
		nobody := rest.CopyConfig(config)
		nobody.Impersonate.UserName = "nobody"
		Expect(snapshot.Read(ctx, snapshot.Sources{Cluster: nobody})).Error().To(MatchError(ContainSubstring("ask for the list verb")))
	})
})
