package snapshot_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

func hpa(spec string) string {
	return object("autoscaling/v2", "HorizontalPodAutoscaler", "web", "spec: {scaleTargetRef: {kind: Deployment, name: web}, "+spec+"}")
}

func job(spec string) string { return workload("batch/v1", "Job", "once", spec, container) }

var (
	replicaSet    = workload("apps/v1", "ReplicaSet", "web-5d"+ownedBy("Deployment", "web"), "replicas: 2", container)
	replicaSetPod = pod("web-5d-x, labels: {pod-template-hash: 5d}"+ownedBy("ReplicaSet", "web-5d"), "")
)

type tally = map[string]int

var _ = DescribeTable("Counting pods",
	func(want tally, documents ...string) { Expect(counts(scenario(documents...))).To(Equal(want)) },
	Entry("one by default", tally{"Deployment/web": 1}, deployment("", container)),
	Entry("once through a whole chain of owners", tally{"Deployment/web": 3}, replicaSetPod, replicaSet, deployment("replicas: 3", container)),
	Entry("once without the ReplicaSet", tally{"Deployment/web": 3}, replicaSetPod, deployment("replicas: 3", container)),
	Entry("through a ReplicaSet without its Deployment", tally{"ReplicaSet/web-5d": 2}, replicaSetPod, replicaSet),
	Entry("by themselves without any owner", tally{"Deployment/web": 1, "Pod/solo": 1}, replicaSetPod, pod("solo", "")),
	Entry("not finished, static or hook pods", tally{}, pod("a", "status: {phase: Succeeded}"), pod("b"+ownedBy("Node", "ip-1"), ""), pod("c, annotations: {helm.sh/hook: test}", "")),
	Entry("up to an autoscaler's minimum", tally{"Deployment/web": 4}, deployment("", container), hpa("minReplicas: 4, maxReplicas: 9")),
	Entry("as they are within its range", tally{"Deployment/web": 6}, deployment("replicas: 6", container), hpa("minReplicas: 4, maxReplicas: 9")),
	Entry("none at zero, which it does not wake", tally{}, deployment("replicas: 0", container), hpa("minReplicas: 4, maxReplicas: 9")),
	Entry("no more of a Job than it needs", tally{"Job/once": 2}, job("parallelism: 5, completions: 2")),
	Entry("none of a suspended Job", tally{}, job("suspend: true")),
	Entry("each Job with a generated name", tally{"Job/once": 1, "Job/once1": 1},
		strings.Replace(job(""), "{name: once", "{generateName: once", 1), strings.Replace(job(""), "{name: once", "{generateName: once", 1)),
	Entry("a Rollout", tally{"Rollout/web": 5}, workload("argoproj.io/v1alpha1", "Rollout", "web", "replicas: 5, strategy: {canary: {}}, revisionHistoryLimit: 1", container)),
	Entry("a Rollout in place of the Deployment that it refers to", tally{"Rollout/next": 5}, deployment("replicas: 2", container),
		object("argoproj.io/v1alpha1", "Rollout", "next", "spec: {replicas: 5, workloadRef: {kind: Deployment, name: web, scaleDown: onsuccess}}")),
)

var limitRange = object("v1", "LimitRange", "defaults", "spec: {limits: [{type: Container, default: {cpu: 2}, defaultRequest: {cpu: 300m}}]}")

var _ = DescribeTable("A pod's CPU",
	func(want string, documents ...string) {
		Expect(new(resources.RequestsForPods(podOf(documents...))).Cpu().String()).To(Equal(want))
	},
	Entry("is its limit when it has no request", "1", requesting("limits: {cpu: 1}")),
	Entry("comes from a LimitRange", "300m", requesting(""), limitRange),
	Entry("is its own limit before a LimitRange", "1", requesting("limits: {cpu: 1}"), limitRange),
	Entry("is the pod's limit when no container asks", "4", deployment("", container+", resources: {limits: {cpu: 4}}")),
	Entry("is the containers' sum under a pod's limit", "1", deployment("", "containers: [{resources: {requests: {cpu: 1}}}], resources: {limits: {cpu: 4}}")),
	Entry("adds sidecars and a RuntimeClass's overhead", "2100m",
		deployment("", `runtimeClassName: vm, containers: [{resources: {requests: {cpu: 500m}}}], initContainers: [{resources: {limits: {cpu: 2}}},
			{restartPolicy: Always, resources: {limits: {cpu: 100m}}}, {resources: {limits: {cpu: 1950m}}}]`),
		object("node.k8s.io/v1", "RuntimeClass", "vm", "overhead: {podFixed: {cpu: 50m}}")),
	Entry("is that of a running pod, which shows injected containers", "3",
		workload("apps/v1", "StatefulSet", "db, uid: a1", "", container),
		object("v1", "Pod", "db-0"+ownedBy("StatefulSet", "db"), "spec: {nodeName: a, containers: [{name: app}, {resources: {requests: {cpu: 3}}}]}")),
)

