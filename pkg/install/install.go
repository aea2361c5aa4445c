// Package install enables, checks, migrates and removes Cluster Orchestrator, as a release of the embedded chart
// that Helm itself can manage too. Each command checks, shows its steps, asks, and may be run again. Begin at [New].
package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/doctor"
	"github.com/cluster-orch/cluster-orch/pkg/report"
)

// Options are the user's.
type Options struct {
	// Namespace is empty for that of the release, or else kube-system.
	Namespace string
	// Values are laid over the release's.
	Values                                charts.Tree
	NoAWS, DryRun, AllowClusterAutoscaler bool
	// Timeout bounds each step.
	Timeout time.Duration
	Out     io.Writer
	// Confirm returns an error unless the user agrees.
	Confirm func() error
}

// Installer runs one command on one cluster.
type Installer struct {
	Options
	host    string
	client  client.Client
	api     discovery.DiscoveryInterface
	release *release
	facts   doctor.Facts
}

// New reads the cluster and the release.
func New(ctx context.Context, cluster *rest.Config, o Options) (i *Installer, err error) {
	cluster = rest.CopyConfig(cluster)
	cluster.QPS, cluster.Burst, cluster.WarningHandler = 100, 200, rest.NoWarnings{}
	i = &Installer{Options: o, host: cluster.Host}
	if i.client, err = client.New(cluster, client.Options{}); err != nil {
		return nil, err
	}
	if i.api, err = discovery.NewDiscoveryClientForConfig(cluster); err != nil {
		return nil, err
	}
	if err := i.look(ctx); err != nil {
		return nil, err
	}
	i.release, err = findRelease(ctx, cluster, i.client, o.Namespace)
	return i, err
}

func (i *Installer) look(ctx context.Context) error {
	facts, err := doctor.Gather(ctx, i.client, i.api)
	if err == nil {
		i.facts = facts
	}
	return err
}

// say keeps terminal escapes in the cluster's texts from the user's screen.
func (i *Installer) say(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(i.Out, report.Printable(line))
	}
}

// Doctor diagnoses the install or, if there is none, the one that [Installer.Enable] would make.
func (i *Installer) Doctor(ctx context.Context) error {
	stage := lo.Ternary(i.release.deployed == nil, doctor.Enabling, doctor.Running)
	if stage == doctor.Enabling {
		i.say("Cluster Orchestrator is not installed. Checking what `cluster-orch enable` would need.")
	}
	if err := i.check(ctx, stage, chooseValues(i.release.values(), i.Values, i.facts, stage)); err != nil {
		return err
	}
	i.say("No problem was found.")
	return nil
}

// check prints the findings, and fails if any is a problem.
func (i *Installer) check(ctx context.Context, stage doctor.Stage, values charts.Tree) (err error) {
	intent := doctor.Intent{Stage: stage, Namespace: i.release.namespace, AllowClusterAutoscaler: i.AllowClusterAutoscaler}
	if intent.Values, err = charts.Resolve(values); err != nil {
		return err
	}
	if i.release.deployed != nil {
		before, _ := charts.Resolve(i.release.deployed.Config) // the new values may be the remedy
		intent.Before = &before
	}
	facts := i.facts
	if cluster := intent.EKSCluster; !i.NoAWS && intent.Autoscaler.Enabled && cluster.Name != "" && cluster.Region != "" {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		aws, err := config.LoadDefaultConfig(ctx, config.WithRegion(cluster.Region))
		if facts.Account = (&doctor.Account{Err: err}); err == nil {
			facts.Account = doctor.ReadAccount(ctx, aws, intent, facts)
		}
	}
	findings := doctor.Diagnose(intent, facts)
	for _, finding := range findings {
		i.say("%s\n", finding)
	}
	if n := lo.CountBy(findings, func(f doctor.Finding) bool { return f.Problem }); n > 0 {
		return fmt.Errorf("found %d %s%s", n, lo.Ternary(n == 1, "problem", "problems"), lo.Ternary(stage == doctor.Running, "", ", and changed nothing"))
	}
	return nil
}

// step is one change to the cluster.
type step struct {
	what string
	do   func(context.Context) error
}

// carryOut reports whether the steps were taken.
func (i *Installer) carryOut(ctx context.Context, steps []step) (bool, error) {
	i.say("In the cluster at %s, this will:", i.host)
	for n, s := range steps {
		i.say("  %d. %s", n+1, strings.ReplaceAll(s.what, "\n", "\n       "))
	}
	if i.DryRun {
		i.say("This was a dry run, so nothing has changed.")
		return false, nil
	}
	if err := i.Confirm(); err != nil {
		return false, err
	}
	for n, s := range steps {
		i.say("Step %d of %d...", n+1, len(steps))
		if err := s.do(ctx); err != nil {
			return false, fmt.Errorf("step %d: %w\nThe command may be run again, and `cluster-orch doctor` may know more", n+1, err)
		}
	}
	return true, nil
}

// await looks at the cluster until nothing is outstanding.
func (i *Installer) await(ctx context.Context, outstanding func(doctor.Facts) []string) error {
	var last error
	if err := wait.PollUntilContextTimeout(ctx, time.Second, i.Timeout, true, func(ctx context.Context) (bool, error) {
		if err := i.look(ctx); err != nil {
			last = lo.Ternary(ctx.Err() == nil, err, last)
			return false, nil
		}
		waits := outstanding(i.facts)
		last = errors.New(strings.Join(waits, "\n"))
		return len(waits) == 0, nil
	}); err != nil {
		return fmt.Errorf("gave up waiting: %w", errors.Join(err, last))
	}
	return nil
}
