package addons_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
	"github.com/cluster-orch/cluster-orch/pkg/sleep"
	"github.com/cluster-orch/cluster-orch/pkg/workload"
)

const nightJobs = `
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: night, name: report}
spec:
  schedule: "0 0 29 2 *"
  jobTemplate: {spec: {template: {spec: {nodeSelector: {team: night}, restartPolicy: Never, containers: [{name: app, image: app}]}}}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {namespace: night, name: queue}
spec: {scaleTargetRef: {name: queue}, minReplicaCount: 2}
`

var nightWeb = app{team: "night", name: "web", replicas: 7}

func scheduleSpecs() {
	queue, scaled := app{team: "night", name: "queue", replicas: 2}, app{team: "night", name: "scaled", replicas: 3}
	schedule, cronJob := named[v1alpha1.ClusterSchedule]("", "nights"), named[batchv1.CronJob]("night", "report")
	hpa, scaledObject := named[autoscalingv2.HorizontalPodAutoscaler]("night", "scaled"), named[unstructured.Unstructured]("night", "queue")
	scaledObject.SetGroupVersionKind(workload.KEDA.WithKind("ScaledObject"))
	annotations := func(m OmegaMatcher) OmegaMatcher {
		return WithTransform((*unstructured.Unstructured).GetAnnotations, m)
	}

	It("SCHED-1, 2 put a NodePool's workloads to sleep, and a restarted operator restores them", func(ctx SpecContext) {
		apply(ctx, sandboxtest.StandIn("keda.sh", "v1alpha1", "ScaledObject", "scaledobjects", "Namespaced"), team{name: "night", instanceTypes: "m6i.large"}.yaml(),
			nightWeb.yaml(), queue.yaml(), scaled.yaml(), scaled.hpa())
		Eventually(box.Apply).WithArguments(ctx, nightJobs).Should(Succeed())
		Eventually(ctx, nightWeb.running).Should(Equal(7))
		awake := lo.Must(read(scaledObject)(ctx))

		Expect(box.Apply(ctx, asleepNow("nights", "exclude: {namespaces: [prod*]}"))).To(MatchError(ContainSubstring("spec.exclude.namespaces[0]")))
		apply(ctx, asleepNow("nights", "nodePools: [night]"))
		for _, a := range []app{nightWeb, queue, scaled} {
			Eventually(ctx, a.pods).Should(BeEmpty())
		}
		Eventually(ctx, read(cronJob)).Should(HaveField("Spec.Suspend", HaveValue(BeTrue())))
		Eventually(ctx, read(scaledObject)).Should(annotations(HaveKeyWithValue("autoscaling.keda.sh/paused-replicas", "0")))
		Eventually(ctx, read(schedule)).Should(HaveField("Status", And(HaveField("State", "Asleep"), HaveField("Workloads", int32(4)), HaveField("Asleep", int32(4)))))

		box.StopAddon(sandbox.Operator)
		patch(ctx, nightWeb.object(), `{"metadata": {"annotations": null}}`) // as a rollback does
		patch(ctx, schedule, `{"spec": {"keepAwakeUntil": "`+time.Now().Add(time.Hour).UTC().Format(time.RFC3339)+`"}}`)
		Expect(box.StartAddon(ctx, sandbox.Operator)).To(Succeed())
		Eventually(ctx, nightWeb.running).Should(Equal(7))
		Eventually(ctx, scaled.running).Should(Equal(3))
		Eventually(ctx, read(cronJob)).Should(And(HaveField("Spec.Suspend", HaveValue(BeFalse())), HaveField("Annotations", BeEmpty())))
		Expect(read(scaledObject)(ctx)).To(And(annotations(BeEmpty()), HaveField("Object", HaveKeyWithValue("spec", awake.Object["spec"]))))
		Eventually(ctx, read(nightWeb.object())).Should(HaveField("ManagedFields", Not(ContainElement(HaveField("Manager", sleep.FieldManager)))))
	})

	It("SCHED-3 lower an HPA's minimum, and restore it before a deleted schedule goes", func(ctx SpecContext) {
		patch(ctx, schedule, `{"spec": {"keepAwakeUntil": null, "replicas": 1}}`)
		Eventually(ctx, read(hpa)).Should(HaveField("Spec.MinReplicas", HaveValue(BeEquivalentTo(1))))
		Eventually(ctx, nightWeb.running).Should(Equal(1))
		Expect(scaled.running(ctx)).To(Equal(3))

		Expect(box.Client.Delete(ctx, schedule)).To(Succeed())
		Eventually(func() error { _, err := read(schedule)(ctx); return err }).Should(Satisfy(apierrors.IsNotFound))
		Expect(read(hpa)(ctx)).To(HaveField("Spec.MinReplicas", HaveValue(BeEquivalentTo(3))))
		Expect(read(nightWeb.object())(ctx)).To(HaveField("Spec.Replicas", HaveValue(BeEquivalentTo(7))))
	})
}
