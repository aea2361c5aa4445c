package listener_test

import (
	"context"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/notice"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

const (
	maintenance  = "Maintenance 2030-01-05T09:00:00Z"
	interruption = "Interruption 2020-01-01T10:02:00Z"
)

var maintenanceStart = time.Date(2030, 1, 5, 9, 0, 0, 0, time.UTC)

func start(args ...string) *gexec.Session {
	GinkgoHelper()
	command := exec.Command(sandboxtest.Program(program), args...)
	command.Env = []string{"AWS_EC2_METADATA_DISABLED=true"}
	session, err := gexec.Start(command, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}

func node(name string) *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }

func patch(ctx context.Context, c client.Client, name, body string) error {
	return c.Patch(ctx, node(name), client.RawPatch(types.MergePatchType, []byte(body)))
}

func annotate(text string) string {
	return `{"metadata":{"annotations":{"` + notice.Annotation + `":` + lo.Ternary(text == "", "null", `"`+text+`"`) + `}}}`
}

var _ = Describe("The installed listener", Ordered, ContinueOnFailure, func() {
	var s *sandbox.Sandbox
	var token string
	tokenFor := func(ctx context.Context, pod *authenticationv1.BoundObjectReference) string {
		GinkgoHelper()
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "ccm-cluster-orchestrator-interruption"}}
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: pod}}
		Expect(s.Client.SubResource("token").Create(ctx, account, request)).To(Succeed())
		return request.Status.Token
	}
	as := func(token string) client.Client {
		config := rest.AnonymousClientConfig(s.Config)
		config.BearerToken = token
		return lo.Must(client.New(config, client.Options{}))
	}
	own := func() *corev1.Node {
		n := node("own")
		Expect(s.Client.Get(context.Background(), client.ObjectKeyFromObject(n), n)).To(Succeed())
		return n
	}
	recorded := func() string { return own().Annotations[notice.Annotation] }

	BeforeAll(func(ctx SpecContext) {
		s = sandboxtest.Start(ctx, sandbox.Options{})
		managed := node("own")
		managed.Labels, managed.Annotations = map[string]string{karpv1.NodePoolLabelKey: "default"}, map[string]string{"kept": "yes"}
		managed.Status.Capacity = corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi"), "pods": resource.MustParse("9")}
		Expect(s.AddNode(managed)).To(Succeed())
		Expect(s.AddNode(node("other"))).To(Succeed())
		Expect(s.ApplyFiles(ctx, filepath.Join(sandboxtest.Root(), "deploy/interrupt-listener.yaml"))).To(Succeed())
		var pods corev1.PodList
		Eventually(func() ([]corev1.Pod, error) {
			err := s.Client.List(ctx, &pods)
			return pods.Items, err
		}).Should(ConsistOf(HaveField("Spec.NodeName", "own")))
		token = tokenFor(ctx, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pods.Items[0].Name})
		Eventually(patch).WithArguments(ctx, as(token), "other", annotate(maintenance)).Should(MatchError(ContainSubstring("ValidatingAdmissionPolicy")))
		Eventually(own).Should(HaveField("Spec.Taints", BeEmpty()))
	})

	Describe("is refused", func() {
		DescribeTable("on its own node", func(ctx SpecContext, body string) {
			Expect(patch(ctx, as(token), "own", body)).To(MatchError(ContainSubstring("only the annotation")))
		},
			Entry("a label", `{"metadata":{"labels":{"a":"b"}}}`),
			Entry("a new annotation", `{"metadata":{"annotations":{"a":"b"}}}`),
			Entry("the removal of an annotation", `{"metadata":{"annotations":null}}`),
			Entry("a finalizer", `{"metadata":{"finalizers":["example.com/a"]}}`),
			Entry("an owner", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"a","uid":"a"}]}}`),
			Entry("a cordon", `{"spec":{"unschedulable":true}}`),
		)

		It("another node, and every node with a token that names none", func(ctx SpecContext) {
			Expect(patch(ctx, as(token), "other", annotate(interruption))).To(MatchError(ContainSubstring("only the node that its pod runs on")))
			Expect(patch(ctx, as(tokenFor(ctx, nil)), "own", annotate(interruption))).To(MatchError(ContainSubstring("only the node that its pod runs on")))
		})
	})

	Describe("as a program", func() {
		var m machine
		BeforeEach(func(ctx SpecContext) {
			Expect(patch(ctx, s.Client, "own", annotate(""))).To(Succeed())
			m = newMachine(ctx, GinkgoT(), fakeaws.Spot)
		})
		listen := func() *gexec.Session {
			return start(m.flags(GinkgoT(), "own", clientcmdapi.Cluster{Server: s.Config.Host, CertificateAuthorityData: s.Config.CAData}, token)...)
		}
		awaitPolls := func() {
			GinkgoHelper()
			Eventually(m.MetadataRequests).WithArguments(m.id).Should(BeNumerically(">", m.MetadataRequests(m.id)+30))
		}

		It("writes and says nothing on an on-demand node, and stops when told", func(ctx SpecContext) {
			m = newMachine(ctx, GinkgoT(), fakeaws.OnDemand)
			before, session := own().ResourceVersion, listen()
			awaitPolls()
			Eventually(session.Terminate()).Should(gexec.Exit(0))
			Expect(session.Err.Contents()).To(BeEmpty())
			Expect(own().ResourceVersion).To(Equal(before))
		})

		It("records the most urgent notice, once for each change, while its tokens expire", func() {
			session := listen()
			Expect(m.Rebalance(m.id)).To(Succeed())
			Eventually(recorded).Should(HavePrefix("Rebalance "))
			Expect(m.ExpireTokens(m.id)).To(Succeed())
			Expect(m.ScheduleMaintenance(m.id, maintenanceStart)).To(Succeed())
			Eventually(recorded).Should(Equal(maintenance))
			Expect(m.EndMaintenance(m.id, fakeaws.MaintenanceCanceled)).To(Succeed())
			Eventually(recorded).Should(HavePrefix("Rebalance "))
			before := time.Now().Truncate(time.Second)
			Expect(m.Interrupt(m.id)).To(Succeed())
			Eventually(recorded).Should(HavePrefix("Interruption "))
			Expect(notice.Parse(recorded())).To(HaveField("Time", BeTemporally(">=", before.Add(fakeaws.DefaultWarning))))
			awaitPolls()
			Expect(strings.Count(string(session.Err.Contents()), "recorded")).To(Equal(4))
		})

		It("clears maintenance that was completed while it was away", func(ctx SpecContext) {
			Expect(patch(ctx, s.Client, "own", annotate(maintenance))).To(Succeed())
			Expect(m.ScheduleMaintenance(m.id, maintenanceStart)).To(Succeed())
			Expect(m.EndMaintenance(m.id, fakeaws.MaintenanceCompleted)).To(Succeed())
			listen()
			Eventually(own).ShouldNot(HaveField("Annotations", HaveKey(notice.Annotation)))
		})

		It("never takes back an interruption", func(ctx SpecContext) {
			Expect(patch(ctx, s.Client, "own", annotate(interruption))).To(Succeed())
			Expect(m.Rebalance(m.id)).To(Succeed())
			listen()
			awaitPolls()
			Expect(recorded()).To(Equal(interruption))
		})

		DescribeTable("changes nothing, and later recovers, after", func(ctx SpecContext, fault fakeaws.MetadataFault) {
			Expect(patch(ctx, s.Client, "own", annotate(maintenance))).To(Succeed())
			Expect(m.SetMetadataFault(m.id, fault)).To(Succeed())
			session := listen()
			Eventually(session.Err).Should(gbytes.Say("failing.*maintenance"))
			Expect(recorded()).To(Equal(maintenance))
			Expect(m.SetMetadataFault(m.id, fakeaws.MetadataFault{})).To(Succeed())
			Eventually(recorded).Should(BeEmpty())
		},
			Entry("time-outs", fakeaws.MetadataFault{Hang: true}),
			Entry("server errors", fakeaws.MetadataFault{Path: "meta-data", Status: http.StatusInternalServerError}),
			Entry("a refused token", fakeaws.MetadataFault{Path: "token", Status: http.StatusForbidden}),
			Entry("a 404 for the token", fakeaws.MetadataFault{Path: "token", Status: http.StatusNotFound}),
			Entry("a junk token", fakeaws.MetadataFault{Path: "token", Body: "junk"}),
			Entry("HTML", fakeaws.MetadataFault{Path: "meta-data", Body: "<html>"}),
			Entry("an empty reply", fakeaws.MetadataFault{Path: "meta-data", Status: http.StatusOK}),
			Entry("an object with no time", fakeaws.MetadataFault{Path: "meta-data", Body: `{"action":"terminate","time":null}`}),
			Entry("an event with no time", fakeaws.MetadataFault{Path: "meta-data", Body: `[{"State":"active","NotBefore":"soon"}]`}),
		)

		It("hears of an interruption while other requests hang", func() {
			Expect(m.SetMetadataFault(m.id, fakeaws.MetadataFault{Path: "events", Hang: true})).To(Succeed())
			listen()
			Expect(m.Interrupt(m.id)).To(Succeed())
			Eventually(recorded).Should(HavePrefix("Interruption "))
		})

		It("tries a refused write until it succeeds", func(ctx SpecContext) {
			allow := func(verbs string) error {
				return s.Apply(ctx, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: `+program+`}
rules: [{apiGroups: [""], resources: [nodes], verbs: [`+verbs+`]}]`)
			}
			Expect(allow("get")).To(Succeed())
			Eventually(patch).WithArguments(ctx, as(token), "own", "{}").ShouldNot(Succeed())
			Expect(m.Interrupt(m.id)).To(Succeed())
			Eventually(listen().Err).Should(gbytes.Say("failing.*recording"))
			Expect(allow("get, patch")).To(Succeed())
			Eventually(recorded).Should(HavePrefix("Interruption "))
		})
	})
})

var _ = DescribeTable("The listener explains", func(args, message string) {
	session := start(strings.Fields(args)...)
	Eventually(session).Should(gexec.Exit(1))
	Expect(session.Err).To(gbytes.Say(message))
},
	Entry("a missing node", "--metadata-endpoint http://127.0.0.1:1", "--node is required"),
	Entry("a bad endpoint", "--node a --metadata-endpoint 127.0.0.1", "http://HOST"),
	Entry("a bad interval", "--node a --metadata-endpoint http://127.0.0.1:1 --interval 0s", "must be positive"),
	Entry("a missing cluster", "--node a --metadata-endpoint http://127.0.0.1:1", "give --kubeconfig"),
)
