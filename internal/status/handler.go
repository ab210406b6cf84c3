package status

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/repo"
)

const (
	apiPrefix = "/api/v1"
	// policy allows no script at all, so a name that slipped past the escaping still could not run.
	policy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type handler struct {
	cfg   Config
	mux   *http.ServeMux
	pages *template.Template
}

// NewHandler returns the handler of the admin port.
func NewHandler(cfg Config) http.Handler {
	h := &handler{cfg: cfg, mux: http.NewServeMux(), pages: parseTemplates(cfg.Namespace)}
	route(h, "/{$}", "overview", (*request).overview)
	route(h, "/pushes", "pushes", (*request).pushes)
	route(h, "/pushes/{id}", "push", (*request).push)
	route(h, "/apps", "apps", (*request).appList)
	route(h, "/apps/{app...}", "app", (*request).app)
	route(h, "/explain", "explain", (*request).explanation)
	route(h, "/holds", "holds", (*request).holds)
	route(h, "/graph", "graph", (*request).graph)
	route(h, "/search", "search", (*request).search)
	for _, name := range []string{"style.css", "icon.svg"} {
		h.mux.HandleFunc("/"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, web, "web/"+name) })
	}
	h.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		h.fail(w, r, refuse(http.StatusNotFound, "there is no such page"))
	})
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		h.fail(w, r, refuse(http.StatusMethodNotAllowed, "the status page only reads; use GET"))
		return
	}
	h.mux.ServeHTTP(w, r)
}

// route serves one view twice: as a page, and as JSON.
func route[T any](h *handler, pattern, name string, view func(*request) (T, error)) {
	serve := func(w http.ResponseWriter, r *http.Request) {
		snapshot, err := h.cfg.Journal(r.Context())
		if err != nil {
			h.fail(w, r, refuse(http.StatusServiceUnavailable, "cannot read the journal: %v", err))
			return
		}
		req := &request{Request: r, cfg: &h.cfg, journal: snapshot, keys: map[string]repo.Key{}}
		req.apps, req.sets = h.cfg.Apps()
		if value, err := view(req); err != nil {
			h.fail(w, r, err)
		} else {
			h.write(w, r, http.StatusOK, name, value)
		}
	}
	h.mux.HandleFunc(pattern, serve)
	h.mux.HandleFunc(apiPrefix+strings.Replace(pattern, "{$}", name, 1), serve)
}

func (h *handler) write(w http.ResponseWriter, r *http.Request, code int, name string, value any) {
	var body bytes.Buffer
	var err error
	if strings.HasPrefix(r.URL.Path, "/api/") {
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(&body).Encode(value)
	} else {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = h.pages.ExecuteTemplate(&body, name+".html", frame{Info: h.cfg.Info(), Data: value, url: r.URL})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(code)
	_, _ = body.WriteTo(w)
}

// Error is the body of every answer other than 200.
type Error struct {
	Message string `json:"error"`
	code    int
}

func (e *Error) Error() string { return e.Message }

func refuse(code int, format string, args ...any) error {
	return &Error{Message: fmt.Sprintf(format, args...), code: code}
}

func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	refusal := &Error{Message: err.Error()}
	errors.As(err, &refusal)
	h.write(w, r, cmp.Or(refusal.code, http.StatusInternalServerError), "error", refusal)
}

// request is one request, with the one version of the journal and the apps that answers it.
type request struct {
	*http.Request
	cfg     *Config
	journal *journal.Snapshot
	apps    []*argo.App
	sets    []*argo.AppSet
	// keys and held are filled on demand, since thousands of apps share a few URLs and most views show no hold.
	keys map[string]repo.Key
	held map[string]*journal.Hold
}

func (r *request) param(name string) string { return strings.TrimSpace(r.URL.Query().Get(name)) }

func (r *request) repoKey(url string) repo.Key {
	key, ok := r.keys[url]
	if !ok {
		key = repo.KeyOf(url)
		r.keys[url] = key
	}
	return key
}

func (r *request) hold(app string) *journal.Hold {
	if r.held == nil {
		r.held = make(map[string]*journal.Hold, len(r.journal.Holds))
		for i := range r.journal.Holds {
			r.held[r.journal.Holds[i].App] = &r.journal.Holds[i]
		}
	}
	return r.held[app]
}
