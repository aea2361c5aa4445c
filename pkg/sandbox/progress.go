package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutil "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// Progress is how far the cluster's pods have come at one moment.
type Progress struct {
	At    time.Time
	Nodes int
	// Workloads counts all pods but those of DaemonSets, and Daemons the rest.
	Workloads, Daemons Count
	// HourlyCost is the rate of the bill.
	HourlyCost float64
}

// Count leaves out pods that are finished or terminating. Wanted includes those
// that a Deployment, StatefulSet or DaemonSet has yet to create.
type Count struct {
	Wanted, Bound, Running int
}

// AllBound says whether every wanted pod has a node that exists.
func (p Progress) AllBound() bool {
	return p.Workloads.Bound == p.Workloads.Wanted && p.Daemons.Bound == p.Daemons.Wanted
}

// AllRunning says whether every wanted pod runs on a node that exists.
func (p Progress) AllRunning() bool {
	return p.Workloads.Running == p.Workloads.Wanted && p.Daemons.Running == p.Daemons.Wanted
}

func (p Progress) String() string {
	return fmt.Sprintf("%d nodes at $%.2f/h, %d/%d pods and %d/%d DaemonSet pods bound, %d running", p.Nodes, p.HourlyCost,
		p.Workloads.Bound, p.Workloads.Wanted, p.Daemons.Bound, p.Daemons.Wanted, p.Workloads.Running+p.Daemons.Running)
}

// Progress reads the cluster from the API server.
func (s *Sandbox) Progress(ctx context.Context) (Progress, error) { return s.count(ctx, s.Client) }

// Await calls done several times a second until it is true, and returns the
// progress at that moment. It gives up when the context ends or a program crashes.
//
//	sb.Await(ctx, sandbox.Progress.AllRunning)
func (s *Sandbox) Await(ctx context.Context, done func(Progress) bool) (Progress, error) {
	var last Progress
	for {
		p, err := s.count(ctx, s.cache)
		if err == nil && done(p) {
			// The cache is cheap to poll, but may not have seen the caller's last write.
			seen := p.At
			if p, err = s.Progress(ctx); err == nil && done(p) {
				p.At = seen
				return p, nil
			}
		}
		if err != nil {
			return last, fmt.Errorf("at %s: %w", last, errors.Join(err, s.Err()))
		}
		last = p
		select {
		case <-time.After(2 * pollInterval):
		case <-s.Done():
			return last, s.Err()
		case <-ctx.Done():
			return last, fmt.Errorf("at %s: %w", last, context.Cause(ctx))
		}
	}
}

type census struct {
	nodes        corev1.NodeList
	pods         corev1.PodList
	deployments  appsv1.DeploymentList
	statefulSets appsv1.StatefulSetList
	daemonSets   appsv1.DaemonSetList
}

func (s *Sandbox) count(ctx context.Context, from client.Reader) (Progress, error) {
	var c census
	for _, list := range []client.ObjectList{&c.deployments, &c.statefulSets, &c.daemonSets, &c.pods, &c.nodes} {
		if err := from.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return Progress{}, err
		}
	}
	p := c.progress()
	p.At, p.HourlyCost = time.Now(), s.Bill().HourlyCost
	return p, nil
}

// replica is a place for a pod: in a workload, and for a DaemonSet on a node.
type replica struct {
	namespace, kind, name, node string
}

func (c *census) progress() Progress {
	p := Progress{Nodes: len(c.nodes.Items)}
	nodes := sets.New[string]()
	for i := range c.nodes.Items {
		nodes.Insert(c.nodes.Items[i].Name)
	}
	missing := c.wanted()
	for i := range c.pods.Items {
		pod := &c.pods.Items[i]
		place := placeOf(pod)
		if pod.DeletionTimestamp != nil || podutil.IsTerminal(pod) || place.node != "" && !nodes.Has(place.node) {
			continue
		}
		missing[place]--
		count := lo.Ternary(place.kind == "DaemonSet", &p.Daemons, &p.Workloads)
		count.Wanted++
		if nodes.Has(pod.Spec.NodeName) {
			count.Bound++
			count.Running += lo.Ternary(pod.Status.Phase == corev1.PodRunning, 1, 0)
		}
	}
	for place, n := range missing {
		lo.Ternary(place.kind == "DaemonSet", &p.Daemons, &p.Workloads).Wanted += max(0, n)
	}
	return p
}

func (c *census) wanted() map[replica]int {
	wanted := map[replica]int{}
	for _, d := range c.deployments.Items {
		wanted[replica{d.Namespace, "Deployment", d.Name, ""}] = int(*d.Spec.Replicas)
	}
	for _, s := range c.statefulSets.Items {
		wanted[replica{s.Namespace, "StatefulSet", s.Name, ""}] = int(*s.Spec.Replicas)
	}
	for _, d := range c.daemonSets.Items {
		pod := &corev1.Pod{Spec: d.Spec.Template.Spec}
		affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
		for i := range c.nodes.Items {
			node := &c.nodes.Items[i]
			taints := scheduling.Taints(slices.DeleteFunc(slices.Clone(node.Spec.Taints), isPassing))
			if ok, _ := affinity.Match(node); ok && node.DeletionTimestamp == nil && taints.ToleratesPod(pod) == nil {
				wanted[replica{d.Namespace, "DaemonSet", d.Name, node.Name}] = 1
			}
		}
	}
	return wanted
}

// isPassing says whether a taint will keep no DaemonSet away for long.
func isPassing(t corev1.Taint) bool {
	return t.Effect == corev1.TaintEffectPreferNoSchedule || t.Key == karpv1.UnregisteredTaintKey ||
		strings.HasPrefix(t.Key, "node.kubernetes.io/") || strings.HasPrefix(t.Key, "cluster-orch.io/")
}

func placeOf(pod *corev1.Pod) replica {
	owner := lo.FromPtr(metav1.GetControllerOfNoCopy(pod))
	place := replica{namespace: pod.Namespace, kind: owner.Kind, name: owner.Name}
	switch owner.Kind {
	case "ReplicaSet":
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			place.kind, place.name = "Deployment", name
		}
	case "DaemonSet":
		// Before it is bound, the pod names its node in a required affinity.
		place.node = pod.Spec.NodeName
		affinity := lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity)
		for _, term := range lo.FromPtr(affinity.RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms {
			for _, field := range term.MatchFields {
				place.node = lo.FirstOrEmpty(field.Values)
			}
		}
	}
	return place
}
