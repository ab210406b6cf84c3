package tracker

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/limits"
)

const (
	// listGap is the least time between two listings of a remote. Bursts coalesce in it.
	listGap = 100 * time.Millisecond
	// firstRetry and lastRetry bound the wait after a failed sweep, and for a commit that the server does not have yet.
	firstRetry = 500 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// follow sweeps one remote whenever there is cause to, until ctx ends.
func (t *Tracker) follow(ctx context.Context, r *remote) {
	cache := infer.NewCache()
	var nextPoll time.Time
	retry := firstRetry
	for trigger := journal.CatchUp; ; {
		began := time.Now()
		s := t.plan(r, trigger)
		planned := s.clone()
		err := s.run(ctx, cache)
		if errors.Is(err, errDamaged) {
			t.cfg.Journal.Log.Warn("fetching a damaged mirror anew", "repo", r.key)
			s = planned // What the failed attempt inferred is not to be trusted.
			err = s.run(ctx, cache)
		}
		if ctx.Err() != nil {
			return
		}
		again, graceEnds := t.conclusion(s, err)

		if s.trigger != "" && t.cfg.Poll > 0 {
			// Early by a random part, so that remotes drift apart.
			nextPoll = began.Add(t.cfg.Poll - rand.N(t.cfg.Poll/10+1))
		}
		if len(s.pending) > 0 && err == nil || !again {
			retry = firstRetry
		}
		var due time.Time
		for cause, at := range map[journal.Trigger]time.Time{journal.Poll: nextPoll, journal.Recheck: graceEnds} {
			if !at.IsZero() && (due.IsZero() || at.Before(due)) {
				due, trigger = at, cause
			}
		}
		if at := time.Now().Add(retry); again && (due.IsZero() || at.Before(due)) {
			due, trigger = at, journal.Recheck
			if s.trigger != "" {
				retry = min(2*retry, lastRetry)
			}
		}
		var gap time.Duration
		if err != nil {
			gap = firstRetry
		} else if s.trigger != "" {
			gap = listGap - time.Since(began)
		}
		if woken := rest(ctx, r.wake, gap, due); ctx.Err() != nil {
			return
		} else if woken && (nextPoll.IsZero() || time.Now().Before(nextPoll)) && (due.IsZero() || time.Now().Before(due)) {
			trigger = ""
		}
	}
}

// rest waits out gap, and then for a wake-up or for due, unless that is zero.
func rest(ctx context.Context, wake <-chan struct{}, gap time.Duration, due time.Time) (woken bool) {
	if gap > 0 {
		select {
		case <-time.After(gap):
		case <-ctx.Done():
		}
	}
	var alarm <-chan time.Time
	if !due.IsZero() {
		alarm = time.After(time.Until(due))
	}
	select {
	case <-wake:
		return true
	case <-alarm:
	case <-ctx.Done():
	}
	return false
}

// conclusion takes a sweep's outcome into the state. It reports whether the
// remote must be asked again, and when the next app's grace ends.
func (t *Tracker) conclusion(s *sweep, err error) (again bool, graceEnds time.Time) {
	defer t.lock()()
	r := s.remote
	r.sweeping = false
	if t.remotes[r.ID] != r {
		return false, time.Time{}
	}
	defer t.swept(r)
	defer t.reportHealth(r.key)
	if err != nil {
		t.fail(s, err)
		return true, time.Time{}
	}
	t.apply(s)
	if s.trigger != "" {
		t.stopAwaiting(s)
		t.listed = append(t.listed, RemoteState{ID: r.ID, Listed: s.clock})
	}
	if r.failure != "" {
		t.recovered(r)
	}
	return len(r.awaited) > 0, s.graceEnds
}

// fail falls back on the payloads. The cursors stay, so Git's verdict is still owed.
func (t *Tracker) fail(s *sweep, err error) {
	r := s.remote
	if r.failure == "" {
		t.cfg.Journal.Log.Error("Git is out of reach; judging pushes on their payloads until it is back", "repo", r.key, "error", err)
	}
	first := r.failure == ""
	r.failure = err.Error()
	t.listed = append(t.listed, RemoteState{ID: r.ID, Failure: r.failure})
	for m := range r.dirty {
		if m.debt != nil && m.debt.suspended || first {
			t.touch(m.owner)
		}
		if m.debt != nil {
			m.debt.suspended = false
		}
	}
	for _, a := range slices.Concat(s.pending, r.pending) {
		t.judgePayload(r, &a)
	}
	r.pending = nil
}

// recovered gives new attempts to the apps that failed while Git was away, as Argo CD's access probably was too.
func (t *Tracker) recovered(r *remote) {
	t.cfg.Journal.Log.Info("Git is back", "repo", r.key)
	r.failure = ""
	for _, l := range r.lines {
		for m := range l.always {
			if m.unsettled() {
				m.tries, m.abandoned = 0, false
				t.mark(m)
			}
		}
	}
	for m := range r.dirty {
		t.touch(m.owner)
		signal(r.wake)
	}
}

// stopAwaiting keeps only the announced commits that the server may yet come to
// have, as a mirror does some time after its origin's webhook.
func (t *Tracker) stopAwaiting(s *sweep) {
	r := s.remote
	done := func(a announcement) bool {
		reached := s.refs.Commits[a.Ref] == a.After || s.refs.TagObjects[a.Ref] == a.After
		for _, l := range r.following(&a) {
			// A ref that has left the push's starting point has taken the push.
			reached = reached || l.past.has(a.After) || a.Before != l.tip && l.past.has(a.Before)
		}
		if reached {
			for _, l := range r.following(&a) {
				if a.authenticated && l.ref == a.Ref && a.Before != l.tip {
					l.past.add(a.Before)
				}
			}
		}
		return reached || len(r.following(&a)) == 0 || time.Since(a.received) > limits.AwaitCommit
	}
	for before := -1; before != len(r.awaited); {
		before = len(r.awaited)
		r.awaited = slices.DeleteFunc(r.awaited, done)
	}
}
