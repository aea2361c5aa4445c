package distributor

import (
	"crypto/tls"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

const (
	certificateLife = 365 * 24 * time.Hour
	// renewAhead is how long before its end a certificate is replaced.
	renewAhead = 90 * 24 * time.Hour
	// previousKey keeps the last certificate trusted, for replicas that have not yet seen the new one.
	previousKey = "previous.crt"
)

// keys is the certificate that this replica serves.
type keys struct {
	serving atomic.Pointer[tls.Certificate]
	// version is the Secret's that it came from.
	version string
}

func (k *keys) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if c := k.serving.Load(); c != nil {
		return c, nil
	}
	return nil, errors.New("there is no certificate yet")
}

// renewed returns the data that the Secret should have, and whether that is new.
func renewed(data map[string][]byte, host string, now time.Time) (map[string][]byte, bool, error) {
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err == nil && pair.Leaf.VerifyHostname(host) == nil && now.Add(renewAhead).Before(pair.Leaf.NotAfter) {
		return data, false, nil
	}
	next := map[string][]byte{}
	if err == nil {
		next[previousKey] = data[corev1.TLSCertKey]
	}
	next[corev1.TLSCertKey], next[corev1.TLSPrivateKeyKey], err = cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: host, MaxAge: certificateLife})
	return next, true, err
}

func bundleOf(data map[string][]byte) []byte {
	return slices.Concat(data[corev1.TLSCertKey], data[previousKey])
}
