package sleep_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/internal/shape"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/sleep"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

// Nights run from 14:30 to 01:30 UTC.
const nights = `downtime: [{days: [MON, TUE, WED, THU, FRI, SAT, SUN], timeZone: Asia/Kolkata, startTime: "20:00", endTime: "07:00"}]`

func at(day int, clock string) time.Time {
	return lo.Must(time.Parse(time.DateTime, fmt.Sprintf("2030-01-%02d %s:00", day, clock)))
}

// The 7th is a Monday.
var noon, night, morning = at(7, "12:00"), at(7, "14:30"), at(8, "01:30")

// cluster keeps its objects by kind and name, in the namespace shop unless they name another.
type cluster struct {
	sleep.Cluster
	objects map[string]*unstructured.Unstructured
	last    sleep.Decision
	writes  int
}

func newCluster(schedules ...string) *cluster {
	c := &cluster{objects: map[string]*unstructured.Unstructured{}}
	c.Home, c.Slept, c.Namespaces = "home", map[types.UID]bool{}, []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}}
	for i, text := range schedules {
		s := &v1alpha1.ClusterSchedule{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
		Expect(yaml.UnmarshalStrict([]byte("{"+text+"}"), &s.Spec)).To(Succeed())
		c.Schedules = append(c.Schedules, s)
	}
	return c
}

func (c *cluster) add(kind, name, metadata, spec string) {
	u := &unstructured.Unstructured{}
	Expect(u.UnmarshalJSON(lo.Must(yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: keda.sh/v1alpha1, kind: %s, metadata: {name: %s, uid: %[1]s%[2]s, %s}, spec: {%s}}", kind, name, metadata, spec))))).To(Succeed())
	u.SetNamespace(lo.CoalesceOrEmpty(u.GetNamespace(), "shop"))
	c.objects[kind+"/"+name] = u
}

func (c *cluster) web(metadata string) {
	c.add("Deployment", "web", metadata, "replicas: 7, selector: {matchLabels: {app: web}}")
}

func typed[T any](c *cluster, kind string) []T {
	return lo.FilterMap(lo.Values(c.objects), func(u *unstructured.Unstructured, _ int) (object T, ok bool) {
		if ok = u.GetKind() == kind; ok {
			Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &object)).To(Succeed())
		}
		return object, ok
	})
}

// pass runs the operator until it has nothing to do.
func (c *cluster) pass(now time.Time) {
	GinkgoHelper()
	for range 3 {
		c.Now, c.Objects = now, &workload.Objects{
			Deployments: typed[appsv1.Deployment](c, "Deployment"), StatefulSets: typed[appsv1.StatefulSet](c, "StatefulSet"), CronJobs: typed[batchv1.CronJob](c, "CronJob"),
			HPAs:          typed[autoscalingv2.HorizontalPodAutoscaler](c, "HorizontalPodAutoscaler"),
			ScaledObjects: typed[unstructured.Unstructured](c, "ScaledObject"), ScaledJobs: typed[unstructured.Unstructured](c, "ScaledJob"),
		}
		c.last = sleep.Decide(&c.Cluster)
		c.Slept = lo.PickByKeys(c.Slept, lo.Keys(c.last.Due))
		for _, s := range c.Schedules {
			s.Status = c.last.Outcomes[s.Name].Status
		}
		for _, e := range c.last.Edits {
			c.objects[e.After.GetKind()+"/"+e.After.GetName()], c.Slept[e.After.GetUID()] = e.After, e.Sleeps
			c.writes++
		}
	}
	Expect(c.last.Edits).To(BeEmpty())
}

// spec reads a field such as Deployment/web.replicas.
func (c *cluster) spec(path string) string {
	name, field, _ := strings.Cut(path, ".")
	value, _, _ := unstructured.NestedFieldNoCopy(c.objects[name].Object, "spec", field)
	return fmt.Sprint(value)
}

func (c *cluster) replicas() string { return c.spec("Deployment/web.replicas") }

func (c *cluster) scale(n int64) {
	Expect(unstructured.SetNestedField(c.objects["Deployment/web"].Object, n, "spec", "replicas")).To(Succeed())
}

