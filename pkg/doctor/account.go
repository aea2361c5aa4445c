package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/tools/terraform"
)

const spotRole = "AWSServiceRoleForEC2Spot"

// Account is what AWS says, to the credentials of whoever runs the command. What could not be asked counts as sound.
type Account struct {
	NoCluster, NoOIDCProvider, NoSubnets, NoSecurityGroups bool
	MissingRoles, MissingProfiles, Denied                  []string
	// Trust is the controller role's trust policy.
	Trust string
	Err   error
}

// ReadAccount asks about the cluster, its roles and its tags.
func ReadAccount(ctx context.Context, config aws.Config, i Intent, f Facts) *Account {
	a, given, identities := &Account{}, i.EKSCluster, iam.NewFromConfig(config)
	described, err := eks.NewFromConfig(config).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &given.Name})
	if err != nil {
		_, a.NoCluster = errors.AsType[*ekstypes.ResourceNotFoundException](err)
		a.Err = lo.Ternary(a.NoCluster, nil, err)
		return a
	}
	missing := func(err error) bool {
		_, absent := errors.AsType[*iamtypes.NoSuchEntityException](err)
		a.Err = lo.CoalesceOrEmpty(a.Err, lo.Ternary(absent, nil, err))
		return absent
	}
	roles, profiles := []string{spotRole, given.ControllerRoleARN, given.NodeRole.ARN}, []string{given.DefaultInstanceProfile.Name}
	for _, class := range f.NodeClasses {
		roles, profiles = append(roles, class.Spec.Role), append(profiles, lo.FromPtr(class.Spec.InstanceProfile))
	}
	for _, role := range lo.Uniq(lo.Compact(roles)) {
		if out, err := identities.GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(role))}); missing(err) {
			a.MissingRoles = append(a.MissingRoles, role)
		} else if err == nil && role == given.ControllerRoleARN {
			a.Trust, _ = url.PathUnescape(lo.FromPtr(out.Role.AssumeRolePolicyDocument))
		}
	}
	a.MissingProfiles = lo.Filter(lo.Uniq(lo.Compact(profiles)), func(name string, _ int) bool {
		_, err := identities.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
		return missing(err)
	})
	if provider, err := arn.Parse(given.ControllerRoleARN); err == nil && a.Trust != "" {
		provider.Resource = "oidc-provider/" + strings.TrimPrefix(lo.FromPtr(lo.FromPtr(lo.FromPtr(described.Cluster.Identity).Oidc).Issuer), "https://")
		_, err := identities.GetOpenIDConnectProvider(ctx, &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: new(provider.String())})
		a.NoOIDCProvider = missing(err)
		a.Denied, err = denied(ctx, identities, given.ControllerRoleARN, given.Region)
		missing(err)
	}
	network := ec2.NewFromConfig(config)
	a.NoSubnets, a.NoSecurityGroups = true, true
	for key, value := range map[string]string{"karpenter.sh/discovery": given.Name, "harness.io/" + given.Name: "owned"} {
		filters := []ec2types.Filter{{Name: new("tag:" + key), Values: []string{value}}}
		subnets, err := network.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: filters})
		groups, failure := network.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: filters})
		missing(errors.Join(err, failure))
		a.NoSubnets = a.NoSubnets && err == nil && len(subnets.Subnets) == 0
		a.NoSecurityGroups = a.NoSecurityGroups && failure == nil && len(groups.SecurityGroups) == 0
	}
	return a
}

// denied tries the actions that name no resource. The node classes' dry runs try those that launch.
func denied(ctx context.Context, identities *iam.Client, role, region string) ([]string, error) {
	out, err := identities.SimulatePrincipalPolicy(ctx, &iam.SimulatePrincipalPolicyInput{
		PolicySourceArn: &role,
		ActionNames: lo.FlatMap(terraform.Statements("controller"), func(s terraform.Statement, _ int) []string {
			// Placement scores are off by default, and Karpenter's own policy lacks them.
			return lo.Ternary(slices.Contains(s.Resource, "*"), lo.Without(s.Action, "ec2:GetSpotPlacementScores"), nil)
		}),
		ContextEntries: []iamtypes.ContextEntry{{ContextKeyName: new("aws:RequestedRegion"), ContextKeyType: iamtypes.ContextKeyTypeEnumString, ContextKeyValues: []string{region}}},
	})
	return lo.FilterMap(lo.FromPtr(out).EvaluationResults, func(r iamtypes.EvaluationResult, _ int) (string, bool) {
		return lo.FromPtr(r.EvalActionName), r.EvalDecision != iamtypes.PolicyEvaluationDecisionTypeAllowed
	}), err
}

func (d *diagnosis) account() {
	const module = "apply tools/terraform, and use its output helm_values"
	a, given := lo.FromPtr(d.Account), d.EKSCluster
	if a.Err != nil {
		d.add(false, "AWSUnchecked", "run `cluster-orch doctor` with credentials that may read IAM, EKS and EC2", "Not all of the AWS account could be checked: %s.", a.Err)
	}
	if a.NoCluster {
		d.add(true, "NoCluster", "correct --cluster-name, --region or your AWS profile; off EKS, pass --no-aws", "EKS has no cluster %q in %s.", given.Name, given.Region)
	}
	for _, role := range a.MissingRoles {
		if role == spotRole {
			d.add(false, "NoSpotRole", "run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`", "The account has no role for spot, so every node will be on-demand.")
		} else {
			d.add(d.Stage == Running || role == given.ControllerRoleARN || role == given.NodeRole.ARN, "MissingRole", module, "The IAM role %s does not exist.", role)
		}
	}
	for _, profile := range a.MissingProfiles {
		d.add(d.Stage == Running || profile == given.DefaultInstanceProfile.Name, "MissingProfile", module, "The instance profile %s does not exist.", profile)
	}
	if a.NoOIDCProvider {
		d.add(true, "NoOIDCProvider", fmt.Sprintf("run `eksctl utils associate-iam-oidc-provider --cluster %s --approve`", given.Name), "IAM has no OIDC provider for the cluster, which IRSA needs.")
	}
	switch subject := "system:serviceaccount:" + d.Namespace + ":ccm-cluster-orchestrator-autoscaler"; {
	case a.Trust == "" || strings.Contains(a.Trust, subject):
	case !strings.Contains(a.Trust, `:sub"`) || strings.Contains(a.Trust, "*"):
		d.add(false, "LooseTrust", "limit its sub to "+subject, "The trust policy of %s does not single out the autoscaler's account.", given.ControllerRoleARN)
	default:
		d.add(true, "NotTrusted", "add the sub "+subject+" to its trust policy", "The role %s trusts only other service accounts.", given.ControllerRoleARN)
	}
	if len(a.Denied) > 0 {
		// The simulator misjudges some organisations' policies, so it stops no install.
		d.add(d.Stage == Running, "MissingPermission", "add them, as in docs/iam.md", "The role %s may not call %s.", given.ControllerRoleARN, some(a.Denied))
	}
	if d.wantsDefaults() && (a.NoSubnets || a.NoSecurityGroups) {
		d.add(true, "MissingTags", module, "No %s has the tag karpenter.sh/discovery=%s.", lo.Ternary(a.NoSubnets, "subnet", "security group"), given.Name)
	}
}
