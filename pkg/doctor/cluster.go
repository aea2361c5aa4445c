package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/rival"
	"github.com/cluster-orch/cluster-orch/pkg/crd"
)

// listenerMinor is the first Kubernetes that compiles the listener's admission policy.
const listenerMinor = 33

func (d *diagnosis) definitions() {
	unknown := d.StrangeCRDs
	if d.Autoscaler.Enabled {
		unknown = slices.Concat(unknown, lo.FlatMap(d.KarpenterCRDs, func(s crd.State, _ int) []string { return s.Unknown() }))
	}
	if len(unknown) > 0 {
		d.add(true, "UnknownAPI", "bring an old Karpenter up to the v1 API by its upgrade guide; take a newer one's fields out, or stay in coexist mode",
			"The embedded Karpenter does not know %s.", some(unknown))
	}
	old := func(states []crd.State, upgrades bool) {
		for _, s := range states {
			if s.Have != nil && s.Have.Spec.Scope != s.Want.Spec.Scope {
				d.add(true, "CRDScope", "save its objects, delete the CRD, and apply them again after the install", "The CRD %s has the scope %s, which cannot be changed to %s.", s.Want.Name, s.Have.Spec.Scope, s.Want.Spec.Scope)
			}
			if lacks := s.Lacks(); len(lacks) > 0 && (d.Stage == Running || !upgrades) {
				d.add(true, "OldCRD", lo.Ternary(upgrades, "run `cluster-orch enable` again", "apply the output of `cluster-orch crds"+lo.Ternary(d.Autoscaler.Enabled, " --karpenter", "")+"` with `kubectl apply --server-side`"),
					"The CRD %s %s.", s.Want.Name, lo.Ternary(s.Have == nil, "is missing", "lacks "+some(lacks)))
			}
		}
	}
	old(d.OwnCRDs, d.ClusterOrchestrator.InstallCRDs)
	old(lo.Ternary(d.Autoscaler.Enabled, d.KarpenterCRDs, nil), d.ClusterOrchestrator.InstallCRDs && d.ClusterOrchestrator.Karpenter.InstallCRD)
}

func (d *diagnosis) coexist() {
	switch {
	case !d.serves("karpenter.sh"):
		d.add(true, "NoKarpenter", "install Karpenter v1, or use full mode", "Coexist mode needs Karpenter, and the cluster does not serve its API.")
	case d.Stage == Enabling && lo.FromPtr(d.Before).Autoscaler.Enabled:
		d.add(true, "LeavingFullMode", "run `cluster-orch migrate --back --keep-addons`", "Switching the autoscaler off would leave nobody to launch nodes or to finish its moves.")
	case d.Rival().Reason == "" && !lo.SomeBy(d.Karpenters(), Runs):
		d.add(false, "NoKarpenter", "scale Karpenter up, or run `cluster-orch migrate`", "No Karpenter is seen to run, so nothing launches nodes.")
	}
}

func (d *diagnosis) rivals() {
	found, running := d.Rival(), lo.Filter(d.Karpenters(), func(k appsv1.Deployment, _ int) bool { return Runs(k) })
	switch {
	case found.Reason == rival.HostedKarpenter:
		d.add(true, "TwoAutoscalers", "use coexist mode: `cluster-orch enable --autoscaler=false`", "ROSA runs a Karpenter of its own, which cannot be stopped from the cluster.")
	case len(running) > 0 && d.Stage != Migrating:
		d.add(true, "TwoAutoscalers", "run `cluster-orch migrate` to take over from it, or use coexist mode", "Karpenter runs as the Deployment %s.", nameOf(running[0]))
	case len(running) == 0 && found.Reason != "":
		d.add(true, "TwoAutoscalers", "stop it where it runs, and try again", "%s.", found.Message)
	case d.Stage == Running && !d.Leading():
		d.add(true, "NoLeader", fmt.Sprintf("read `kubectl -n %s logs deploy/cluster-orch-autoscaler`", d.Namespace), "No autoscaler holds the lease, so nothing launches nodes.")
	}
	for _, k := range lo.Ternary(d.Stage == Migrating, running, nil) {
		if lo.SomeBy(slices.Concat(lo.Keys(k.Labels), lo.Keys(k.Annotations)), func(key string) bool {
			return strings.HasPrefix(key, "argocd.argoproj.io/") || strings.Contains(key, ".fluxcd.io/")
		}) {
			d.add(false, "GitOps", "set its replicas to 0 in Git as well", "A GitOps tool may scale %s up again, and the autoscaler then gives way to it.", nameOf(k))
		}
	}
	for _, other := range d.named("cluster-autoscaler", clusterAutoscalerImage) {
		if Runs(other) {
			d.add(d.takingOver() && !d.AllowClusterAutoscaler, "ClusterAutoscaler",
				fmt.Sprintf("run `kubectl -n %s scale deploy/%s --replicas=0`; if no pod fits both a node group and a NodePool, pass --allow-cluster-autoscaler", other.Namespace, other.Name),
				"Cluster Autoscaler runs as %s, so a pending pod may get two nodes.", nameOf(other))
		}
	}
}

