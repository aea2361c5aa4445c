// Package snapshot turns manifests, or a live cluster, into a planner input.
//
// [Load] does it in one call. [Read] and [Snapshot.Scenario] are its two steps, and
// also say what was skipped or assumed. Mistakes in the input are reported as
// [manifest.Error] values. [Snapshot.Today] describes the nodes that run now.
package snapshot

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot/manifest"
)

// Limits on one input, besides [manifest.MaxBytes].
const (
	MaxPods        = 500_000
	MaxNodePools   = 200
	MaxStaticNodes = 10_000
)

// Sources says where objects come from. A later object replaces an earlier one of
// the same kind and name, and files come after the cluster.
type Sources struct {
	// Cluster, if set, is read with list requests only.
	Cluster *rest.Config
	// Only, if set, names the resources to read from the cluster, such as "nodepools".
	Only []string
	// Paths are files and folders. The path "-" is Stdin.
	Paths []string
	Stdin io.Reader
	// Namespace is for objects that name none. It defaults to "default".
	Namespace string
}

// Snapshot is the objects that plans depend on, in the order they were read.
type Snapshot struct {
	NodePools   []*karpv1.NodePool
	NodeClasses []*awsv1.EC2NodeClass
	Overlays    []*karpv1alpha1.NodeOverlay
	NodeClaims  []*karpv1.NodeClaim
	Nodes       []*corev1.Node
	// Pods includes those that are bound, and those that a workload accounts for.
	Pods              []*corev1.Pod
	DisruptionBudgets []*policyv1.PodDisruptionBudget

	commitments     []cost.Commitment // from ReadCommitments
	configs         []*v1alpha1.ClusterOrchestratorConfig
	workloads       []*workload
	autoscalers     []*autoscaler
	namespaces      []*corev1.Namespace
	limitRanges     []*corev1.LimitRange
	priorityClasses []*schedulingv1.PriorityClass
	runtimeClasses  []*nodev1.RuntimeClass
	storageClasses  []*storagev1.StorageClass
	volumes         []*corev1.PersistentVolume
	volumeClaims    []*corev1.PersistentVolumeClaim

	origins map[metav1.Object]*manifest.Object
	remarks remarks
}

// Scenario is every workload of a snapshot, to be planned onto new nodes.
type Scenario struct {
	Input    planner.Input
	Settings fleet.Settings
	// Static holds the nodes of static NodePools, which are paid for whatever the
	// plan. Static[i] is Input.Nodes[i], and the input has no other nodes.
	Static []planner.Claim
	// Skipped is what the plan leaves out, and Notes what it assumes.
	Skipped []Skipped
	Notes   []string
}

// Skipped is objects of one kind that were left out for one reason.
type Skipped struct {
	Kind   string `json:"kind"`
	Count  int    `json:"count"`
	Reason string `json:"reason"`
	// Examples names the first few.
	Examples []string `json:"examples"`
}

// Load reads files and folders into a planner input.
func Load(ctx context.Context, c *catalog.Catalog, paths ...string) (planner.Input, error) {
	s, err := Read(ctx, Sources{Paths: paths})
	if err != nil {
		return planner.Input{}, err
	}
	scenario, err := s.Scenario(ctx, c)
	if err != nil {
		return planner.Input{}, err
	}
	return scenario.Input, nil
}

// Read reads and decodes the sources.
func Read(ctx context.Context, sources Sources) (*Snapshot, error) {
	objects, err := (&manifest.Reader{Stdin: sources.Stdin}).Read(ctx, sources.Paths...)
	if err != nil {
		return nil, err
	}
	if sources.Cluster != nil {
		live, err := listCluster(ctx, sources.Cluster, sources.Only)
		if err != nil {
			return nil, err
		}
		objects = append(live, objects...)
	}
	s, err := decode(ctx, objects, sources.Namespace)
	if err == nil && sources.Cluster == nil && len(s.origins) == 0 {
		return nil, &manifest.Error{Problem: fmt.Sprintf("there is no workload or NodePool in %q", sources.Paths), Fix: "give Kubernetes manifests, in YAML or JSON"}
	}
	return s, err
}

// Scenario applies the API server's defaults to the snapshot's workloads and pairs
// its NodePools with the catalogue. The nodes that run today play no part.
func (s *Snapshot) Scenario(ctx context.Context, c *catalog.Catalog) (*Scenario, error) {
	r := s.remarks.clone()
	scenario := &Scenario{}
	if err := s.addPods(&scenario.Input, r); err != nil {
		return nil, err
	}
	if err := s.addPools(ctx, scenario, c, r); err != nil {
		return nil, err
	}
	settings, err := s.settings(r)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	settings.Commitments = s.commitmentsHere(settings.Commitments, scenario.Input.Pools, c, now, r)
	scenario.Input.Diversity, scenario.Input.Commitments = settings.Diversity, cost.InForce(settings.Commitments, now, settings.CommitmentShare)
	scenario.Settings, scenario.Skipped, scenario.Notes = settings, r.skipped, r.notes
	return scenario, nil
}

// remarks collects what a user should know about how the input was read.
type remarks struct {
	skipped []Skipped
	index   map[[2]string]int
	notes   []string
}

const (
	maxExamples = 3
	maxNotes    = 20
)

func (r *remarks) skip(kind, name, reason string) {
	i, ok := r.index[[2]string{kind, reason}]
	if !ok {
		if r.index == nil {
			r.index = map[[2]string]int{}
		}
		i = len(r.skipped)
		r.index[[2]string{kind, reason}] = i
		r.skipped = append(r.skipped, Skipped{Kind: kind, Reason: reason})
	}
	if r.skipped[i].Count++; r.skipped[i].Count <= maxExamples {
		r.skipped[i].Examples = append(slices.Clip(r.skipped[i].Examples), name)
	}
}

func (r *remarks) note(format string, args ...any) {
	switch note := fmt.Sprintf(format, args...); {
	case slices.Contains(r.notes, note):
	case len(r.notes) < maxNotes:
		r.notes = append(r.notes, note)
	case len(r.notes) == maxNotes:
		r.notes = append(r.notes, "Further notes are left out.")
	}
}

func (r *remarks) clone() *remarks {
	return &remarks{skipped: slices.Clone(r.skipped), index: maps.Clone(r.index), notes: slices.Clone(r.notes)}
}
