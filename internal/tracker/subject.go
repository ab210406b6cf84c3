package tracker

import (
	"reflect"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/access"
	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/journal"
)

// grace is how long Argo CD gets to compare a new or edited app by itself, as it always does.
const grace = 3 * time.Second

// subject is an app or a set.
type subject struct {
	key     argo.Key
	app     *argo.App
	set     *argo.AppSet
	members []*member
	since   uint64
	saved   decide.Type
}

func (s *subject) meta() *argo.Meta {
	if s.set != nil {
		return &s.set.Meta
	}
	return &s.app.Meta
}

// Seed gives the tracker everything that exists. It is called once, first.
func (t *Tracker) Seed(apps []*argo.App, sets []*argo.AppSet) {
	defer t.lock()()
	for _, app := range apps {
		t.setApp(app)
	}
	for _, set := range sets {
		t.setAppSet(set)
	}
	for name := range t.cfg.Saved.Pending { // Those that still hold are saved again.
		t.cfg.Memory.SavePending(name, decide.Skip)
	}
	t.resume(t.cfg.Saved.Pending)
	for _, r := range t.remotes {
		for _, l := range r.lines {
			t.levelUp(l)
		}
	}
	for id := range t.cfg.Saved.Cursors { // Those that no line has claimed.
		t.cfg.Memory.SaveCursor(id, Cursor{})
	}
	t.cfg.Saved, t.seeded = Saved{}, true
	if t.behind == 0 {
		close(t.caughtUp)
	}
}

// SetApp takes a new version of an app.
func (t *Tracker) SetApp(app *argo.App) {
	defer t.lock()()
	t.setApp(app)
}

// SetAppSet takes a new version of a set.
func (t *Tracker) SetAppSet(set *argo.AppSet) {
	defer t.lock()()
	t.setAppSet(set)
}

// Remove forgets an app or a set.
func (t *Tracker) Remove(key argo.Key) {
	defer t.lock()()
	if s := t.subjects[key]; s != nil {
		t.replace(s, nil)
		s.app, s.set = nil, nil
		delete(t.subjects, key)
	}
}

// Regrant asks again how each repository may be read, after Secrets or projects changed.
func (t *Tracker) Regrant() {
	defer t.lock()()
	for _, s := range t.subjects {
		for _, m := range s.members {
			if m.line == nil {
				continue
			}
			r := m.line.remote
			if grant := t.grant(s, r.URL); grant.Remote.ID != r.ID {
				t.rebuild(s)
				break
			} else if !reflect.DeepEqual(&r.Remote, &grant.Remote) {
				r.Remote = grant.Remote
				r.ask(journal.Recheck)
			}
		}
	}
}

func (t *Tracker) subject(key argo.Key) *subject {
	s := t.subjects[key]
	if s == nil {
		s = &subject{key: key, since: t.clock}
		t.subjects[key] = s
	}
	t.touch(s)
	return s
}

func (t *Tracker) setApp(app *argo.App) {
	s := t.subject(app.Key)
	old := s.app
	s.app = app
	if old != nil && !slices.Equal(old.Status.Revisions, app.Status.Revisions) {
		s.since = t.clock
	}
	if old == nil || old.UID != app.UID || old.SpecID != app.SpecID || old.Project != app.Project || old.Destination != app.Destination ||
		!old.Annotations.Same(app.Annotations, inputs.PathAnnotations...) {
		t.rebuild(s)
		return
	}
	// Argo CD finding a difference at a new commit is what shadow mode watches for.
	found := old.Status.Sync == argo.Synced && app.Status.Sync == argo.OutOfSync && old.Status.Current
	for _, m := range s.members {
		if compared := app.Compared(m.source); compared != m.compared {
			t.recompared(m, compared, found)
		}
		if !m.grace.IsZero() && app.Status.Current {
			m.grace = time.Time{}
			t.mark(m)
		}
	}
	if discovered(old) != discovered(app) {
		for _, m := range s.members {
			m.stale = true
			t.mark(m)
		}
	}
}

// discovered counts the sources that a plugin has claimed, which only the status tells.
func discovered(app *argo.App) (n int) {
	for _, tool := range app.Status.SourceTypes {
		if tool == "Plugin" {
			n++
		}
	}
	return n
}

