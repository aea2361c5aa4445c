package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/cli/values"
	"sigs.k8s.io/yaml"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/crd"
	"github.com/cluster-orch/cluster-orch/pkg/install"
)

// setting is a flag that stands for a value of the chart, and the variable that stands for the flag.
type setting struct {
	flag, variable, path, usage string
	boolean                     bool
}

var settings = []setting{
	{"cluster-name", "CLUSTER_NAME", "eksCluster.name", "the EKS cluster's name", false},
	{"region", "REGION", "eksCluster.region", "its region; by default that of its nodes", false},
	{"image-registry", "IMAGE_REGISTRY", "image.registry", "where the images were pushed", false},
	{"controller-role-arn", "CONTROLLER_ROLE_ARN", "eksCluster.controllerRoleARN", "the autoscaler's IAM role, by IRSA", false},
	{"instance-profile", "AWS_DEFAULT_INSTANCE_PROFILE", "eksCluster.defaultInstanceProfile.name", "the default node class's instance profile", false},
	{"node-role-arn", "AWS_NODE_ROLE_ARN", "eksCluster.nodeRole.arn", "its role, if it has no profile", false},
	{"interruption-queue", "INTERRUPTION_QUEUE", "autoscaler.interruptionQueue", "an SQS queue of EC2's events", false},
	{"vpa", "VPA_ENABLED", "vpa.enabled", "install the Vertical Pod Autoscaler", true},
	{"autoscaler", "AUTOSCALER_ENABLED", "autoscaler.enabled", "false for coexist mode; by default as installed, or false beside another Karpenter", true},
}

// installFlags are those of the commands that manage the release.
type installFlags struct {
	install.Options
	kubeconfig, kubeContext string
	files                   values.Options
	settings                []setting
	yes                     bool
}

func withInstaller(cmd *cobra.Command, offered []setting, run func(*install.Installer, context.Context) error) *cobra.Command {
	f, flags := &installFlags{settings: offered}, cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig to use")
	flags.StringVar(&f.kubeContext, "context", "", "the kubeconfig context to use")
	flags.StringVarP(&f.Namespace, "namespace", "n", "", "the release's namespace; by default where it is, or kube-system (INSTALL_NAMESPACE)")
	if cmd.Name() != "doctor" {
		flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask (AUTO_APPROVE)")
		flags.BoolVar(&f.DryRun, "dry-run", false, "check and show the steps, and change nothing")
		flags.DurationVar(&f.Timeout, "timeout", 10*time.Minute, "the longest wait in one step")
	}
	if offered != nil {
		flags.StringArrayVarP(&f.files.ValueFiles, "values", "f", nil, "a file of the chart's values; may be repeated")
		flags.StringArrayVar(&f.files.Values, "set", nil, "a value of the chart, as in Helm; may be repeated")
		flags.BoolVar(&f.NoAWS, "no-aws", false, "do not check the AWS account with your credentials")
		flags.BoolVar(&f.AllowClusterAutoscaler, "allow-cluster-autoscaler", false, "go on although Cluster Autoscaler runs")
	}
	for _, s := range offered {
		if usage := s.usage + " (" + s.variable + ")"; s.boolean {
			flags.Bool(s.flag, false, usage)
		} else {
			flags.String(s.flag, "", usage)
		}
	}
	cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		ctx, stop := sandboxContext(cmd.Context())
		defer stop()
		err := f.read(cmd)
		if err != nil {
			return err
		}
		f.Out, f.Confirm = cmd.OutOrStdout(), func() error {
			return lo.TernaryF(f.yes, func() error { return nil }, func() error { return ask(ctx, cmd) })
		}
		config, err := clusterConfig(f.kubeconfig, f.kubeContext)
		if err != nil {
			return err
		}
		installer, err := install.New(ctx, config, f.Options)
		if err != nil {
			return err
		}
		return run(installer, ctx)
	}
	return cmd
}

