package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/order"
)

// syncs is the syncs that wait for a slot, and the slots.
type syncs struct {
	// clusters take turns, so that one with many apps does not delay the others.
	clusters       map[string]*clusterSyncs
	turns          []*clusterSyncs
	waiting, slots int
}

type clusterSyncs struct {
	queue []*entry
	slots int
}

func newSyncs() syncs { return syncs{clusters: map[string]*clusterSyncs{}} }

func (r *Dispatcher) clusterOf(e *entry) *clusterSyncs {
	name := r.cfg.Policy().Cluster(e.App.Destination)
	if r.syncs.clusters[name] == nil {
		r.syncs.clusters[name] = &clusterSyncs{}
	}
	return r.syncs.clusters[name]
}

// syncState is where an entry's sync stands.
type syncState struct {
	// wanted is set while it may start, and listed while it is in a cluster's queue.
	wanted, listed bool
	sending        bool
	// active is set from the request until the operation ends. The slot may go sooner.
	active   bool
	slot     *clusterSyncs
	deadline time.Time

	// seen is set once the app has been looked at, and started is its last operation's start.
	seen    bool
	started time.Time
	// overridden holds the revisions that a manual sync went away from, which are not synced again with that spec.
	overridden []string
	spec       uint64
}

// wantsSync applies the conditions of Argo CD's own auto-sync. Settled is false while they cannot be told.
func (r *Dispatcher) wantsSync(e *entry, n *order.Node) (wanted, settled bool) {
	app := e.App
	status := &app.Status
	switch last := status.Last; {
	case app.Deleting || e.sync.active:
		return false, true
	case e.Outdated != "" || app.Refreshing() != "" || !status.Current || len(status.Revisions) != len(app.Sources):
		if e.Outdated != "" && status.Sync == argo.OutOfSync && status.Current && e.hold == nil && r.outOfReach(e) {
			return true, true // So that the hold shows: obstacle finds the same.
		}
		return false, false
	case last != nil && status.ReconciledAt.Before(last.FinishedAt):
		return false, false
	case status.Sync != argo.Synced && status.Sync != argo.OutOfSync:
		return false, true
	case !r.board.Blocked(n) && r.resyncDue(e, n):
		return true, true
	case status.Sync == argo.Synced:
		e.sync.overridden = nil
		return false, true
	case !e.spec.Prune && status.Differing == 0 && status.Prunable > 0:
		return false, true
	}
	// A failure does not loop, drift is not healed, and a rollback is not undone.
	attempts := [][]string{e.sync.overridden}
	if last := status.Last; last != nil && last.SameSources {
		attempts = append(attempts, last.Revisions)
	}
	for _, attempted := range attempts {
		if attempted == nil {
			continue
		}
		if differs, known := r.tracker.Differs(app, attempted); !differs || !known {
			return false, known
		}
	}
	return true, true
}

func (r *Dispatcher) outOfReach(e *entry) bool {
	return slices.ContainsFunc(e.Remotes, func(id string) bool { return r.listing(id).Failure != "" })
}

func token(s order.Syncs) string { return strconv.FormatUint(s.Token, 36) }

// resyncDue reports whether a dependency's sync has ended since the app's last one began.
func (r *Dispatcher) resyncDue(e *entry, n *order.Node) bool {
	if !e.enforced() || !e.spec.Resync {
		return false
	}
	after, last := r.board.After(n), e.App.Status.Last
	if after.Latest.IsZero() || last == nil {
		return !after.Latest.IsZero()
	}
	if last.After == token(after) {
		return false
	}
	// Times are whole seconds. Within one, only the token can tell.
	return after.Latest.After(last.StartedAt) || after.Latest.Equal(last.StartedAt) && last.After != ""
}

// windowRecheck is how often a shut sync window is tried again. Schedules go by the minute.
const windowRecheck = 10 * time.Second

// syncObstacle says why a sync that is otherwise free to start must not.
func (r *Dispatcher) syncObstacle(e *entry) order.Cause {
	app := e.App
	set, _ := ownerOf(app)
	project := r.cfg.Policy().Project(app.Project)
	switch owner := r.entries[set]; {
	case owner != nil && owner.Set != nil && owner.Set.Rolling:
		return order.Causef(order.Rolling, "its ApplicationSet %s uses RollingSync, which starts its syncs; remove that or winnow/sync", set.Name)
	case e.Outdated != "":
		return order.Cause{Reason: order.Unresolved, Text: e.Outdated}
	case e.spec.Prune && app.Status.Resources > 0 && app.Status.Prunable == app.Status.Resources:
		return order.Cause{Reason: order.PrunesAll, Text: "the sync would delete all of its resources; sync it by hand if that is meant"}
	case project == nil:
		return order.Causef(order.Window, "its AppProject %s cannot be read, so its sync windows are unknown", app.Project)
	}
	// A blocked operation would park, and deploy its old commit when the window opens.
	if why := project.Blocks(app, r.now); why != "" {
		r.reached(e, r.now.Add(windowRecheck))
		return order.Cause{Reason: order.Window, Text: why}
	}
	return order.Cause{}
}

