package tracker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// apply takes a sweep's findings into the state, and moves the cursors.
func (t *Tracker) apply(s *sweep) {
	r := s.remote
	reports, byLine := t.reports(s)
	// Findings that no push explains are owed all the same.
	quiet := newReport(r, "", "", "", "", time.Time{})
	for m, v := range s.cases {
		if !m.gone {
			t.applyCase(s, cmp.Or(byLine[m.line], quiet), m, v)
		}
	}
	for l, mv := range s.moves {
		if s.trigger == "" || r.lines[l.target] != l {
			continue
		}
		if l.early == mv.tip || len(r.pending) == 0 {
			l.early = ""
		}
		if mv.moved() || !l.known || l.heard != mv.tip {
			l.past.add(l.tip)
			l.past = slices.DeleteFunc(l.past, func(commit string) bool { return commit == mv.tip })
			l.ref, l.tip, l.heard, l.heardFrom, l.known = mv.ref, mv.tip, mv.tip, "", true
			t.saveCursor(l)
		}
	}
	for _, rep := range append(reports, quiet) {
		if t.conclude(rep); len(rep.lines) > 0 && rep.Trigger != journal.Webhook {
			t.float([]repo.Key{r.key}, "", s.began)
		}
	}
}

// reports returns one report per move of a ref.
func (t *Tracker) reports(s *sweep) ([]*report, map[*line]*report) {
	var reports []*report
	r, byLine := s.remote, map[*line]*report{}
	announcements := slices.Concat(s.pending, r.pending, r.awaited)
	for l, mv := range s.moves {
		var heard []*announcement
		for i := range announcements {
			if a := &announcements[i]; (mv.moved() || !mv.known) && a.Ref == cmp.Or(mv.ref, mv.fromRef) || mv.ref == "HEAD" && a.After == mv.tip {
				heard = append(heard, a)
			}
		}
		diff, from := mv.diff, mv.from
		if !mv.known && len(heard) > 0 { // A push during the catch-up, which judges each app from its own commit.
			diff, from = decide.Changed(heard[0].Files), heard[0].Before
		}
		if diff == nil || r.lines[l.target] != l {
			continue
		}
		ref := cmp.Or(mv.ref, mv.fromRef)
		i := slices.IndexFunc(reports, func(rep *report) bool { return rep.Ref == ref && rep.Before == from && rep.After == mv.tip })
		if i < 0 {
			trigger := s.trigger
			if trigger == journal.Webhook {
				trigger = journal.Recheck // Unless one of the webhooks was about this ref.
			}
			rep := newReport(r, ref, from, mv.tip, trigger, s.began)
			rep.Repeat = l.heard == mv.tip && l.heard != l.tip
			for _, a := range heard {
				rep.announced(a)
			}
			rep.pushes = pushesBetween(from, mv.tip, heard)
			i, reports = len(reports), append(reports, rep)
		}
		reports[i].covers(l, diff)
		byLine[l] = reports[i]
	}
	return reports, byLine
}

func (t *Tracker) applyCase(s *sweep, rep *report, m *member, v *verdict) {
	r, mv := s.remote, s.moves[m.line]
	if v.inferred {
		// What made it stale again since the sweep began is not in these readings.
		m.stale = m.stale && (!v.stale || discovered(m.owner.app) != discovered(v.app))
		m.file(v.readings)
	}
	// A mark made since the sweep began voids its view of the member, and brings another sweep.
	current := r.dirty[m] == v.marked && m.compared == v.compared
	if current && v.marked != 0 {
		delete(r.dirty, m)
		m.grace = time.Time{}
		t.touch(m.owner)
		t.answer(m, v)
	}
	t.applySteps(rep, m, v)

	verdict, need := v.onMove, v.onMove
	reason := verdict.Reason
	switch {
	case m.unseen:
		m.unseen = false
		need = decide.Decision{Type: decide.Normal, Reason: decide.NotCompared, Detail: "a set records no commit, and winnow has no cursor"}
	case v.own && current:
		if need = v.onOwn; reason == decide.NewRef || reason == decide.RefDeleted {
			need = decide.Merge(v.onMove, need)
		}
		if need.Refresh() || reason == decide.UnknownCommit && v.compared != mv.tip {
			verdict = decide.Merge(need, decide.Decision{Omitted: verdict.Omitted})
		}
		t.rejudged(s, m, need)
	case reason == decide.NewRef || reason == decide.RefDeleted || s.began.Before(m.grace):
	case m.dirty():
		need = decide.Decision{}
	}
	if m.owner.app != nil && (m.compared == mv.tip || need.Reason == decide.RefDeleted && m.triedFor == "" && m.tries > 0 && !mv.moved()) {
		need = decide.Decision{} // Only the steps can still show that a hard refresh is owed.
	}
	if v.onSteps.Refresh() && !m.hardDone {
		need = decide.Merge(v.onSteps, need)
		if verdict.Refresh() {
			verdict = decide.Merge(need, verdict)
		}
	}
	rep.add(m, verdict, need, mv.tip)
}

// rejudged drops a normal debt that the member's own commit shows to be settled, or that the new verdict replaces.
func (t *Tracker) rejudged(s *sweep, m *member, need decide.Decision) {
	d := m.debt
	atTip := m.compared == s.moves[m.line].tip
	if d != nil && d.Type != decide.Hard && (d.suspended || atTip && d.at <= s.clock && d.goal != "") {
		m.debt = nil
	}
	if !need.Refresh() && m.abandoned {
		m.abandoned = false
		m.classify()
	}
	t.touch(m.owner)
}

func (t *Tracker) answer(m *member, v *verdict) {
	questions := slices.Clone(m.questions)
	for _, answer := range v.questions {
		if i := slices.IndexFunc(questions, func(q question) bool { return q.from == answer.from }); i >= 0 {
			questions[i] = answer
		}
	}
	m.questions = questions
}

func (t *Tracker) applySteps(rep *report, m *member, v *verdict) {
	if len(v.steps) == 0 {
		return
	}
	m.steps = slices.DeleteFunc(slices.Clone(m.steps), func(st step) bool { return slices.Contains(v.steps, st) })
	for _, st := range v.missed {
		t.cfg.Journal.Metrics.ShadowMisses.WithLabelValues(rep.Repo).Inc()
		t.cfg.Journal.Event(m.owner.meta(), journal.Event{
			Kind: journal.ShadowMiss, Commit: st.to,
			Message: fmt.Sprintf("no input differs between %s and %s, yet Argo CD found the app OutOfSync", humanize.Commit(st.from), humanize.Commit(st.to)),
		})
	}
}
