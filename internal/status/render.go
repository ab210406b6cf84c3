package status

import (
	"embed"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/humanize"
)

//go:embed web
var web embed.FS

// frame is what a page's template gets.
type frame struct {
	Info Info
	Data any
	// Title and Paging are set by a template, for the parts that it calls.
	Title  string
	Paging Paging
	url    *url.URL
}

// Titled returns the frame for the page's head.
func (f frame) Titled(title string) frame { f.Title = title; return f }

// Paged returns the frame for a pager.
func (f frame) Paged(p Paging) frame { f.Paging = p; return f }

// Param returns a parameter of the request.
func (f frame) Param(name string) string { return f.url.Query().Get(name) }

// In reports whether the page is in a section of the menu.
func (f frame) In(section string) bool {
	return f.url.Path == section || section != "/" && strings.HasPrefix(f.url.Path, section+"/")
}

// With returns the address of the first page with one parameter changed.
func (f frame) With(name, value string) string {
	query := f.url.Query()
	query.Del("page")
	if query.Del(name); value != "" {
		query.Set(name, value)
	}
	return "?" + query.Encode()
}

// Turn returns the address of the page that lies some pages on.
func (f frame) Turn(by int) string {
	return f.With("page", strconv.Itoa(min(f.Paging.Page+by, f.Paging.Pages)))
}

// JSON returns the address of the page's twin.
func (f frame) JSON() string {
	if f.url.Path == "/" {
		return apiPrefix + "/overview"
	}
	return apiPrefix + f.url.RequestURI()
}

func parseTemplates(namespace string) *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"appURL": func(app string) string {
			ns, name, _ := strings.Cut(app, "/")
			return "/apps/" + url.PathEscape(ns) + "/" + url.PathEscape(name)
		},
		"appName": func(app string) string {
			key := argo.ParseKey(app, namespace)
			if key.Namespace == namespace {
				return key.Name
			}
			return key.Namespace + "/" + key.Name
		},
		"isSet":   func(app string) bool { return argo.ParseKey(app, namespace).Set },
		"number":  humanize.Number[int],
		"total":   humanize.Number[int64],
		"percent": percent,
		"share":   share[int],
		"meaning": func(reason string) string { return meaning(decide.Reason(reason)) },
		"reason":  meaning,
		"short":   humanize.Commit,
		"refName": refName,
		"stamp":   stamp,
		"age":     age,
		"iso":     func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"tone":    tone,
		"warning": warning,
		"first":   first[string],
		"edges":   first[Edge],
		"minus":   func(a, b int) int { return a - b },
	}).ParseFS(web, "web/*.html"))
}

// tone gives the colour of an outcome, or of a status in Argo CD.
func tone(word string) string {
	switch word {
	case argo.Synced, argo.Healthy, string(Refreshed):
		return "good"
	case argo.OutOfSync, "Progressing", string(Held), string(SkippedNarrow), string(Unanswered), string(NotJudged):
		return "warn"
	case "Degraded", "Missing", string(Abandoned):
		return "bad"
	}
	return ""
}