var _ = Describe("Admission", func() {
	It("opens host ports on the host's network", func() {
		Expect(podOf(deployment("", "hostNetwork: true, containers: [{ports: [{containerPort: 53}]}]")).Spec.Containers[0].Ports).
			To(ConsistOf(corev1.ContainerPort{ContainerPort: 53, HostPort: 53, Protocol: "TCP"}))
	})

	It("sets priorities", func() {
		class := object("scheduling.k8s.io/v1", "PriorityClass", "usual", "value: 7, globalDefault: true")
		Expect(podOf(deployment("", container), class).Spec.Priority).To(HaveValue(BeEquivalentTo(7)))
		Expect(scenario(deployment("", container+", priorityClassName: absent")).Notes).To(ContainElement(ContainSubstring(`"absent"`)))
	})

	It("lets a pod tolerate the taint of a resource that it asks for", func() {
		Expect(podOf(requesting("limits: {nvidia.com/gpu: 1}")).Spec.Tolerations).To(ConsistOf(HaveField("Key", "nvidia.com/gpu")))
	})

	It("narrows affinity to the pod's own revision", func() {
		p := podOf(deployment("", container+`, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
			[{topologyKey: a, labelSelector: {}, matchLabelKeys: [pod-template-hash]}]}}`))
		Expect(p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchExpressions).
			To(ConsistOf(HaveField("Values", ConsistOf(p.Labels["pod-template-hash"]))))
	})

	It("recovers a DaemonSet from its pods", func() {
		agent := func(name string) string {
			return object("v1", "Pod", name+", uid: "+name+ownedBy("DaemonSet", "agent"), "spec: {"+container+`, affinity: {nodeAffinity:
				{requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}}}`)
		}
		s := scenario(agent("a"), agent("b"))
		Expect(s.Input.Groups).To(BeEmpty())
		Expect(s.Input.Daemons).To(ConsistOf(And(
			HaveField("Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution", BeNil()),
			HaveField("Spec.Tolerations", ContainElement(HaveField("Key", corev1.TaintNodeUnschedulable))))))
	})

	It("says what it skipped", func() {
		Expect(scenario(job("suspend: true"), object("batch/v1", "CronJob", "nightly", ""), object("example.com/v1", "Database", "db", "")).Skipped).
			To(ConsistOf(HaveField("Kind", "Job"), HaveField("Kind", "CronJob"), HaveField("Reason", ContainSubstring("operator"))))
	})
})

var _ = Describe("Volumes", func() {
	database := workload("apps/v1", "StatefulSet", "db", "replicas: 3, volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: $SIZE}}}}]", container)
	zones := func(g planner.Group) []string { return g.VolumeTopology[0].Get(corev1.LabelTopologyZone).Values() }

	It("count as EBS when nothing more is known", func() {
		Expect(scenario(database).Input.Groups).To(ConsistOf(And(HaveField("Volumes", tally{planner.EBSDriver: 1}), HaveField("VolumeTopology", BeEmpty()))))
	})

	It("keep a replica in its volume's zone, and the others in those of the default class", func() {
		groups := scenario(database,
			object("storage.k8s.io/v1", "StorageClass", "gp3, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}",
				"provisioner: kubernetes.io/aws-ebs, allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-1a, us-east-1b]}]}]"),
			object("v1", "PersistentVolumeClaim", "data-db-1", "spec: {volumeName: pv}"),
			object("v1", "PersistentVolume", "pv", `spec: {csi: {driver: ebs.csi.aws.com}, nodeAffinity: {required: {nodeSelectorTerms:
				[{matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [us-east-1c]}]}]}}}`),
		).Input.Groups
		Expect(groups).To(HaveExactElements(
			And(HaveField("Count", 2), WithTransform(zones, ConsistOf("us-east-1a", "us-east-1b"))),
			And(HaveField("Count", 1), WithTransform(zones, ConsistOf("us-east-1c")))))
		Expect(groups).To(HaveEach(HaveField("Volumes", tally{planner.EBSDriver: 1})))
	})
})
