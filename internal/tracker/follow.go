package tracker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/journal"
)

var errDamaged = errors.New("the mirror is damaged")

// follow sweeps one remote whenever there is cause to, until ctx ends.
func (t *Tracker) follow(ctx context.Context, r *remote) {
	cache := infer.NewCache()
	pace := newSweepPace(t.cfg.Poll)
	trigger := journal.CatchUp
	for ctx.Err() == nil {
		snap := t.takeSnapshot(r, trigger)
		result, err := t.sweepMirror(ctx, cache, snap)
		if errors.Is(err, errDamaged) {
			t.cfg.Journal.Log.Warn("fetching a damaged mirror anew", "repo", r.key)
			result, err = t.sweepMirror(ctx, cache, snap)
		}
		if ctx.Err() != nil {
			return
		}
		outcome := t.endSweep(snap, result, err)
		trigger = pace.wait(ctx, r.wake, snap, outcome)
	}
}

// sweepMirror runs a sweep in a session of its own.
func (t *Tracker) sweepMirror(ctx context.Context, cache *infer.Cache, snap *snapshot) (*sweepResult, error) {
	if snap.trigger == "" && len(snap.sources) == 0 {
		return &sweepResult{}, nil
	}
	git, err := t.cfg.Open(ctx, snap.access)
	if err != nil {
		return nil, err
	}
	defer git.Close(ctx)
	concerned := func(moves refMoves) []sourceSnapshot { return t.snapshotConcerned(snap, moves) }
	result, err := sweep(ctx, git, cache, snap, concerned)
	if git.Damaged() {
		return nil, errDamaged
	}
	return result, err
}

// sweepOutcome is how a sweep has left its remote.
type sweepOutcome uint8

const (
	// upToDate: there is nothing to ask the server until the next cause.
	upToDate sweepOutcome = iota
	// awaitingCommit: a webhook has announced a commit that the server does not show yet.
	awaitingCommit
	sweepFailed
)

// endSweep takes a sweep's result or its failure into the state.
func (t *Tracker) endSweep(snap *snapshot, result *sweepResult, err error) sweepOutcome {
	defer t.lock()()
	r := snap.remote
	r.sweeping = false
	if !t.tracks(r) {
		return upToDate
	}
	defer t.noteCaughtUp(r)
	defer t.reportHealth(r.key)
	if err != nil || snap.trigger != "" {
		t.cfg.Journal.Git(string(r.key), r.ID, err)
	}
	if err != nil {
		t.gitFailed(snap, err)
		return sweepFailed
	}
	t.applySweep(snap, result)
	if snap.trigger != "" {
		r.stopAwaiting(result.listing)
		t.outbox.listings = append(t.outbox.listings, RemoteState{ID: r.ID, Listed: snap.clock})
	}
	if r.failure != "" {
		t.gitRecovered(r)
	}
	if len(r.awaited) > 0 {
		return awaitingCommit
	}
	return upToDate
}

// gitFailed falls back on the payloads. The cursors stay, so Git's verdict follows when it is back.
func (t *Tracker) gitFailed(snap *snapshot, err error) {
	r := snap.remote
	wasAvailable := r.failure == ""
	if wasAvailable {
		t.cfg.Journal.Log.Error("Git is out of reach; judging pushes on their payloads until it is back", "repo", r.key, "error", err)
	}
	r.failure = err.Error()
	t.outbox.listings = append(t.outbox.listings, RemoteState{ID: r.ID, Failure: r.failure})
	for s := range r.rechecks {
		t.transition(s, (*refreshState).gitFailed)
		if wasAvailable {
			t.outbox.add(s.owner) // Its state now gives another reason.
		}
	}
	for _, a := range slices.Concat(snap.announced, r.announced) {
		t.decideOnPayload(r, &a)
	}
	r.announced = nil
}

// gitRecovered gives new attempts to the apps that failed while Git was away, as Argo CD's access probably was too.
func (t *Tracker) gitRecovered(r *remote) {
	t.cfg.Journal.Log.Info("Git is back", "repo", r.key)
	r.failure = ""
	for _, ref := range r.refs {
		for s := range ref.unindexed {
			if s.countsEveryMove() {
				t.transition(s, (*refreshState).restartAttempts)
				t.recheck(s)
			}
		}
	}
	for s := range r.rechecks {
		t.outbox.add(s.owner)
		wake(r.wake)
	}
}

// sleep returns after d, or when ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
