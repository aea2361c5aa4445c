package distributor

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	relayedHeader = "Cluster-Orch-Relayed"
	// relayTimeout leaves time to decide here within the webhook's own timeout.
	relayTimeout = 1500 * time.Millisecond
	// largestRequest is controller-runtime's limit too.
	largestRequest = 7 << 20
)

var relayed = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "cluster_orch_split_relayed_total", Help: "Requests passed to the leader, which answered or failed. A failed one is decided by this replica.",
}, []string{"outcome"})

// Identity is a replica's name in the lease, which tells the others where to find it. The address may be empty.
func Identity(address string) string { return address + "_" + string(uuid.NewUUID()) }

// relay passes requests to the leader, since only one ledger can count a burst exactly.
// While there is none that answers, each replica decides from its own.
type relay struct {
	elected <-chan struct{}
	// leader is the lease holder's address, and transport trusts the certificate that all replicas share.
	leader    atomic.Pointer[string]
	transport atomic.Pointer[http.Transport]
}

func (r *relay) follow(identity string) {
	address, _, _ := strings.Cut(identity, "_")
	r.leader.Store(&address)
}

func (r *relay) trust(bundle []byte, name string) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	if old := r.transport.Swap(&http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name, MinVersion: tls.VersionTLS13}, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute,
	}); old != nil {
		old.CloseIdleConnections()
	}
}

func (r *relay) leads() bool {
	select {
	case <-r.elected:
		return true
	default:
		return false
	}
}

func (r *relay) before(local http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		leader, transport := r.leader.Load(), r.transport.Load()
		if r.leads() || leader == nil || *leader == "" || transport == nil || request.Header.Get(relayedHeader) != "" {
			local.ServeHTTP(w, request)
			return
		}
		body, _ := io.ReadAll(io.LimitReader(request.Body, largestRequest)) // the handler reports a body that is cut short
		rewound := func(ctx context.Context) *http.Request {
			again := request.WithContext(ctx)
			again.Body = io.NopCloser(bytes.NewReader(body))
			return again
		}
		ctx, cancel := context.WithTimeout(request.Context(), relayTimeout)
		defer cancel()
		(&httputil.ReverseProxy{
			Transport: transport,
			Rewrite: func(p *httputil.ProxyRequest) {
				p.SetURL(&url.URL{Scheme: "https", Host: *leader})
				p.Out.Header.Set(relayedHeader, "true")
			},
			ModifyResponse: func(*http.Response) error {
				relayed.WithLabelValues("answered").Inc()
				return nil
			},
			ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
				relayed.WithLabelValues("failed").Inc()
				local.ServeHTTP(w, rewound(request.Context()))
			},
		}).ServeHTTP(w, rewound(ctx))
	})
}