func (d *diagnosis) identity() {
	cluster := d.EKSCluster
	if cluster.Name == "" || cluster.Region == "" {
		d.add(true, "NoClusterName", "pass --cluster-name and --region, or --autoscaler=false for coexist mode", "Full mode needs the cluster's name and region.")
	}
	names := append(lo.Map(d.Karpenters(), func(k appsv1.Deployment, _ int) string { return Settings(k)["CLUSTER_NAME"] }),
		lo.Ternary(d.takingOver(), "", lo.FromPtr(d.Before).EKSCluster.Name))
	if others := lo.Without(names, "", cluster.Name); len(others) > 0 && len(d.NodeClaims) > 0 && cluster.Name != "" {
		d.add(true, "WrongClusterName", "use that name", "The nodes were launched for the cluster %q. Under the name %q their instances would not be found.", others[0], cluster.Name)
	}
	if cluster.ControllerRoleARN == "" && !lo.SomeBy(d.DaemonSets, func(s appsv1.DaemonSet) bool { return s.Name == "eks-pod-identity-agent" }) {
		d.add(false, "NoControllerRole", "pass --controller-role-arn, or install the add-on eks-pod-identity-agent for Pod Identity", "The autoscaler has no way to get an IAM role of its own.")
	}
	if d.wantsDefaults() && cluster.NodeRole.ARN == "" && cluster.DefaultInstanceProfile.Name == "" {
		d.add(true, "NoNodeRole", "pass --instance-profile or --node-role-arn, or --set defaults.enabled=false", "The cluster has no NodePool, and the default node class needs a role.")
	}
	if d.Stage != Running && !lo.SomeBy(d.Nodes, func(n corev1.Node) bool { return n.Labels[karpv1.NodePoolLabelKey] == "" }) {
		d.add(true, "NoSystemNode", "add a managed node group", "The autoscaler never runs on a node that it manages, and the cluster has no other.")
	}
}

func (d *diagnosis) wantsDefaults() bool {
	return d.Stage != Running && d.Before == nil && d.Defaults.Enabled && len(d.NodePools) == 0
}

func (d *diagnosis) addons() {
	if d.Stage != Running && d.Image.Registry == "" {
		d.add(true, "NoRegistry", "push them with `make images REGISTRY=...`, and pass that as --image-registry", "No registry is named for the images, and none is published.")
	}
	if d.Listener.Enabled && d.Minor < listenerMinor {
		d.add(true, "OldKubernetes", "pass --set listener.enabled=false, and use --interruption-queue", "The listener's admission policy needs Kubernetes 1.%d.", listenerMinor)
	}
	if d.VPA.Enabled && !d.serves("metrics.k8s.io") {
		d.add(false, "NoMetricsServer", "install Metrics Server", "VPA can recommend nothing without the metrics API.")
	}
	for _, config := range d.Configs {
		if paused := config.Spec.Paused(); paused.Reason != "" {
			d.add(false, "Paused", "run `kubectl edit orchconfig default` when it should act", "%s.", paused.Message)
		}
		for _, kind := range lo.Ternary(d.Stage == Running, []string{v1alpha1.ConditionValid, v1alpha1.ConditionNodePoolsValid, v1alpha1.ConditionFallback}, nil) {
			if c := meta.FindStatusCondition(config.Status.Conditions, kind); c != nil && c.Status == "False" && c.Reason != "NeedsAutoscaler" {
				d.add(false, kind, "see `kubectl describe orchconfig default`", "%s", c.Message)
			}
		}
	}
}

func (d *diagnosis) workloads() {
	if d.Stage != Running {
		return
	}
	for _, trouble := range d.Unready() {
		d.add(true, "NotReady", fmt.Sprintf("see `kubectl -n %s describe pods -l app.kubernetes.io/part-of=cluster-orchestrator`", d.Namespace), "%s", trouble)
	}
	for _, w := range d.Deployments {
		if Ours(&w) && lo.SomeBy(w.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "data" && v.EmptyDir != nil }) {
			d.add(false, "NoVolume", "run `cluster-orch enable --set telemetry.persistence.storageClass=NAME`", "Cost history has no volume, and is lost whenever the collector's pod is replaced.")
		}
	}
}

// Unready names the chart's Deployments that have not rolled out, and then says what holds its pods back.
func (f Facts) Unready() []string {
	return lo.FilterMap(f.Deployments, func(w appsv1.Deployment, _ int) (string, bool) {
		return fmt.Sprintf("The Deployment %s has %d of %d pods ready. %s", nameOf(w), min(w.Status.UpdatedReplicas, w.Status.ReadyReplicas),
			lo.FromPtr(w.Spec.Replicas), f.PodTrouble(w.Name)), Ours(&w) && !RolledOut(w)
	})
}

// RolledOut reports whether all of a Deployment's pods are new and ready.
func RolledOut(d appsv1.Deployment) bool {
	want, s := lo.FromPtr(d.Spec.Replicas), d.Status
	return s.ObservedGeneration == d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.ReadyReplicas == want
}

// PodTrouble is the first thing wrong with a pod of one of the chart's workloads, if anything is.
func (f Facts) PodTrouble(workload string) (trouble string) {
	for _, pod := range f.Pods {
		if !Ours(&pod) || !strings.HasPrefix(pod.Name, workload+"-") {
			continue
		}
		for _, c := range pod.Status.ContainerStatuses {
			ended := lo.FromPtr(cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated))
			trouble = cmp.Or(trouble, lo.Ternary(c.Ready || ended.ExitCode == 0, "", cmp.Or(ended.Message, ended.Reason)), lo.FromPtr(c.State.Waiting).Message)
		}
		scheduled, _ := lo.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
		trouble = cmp.Or(trouble, scheduled.Message)
	}
	return trouble
}

func nameOf(d appsv1.Deployment) string { return d.Namespace + "/" + d.Name }
