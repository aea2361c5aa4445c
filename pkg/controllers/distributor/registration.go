package distributor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/split"
)

// registration is how the last attempt to register went.
type registration struct {
	err error
}

// register fills in the Secret and the MutatingWebhookConfiguration, which are installed empty. Every replica
// does so, to the same effect, so that none serves a certificate before the API server trusts it.
func (d *distributor) register(ctx context.Context) error {
	now := d.clock.Now()
	d.ledger.expire(now)
	lease := &coordinationv1.Lease{}
	_ = d.live.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: Name}, lease) // with no leader known, this replica decides
	d.relay.follow(lo.FromPtr(lease.Spec.HolderIdentity))

	err := d.publish(ctx)
	if apierrors.IsConflict(err) {
		err = d.publish(ctx) // another replica was first
	}
	d.registered.Store(&registration{err: err})
	return err
}

func (d *distributor) publish(ctx context.Context) error {
	secret, configuration, host := &corev1.Secret{}, &admissionv1.MutatingWebhookConfiguration{}, Name+"."+d.Namespace+".svc"
	s, err := d.settings(ctx)
	if err := errors.Join(err, d.live.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: Name}, secret)); err != nil {
		return fmt.Errorf("reading the webhook's settings and certificate: %w", err)
	}
	var changed bool
	if secret.Data, changed, err = renewed(secret.Data, host, d.clock.Now()); changed && err == nil {
		err = d.client.Update(ctx, secret)
	}
	if err != nil {
		return fmt.Errorf("making the webhook's certificate: %w", err)
	}
	err = d.live.Get(ctx, client.ObjectKey{Name: Name}, configuration)
	if wanted := d.webhooks(s.Policy, bundleOf(secret.Data)); err == nil && !equality.Semantic.DeepEqual(configuration.Webhooks, wanted) {
		configuration.Webhooks = wanted
		err = d.client.Update(ctx, configuration)
	}
	if err != nil {
		return fmt.Errorf("registering the webhook: %w", err)
	}
	if d.keys.version != secret.ResourceVersion {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err != nil {
			return err
		}
		d.keys.version = secret.ResourceVersion
		d.keys.serving.Store(&pair)
		d.relay.trust(bundleOf(secret.Data), host)
	}
	return nil
}

// webhooks is empty while nothing is split, so that the API server makes no call. It spells out every default, to compare equal.
func (d *distributor) webhooks(p split.Policy, bundle []byte) []admissionv1.MutatingWebhook {
	if p.Idle() {
		return nil
	}
	reach := metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: lo.Union(p.Excluded, []string{metav1.NamespaceSystem}),
	}
	if cluster, namespaces := p.Reach(); !cluster {
		reach.Operator, reach.Values = metav1.LabelSelectorOpIn, namespaces
	}
	return []admissionv1.MutatingWebhook{{
		Name: "split." + v1alpha1.Group,
		ClientConfig: admissionv1.WebhookClientConfig{
			CABundle: bundle, Service: &admissionv1.ServiceReference{Namespace: d.Namespace, Name: Name, Path: new(path), Port: &d.ServicePort},
		},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}, Scope: new(admissionv1.NamespacedScope)},
		}},
		NamespaceSelector:       &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{reach}},
		ObjectSelector:          &metav1.LabelSelector{},
		FailurePolicy:           new(admissionv1.Ignore),
		TimeoutSeconds:          new(int32(3)),
		SideEffects:             new(admissionv1.SideEffectClassNoneOnDryRun),
		MatchPolicy:             new(admissionv1.Equivalent),
		ReinvocationPolicy:      new(admissionv1.NeverReinvocationPolicy),
		AdmissionReviewVersions: []string{"v1"},
	}}
}