// followSync keeps the slots true to the operations that run, whoever started them.
func (r *Dispatcher) followSync(e *entry) {
	s := &e.sync
	if e.enforced() {
		s.noteOverride(e.App)
	}
	running := s.sending || e.App != nil && (s.active || e.enforced()) &&
		(e.App.Operating || e.App.Status.Last.Running() || s.active && !e.App.AtLeast(e.written))
	switch {
	case running && !s.active:
		r.takeSlot(e)
	case !running:
		s.active = false
		r.freeSlot(e)
	}
	if s.slot != nil && !s.sending && r.reached(e, s.deadline) {
		r.freeSlot(e)
		r.cfg.Journal.Event(e.Meta(), journal.Event{
			Kind: journal.SyncOverdue, Message: fmt.Sprintf("the sync has run for %s; it goes on, and its slot goes to another app", r.cfg.SyncTimeout),
		})
	}
}

func (s *syncState) noteOverride(app *argo.App) {
	last, live := app.Status.Last, s.seen
	s.seen = true
	if last == nil || last.Automated {
		s.overridden, s.started = nil, time.Time{}
		return
	}
	if !last.StartedAt.Equal(s.started) {
		if s.overridden, s.spec, s.started = last.RolledBackFrom, app.SpecID, last.StartedAt; live {
			s.overridden = app.Status.Revisions
		}
	}
	if s.spec != app.SpecID || last.SameSources && slices.Equal(last.Revisions, app.Status.Revisions) {
		s.overridden = nil
	}
}

func (r *Dispatcher) takeSlot(e *entry) {
	e.sync.active, e.sync.slot, e.sync.deadline = true, r.clusterOf(e), r.now.Add(r.cfg.SyncTimeout)
	e.sync.slot.slots++
	r.syncs.slots++
}

func (r *Dispatcher) freeSlot(e *entry) {
	if e.sync.slot != nil {
		e.sync.slot.slots--
		r.syncs.slots--
		e.sync.slot = nil
	}
}

func (r *Dispatcher) queueSync(e *entry, wanted bool) {
	if wanted && !e.sync.wanted {
		r.syncs.waiting++
	} else if !wanted && e.sync.wanted {
		r.syncs.waiting--
	}
	if e.sync.wanted = wanted; wanted && !e.sync.listed {
		c := r.clusterOf(e)
		if len(c.queue) == 0 {
			r.syncs.turns = append(r.syncs.turns, c)
		}
		e.sync.listed, c.queue = true, append(c.queue, e)
	}
}

func (r *Dispatcher) startSyncs(ctx context.Context) {
	caps, s := r.cfg.Settings(), &r.syncs
	for full := 0; !r.stale && full < len(s.turns) && s.slots < caps.MaxSyncs; {
		c := s.turns[0]
		s.turns = s.turns[1:]
		if caps.MaxClusterSyncs > 0 && c.slots >= caps.MaxClusterSyncs {
			s.turns, full = append(s.turns, c), full+1
			continue
		}
		e := c.queue[0]
		if c.queue, full = c.queue[1:], 0; len(c.queue) > 0 {
			s.turns = append(s.turns, c)
		}
		if e.sync.wanted {
			r.consider(e) // A window may have shut while it waited.
		}
		e.sync.listed = false
		if e.sync.wanted && r.clusterOf(e) != c {
			r.queueSync(e, true)
		} else if e.sync.wanted {
			r.startSync(ctx, e)
		}
	}
}

func (r *Dispatcher) startSync(ctx context.Context, e *entry) {
	app, n := e.App, r.board.Node(e.Key)
	request := argo.SyncRequest{Prune: e.spec.Prune}
	if e.spec.Resync && !r.board.Blocked(n) {
		request.After = token(r.board.After(n))
	}
	r.queueSync(e, false)
	r.takeSlot(e)
	e.sync.sending = true
	r.write(func() func() {
		version, err := r.cfg.Writer.Sync(ctx, app, request)
		if err == nil {
			r.cfg.Journal.Metrics.Syncs.Inc()
			r.cfg.Journal.Event(&app.Meta, journal.Event{Kind: journal.SyncStarted, Commit: app.Compared(0), Message: fmt.Sprintf("syncing to %v", app.Status.Revisions)})
		}
		return func() {
			e.sync.sending = false
			r.due[e] = struct{}{}
			switch {
			case err == nil:
				e.written, e.failures, e.sync.overridden = version, 0, nil
			case !errors.Is(err, argo.ErrBusy):
				r.failed(e, "start a sync", err)
			case e.App == app:
				e.retryAt = r.now.Add(firstRetry) // The newer version is on its way.
			}
		}
	})
}
