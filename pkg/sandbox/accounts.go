package sandbox

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cluster-orch/cluster-orch/deploy"
)

// AccountPrefix, followed by a role, names that role's ServiceAccount.
const AccountPrefix = "ccm-cluster-orchestrator-"

// grant installs a role's rules and account, as package deploy has them.
func (s *Sandbox) grant(ctx context.Context, role string) error {
	for _, folder := range []string{"rbac", "accounts"} {
		text, err := deploy.Files.ReadFile(folder + "/" + role + ".yaml")
		if err == nil {
			err = s.Apply(ctx, string(text))
		}
		if err != nil {
			return fmt.Errorf("installing the role %s: %w", role, err)
		}
	}
	return nil
}

// KubeconfigOf installs one of Cluster Orchestrator's roles, and returns the path of a kubeconfig with only its rights.
func (s *Sandbox) KubeconfigOf(ctx context.Context, role string) (string, error) {
	if err := s.grant(ctx, role); err != nil {
		return "", err
	}
	path := s.plane.Kubeconfig + "-" + role
	return path, s.writeKubeconfig(ctx, path, metav1.NamespaceSystem, AccountPrefix+role, nil)
}

// writeKubeconfig gives it an account's token, which is bound to an object if one is named.
func (s *Sandbox) writeKubeconfig(ctx context.Context, path, namespace, name string, bound *authenticationv1.BoundObjectReference) error {
	const aMonth = 30 * 24 * 60 * 60
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(aMonth)), BoundObjectRef: bound}}
	if err := s.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return fmt.Errorf("getting a token for %s: %w", account.Name, err)
	}
	config, err := clientcmd.LoadFromFile(s.plane.Kubeconfig)
	if err != nil {
		return err
	}
	for _, user := range config.AuthInfos {
		user.Token = request.Status.Token
	}
	return clientcmd.WriteToFile(*config, path)
}