func (t *Tracker) setAppSet(set *argo.AppSet) {
	s := t.subject(set.Key)
	old := s.set
	s.set = set
	if old == nil || old.Project != set.Project || !reflect.DeepEqual(old.Generators, set.Generators) {
		t.rebuild(s)
	}
}

func (t *Tracker) grant(s *subject, url string) *access.Grant {
	if s.set != nil {
		return t.cfg.Grant(url, s.set.Project, s.key.Namespace)
	}
	return t.cfg.Grant(url, s.app.Project, s.key.Namespace)
}

// rebuild makes a subject's members anew from its spec.
func (t *Tracker) rebuild(s *subject) {
	var members []*member
	if s.set != nil {
		members = t.generators(s)
	} else {
		members = t.sources(s)
	}
	t.replace(s, members)
}

func (t *Tracker) sources(s *subject) []*member {
	var members []*member
	app, invalid := s.app, ""
	for _, i := range app.SourceIndexes() {
		source := app.Source(i)
		if !source.Tracked() {
			continue
		}
		m := &member{owner: s, source: i, readings: inputs.Declared(app, i), compared: app.Compared(i), stale: true}
		m.line, m.first = t.line(t.grant(s, source.RepoURL), source.Target()), m.compared
		if t.seeded && !app.Status.Current {
			m.grace = time.Now().Add(grace)
		}
		if last := app.Status.Last; !t.seeded && last != nil && last.SameSources && i != argo.DrySource && len(last.Revisions) == len(app.Sources) {
			m.addStep(step{from: last.Revisions[i], to: m.compared, optional: true})
		}
		if m.readings[0].Invalid != "" {
			invalid = m.readings[0].Invalid
		}
		members = append(members, m)
	}
	if invalid != "" {
		t.cfg.Journal.Event(&app.Meta, journal.Event{Kind: journal.InvalidAnnotation, Reason: string(decide.InvalidAnnotation),
			Message: invalid + "; the app is refreshed on every push until this is mended"})
	}
	return members
}

func (t *Tracker) generators(s *subject) []*member {
	var members []*member
	for i := range s.set.Generators {
		g := &s.set.Generators[i]
		m := &member{owner: s, source: i, readings: []inputs.SourceInputs{inputs.Generator(g)}}
		switch {
		case g.Floating():
		case g.Target().Pinned():
			continue
		default:
			m.line = t.line(t.grant(s, g.RepoURL), g.Target())
			// A set records no commit. One that is made or edited later is reconciled for that.
			m.unseen = !t.seeded && !m.line.known
		}
		members = append(members, m)
	}
	return members
}

// replace swaps a subject's members, and hands on what the old ones owed.
func (t *Tracker) replace(s *subject, members []*member) {
	old := s.members
	s.members, s.since = members, t.clock
	t.touch(s)
	t.count(s, old, -1)
	t.count(s, members, 1)
	for _, m := range members {
		t.enter(m)
		for _, o := range old {
			if o.source == m.source {
				t.inherit(m, o)
			}
		}
	}
	for _, m := range old {
		t.leave(m)
	}
}

func (t *Tracker) inherit(m, old *member) {
	if m.line != nil && m.line == old.line {
		m.steps, m.first = old.steps, old.first
		m.addStep(step{from: old.compared, to: m.compared})
	}
	m.sent = old.sent
	// Whatever else was owed, the rule finds again if it still holds.
	if d := old.debt; d != nil && (d.Type == decide.Hard || m.line == nil || m.owner.set != nil || !m.line.remote.healthy()) {
		m.debt, d.suspended = d, false
	}
}

// count keeps each line's number of apps, in which an app with two sources counts once.
func (t *Tracker) count(s *subject, members []*member, delta int) {
	if s.key.Set {
		return
	}
	var lines []*line
	for _, m := range members {
		if slices.Contains(lines, m.line) {
			continue
		}
		if r := m.line.remote; delta < 0 {
			delete(r.spanning, s)
		} else if slices.ContainsFunc(lines, func(l *line) bool { return l.remote == r }) {
			r.spanning[s] = struct{}{}
		}
		lines = append(lines, m.line)
		m.line.apps += delta
	}
}
