package tracker

import (
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
)

// Update is everything that one step changed. Taken whole and in order,
// updates never show a remote as listed before the refreshes that the listing found.
type Update struct {
	States  []State
	Remotes []RemoteState
}

// State is an app or a set, and what the rule says of it. With neither App nor Set, it is gone.
type State struct {
	Key argo.Key
	App *argo.App
	Set *argo.AppSet

	// Pending is set when Begin has a refresh to give.
	Pending bool
	// PushSize is how many refreshes the same push asked for.
	PushSize int
	// NotBefore is when a retry is due.
	NotBefore time.Time
	// Outdated says why Argo CD's comparison may be out of date. It is empty when the rule asks nothing.
	Outdated string

	// Remotes are the ids of the remotes that it follows through Git.
	Remotes []string
	// Since is the clock when its compared commits or its debt last changed.
	Since uint64
	// Unannounced is set when, with no Git to ask, Argo CD has compared it at a commit that no webhook announced.
	Unannounced bool
}

// Meta returns the app's or the set's metadata, or nil.
func (s *State) Meta() *argo.Meta {
	switch {
	case s.App != nil:
		return &s.App.Meta
	case s.Set != nil:
		return &s.Set.Meta
	}
	return nil
}

// RemoteState is the outcome of a listing.
type RemoteState struct {
	ID string
	// Listed is the clock when the listing began: it covers every State with Since up to it. It is 0 after a failure.
	Listed  uint64
	Failure string
}

// Cursor is the last tip that a ref was judged at. It is a stored format.
type Cursor struct {
	Ref string `json:"ref,omitempty"`
	Tip string `json:"tip,omitempty"`
	// Heard is the last tip that was judged on a payload alone.
	Heard string `json:"heard,omitempty"`
}

// Saved is what outlives a leader: cursors by line, and by app the refreshes
// that cannot be worked out again from Kubernetes and Git.
type Saved struct {
	Cursors map[string]Cursor
	Pending map[string]decide.Type
}

// Memory keeps a Saved current. A zero value deletes. No method blocks.
type Memory interface {
	SaveCursor(line string, c Cursor)
	SavePending(app string, t decide.Type)
}

func (l *line) id() string { return l.remote.ID + " " + l.target.TagPrefix + " " + l.target.Revision }

func (t *Tracker) saveCursor(l *line) {
	t.moved = append(t.moved, l)
}

func (t *Tracker) touch(s *subject) { t.touched[s] = struct{}{} }

// publish tells the listener and the memory of what has changed since it last did.
func (t *Tracker) publish() {
	update := Update{Remotes: t.listed}
	for s := range t.touched {
		update.States = append(update.States, s.state())
		if durable := s.durable(); durable != s.saved {
			s.saved = durable
			t.cfg.Memory.SavePending(s.key.String(), durable)
		}
	}
	// After the debts, so that a cursor is never stored without those that its move caused.
	for _, l := range t.moved {
		t.cfg.Memory.SaveCursor(l.id(), Cursor{Ref: l.ref, Tip: l.tip, Heard: l.heard})
	}
	if len(t.touched) > 0 {
		t.touched = map[*subject]struct{}{} // Clearing would cost as much as the largest push ever did.
	}
	t.listed, t.moved = nil, nil
	t.clock++
	if len(update.States)+len(update.Remotes) > 0 {
		t.cfg.Notify(update)
	}
}

func (s *subject) state() State {
	state := State{Key: s.key, App: s.app, Set: s.set, Since: s.since}
	for _, m := range s.members {
		if d := m.debt; d != nil && !d.suspended {
			if !state.Pending || d.notBefore.Before(state.NotBefore) {
				state.NotBefore = d.notBefore
			}
			if !state.Pending || d.crowd < state.PushSize {
				state.PushSize = d.crowd
			}
			state.Pending = true
		}
		switch {
		case m.debt != nil || m.sent != nil:
			state.Outdated = "it awaits a refresh"
		case state.Outdated != "":
		case m.abandoned:
			state.Outdated = "its refresh was given up"
		case m.dirty() && m.line.remote.failure != "":
			state.Outdated = "its repository is out of reach"
		case m.dirty():
			state.Outdated = "it is being checked against Git"
		}
		if m.line == nil {
			continue
		}
		if r := m.line.remote; r.usesGit() && !slices.Contains(state.Remotes, r.ID) {
			state.Remotes = append(state.Remotes, r.ID)
		}
		_, unheard := m.line.unheard[m]
		state.Unannounced = state.Unannounced || unheard
	}
	return state
}

// durable returns the refresh that a new leader would not find by the rule.
func (s *subject) durable() decide.Type {
	owed := decide.Skip
	for _, m := range s.members {
		if len(m.steps) > 0 && m.line.remote.failure != "" && !m.steps[len(m.steps)-1].optional {
			return decide.Hard // Only this process saw the step, and Git cannot clear it now.
		}
		for _, d := range []*debt{m.debt, m.sent} {
			switch {
			case d == nil:
			case d.Type == decide.Hard:
				return decide.Hard
			case s.set != nil || !m.line.remote.healthy() || d.Reason == decide.NewRef || d.Reason == decide.Resumed:
				owed = decide.Normal
			}
		}
	}
	return owed
}
