package dashboard

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	"golang.org/x/oauth2"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

const (
	// ServiceName is the collector's Service, with one port.
	ServiceName = "cluster-telemetry-collector"
	// ViewerName is the ClusterRole that may see the dashboard, and a ServiceAccount that has no other right.
	ViewerName = "cluster-orch-viewer"

	tokenLife = 10 * time.Minute
)

// Client reaches a cluster's collector. The user's own credentials go only to the API server. The
// collector gets a short-lived token of the viewer's account, which is good for nothing else.
type Client struct {
	config    *rest.Config
	base      *url.URL
	transport http.RoundTripper
	tokens    oauth2.TokenSource
}

type tokenFunc func() (*oauth2.Token, error)

func (f tokenFunc) Token() (*oauth2.Token, error) { return f() }

// Connect finds the collector in a namespace, and goes through the API server's proxy unless
// address, or the Service's external name, says where it is. The context bounds the client's life.
func Connect(ctx context.Context, config *rest.Config, namespace, address string) (*Client, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	refused := func(err error) error {
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Errorf("the collector is not installed in namespace %s: %w; give another with --namespace", namespace, err)
		case apierrors.IsForbidden(err):
			return fmt.Errorf("%w; ask to be bound to the ClusterRole %s", err, ViewerName)
		}
		return err
	}
	c := &Client{config: config, transport: http.DefaultTransport, tokens: oauth2.ReuseTokenSource(nil, tokenFunc(func() (*oauth2.Token, error) {
		issued, err := core.ServiceAccounts(namespace).CreateToken(ctx, ViewerName, &authenticationv1.TokenRequest{
			Spec: authenticationv1.TokenRequestSpec{Audiences: []string{Audience}, ExpirationSeconds: new(int64(tokenLife.Seconds()))},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, refused(err)
		}
		return &oauth2.Token{AccessToken: issued.Status.Token, Expiry: time.Now().Add(tokenLife / 2)}, nil
	}))}
	if _, err := c.tokens.Token(); err != nil {
		return nil, err
	}
	if address == "" {
		service, err := core.Services(namespace).Get(ctx, ServiceName, metav1.GetOptions{})
		if err != nil {
			return nil, refused(err)
		}
		port := lo.FirstOrEmpty(service.Spec.Ports)
		address = "http://" + net.JoinHostPort(service.Spec.ExternalName, strconv.Itoa(int(port.Port)))
		if service.Spec.Type != corev1.ServiceTypeExternalName {
			address = core.RESTClient().Get().Namespace(namespace).Resource("services").Name(ServiceName + ":" + port.Name).SubResource("proxy").URL().String()
			if c.transport, err = rest.TransportFor(config); err != nil {
				return nil, err
			}
		}
	}
	if c.base, err = url.Parse(address); err != nil || c.base.Host == "" {
		return nil, fmt.Errorf("%q is not the collector's address; write one such as http://127.0.0.1:8080", address)
	}
	return c, nil
}

// RoundTrip adds the token.
func (c *Client) RoundTrip(r *http.Request) (*http.Response, error) {
	token, err := c.tokens.Token()
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Header.Set(TokenHeader, token.AccessToken)
	return c.transport.RoundTrip(r)
}

func (c *Client) call(ctx context.Context, path string, query url.Values, body []byte, read func(io.Reader) error) error {
	target := c.base.JoinPath("api/v1", path)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, lo.Ternary(body == nil, http.MethodGet, http.MethodPost), target.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := c.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("reaching the collector: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 4096))
		return fmt.Errorf("the collector answered %s: %s", reply.Status, bytes.TrimSpace(text))
	}
	return read(reply.Body)
}

// Report asks for costs, with the API's parameters, and all rows.
func (c *Client) Report(ctx context.Context, query url.Values) (report Report, err error) {
	query = lo.Assign(url.Values{"limit": {strconv.Itoa(maxLimit)}}, query)
	err = c.call(ctx, "costs", query, nil, func(r io.Reader) error { return json.NewDecoder(r).Decode(&report) })
	return report, err
}

// Preview prices a change.
func (c *Client) Preview(ctx context.Context, manifest []byte) (p telemetry.Preview, err error) {
	err = c.call(ctx, "preview", nil, manifest, func(r io.Reader) error { return json.NewDecoder(r).Decode(&p) })
	return p, err
}

// Backup copies the history.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.call(ctx, "backup", nil, nil, func(r io.Reader) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// Local returns a handler for a browser on the user's machine, and the path to open first. That path holds a secret,
// without which other users of the machine, and other sites, get nothing. Edits are saved from here, with the user's own rights.
func (c *Client) Local() (handler http.Handler, entry string) {
	secret, cookie := rand.Text(), "cluster-orch-"+rand.Text()[:8]
	mux := http.NewServeMux()
	editor := hardened(&Editor{Config: func(*http.Request) *rest.Config { return c.config }, Preview: c.Preview})
	mux.Handle("GET /edit", editor)
	mux.Handle("POST /edit", editor)
	mux.Handle("GET /", &httputil.ReverseProxy{Transport: c, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(c.base)
		r.Out.Header = http.Header{"Accept": r.In.Header["Accept"]}
		if theme, err := r.In.Cookie(themeCookie); err == nil {
			r.Out.AddCookie(theme)
		}
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, "The collector cannot be reached: "+err.Error(), http.StatusBadGateway)
	}})
	knows := func(text string) bool { return subtle.ConstantTimeCompare([]byte(text), []byte(secret)) == 1 }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch have, err := r.Cookie(cookie); {
		case knows(r.URL.Query().Get("key")):
			http.SetCookie(w, &http.Cookie{Name: cookie, Value: secret, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
			http.Redirect(w, r, "/", http.StatusSeeOther)
		case err != nil || !knows(have.Value):
			http.Error(w, `Open the address that "cluster-orch dashboard" printed.`, http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, ".."): // it could leave the collector for another path of the API server
			http.NotFound(w, r)
		default:
			mux.ServeHTTP(w, r)
		}
	}), "/?key=" + secret
}
