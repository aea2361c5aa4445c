package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"helm.sh/helm/v4/pkg/storage/driver"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/doctor"
)

// release is the cluster's one Helm release of the chart.
type release struct {
	name, namespace string
	helm            *action.Configuration
	// latest is the last attempt, and deployed the last that succeeded. Either may be nil.
	latest, deployed *releasev1.Release
}

// findRelease also finds one that Helm installed under another name.
func findRelease(ctx context.Context, cluster *rest.Config, c client.Reader, namespace string) (*release, error) {
	role := &rbacv1.ClusterRole{}
	if err := c.Get(ctx, client.ObjectKey{Name: "cluster-orch-operator"}, role); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	owner := lo.Ternary(doctor.Ours(role), role.Annotations, nil)
	r := &release{
		name:      cmp.Or(owner["meta.helm.sh/release-name"], "cluster-orchestrator"),
		namespace: cmp.Or(owner["meta.helm.sh/release-namespace"], namespace, metav1.NamespaceSystem),
		helm:      action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler)),
	}
	if namespace != "" && namespace != r.namespace {
		return nil, fmt.Errorf("the release is in the namespace %s, not %s; a cluster has only one", r.namespace, namespace)
	}
	api, err := discovery.NewDiscoveryClientForConfig(cluster)
	if err != nil {
		return nil, err
	}
	kube.ManagedFieldsManager = "helm"
	if err := r.helm.Init(access{cluster, memory.NewMemCacheClient(api), r.namespace}, r.namespace, "secret"); err != nil {
		return nil, err
	}
	found, err := r.helm.Releases.History(r.name)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, fmt.Errorf("reading the Helm release: %w", err)
	}
	history := lo.Map(found, func(one helmrelease.Releaser, _ int) *releasev1.Release { return one.(*releasev1.Release) })
	releaseutil.SortByRevision(history)
	r.latest = lo.LastOrEmpty(history)
	r.deployed, _, _ = lo.FindLastIndexOf(history, func(one *releasev1.Release) bool { return one.Info.Status == common.StatusDeployed })
	return r, nil
}

// values are those that the deployed release was given.
func (r *release) values() charts.Tree { return lo.FromPtr(r.deployed).Config }

// apply installs or upgrades, and waits only for the setup Job.
func (r *release) apply(ctx context.Context, values charts.Tree, dry action.DryRunStrategy, timeout time.Duration) (*releasev1.Release, error) {
	var result helmrelease.Releaser
	var err error
	if r.deployed == nil {
		a := action.NewInstall(r.helm)
		a.ReleaseName, a.Namespace, a.CreateNamespace, a.Replace = r.name, r.namespace, r.namespace != metav1.NamespaceSystem, true
		a.DryRunStrategy, a.Timeout, a.WaitStrategy = dry, timeout, kube.HookOnlyStrategy
		result, err = a.RunWithContext(ctx, charts.Orchestrator(), values)
	} else {
		a := action.NewUpgrade(r.helm)
		a.Namespace, a.ResetValues, a.MaxHistory = r.namespace, true, 10
		a.DryRunStrategy, a.Timeout, a.WaitStrategy, a.ForceConflicts = dry, timeout, kube.HookOnlyStrategy, r.latest.ApplyMethod == string(releasev1.ApplyMethodServerSideApply)
		result, err = a.RunWithContext(ctx, r.name, charts.Orchestrator(), values)
	}
	if err != nil {
		return nil, err
	}
	return result.(*releasev1.Release), nil
}

// remove skips the cleanup Job. The command does its work, and so needs no image.
func (r *release) remove(timeout time.Duration) error {
	a := action.NewUninstall(r.helm)
	a.DisableHooks, a.IgnoreNotFound, a.Timeout, a.WaitStrategy, a.DeletionPropagation = true, true, timeout, kube.HookOnlyStrategy, "background"
	_, err := a.Run(r.name)
	return err
}

// changes lists what tells two manifests apart, a line for each verb and kind.
func changes(before, after string) []string {
	old, next, names := objectsOf(before), objectsOf(after), map[string][]string{}
	for key, text := range lo.Assign(old, next) {
		verb := "change"
		switch {
		case old[key] == next[key]:
			continue
		case old[key] == "":
			verb = "create"
		case next[key] == "":
			verb = lo.Ternary(strings.Contains(text, "helm.sh/resource-policy: keep"), "keep", "delete")
		}
		names[verb+" "+key[0]] = append(names[verb+" "+key[0]], key[1])
	}
	return slices.Sorted(slices.Values(lo.MapToSlice(names, func(what string, all []string) string {
		return what + " " + strings.Join(slices.Sorted(slices.Values(all)), ", ")
	})))
}

// objectsOf is by kind and name.
func objectsOf(manifest string) map[[2]string]string {
	return lo.FilterSliceToMap(lo.Values(releaseutil.SplitManifests(manifest)), func(text string) ([2]string, string, bool) {
		var o metav1.PartialObjectMetadata
		err := yaml.Unmarshal([]byte(text), &o)
		return [2]string{o.Kind, o.Name + lo.Ternary(o.Namespace == metav1.NamespaceSystem, "", lo.Ternary(o.Namespace == "", "", " in "+o.Namespace))}, text, err == nil && o.Kind != ""
	})
}

// access gives Helm a cluster that is already chosen, and keeps its cache off the disk.
type access struct {
	config    *rest.Config
	api       discovery.CachedDiscoveryInterface
	namespace string
}

func (a access) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(a.config), nil }

func (a access) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) { return a.api, nil }

func (a access) ToRESTMapper() (meta.RESTMapper, error) {
	return restmapper.NewDeferredDiscoveryRESTMapper(a.api), nil
}

func (a access) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: a.namespace}})
}
