package telemetry_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
)

// newUser returns a token and a kubeconfig for a new account with some ClusterRoles.
func newUser(ctx context.Context, name string, roles ...string) (token, kubeconfig string) {
	GinkgoHelper()
	account, request := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}, &authenticationv1.TokenRequest{}
	Expect(box.Client.Create(ctx, account)).To(Succeed())
	Expect(box.Client.SubResource("token").Create(ctx, account, request)).To(Succeed())
	for _, role := range roles {
		apply(ctx, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s-%[2]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: default}]`, name, role))
	}
	config := lo.Must(clientcmd.LoadFromFile(box.Kubeconfig()))
	for _, user := range config.AuthInfos {
		user.Token = request.Status.Token
	}
	kubeconfig = filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(clientcmd.WriteToFile(*config, kubeconfig)).To(Succeed())
	return request.Status.Token, kubeconfig
}

func accessSpecs() {
	It("refuses whoever only reaches the port, or has no right", func(ctx SpecContext) {
		token, kubeconfig := newUser(ctx, "stranger")
		for _, path := range append([]string{"", "edit?kind=NodePool", "metrics", "api/v1/cluster", "api/v1/costs", "api/v1/decisions", "api/v1/backup"}, pages...) {
			for sent, want := range map[string]int{"": http.StatusUnauthorized, "guess": http.StatusUnauthorized, token: http.StatusForbidden} {
				status, _ := get(ctx, path, sent)
				Expect(status).To(Equal(want), path)
			}
		}
		lasting := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(3600))}}
		Expect(box.Client.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: dashboard.ViewerName}}, lasting)).To(Succeed())
		status, _ := get(ctx, "nodes", lasting.Status.Token)
		Expect(status).To(Equal(http.StatusUnauthorized))

		b := startBrowser()
		Expect(b.open(collectorURL(ctx, "nodes"))).To(Equal(http.StatusUnauthorized))
		Expect(b.text()).To(ContainSubstring("cluster-orch dashboard"))

		session := run("dashboard", "--no-browser", "--kubeconfig", kubeconfig)
		Eventually(session).Should(gexec.Exit(1))
		Expect(session.Err).To(gbytes.Say("ClusterRole " + dashboard.ViewerName))
	})

	It("lets a viewer look, and save nothing", func(ctx SpecContext) {
		apply(ctx, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: read-pools}
rules: [{apiGroups: [karpenter.sh], resources: [nodepools], verbs: [get]}]`)
		_, kubeconfig := newUser(ctx, "viewer", dashboard.ViewerName, "read-pools")
		b := openDashboard("--kubeconfig", kubeconfig)
		Expect(b.open("edit?kind=NodePool&name=default")).To(Equal(http.StatusOK))
		Expect(b.do(chromedp.SetValue(chromedp.CSS(`[name="spec.limits"]`), "cpu: 1"), chromedp.Click(chromedp.CSS(`button[value=review]`)))).To(Equal(http.StatusForbidden))
		Expect(b.text()).To(ContainSubstring(`cannot update resource "nodepools"`))
	})
}