// read takes a setting from its flag, or else from the files and --set, or else from its variable.
func (f *installFlags) read(cmd *cobra.Command) error {
	flags, fromVariables := cmd.Flags(), charts.Tree{}
	given, err := f.files.MergeValues(nil)
	if err != nil {
		return err
	}
	for flag, variable := range map[string]string{"namespace": "INSTALL_NAMESPACE", "yes": "AUTO_APPROVE"} {
		if text := os.Getenv(variable); text != "" && flags.Lookup(flag) != nil && !flags.Changed(flag) && flags.Set(flag, text) != nil {
			return fmt.Errorf("%s is %q; write true or false", variable, text)
		}
	}
	if f.settings == nil {
		return nil
	}
	for _, s := range f.settings {
		into, text := &fromVariables, os.Getenv(s.variable)
		if flags.Changed(s.flag) {
			into, text = &given, flags.Lookup(s.flag).Value.String()
		} else if text == "" {
			continue
		}
		if on, err := strconv.ParseBool(text); !s.boolean {
			*into = install.Set(*into, s.path, text)
		} else if *into = install.Set(*into, s.path, on); err != nil {
			return fmt.Errorf("%s is %q; write true or false", s.variable, text)
		}
	}
	if os.Getenv("DISABLE_DEFAULT_NODEPOOLS") == "true" {
		fromVariables = install.Set(fromVariables, "defaults.enabled", false)
	}
	unused := lo.Filter([]string{"TOKEN", "CCM_K8S_CONNECTOR_ID", "CLUSTER_ORCH_CHANNEL"}, func(name string, _ int) bool { return os.Getenv(name) != "" })
	if lo.HasKey(given, "harness") {
		unused = append(unused, "harness.*")
	}
	if len(unused) > 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "Unused and not stored, since there is no SaaS: %s.\n", strings.Join(unused, ", "))
	}
	f.Values = loader.MergeMaps(fromVariables, given)
	return nil
}

func ask(ctx context.Context, cmd *cobra.Command) error {
	fmt.Fprint(cmd.OutOrStdout(), "Go ahead? [y/N] ")
	select {
	case answer := <-lo.Async(func() string { line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n'); return line }):
		if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing has changed; answer yes, or pass --yes")
}

func newInstallCommands() []*cobra.Command {
	migrate := &cobra.Command{Use: "migrate", Short: "Take the nodes over from Karpenter, or give them back, without replacing one"}
	back := migrate.Flags().Bool("back", false, "remove Cluster Orchestrator and start Karpenter again")
	keep := migrate.Flags().Bool("keep-addons", false, "with --back, stay installed in coexist mode")
	return []*cobra.Command{
		withInstaller(&cobra.Command{Use: "enable", Short: "Check the cluster, then install or upgrade Cluster Orchestrator and wait until it is healthy"}, settings, (*install.Installer).Enable),
		withInstaller(&cobra.Command{Use: "doctor", Short: "Find what is wrong with an install, or in the way of one, and say how to fix it"}, settings, (*install.Installer).Doctor),
		withInstaller(migrate, lo.Reject(settings, func(s setting, _ int) bool { return s.flag == "autoscaler" }), func(i *install.Installer, ctx context.Context) error {
			switch {
			case *back:
				return i.Back(ctx, *keep)
			case *keep:
				return errors.New("--keep-addons goes with --back")
			}
			return i.Migrate(ctx)
		}),
		withInstaller(&cobra.Command{Use: "uninstall", Short: "Remove Cluster Orchestrator and restore workloads, leaving every node, NodePool and CRD"}, nil, (*install.Installer).Uninstall),
		newCRDsCommand(),
	}
}

func newCRDsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "crds", Short: "Print the custom resource definitions, for GitOps", Args: cobra.NoArgs}
	karpenter := cmd.Flags().Bool("karpenter", false, "also print Karpenter's, which only full mode may apply")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		all := lo.Map(slices.Concat(crd.Own, lo.Ternary(*karpenter, crd.Karpenter, nil)), func(d *crd.Definition, _ int) string { return string(lo.Must(yaml.Marshal(crd.Manifest(d)))) })
		_, err := fmt.Fprint(cmd.OutOrStdout(), strings.Join(all, "---\n"))
		return err
	}
	return cmd
}
