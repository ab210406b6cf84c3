package status

import (
	"net/http"
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/order"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// AppSummary is an Application or an ApplicationSet as it is now.
type AppSummary struct {
	// App is namespace/name, behind "applicationset:" for a set.
	App     string   `json:"app"`
	Project string   `json:"project,omitempty"`
	Sources []Source `json:"sources"`
	Sync    string   `json:"sync,omitempty"`
	Health  string   `json:"health,omitempty"`
	// Ordering is "enforced" or "best-effort", or empty with no ordering annotation.
	Ordering order.Level   `json:"ordering,omitempty"`
	Hold     *journal.Hold `json:"hold,omitempty"`
}

// Source is what a source or a Git generator follows.
type Source struct {
	// Repo is the repository's key, which holds no credentials.
	Repo   repo.Key `json:"repo"`
	Target string   `json:"target"`
	Path   string   `json:"path,omitempty"`
	// Tracked is false for a pinned commit, a chart or an image, which no push moves.
	Tracked bool `json:"tracked"`
	// Compared is the revision at which Argo CD last compared it.
	Compared string `json:"compared,omitempty"`
}

// subject is an app or a set. One that only the journal remembers has just a name.
type subject struct {
	name    string
	meta    *argo.Meta
	app     *argo.App
	set     *argo.AppSet
	sources []Source
}

func (r *request) ofApp(app *argo.App) subject {
	s := subject{name: app.String(), meta: &app.Meta, app: app}
	for _, i := range app.SourceIndexes() {
		source := app.Source(i)
		s.sources = append(s.sources, Source{
			Repo: r.repoKey(source.RepoURL), Target: source.Target().String(), Path: source.Path,
			Tracked: source.Tracked(), Compared: app.Compared(i),
		})
	}
	return s
}

func (r *request) ofSet(set *argo.AppSet) subject {
	s := subject{name: set.String(), meta: &set.Meta, set: set}
	for _, g := range set.Generators {
		s.sources = append(s.sources, Source{Repo: r.repoKey(g.RepoURL), Target: g.Target().String(), Tracked: !g.Target().Pinned()})
	}
	return s
}

func (s *subject) follows(p *journal.Push) bool {
	return slices.ContainsFunc(s.sources, func(source Source) bool {
		return source.Tracked && string(source.Repo) == p.Repo && slices.Contains(p.Targets, source.Target)
	})
}

func (s *subject) newerThan(p *journal.Push) bool {
	return s.meta != nil && s.meta.Created.After(p.Time)
}

func (r *request) summary(s subject) AppSummary {
	summary := AppSummary{App: s.name, Sources: append([]Source{}, s.sources...), Hold: r.hold(s.name)}
	if s.set != nil {
		summary.Project = s.set.Project
	}
	if s.app != nil {
		summary.Project, summary.Sync, summary.Health = s.app.Project, s.app.Status.Sync, s.app.Status.Health
		if spec := order.Parse(s.app); spec != nil {
			summary.Ordering = spec.Level
		}
	}
	return summary
}

// keysWhere lists the apps and then the sets that pass a test.
func (r *request) keysWhere(keep func(argo.Key) bool) []argo.Key {
	var keys []argo.Key
	for _, app := range r.apps {
		if keep(app.Key) {
			keys = append(keys, app.Key)
		}
	}
	for _, set := range r.sets {
		if keep(set.Key) {
			keys = append(keys, set.Key)
		}
	}
	return keys
}

func (r *request) keysNamed(text string) []argo.Key {
	matches := named(text)
	return r.keysWhere(func(key argo.Key) bool { return text == "" || matches(key.String()) })
}

func (r *request) lookUp(key argo.Key) subject {
	if i, found := slices.BinarySearchFunc(r.apps, key, func(a *argo.App, k argo.Key) int { return a.Compare(k) }); found {
		return r.ofApp(r.apps[i])
	}
	if i, found := slices.BinarySearchFunc(r.sets, key, func(s *argo.AppSet, k argo.Key) int { return s.Compare(k) }); found {
		return r.ofSet(r.sets[i])
	}
	return subject{name: key.String()}
}

func (r *request) summaryOf(key argo.Key) AppSummary { return r.summary(r.lookUp(key)) }

// find resolves what a person typed. A bare name that Argo CD's namespace lacks may be in any other.
func (r *request) find(name string) (subject, error) {
	if name == "" {
		return subject{}, refuse(http.StatusBadRequest, "name an app, as name or namespace/name")
	}
	key := argo.ParseKey(name, r.cfg.Namespace)
	s := r.lookUp(key)
	if s.meta != nil {
		return s, nil
	}
	if !strings.Contains(name, "/") {
		switch keys := r.keysWhere(func(k argo.Key) bool { return k.Name == key.Name && (k.Set || !key.Set) }); len(keys) {
		case 0:
		case 1:
			return r.lookUp(keys[0]), nil
		default:
			return s, refuse(http.StatusBadRequest, "%s could be any of %s", name, someKeys(keys))
		}
	}
	if len(r.eventsOf(s.name)) > 0 || slices.ContainsFunc(r.journal.Pushes, func(p journal.Push) bool { return verdictOn(&p, s.name) != nil }) {
		return s, nil
	}
	if similar := r.keysNamed(key.Name); len(similar) > 0 {
		return s, refuse(http.StatusNotFound, "the server knows no app %s; similar names are %s", s.name, someKeys(similar))
	}
	return s, refuse(http.StatusNotFound, "the server knows no app %s; check that it watches that namespace, and is not the demo", s.name)
}

func someKeys(keys []argo.Key) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.String()
	}
	return humanize.Some(names, 5)
}

// eventsOf returns an app's history, newest first.
func (r *request) eventsOf(app string) []journal.Event {
	return filter(r.journal.Events, func(e *journal.Event) bool { return e.App == app })
}
