package doctor

import (
	"fmt"
	"regexp"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lastAL2 is the last Kubernetes that EKS has Amazon Linux 2 images for.
const lastAL2 = 32

// families tells AWS's own images by their names or SSM parameters.
var families = map[string]*regexp.Regexp{
	awsv1.AMIFamilyAL2023:       regexp.MustCompile(`-al2023-|amazon-linux-2023/`),
	awsv1.AMIFamilyAL2:          regexp.MustCompile(`amazon-eks-(arm64-|gpu-)?node-1\.|amazon-linux-2(-arm64|-gpu)?/`),
	awsv1.AMIFamilyBottlerocket: regexp.MustCompile(`bottlerocket[-/]`),
}

var conditionFixes = map[string]string{
	awsv1.ConditionTypeSubnetsReady:         "tag the subnets as spec.subnetSelectorTerms says; tools/terraform does so for cluster_subnet_ids",
	awsv1.ConditionTypeSecurityGroupsReady:  "tag a security group as spec.securityGroupSelectorTerms says; tools/terraform does so for cluster_security_group_ids",
	awsv1.ConditionTypeAMIsReady:            "correct spec.amiSelectorTerms, for example to [{alias: al2023@latest}]",
	awsv1.ConditionTypeInstanceProfileReady: "create the role in spec.role, or name another",
	awsv1.ConditionTypeValidationSucceeded:  "give the controller role the policy in docs/iam.md, with iam:PassRole on this class's role",
}

func (d *diagnosis) nodeClasses() {
	// A class that is broken already is no reason not to install.
	problem := d.Stage == Running
	for _, class := range d.NodeClasses {
		family := class.AMIFamily()
		images := lo.Map(class.Status.AMIs, func(a awsv1.AMI, _ int) string { return a.Name })
		for _, term := range class.Spec.AMISelectorTerms {
			images = append(images, term.Name, term.SSMParameter)
		}
		mismatched := false
		for _, actual := range lo.Ternary(families[family] == nil, nil, lo.Without(lo.Keys(families), family)) {
			if image, ok := lo.Find(images, families[actual].MatchString); ok {
				mismatched = true
				d.add(problem, "AMIFamily", fmt.Sprintf("set spec.amiFamily to %s", actual),
					"EC2NodeClass %q: spec.amiFamily is %s, but the image %s is %s, so its instances never join.", class.Name, family, image, actual)
			}
		}
		if family == awsv1.AMIFamilyAL2 && d.Minor > lastAL2 && !mismatched {
			d.add(problem && class.Alias() != nil, "AMIFamily", "remove spec.amiFamily, and set spec.amiSelectorTerms to [{alias: al2023@latest}]",
				"EC2NodeClass %q: EKS has no AL2 image after Kubernetes 1.%d.", class.Name, lastAL2)
		}
		for _, c := range class.Status.Conditions {
			if c.Status == metav1.ConditionFalse && c.Type != "Ready" && c.Reason != "DependenciesNotReady" {
				d.add(problem, c.Reason, lo.ValueOr(conditionFixes, c.Type, "see `kubectl describe ec2nodeclass "+class.Name+"`"), "EC2NodeClass %q: %s.", class.Name, c.Message)
			}
		}
	}
}
