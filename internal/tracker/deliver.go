package tracker

import (
	"cmp"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
	"github.com/argocd-winnow/winnow/internal/webhook"
)

// announcement is one ref of a delivery.
type announcement struct {
	webhook.Update
	id            string
	head          string
	authenticated bool
	received      time.Time
}

// Deliver acts on a webhook. It does no I/O.
func (t *Tracker) Deliver(d *webhook.Delivery) {
	keys := t.cfg.Settings().Aliases.Keys(d.URLs)
	defer t.lock()()
	for key := range t.byKey {
		if d.Name == "" {
			break
		}
		if key.EndsWith(d.Name) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	t.float(keys, d.Name, d.Received)
	for _, key := range keys {
		for _, u := range d.Updates {
			a := announcement{Update: u, id: d.ID, head: d.Head, authenticated: d.Authenticated, received: d.Received}
			followed := false
			for _, r := range t.byKey[key] {
				followed = t.announce(r, a) || followed
			}
			if followed {
				t.cfg.Journal.Store.AddDelivery(journal.Delivery{Time: d.Received, ID: d.ID, Provider: string(d.Provider), Repo: string(key), Ref: u.Ref, After: u.After})
			}
		}
	}
}

// float refreshes the sets whose templated generators may read one of the repositories.
func (t *Tracker) float(keys []repo.Key, name string, heard time.Time) {
	for m := range t.floating {
		url := m.owner.set.Generators[m.source].RepoURL
		if key := repo.KeyOf(url); argo.Templated(url) || slices.Contains(keys, key) || key.EndsWith(name) {
			t.owe(m, debt{Decision: decide.Source(m.readings, decide.Changed(nil), t.options()), crowd: len(t.floating), heard: heard})
		}
	}
}

// follows reports whether an announcement may be about the line, and whether it surely is.
func (l *line) follows(a *announcement) (may, sure bool) {
	if !l.target.IsHead() {
		return l.target.Follows(a.Ref, ""), true
	}
	head := ""
	if l.ref != "HEAD" {
		head = l.ref
	}
	return l.target.Follows(a.Ref, cmp.Or(a.head, head)) || a.Ref == head, cmp.Or(a.head, head) == a.Ref
}

func (r *remote) following(a *announcement) []*line {
	var lines []*line
	for _, l := range r.lines {
		if may, _ := l.follows(a); may {
			lines = append(lines, l)
		}
	}
	return lines
}

func (t *Tracker) announce(r *remote, a announcement) (followed bool) {
	lines := r.following(&a)
	if len(lines) == 0 {
		return false
	}
	if r.healthy() {
		t.headStart(lines, &a)
		r.pending = enqueue(r.pending, a)
	} else {
		t.judgePayload(r, &a)
	}
	if r.usesGit() {
		if a.Files = nil; a.After != "" && !slices.ContainsFunc(r.awaited, func(o announcement) bool { return o.Ref == a.Ref && o.After == a.After }) {
			r.awaited = append(r.awaited[max(len(r.awaited)-limits.PendingUpdates+1, 0):], a)
		}
		r.ask(journal.Webhook)
	}
	return true
}

// enqueue adds an announcement to a bounded list. In a full one it folds into the last of its ref.
func enqueue(pending []announcement, a announcement) []announcement {
	if len(pending) < limits.PendingUpdates {
		return append(pending, a)
	}
	a.Files, a.Incomplete = nil, "too many pushes were waiting"
	for i := len(pending) - 1; i >= 0; i-- {
		if pending[i].Ref == a.Ref {
			pending[i] = a
			return pending
		}
	}
	if len(pending) < 2*limits.PendingUpdates {
		return append(pending, a)
	}
	return pending // Git's verdict is owed for all of them anyway.
}

// headStart refreshes the apps that a payload's files concern without waiting
// for Git. It never skips any: Git's diff follows. A late or repeated delivery
// gets no head start, and neither does what only Git can judge well.
func (t *Tracker) headStart(lines []*line, a *announcement) {
	if t.cfg.Shadow || len(a.Files) == 0 || a.Forced || a.Before == "" || a.After == "" {
		return
	}
	diff, opts := decide.Listed(a.Files), t.options()
	verdicts := map[*member]decide.Decision{}
	for _, l := range lines {
		if !l.continues(a) {
			continue
		}
		l.early = a.After
		for m := range l.concerned(diff) {
			astray := l.known && m.dirty() && m.compared != l.tip && m.compared != a.Before && !l.past.has(m.compared)
			if m.owner.set != nil || m.unsettled() || m.stale && !m.readings[0].Annotated || astray {
				continue
			}
			if d := decide.Source(m.readings, diff, opts); d.Type == decide.Normal {
				verdicts[m] = d
			}
		}
	}
	for m, d := range verdicts {
		t.owe(m, debt{Decision: d, goal: a.After, crowd: len(verdicts), heard: a.received, early: true})
	}
}

// continues reports whether an announcement takes the line on from where it is known to be, if it is.
func (l *line) continues(a *announcement) bool {
	if _, sure := l.follows(a); !sure {
		return false
	}
	if !l.known {
		return repo.IsBranch(a.Ref) && (l.early == "" || l.early == a.Before)
	}
	return (l.ref == a.Ref || l.ref == "HEAD") && a.Before == cmp.Or(l.early, l.tip) && a.After != l.tip && !l.past.has(a.After)
}

// evidence says what a payload proves about a line, and the commit that a refresh must then reach.
func (l *line) evidence(a *announcement) (diff *decide.Diff, goal string) {
	_, sure := l.follows(a)
	repeated := a.Before == l.heardFrom && a.After == l.heard
	next := l.heard == "" || a.Before == l.heard || repeated
	// For an annotated tag, After is no commit.
	if a.authenticated && sure && next && repo.IsBranch(a.Ref) {
		goal = a.After
	}
	untrusted := func(why string) *decide.Diff { return decide.Unknown(decide.UntrustedPayload, why) }
	switch {
	case a.Deleted:
		return decide.Unknown(decide.RefDeleted, ""), ""
	case a.Created || !l.target.IsHead() && !l.target.ExactName(a.Ref):
		return decide.Unknown(decide.NewRef, ""), goal
	case !a.authenticated:
		return untrusted("the delivery is not authenticated"), ""
	case a.Incomplete != "":
		return untrusted(a.Incomplete), goal
	case !sure:
		return untrusted("the payload does not name the default branch"), ""
	case !next:
		return untrusted("the push does not follow the last one"), ""
	}
	return decide.Listed(a.Files), goal
}

// judgePayload judges a push when Git cannot.
func (t *Tracker) judgePayload(r *remote, a *announcement) {
	var rep *report
	for _, l := range r.following(a) {
		if l.known && a.After == l.tip && l.heard == l.tip && r.usesGit() {
			continue // Git has judged it already.
		}
		diff, goal := l.evidence(a)
		if rep == nil {
			rep = newReport(r, a.Ref, a.Before, a.After, journal.Webhook, a.received)
			rep.Evidence, rep.Note = journal.Payload, cmp.Or(r.refusal, r.failure)
			rep.Repeat = a.After == l.heard && a.Before == l.heardFrom && a.After != ""
			rep.announced(a)
		}
		rep.covers(l, diff)
		for m := range l.concerned(diff) {
			d := decide.Source(m.readings, diff, t.options())
			if !d.Refresh() && m.unsettled() {
				d = decide.Decision{Type: decide.Normal, Reason: decide.NotCompared}
			}
			t.forget(m, diff)
			m.tries = 0
			rep.add(m, d, d, goal)
		}
		t.hear(l, a)
	}
	if rep != nil {
		t.conclude(rep)
	}
}

// levelUp covers a start without Git while an enforced app is due to sync. No
// payload says what else its commit changed, so the apps at other commits are refreshed first.
func (t *Tracker) levelUp(l *line) {
	if l.remote.usesGit() {
		return
	}
	due := map[string]bool{}
	for m := range l.members {
		if app := m.owner.app; app != nil && app.Sync != nil && app.Status.Sync == argo.OutOfSync && !l.announced.has(m.compared) {
			due[m.compared] = true
		}
	}
	for m := range l.members {
		if m.owner.app != nil && (len(due) > 1 || len(due) == 1 && !due[m.compared]) {
			t.owe(m, debt{crowd: l.apps, Decision: decide.Decision{
				Type: decide.Normal, Reason: decide.UntrustedPayload, Detail: "another app is due to sync a commit that no webhook announced",
			}})
		}
	}
}

// forget drops the inferred inputs of a member once one of them has changed, since they cannot be read again now.
func (t *Tracker) forget(m *member, diff *decide.Diff) {
	if !slices.ContainsFunc(m.readings, func(r inputs.SourceInputs) bool {
		return m.owner.app != nil && r.Inferred != nil && diff.Touches(r.Inferred)
	}) {
		return
	}
	readings := slices.Clone(m.readings)
	for i := range readings {
		readings[i].Inferred = nil
	}
	m.stale = true
	m.file(readings)
	t.mark(m)
}

// hear moves the cursor that payloads must follow. A delivery that is not
// authenticated never does, or it could hide the gap that a lost one leaves.
func (t *Tracker) hear(l *line, a *announcement) {
	l.announced.add(a.After)
	for m := range l.unheard {
		if m.compared == a.After || !repo.IsBranch(a.Ref) {
			delete(l.unheard, m)
			t.touch(m.owner)
		}
	}
	if _, sure := l.follows(a); sure && a.authenticated {
		l.heardFrom, l.heard = a.Before, a.After
		t.saveCursor(l)
	}
}