var _ = Describe("A schedule", func() {
	It("SCHED-1 sleeps from its start, and restores after a restart that missed its end", func() {
		c := newCluster(nights)
		c.web("")
		c.add("StatefulSet", "db", "", "replicas: 2")
		c.add("CronJob", "report", "", "")
		c.add("CronJob", "retired", "", "suspend: true")
		c.pass(night.Add(-time.Second))
		Expect(c.writes).To(BeZero())
		Expect(c.last.Outcomes["0"].Status.NextChange.Time).To(BeTemporally("==", night))
		c.pass(night)
		Expect([]string{c.replicas(), c.spec("StatefulSet/db.replicas"), c.spec("CronJob/report.suspend")}).To(Equal([]string{"0", "0", "true"}))
		Expect(c.last.Outcomes["0"]).To(And(HaveField("Holds", true), HaveField("Status.Asleep", int32(4)), HaveField("Status.NextChange.Time", BeTemporally("==", morning))))

		c.Slept = map[types.UID]bool{}
		c.pass(at(8, "02:00"))
		Expect([]string{c.replicas(), c.spec("StatefulSet/db.replicas"), c.spec("CronJob/report.suspend"), c.spec("CronJob/retired.suspend")}).To(Equal([]string{"7", "2", "<nil>", "true"}))
		Expect(c.objects).To(HaveEach(WithTransform((*unstructured.Unstructured).GetAnnotations, BeEmpty())))
		Expect(c.last.Outcomes["0"].Holds).To(BeFalse())
	})

	It("keeps the count through a whole day that it missed, and through a change of floor", func() {
		c := newCluster(nights)
		c.web("")
		c.pass(night)
		c.Schedules[0].Spec.Replicas = 2
		c.pass(night.AddDate(0, 0, 1))
		Expect(c.replicas()).To(Equal("2"))
		c.Schedules = nil
		c.pass(night.AddDate(0, 0, 1))
		Expect(c.replicas()).To(Equal("7"))
	})

	It("sleeps outside its uptime, over a whole weekend", func() {
		c := newCluster(`uptime: [{days: [MON, TUE, WED, THU, FRI], timeZone: UTC}]`)
		c.web("")
		c.pass(noon)
		Expect(c.last.Outcomes["0"].Status.NextChange.Time).To(BeTemporally("==", at(12, "00:00")))
		c.pass(at(12, "00:00"))
		Expect(c.replicas()).To(Equal("0"))
		Expect(c.last.Outcomes["0"].Status.NextChange.Time).To(BeTemporally("==", at(14, "00:00")))
	})

	It("SCHED-2 pauses KEDA, and leaves what its owner had paused", func() {
		c := newCluster(nights)
		c.web("")
		c.add("ScaledObject", "web", "", "scaleTargetRef: {name: web}, minReplicaCount: 2")
		c.add("Deployment", "held", "", "replicas: 3")
		c.add("ScaledObject", "held", `annotations: {autoscaling.keda.sh/paused-replicas: "3"}`, "scaleTargetRef: {name: held}")
		c.add("ScaledJob", "jobs", "", "")
		held := c.objects["ScaledObject/held"].DeepCopy()
		c.pass(night)
		Expect(c.objects["ScaledObject/web"].GetAnnotations()).To(HaveKeyWithValue("autoscaling.keda.sh/paused-replicas", "0"))
		Expect(c.objects["ScaledJob/jobs"].GetAnnotations()).To(HaveKeyWithValue("autoscaling.keda.sh/paused", "true"))
		Expect(c.spec("Deployment/held.replicas")).To(Equal("3"))
		c.pass(morning)
		Expect(lo.Assign(c.objects["ScaledObject/web"].GetAnnotations(), c.objects["ScaledJob/jobs"].GetAnnotations())).To(BeEmpty())
		Expect(c.replicas()).To(Equal("7"))
		Expect(c.objects["ScaledObject/held"]).To(Equal(held))
	})

	It("SCHED-3 lowers an HPA's minimum, and lets it scale", func() {
		c := newCluster(nights + ", replicas: 1")
		c.web("")
		c.add("HorizontalPodAutoscaler", "web", "", "scaleTargetRef: {kind: Deployment, name: web}, minReplicas: 3, maxReplicas: 10")
		c.pass(night)
		Expect(c.spec("HorizontalPodAutoscaler/web.minReplicas")).To(Equal("1"))
		c.scale(6)
		c.pass(night.Add(time.Hour))
		c.pass(morning)
		Expect([]string{c.replicas(), c.spec("HorizontalPodAutoscaler/web.minReplicas")}).To(Equal([]string{"6", "3"}))
	})

	DescribeTable("yields for the night to whoever puts a count back", func(revert func(*cluster)) {
		c := newCluster(nights)
		c.web("")
		c.pass(night)
		revert(c)
		c.pass(night.Add(time.Hour))
		Expect(c.writes).To(Equal(1))
		Expect(c.last.Outcomes["0"].Active).To(And(HaveField("Reason", "Overridden"), HaveField("Message", ContainSubstring("Deployment shop/web"))))
		c.pass(morning)
		Expect(c.replicas()).To(Equal("5"))
		c.pass(night.AddDate(0, 0, 1))
		Expect(c.replicas()).To(Equal("0"))
	},
		Entry("by a patch", func(c *cluster) { c.scale(5) }),
		Entry("by replacing the object", func(c *cluster) { c.web(""); c.scale(5) }),
	)

	DescribeTable("stops Flux only if Git has the count", func(field, reconcile string) {
		c := newCluster(nights)
		c.web(`managedFields: [{manager: kustomize-controller, fieldsV1: {"f:spec": {"f:` + field + `": {}}}}]`)
		c.pass(night)
		Expect(c.objects["Deployment/web"].GetAnnotations()["kustomize.toolkit.fluxcd.io/reconcile"]).To(Equal(reconcile))
		c.pass(morning)
		Expect(c.objects["Deployment/web"].GetAnnotations()).To(BeEmpty())
	}, Entry(nil, "replicas", "disabled"), Entry(nil, "template", ""))

	DescribeTable("leaves awake", func(schedule, metadata, reason string) {
		c := newCluster(lo.Ternary(strings.HasPrefix(schedule, "uptime"), schedule, nights+", "+schedule))
		c.Guarded = []string{"kyverno"}
		c.web(metadata)
		c.pass(night)
		Expect(c.writes).To(BeZero())
		Expect(c.last.Outcomes["0"].Active.Reason).To(Equal(reason))
	},
		Entry("a system namespace, even if named", "namespaces: [kube-system]", "namespace: kube-system", "ProtectedNamespace"),
		Entry("our own namespace", "", "namespace: home", "NoWorkloads"),
		Entry("Karpenter, wherever it runs", "", "labels: {app.kubernetes.io/name: karpenter}", "NoWorkloads"),
		Entry("a webhook that fails closed", "", "namespace: kyverno", "NoWorkloads"),
		Entry("another namespace", "namespaces: [shpo]", "", "NotFound"),
		Entry("other labels", "selector: {matchLabels: {env: dev}}", "", "NoWorkloads"),
		Entry("an excluded namespace", "exclude: {namespaces: [shop]}", "", "NoWorkloads"),
		Entry("all if an exclusion is a pattern", "exclude: {namespaces: [sh*]}", "", "Invalid"),
		Entry("an excluded namespace, beside one that is missing", "exclude: {namespaces: [shop, shpo]}", "", "NotFound"),
		Entry("excluded labels", "exclude: {selector: {matchLabels: {tier: db}}}", "labels: {tier: db}", "NoWorkloads"),
		Entry("a workload that opts out", "", `annotations: {cluster-orch.io/always-awake: "true"}`, "NoWorkloads"),
		Entry("one that is kept awake", "", `annotations: {cluster-orch.io/keep-awake-until: "2030-01-07T15:00:00Z"}`, "Active"),
		Entry("one whose time cannot be read", "", `annotations: {cluster-orch.io/keep-awake-until: tonight}`, "InvalidAnnotation"),
		Entry("all while it is off", "enabled: false", "", "Off"),
		Entry("all if its time zone is unknown", "uptime: [{days: [SUN], timeZone: Asia/Kolkota}]", "", "Invalid"),
		Entry("all if its selector is bad", "exclude: {selector: {matchExpressions: [{key: a, operator: Near}]}}", "", "Invalid"),
	)

	It("wakes for keepAwakeUntil although another schedule is down, and then sleeps at the higher floor", func() {
		c := newCluster(nights+", replicas: 2", nights)
		c.web("")
		c.pass(night)
		c.Schedules[1].Spec.KeepAwakeUntil = new(metav1.NewTime(at(7, "18:00")))
		c.pass(night)
		Expect(c.replicas()).To(Equal("7"))
		Expect(c.last.Outcomes["1"].Status.NextChange.Time).To(BeTemporally("==", at(7, "18:00")))
		c.pass(at(7, "18:00"))
		Expect(c.replicas()).To(Equal("2"))
	})

	DescribeTable("spares a StatefulSet that would lose its volumes", func(spec, replicas, reason string) {
		c := newCluster(nights)
		c.add("StatefulSet", "db", "", "replicas: 2, persistentVolumeClaimRetentionPolicy: "+spec)
		c.pass(night)
		Expect([]string{c.spec("StatefulSet/db.replicas"), c.last.Outcomes["0"].Active.Reason}).To(Equal([]string{replicas, reason}))
	},
		Entry(nil, "{whenScaled: Delete}, volumeClaimTemplates: [{}]", "2", "WouldDeleteVolumes"),
		Entry(nil, "{whenDeleted: Delete}, volumeClaimTemplates: [{}]", "0", "Active"),
		Entry(nil, "{whenScaled: Delete}", "0", "Active"),
	)

	DescribeTable("restores a Deployment that was rolled back in its sleep", func(annotations map[string]string, noticed time.Time) {
		c := newCluster(nights)
		c.web("")
		c.pass(night)
		c.objects["Deployment/web"].SetAnnotations(annotations)
		c.Slept = map[types.UID]bool{}
		if c.pass(noticed); noticed.Before(morning) {
			Expect(c.objects["Deployment/web"].GetAnnotations()[v1alpha1.Asleep]).To(ContainSubstring(`"was":7`))
		}
		c.pass(morning)
		Expect(c.replicas()).To(Equal("7"))
		Expect(c.Schedules[0].Status.Records).To(BeEmpty())
	},
		Entry("to no record", nil, night),
		Entry("while the operator was away", nil, morning),
		Entry("to an earlier night's record", map[string]string{v1alpha1.Asleep: `{"field":"replicas","was":3,"set":0,"since":1,"schedules":["0"]}`}, night),
	)

	It("gives up managing a field once it is restored", func() {
		c := newCluster(nights)
		c.web("managedFields: [{manager: kubectl}, {manager: " + sleep.FieldManager + "}]")
		c.pass(night)
		c.pass(morning)
		Expect(c.objects["Deployment/web"].GetManagedFields()).To(HaveExactElements(HaveField("Manager", "kubectl")))
	})

	// A pod's node is named for its NodePool. The node "group" has none, and "" is no node.
	pooled := func(pools []string, pod metav1.ObjectMeta, nodes ...string) *cluster {
		c := newCluster(nights + ", nodePools: [dev]")
		c.NodePools, pod.Namespace = lo.Map(pools, func(name string, _ int) *karpv1.NodePool { return shape.NodePool(name) }), "shop"
		for _, name := range nodes {
			c.Pods = append(c.Pods, corev1.Pod{ObjectMeta: pod, Spec: corev1.PodSpec{NodeName: name}})
		}
		for _, name := range lo.Compact(nodes) {
			c.Nodes = append(c.Nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{karpv1.NodePoolLabelKey: strings.TrimPrefix(name, "group")}}})
		}
		return c
	}

	DescribeTable("for a NodePool covers what runs only there, also once the pods are gone", func(want string, nodes ...string) {
		c := pooled([]string{"dev", "prod"}, metav1.ObjectMeta{Labels: map[string]string{"app": "web"}}, nodes...)
		c.web("")
		c.scale(2)
		c.pass(night)
		c.Pods = nil
		c.pass(night.Add(time.Hour))
		Expect(c.replicas()).To(Equal(want))
	},
		Entry(nil, "0", "dev", "dev"), Entry(nil, "2", "dev", "prod"), Entry(nil, "2", "prod", "prod"),
		Entry("but not with a pod pending", "2", "dev", "dev", ""), Entry("or missing", "2", "dev"),
	)

	DescribeTable("for a NodePool covers a CronJob only if it stays off the node groups", func(want, job string, nodes ...string) {
		c := pooled([]string{"dev"}, metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: job, Controller: new(true)}}}, nodes...)
		c.add("CronJob", "report", "", "")
		c.pass(night)
		Expect(c.spec("CronJob/report.suspend")).To(Equal(want))
	}, Entry(nil, "true", "report-123", "dev"), Entry(nil, "<nil>", "report-123", "dev", "group"), Entry(nil, "<nil>", "other-123", "group"))
})
