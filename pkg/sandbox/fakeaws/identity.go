package fakeaws

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/samber/lo"
)

// Issuer names the cluster's OIDC provider.
const Issuer = "oidc.sandbox.invalid/id/1"

// Actions lists the IAM actions that an access key has used, such as "ec2:CreateFleet". Dry runs count.
func (c *Cloud) Actions(key string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(slices.Values(lo.FilterMap(lo.Keys(c.actions), func(a [2]string, _ int) (string, bool) { return a[1], a[0] == key })))
}

func (c *Cloud) recordAction(key, service string, r *http.Request) {
	_, target, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	action := cmp.Or(target, r.FormValue("Action"), lo.Ternary(service == "eks", "DescribeCluster", path.Base(r.URL.Path)))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.actions[[2]string{key, service + ":" + action}] = true
}

// Withhold replaces the list of what IAM says is missing: roles by name, the [Issuer], and actions. Requests are served regardless.
func (c *Cloud) Withhold(names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.withheld = lo.SliceToMap(names, func(name string) (string, bool) { return name, true })
}

// identityAction has every role trust the autoscaler's account in kube-system.
func (c *Cloud) identityAction(action string, p *params) (any, error) {
	_, provider, _ := strings.Cut(p.text("OpenIDConnectProviderArn"), ":oidc-provider/")
	switch name := cmp.Or(p.text("RoleName"), provider); {
	case c.withheld[name], provider != "" && provider != Issuer:
		return nil, refuse("NoSuchEntity", "%q does not exist", name)
	case action == "GetRole":
		trust := fmt.Sprintf(`{"Statement":[{"Condition":{"StringEquals":{"%s:sub":"system:serviceaccount:kube-system:ccm-cluster-orchestrator-autoscaler"}}}]}`, Issuer)
		return iam.GetRoleOutput{Role: &iamtypes.Role{RoleName: &name, AssumeRolePolicyDocument: new(url.PathEscape(trust))}}, nil
	case action == "GetOpenIDConnectProvider":
		return iam.GetOpenIDConnectProviderOutput{Url: &name}, nil
	}
	return iam.SimulatePrincipalPolicyOutput{EvaluationResults: lo.Map(p.texts("ActionNames.member"), func(name string, _ int) iamtypes.EvaluationResult {
		return iamtypes.EvaluationResult{
			EvalActionName: &name, EvalDecision: lo.Ternary(c.withheld[name], iamtypes.PolicyEvaluationDecisionTypeImplicitDeny, iamtypes.PolicyEvaluationDecisionTypeAllowed),
		}
	})}, nil
}
