package tracker

import (
	"context"
	"maps"
	"slices"

	"github.com/argocd-winnow/winnow/internal/access"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/repo"
	"github.com/argocd-winnow/winnow/internal/tracker/index"
)

// remote is one repository, read with one set of rights.
type remote struct {
	mirror.Remote
	key repo.Key
	// refusal says why Git is not used for it at all.
	refusal string
	// failure says why the last sweep failed.
	failure string
	lines   map[repo.Target]*line
	// spanning holds the apps that are on several of its lines.
	spanning map[*subject]struct{}

	// dirty holds the members to judge from their own commit, with the clock when each was marked.
	dirty   map[*member]uint64
	pending []announcement
	awaited []announcement
	// trigger is why the next sweep must list refs, if it must.
	trigger           journal.Trigger
	initial, sweeping bool
	wake              chan struct{}
	stop              context.CancelFunc
}

// line is one targetRevision of a remote, and the sources that follow it.
type line struct {
	remote *remote
	target repo.Target
	// ref and tip are the cursor: what Git last said. They are empty for a ref that does not exist.
	ref, tip string
	known    bool
	// past holds the earlier tips.
	past recent
	// early is the last commit that a payload was acted on for, ahead of Git.
	early string
	// heard and heardFrom are the last move that was judged on a payload alone, or else heard is tip.
	heard, heardFrom string
	// announced holds the commits that payloads have named, and unheard the members that Argo CD has compared at another.
	announced recent
	unheard   map[*member]struct{}

	members map[*member]struct{}
	apps    int
	paths   index.Paths[*member]
	// always holds the members that every move concerns.
	always map[*member]struct{}
}

func (r *remote) usesGit() bool { return r.refusal == "" }

func (r *remote) healthy() bool { return r.refusal == "" && r.failure == "" }

// ask has the remote's refs listed soon.
func (r *remote) ask(trigger journal.Trigger) {
	if r.trigger == "" || trigger == journal.CatchUp {
		r.trigger = trigger
	}
	signal(r.wake)
}

// line returns the line of a target, which it makes, with its remote, if need be.
func (t *Tracker) line(grant *access.Grant, target repo.Target) *line {
	r := t.remotes[grant.Remote.ID]
	if r == nil {
		r = t.addRemote(grant)
	}
	l := r.lines[target]
	if l == nil {
		l = &line{remote: r, target: target, members: map[*member]struct{}{}, always: map[*member]struct{}{}, unheard: map[*member]struct{}{}}
		if saved, ok := t.cfg.Saved.Cursors[l.id()]; ok {
			l.ref, l.tip, l.heard, l.known = saved.Ref, saved.Tip, saved.Heard, saved.Tip != ""
			l.announced.add(saved.Heard)
			delete(t.cfg.Saved.Cursors, l.id())
		}
		r.lines[target] = l
		r.ask(journal.CatchUp)
	}
	return l
}

func (t *Tracker) addRemote(grant *access.Grant) *remote {
	r := &remote{
		Remote: grant.Remote, key: repo.KeyOf(grant.Remote.URL), refusal: grant.Refusal, wake: make(chan struct{}, 1),
		lines: map[repo.Target]*line{}, spanning: map[*subject]struct{}{}, dirty: map[*member]uint64{},
	}
	t.remotes[r.ID], t.byKey[r.key] = r, append(t.byKey[r.key], r)
	t.cfg.Journal.Metrics.AddRepo(string(r.key))
	switch {
	case t.cfg.Open == nil:
		r.refusal = "Git is turned off"
	case r.refusal != "":
		t.cfg.Journal.Log.Warn("not fetching a repository; its pushes are judged on their payloads", "repo", r.key, "cause", r.refusal)
	default:
		if r.initial = !t.seeded; r.initial {
			t.behind++
		}
		t.idle = append(t.idle, r)
		signal(t.started)
	}
	return r
}

func (t *Tracker) dropLine(l *line) {
	r := l.remote
	delete(r.lines, l.target)
	t.cfg.Memory.SaveCursor(l.id(), Cursor{})
	if len(r.lines) > 0 {
		return
	}
	delete(t.remotes, r.ID)
	if t.byKey[r.key] = slices.DeleteFunc(t.byKey[r.key], func(o *remote) bool { return o == r }); len(t.byKey[r.key]) == 0 {
		delete(t.byKey, r.key)
	}
	t.reportHealth(r.key)
	t.swept(r)
	if r.stop != nil {
		r.stop()
	}
}

func (t *Tracker) reportHealth(key repo.Key) {
	gauge := t.cfg.Journal.Metrics.GitUp
	switch remotes := t.byKey[key]; {
	case !slices.ContainsFunc(remotes, (*remote).usesGit):
		gauge.DeleteLabelValues(string(key))
	case slices.ContainsFunc(remotes, func(r *remote) bool { return r.failure != "" }):
		gauge.WithLabelValues(string(key)).Set(0)
	default:
		gauge.WithLabelValues(string(key)).Set(1)
	}
}

// concerned returns the members of a line that a diff may affect.
func (l *line) concerned(diff *decide.Diff) map[*member]struct{} {
	if !diff.Known() {
		return maps.Clone(l.members)
	}
	found := l.paths.Match(diff.Changes())
	maps.Copy(found, l.always)
	return found
}

// recent is the last few of a series of commits.
type recent []string

const recentCommits = 64

func (r *recent) add(commit string) {
	if commit != "" && !r.has(commit) {
		*r = append((*r)[max(len(*r)-recentCommits+1, 0):], commit)
	}
}

func (r *recent) has(commit string) bool { return slices.Contains(*r, commit) }
