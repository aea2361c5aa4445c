// Package dashboard serves the pages and the JSON API of the telemetry collector, and is their client too.
//
// Pages are plain HTML with no script, and every link is relative, so they work behind any proxy.
// [Handler] lets everybody in; wrap it in a [Guard].
package dashboard

import (
	"context"
	"embed"
	"io"
	"net/http"

	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// Source is what the dashboard shows.
type Source interface {
	Now() *telemetry.Cluster
	Costs(span history.Span, dimensions ...history.Dimension) (history.Answer, error)
	Decisions(q history.Search) (page []history.Decision, more bool, err error)
	Preview(ctx context.Context, manifest []byte) (telemetry.Preview, error)
	Backup(w io.Writer) error
}

//go:embed assets pages
var files embed.FS

// maxBody bounds a manifest, and a form that holds one.
const maxBody = 512 << 10

type server struct{ Source }

// Handler serves every page, the API, and metrics. editor is for the page "edit".
func Handler(source Source, editor, metrics http.Handler) http.Handler {
	s, mux := server{source}, http.NewServeMux()
	for _, p := range s.pages() {
		mux.Handle("GET /"+p.path, s.serve(p))
	}
	mux.Handle("GET /{$}", s.serve(s.pages()[0]))
	mux.Handle("GET /assets/", http.FileServerFS(files))
	mux.Handle("/edit", editor)
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /api/v1/cluster", serveJSON(func(*http.Request) (*telemetry.Cluster, error) { return s.Now(), nil }))
	mux.Handle("GET /api/v1/costs", serveJSON(s.costs))
	mux.Handle("GET /api/v1/decisions", serveJSON(s.decisions))
	mux.Handle("POST /api/v1/preview", serveJSON(s.preview))
	mux.HandleFunc("GET /api/v1/backup", s.backup)
	return hardened(mux)
}

// hardened refuses what another site sends, and keeps a browser from running or framing anything.
func hardened(next http.Handler) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	}), maxBody))
}
