package dashboard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/samber/lo"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

const (
	// Audience marks a token that is good for the dashboard alone.
	Audience = "cluster-orch-dashboard"
	// TokenHeader carries a token through the API server's proxy, which drops Authorization.
	TokenHeader = "X-Cluster-Orch-Token"

	verdictLife = 30 * time.Second
	// reviewRate is how many unknown tokens are put to the API server each second.
	reviewRate = 20
)

// Guard lets in those whom Kubernetes allows to get the resource dashboards.cluster-orch.io.
type Guard struct {
	kube     client.Client
	next     http.Handler
	verdicts *cache.LRUExpireCache
	reviews  *rate.Limiter
}

// verdict is an HTTP status, and what to tell somebody who is refused.
type verdict struct {
	status  int
	message string
}

// NewGuard wraps a handler.
func NewGuard(kube client.Client, next http.Handler) *Guard {
	return &Guard{kube, next, cache.NewLRUExpireCache(1024), rate.NewLimiter(reviewRate, reviewRate)}
}

func tokenOf(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return cmp.Or(r.Header.Get(TokenHeader), lo.Ternary(strings.EqualFold(scheme, "Bearer"), token, ""))
}

// AsViewer returns a way to reach a cluster with the token of a request, and nothing of the config's own account.
func AsViewer(config *rest.Config) func(*http.Request) *rest.Config {
	return func(r *http.Request) *rest.Config {
		viewer := rest.AnonymousClientConfig(config)
		viewer.BearerToken = tokenOf(r)
		return viewer
	}
}

func (g *Guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := tokenOf(r)
	key := sha256.Sum256([]byte(token))
	cached, _ := g.verdicts.Get(key)
	v, known := cached.(verdict)
	switch {
	case token == "":
		v = verdict{http.StatusUnauthorized, `Sign in with Kubernetes: run "cluster-orch dashboard", or send a bearer token.`}
	case known:
	case !g.reviews.Allow():
		v = verdict{http.StatusTooManyRequests, "Too many tokens are being checked. Try again in a second."}
	default:
		var err error
		if v, err = g.review(r.Context(), token); err != nil {
			v = verdict{http.StatusServiceUnavailable, "Kubernetes cannot be asked who you are."}
		} else {
			g.verdicts.Add(key, v, verdictLife)
		}
	}
	if v.status != http.StatusOK {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, v.message, v.status)
		return
	}
	g.next.ServeHTTP(w, r)
}

// lifeOf reads a token that the API server has verified. One with no end lasts for ever.
func lifeOf(token string) time.Duration {
	var claims struct{ Iat, Exp int64 }
	payload, _ := base64.RawURLEncoding.DecodeString(lo.NthOrEmpty(strings.Split(token, "."), 1))
	if json.Unmarshal(payload, &claims) != nil || claims.Exp == 0 {
		return math.MaxInt64
	}
	return time.Duration(claims.Exp-claims.Iat) * time.Second
}

func (g *Guard) review(ctx context.Context, token string) (verdict, error) {
	var who authenticationv1.TokenReviewStatus
	for _, audiences := range [][]string{{Audience}, nil} {
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences}}
		if err := g.kube.Create(ctx, review); err != nil {
			return verdict{}, err
		}
		if who = review.Status; who.Authenticated {
			break
		}
	}
	if !who.Authenticated {
		return verdict{http.StatusUnauthorized, "Kubernetes does not know this token."}, nil
	}
	// Viewers choose how long the shared account's tokens last, and one that lasted would outlive their own rights.
	if strings.HasSuffix(who.User.Username, ":"+ViewerName) && lifeOf(token) > tokenLife {
		return verdict{http.StatusUnauthorized, fmt.Sprintf("A token of %s may last at most %s. Give a tool an account of its own.", ViewerName, tokenLife)}, nil
	}
	access := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: who.User.Username, UID: who.User.UID, Groups: who.User.Groups,
		Extra: lo.MapValues(who.User.Extra, func(v authenticationv1.ExtraValue, _ string) authorizationv1.ExtraValue {
			return authorizationv1.ExtraValue(v)
		}),
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Group: v1alpha1.Group, Resource: "dashboards"},
	}}
	if err := g.kube.Create(ctx, access); err != nil || access.Status.Allowed {
		return verdict{status: http.StatusOK}, err
	}
	return verdict{http.StatusForbidden, fmt.Sprintf("%s may not get dashboards.%s. Bind it to the ClusterRole %s.", who.User.Username, v1alpha1.Group, ViewerName)}, nil
}
