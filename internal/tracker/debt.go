package tracker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// debt is a refresh that a member is owed.
type debt struct {
	decide.Decision
	// goal is the commit at which a normal refresh is no longer needed. When it
	// is empty, only a refresh settles the debt.
	goal  string
	crowd int
	// heard is when winnow learnt of the push; it is zero when none caused the debt.
	heard     time.Time
	notBefore time.Time
	// early marks a debt that rests on a payload, ahead of Git's verdict.
	early bool
	// suspended marks one that a refresh may have settled. Git decides; if it cannot, the debt stands.
	suspended bool
	// at is the clock when it was incurred, and from the compared commit when it was sent.
	at   uint64
	from string
	// path lists the commits that Argo CD has compared the app at since it was sent.
	path []string
}

// owe adds to what a member is owed.
func (t *Tracker) owe(m *member, d debt) {
	hard := d.Type == decide.Hard
	covered := m.sent != nil && m.sent.goal == d.goal && (!hard || m.sent.Type == decide.Hard)
	reached := m.sent == nil && m.compared == d.goal && (!hard || m.hardDone)
	if t.cfg.Shadow || d.goal != "" && (covered || reached) {
		return
	}
	if d.goal != m.triedFor || d.goal == "" && d.Reason != decide.RefDeleted {
		m.tries, m.triedFor, m.abandoned = 0, d.goal, false
	}
	if m.tries >= limits.RefreshAttempts {
		t.abandon(m, d)
		return
	}
	if m.tries > 0 {
		d.notBefore = m.endedAt.Add(m.pause() << (m.tries - 1))
	}
	d.at = t.clock
	old := m.debt
	if old != nil && !old.suspended {
		d.Decision, d.crowd, d.early = decide.Merge(old.Decision, d.Decision), min(old.crowd, d.crowd), old.early && d.early
		if !old.heard.IsZero() {
			d.heard = old.heard
		}
		if old.goal == "" {
			d.goal = ""
		}
	}
	if old == nil || old.goal != d.goal {
		m.owner.since = t.clock
	}
	m.debt = &d
	m.classify()
	t.touch(m.owner)
}

// resume takes on the refreshes that an earlier leader owed.
func (t *Tracker) resume(debts map[string]decide.Type) {
	for name, owed := range debts {
		if s := t.subjects[argo.ParseKey(name, "")]; s != nil {
			for _, m := range s.members {
				t.owe(m, debt{Decision: decide.Decision{Type: owed, Reason: decide.Resumed}, crowd: len(debts)})
			}
		}
	}
}

// pause is the first wait between two attempts.
func (m *member) pause() time.Duration {
	if m.source == argo.DrySource {
		return 5 * time.Second // Hydration goes on after the refresh has ended.
	}
	return time.Second
}

func (t *Tracker) abandon(m *member, d debt) {
	if m.abandoned {
		return
	}
	m.abandoned = true
	m.classify()
	t.touch(m.owner)
	t.cfg.Journal.Metrics.Unconfirmed.WithLabelValues("abandoned").Inc()
	t.cfg.Journal.Event(m.owner.meta(), journal.Event{
		Kind: journal.RefreshAbandoned, Reason: string(d.Reason), Commit: d.goal,
		Message: fmt.Sprintf("after %d refreshes Argo CD has not compared the app at %s; see its conditions. The next push tries again", m.tries, humanize.Commit(d.goal)),
	})
}

// Request is a refresh to make, and why.
type Request struct {
	argo.Refresh
	Decision decide.Decision
	Repo     repo.Key
	Commit   string
	// Heard is when winnow learnt of the push; it is zero when none caused the refresh.
	Heard time.Time
}

// Begin takes the refresh that an app or a set is owed, if it still is. End or Abort must follow.
func (t *Tracker) Begin(key argo.Key) (Request, bool) {
	defer t.lock()()
	s := t.subjects[key]
	if s == nil {
		return Request{}, false
	}
	t.touch(s)
	if !s.state().Pending {
		return Request{}, false
	}
	var req Request
	for _, m := range s.members {
		d := m.debt
		if d == nil {
			continue
		}
		if !req.Decision.Refresh() || d.Type == decide.Hard {
			req.Repo, req.Commit, req.Heard = "templated", d.goal, d.heard
			if m.line != nil {
				req.Repo = m.line.remote.key
			}
		}
		req.Decision = decide.Merge(req.Decision, d.Decision)
		if m.source == argo.DrySource {
			req.Hydrate = string(d.Type)
		}
		if !d.early {
			m.tries++
		}
		d.from, d.suspended, d.path = m.compared, false, nil
		m.debt, m.sent = nil, d
	}
	req.Type = string(req.Decision.Type)
	return req, true
}

// Abort says that the refresh from Begin was not made.
func (t *Tracker) Abort(key argo.Key) {
	t.finish(key, func(m *member, sent *debt) {
		if !sent.early && m.tries > 0 {
			m.tries--
		}
		newer := m.debt
		if m.debt = sent; newer != nil {
			t.owe(m, *newer)
		}
		if d := m.debt; d.Type != decide.Hard && d.goal != "" && d.goal == m.compared {
			m.debt = nil
		}
	})
}

// End says that Argo CD has removed the refresh annotation. The rule is then applied again.
func (t *Tracker) End(key argo.Key) { t.finish(key, t.settle) }

func (t *Tracker) finish(key argo.Key, how func(m *member, sent *debt)) {
	defer t.lock()()
	s := t.subjects[key]
	if s == nil {
		return
	}
	t.touch(s)
	for _, m := range s.members {
		if sent := m.sent; sent != nil {
			m.sent = nil
			how(m, sent)
		}
	}
}

func (t *Tracker) settle(m *member, sent *debt) {
	m.endedAt = time.Now()
	if m.owner.set != nil {
		return
	}
	compared, healthy := repo.IsCommit(m.compared), m.line.remote.healthy()
	reached := sent.goal == "" || sent.goal == m.compared
	// A refresh that left the app where it was may not have run at all.
	ran := compared && (reached || m.compared != sent.from)
	if sent.Type == decide.Hard && ran {
		// The hard refresh rendered its goal. Argo CD may have moved on since, with the cached manifests.
		m.steps = nil
		rendered := cmp.Or(sent.goal, sent.from)
		for _, commit := range sent.path {
			m.addStep(step{from: rendered, to: commit})
			rendered = commit
		}
		m.hardDone = len(m.steps) == 0
	}
	if d := m.debt; d != nil && d.goal == m.compared && d.goal != "" && (d.Type != decide.Hard || m.hardDone) {
		m.debt = nil
	}
	retry := *sent
	retry.heard, retry.early = time.Time{}, false
	if ran {
		retry.Type = decide.Normal
	}
	switch {
	case !healthy:
		if !reached && (m.compared == sent.from || !compared) && m.debt == nil {
			t.owe(m, retry)
		}
	case sent.Type == decide.Hard && !ran && sent.goal != "":
		retry.goal = m.line.tip // Only a hard refresh that ran settles it, and Git cannot tell whether one did.
		if retry.goal != "" {
			t.owe(m, retry)
		}
	default:
		if m.debt == nil && !reached {
			m.debt = &retry
		}
		if m.debt != nil && m.debt.goal != "" && m.debt.Type != decide.Hard {
			m.debt.suspended = true
		}
	}
	if m.compared != m.line.tip || m.debt != nil || len(m.steps) > 0 {
		t.mark(m)
	}
}
