package addons_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

func init() { lo.Must0(vpav1.AddToScheme(scheme.Scheme)) }

const vpaModule = "k8s.io/autoscaler/vertical-pod-autoscaler"

const sizing = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: sized, name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {nodeSelector: {team: sized}, containers: [{name: agent, image: agent, resources: {requests: {memory: 317Mi}}}]}
---
apiVersion: cluster-orch.io/v1alpha1
kind: VPARule
metadata: {namespace: sized, name: all}
spec: {mode: InPlaceOrRecreate}
`

const usersVPA = `
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {namespace: sized, name: mine}
spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: mine}, updatePolicy: {updateMode: "Off"}}
`

// goOutput runs the go command and returns what it prints.
func goOutput(args ...string) (string, error) {
	text, err := exec.Command("go", args...).Output()
	return strings.TrimSpace(string(text)), err
}

func vpaDefinitions() (string, error) {
	dir, err := goOutput("list", "-m", "-f", "{{.Dir}}", vpaModule)
	return filepath.Join(dir, "deploy", "vpa-v1-crd-gen.yaml"), err
}

// usage is what metrics-server would say of a pod.
func usage(pod corev1.Pod, cpu, memory string) string {
	return fmt.Sprintf(`
apiVersion: metrics.k8s.io/v1beta1
kind: PodMetrics
metadata: {namespace: %s, name: %s}
timestamp: %q
window: 30s
containers: [{name: app, usage: {cpu: %s, memory: %s}}]
`, pod.Namespace, pod.Name, time.Now().UTC().Format(time.RFC3339), cpu, memory)
}

func vpaSpecs() {
	hungry, scaled := app{team: "sized", name: "hungry", replicas: 1, requests: "cpu: 1, memory: 2Gi"}, app{team: "sized", name: "scaled", replicas: 2, requests: "cpu: 1, memory: 8Gi"}
	rule := named[v1alpha1.VPARule]("sized", "all")
	says := func(reason string) OmegaMatcher {
		return HaveField("Status.Conditions", ConsistOf(HaveField("Reason", reason)))
	}

	It("SCHED-4 respect HPAs, node sizes and the user's own, under upstream's CRD and recommender", func(ctx SpecContext) {
		apply(ctx, team{name: "sized", instanceTypes: "m6i.large, m6i.2xlarge", capacityTypes: "on-demand"}.yaml(), sizing,
			hungry.yaml(), scaled.yaml(), scaled.hpa(), app{team: "sized", name: "mine", replicas: 1}.yaml())
		Eventually(ctx, read(rule)).Should(says("Off"))
		configure(ctx, `{"vpa": {"enabled": true}}`)
		Eventually(ctx, read(rule)).Should(says("NotInstalled"))

		Expect(box.ApplyFiles(ctx, lo.Must(vpaDefinitions()))).To(Succeed())
		apply(ctx, sandboxtest.StandIn("metrics.k8s.io", "v1beta1", "PodMetrics", "pods", "Namespaced"))
		Eventually(box.Apply).WithArguments(ctx, usersVPA).Should(Succeed())
		theirs := lo.Must(read(named[vpav1.VerticalPodAutoscaler]("sized", "mine"))(ctx))
		Eventually(ctx, hungry.running).Should(Equal(1))
		Eventually(ctx, scaled.running).Should(Equal(2))
		Eventually(box.Apply).WithArguments(ctx, usage(lo.Must(hungry.pods(ctx))[0], "500m", "40Gi")).Should(Succeed())
		apply(ctx, usage(lo.Must(scaled.pods(ctx))[0], "100m", "1Gi"))
		program, err := goOutput("tool", "-n", "recommender")
		Expect(err).NotTo(HaveOccurred())
		recommender, err := process.Start(process.Command{Path: program, Log: filepath.Join(box.LogDir(), "recommender.log"), Args: []string{
			"--kubeconfig=" + box.Kubeconfig(), "--address=127.0.0.1:0", "--recommender-interval=1s", "--vpa-object-namespace=sized",
		}})
		Expect(err).NotTo(HaveOccurred())
		defer recommender.Kill()

		amount := func(name corev1.ResourceName, text string) OmegaMatcher {
			return HaveField("Recommended", HaveKeyWithValue(name, Satisfy(resource.MustParse(text).Equal)))
		}
		Eventually(ctx, read(rule)).Should(HaveField("Status.Workloads", HaveExactElements(
			And(HaveField("Name", "hungry"), amount(corev1.ResourceMemory, "29000Mi")),
			And(HaveField("Name", "scaled"), amount(corev1.ResourceCPU, "1"), Satisfy(func(w v1alpha1.SizedWorkload) bool { return w.RecommendedHourlyCost < w.HourlyCost })),
		)))
		Expect(read(rule)(ctx)).To(HaveField("Status.Conditions", ConsistOf(HaveField("Message", And(
			ContainSubstring("Deployment sized/scaled is scaled horizontally on cpu"), ContainSubstring(`is left to VerticalPodAutoscaler "mine"`))))))
		var all vpav1.VerticalPodAutoscalerList
		Expect(box.Client.List(ctx, &all, client.InNamespace("sized"))).To(Succeed())
		Expect(all.Items).To(And(HaveLen(3), ContainElement(And(HaveField("UID", theirs.UID), HaveField("Generation", theirs.Generation)))))

		By("running a pod of the largest size that it allows")
		hungry.requests = "cpu: 1, memory: 29000Mi"
		hungry.name = "largest"
		apply(ctx, hungry.yaml())
		Eventually(ctx, hungry.running).Should(Equal(1))
	})
}
