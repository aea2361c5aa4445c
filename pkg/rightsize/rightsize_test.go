package rightsize_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/rightsize"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

var instanceTypes = sync.OnceValue(func() []*cloudprovider.InstanceType {
	return lo.Must(catalog.BuiltIn().InstanceTypes(context.Background(), nil))
})

// newCluster has a Deployment of four replicas with two containers, and nodes of at most 7910m and 29317Mi.
func newCluster(rules ...string) *rightsize.Cluster {
	var d appsv1.Deployment
	Expect(yaml.Unmarshal([]byte(`{metadata: {namespace: shop, name: web}, spec: {replicas: 4, selector: {}, template: {spec: {containers: [
		{name: app, resources: {requests: {cpu: 3, memory: 3Gi}}}, {name: proxy, resources: {limits: {cpu: 1, memory: 1Gi}}}]}}}}`), &d)).To(Succeed())
	return &rightsize.Cluster{
		Workloads: (&workload.Objects{Deployments: []appsv1.Deployment{d}}).Workloads(),
		Market: planner.Input{
			Pools:   []planner.Pool{{NodePool: shape.NodePool("default", shape.In(shape.Type, "m6i.large", "m6i.2xlarge")), InstanceTypes: instanceTypes()}},
			Daemons: []*corev1.Pod{shape.Daemon("agent", "110m/117Mi")},
		},
		Rules: lo.Map(rules, func(text string, i int) *v1alpha1.VPARule {
			rule := &v1alpha1.VPARule{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i))}}
			rule.Spec = v1alpha1.VPARuleSpec{Mode: "Recreate", Resources: []corev1.ResourceName{"cpu", "memory"}}
			Expect(yaml.UnmarshalStrict([]byte("{"+text+"}"), &rule.Spec)).To(Succeed())
			return rule
		}),
	}
}

func decide(c *rightsize.Cluster) rightsize.Decision {
	GinkgoHelper()
	d, err := rightsize.Decide(c)
	Expect(err).NotTo(HaveOccurred())
	return d
}

// ceilings reads "<container> <cpu>/<memory>".
func ceilings(d rightsize.Decision) []string {
	GinkgoHelper()
	Expect(d.Create).To(HaveLen(1))
	return lo.FilterMap(d.Create[0].Spec.ResourcePolicy.ContainerPolicies, func(p vpav1.ContainerResourcePolicy, _ int) (string, bool) {
		return fmt.Sprintf("%s %s/%s", p.ContainerName, p.MaxAllowed.Cpu(), p.MaxAllowed.Memory()), p.Mode == nil
	})
}

var _ = Describe("A VPA rule", func() {
	DescribeTable("SCHED-4 keeps the pod within the largest node, less DaemonSets", func(rule string, want ...string) {
		Expect(ceilings(decide(newCluster(rule)))).To(Equal(want))
	},
		Entry("shared by the containers' requests", "", "app 5850m/21900Mi", "proxy 1950m/7300Mi"),
		Entry("less the containers that it leaves alone", "containers: [app]", "app 6800m/28176Mi"),
		Entry("and within its own bounds", "containers: [app], maxAllowed: {cpu: 2, memory: 40Gi}", "app 2/28176Mi"),
	)

	It("needs no NodePool", func() {
		c := newCluster("containers: [app], maxAllowed: {cpu: 2, memory: 40Gi}")
		c.Market = planner.Input{}
		Expect(ceilings(decide(c))).To(ConsistOf("app 2/40Gi"))
	})

	It("leaves a resource to a ScaledObject that scales on it, and the workload if that is all", func() {
		for rule, made := range map[string]int{"": 1, "resources: [memory]": 0} {
			c := newCluster(rule)
			c.Workloads[0].ScaledObject = &unstructured.Unstructured{}
			Expect(yaml.Unmarshal([]byte("spec: {triggers: [{type: cron}, {type: memory}]}"), &c.Workloads[0].ScaledObject.Object)).To(Succeed())
			d := decide(c)
			Expect(d.Outcomes["0"].Active.Reason).To(Equal("HPAConflict"))
			Expect(d.Create).To(HaveLen(made))
			for _, vpa := range d.Create {
				Expect(*vpa.Spec.ResourcePolicy.ContainerPolicies[0].ControlledResources).To(ConsistOf(corev1.ResourceCPU))
			}
		}
	})

	It("rests, only recommends while paused, and gives way to the user's own or to being switched off", func() {
		c := newCluster("")
		c.VPAs = decide(c).Create
		Expect(decide(c)).To(And(HaveField("Create", BeEmpty()), HaveField("Update", BeEmpty()), HaveField("Delete", BeEmpty())))
		c.Paused.Reason = "Disabled"
		Expect(decide(c).Update).To(ConsistOf(HaveField("Spec.UpdatePolicy.UpdateMode", HaveValue(Equal(vpav1.UpdateModeOff)))))
		theirs := c.VPAs[0].DeepCopy()
		theirs.Name, theirs.OwnerReferences = "mine", nil
		c.VPAs = append(c.VPAs, theirs)
		Expect(decide(c).Delete).To(Equal(c.VPAs[:1]))
		c.Off.Reason = "Off"
		Expect(decide(c).Delete).To(Equal(c.VPAs[:1]))
	})

	DescribeTable("says what keeps it from taking effect", func(rule, complaint string) {
		Expect(decide(newCluster(rule)).Outcomes["0"].Active).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring(complaint))))
	},
		Entry(nil, "workloads: [wbe]", `no Deployment or StatefulSet "wbe"`),
		Entry(nil, "workloads: [web], containers: [db]", "spec.containers"),
		Entry(nil, "selector: {matchLabels: {a: b}}", "selects no workload"),
		Entry(nil, "minAllowed: {cpu: 2}, maxAllowed: {cpu: 1}", "spec.maxAllowed.cpu"),
		Entry(nil, "maxAllowed: {gpu: 1}", `"gpu" cannot be sized`),
		Entry(nil, "minAllowed: {memory: 1Ti}", "no node holds that much"),
	)

	It("leaves a workload to an older rule", func() {
		d := decide(newCluster("", ""))
		Expect(d.Create).To(HaveLen(1))
		Expect(d.Outcomes["1"].Active.Reason).To(Equal("Superseded"))
	})

	It("prices a recommendation as a share of the nodes", func() {
		c := newCluster("containers: [app]")
		sized, prices := decide(c).Outcomes["0"].Sized, &rightsize.Prices{Market: c.Market}
		_, saving := rightsize.Price(sized, prices)
		Expect(saving).To(BeEmpty())
		sized[0].VPA.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
			{ContainerName: "app", Target: corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")}},
		}}
		workloads, saving := rightsize.Price(sized, prices)
		// Four pods go from 4 to 2 CPUs, and an m6i.2xlarge has 7.8 for $0.384.
		Expect(strconv.ParseFloat(workloads[0].HourlyCost, 64)).To(BeNumerically("~", 16/7.8*0.384, 0.001))
		Expect(strconv.ParseFloat(saving, 64)).To(BeNumerically("~", 8/7.8*0.384, 0.001))
	})
})
