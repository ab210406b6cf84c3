package dispatch

import (
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/order"
	"github.com/argocd-winnow/winnow/internal/tracker"
)

// rebuildShare keeps the time spent building graphs to about one part in so many, however fast apps come and go.
const rebuildShare = 10

// ordering is the graph, and what is known about its nodes.
type ordering struct {
	// board is nil while no app is ordered.
	board *order.Board
	// ordered counts the entries with a spec.
	ordered int
	// stale is set when the graph must be built again. Nothing ordered is released until then.
	stale     bool
	rebuildAt time.Time
	family    family
	// below lists, per node, the remotes of the node, of all its dependencies and of their managers.
	below   map[*order.Node][]string
	remotes map[string]*listing
}

// listing is what is known of a remote's last listing.
type listing struct {
	tracker.RemoteState
	// asked is the newest clock that a listing has been requested for.
	asked   uint64
	waiters map[*entry]struct{}
}

func newOrdering() ordering { return ordering{family: newFamily(), remotes: map[string]*listing{}} }

func (e *entry) enforced() bool { return e.spec != nil && e.spec.Level == order.Enforced }

// noteStructure sees whether a new state changes the graph, or the readiness of the apps that the entry manages.
func (r *Dispatcher) noteStructure(e *entry, old *tracker.State) {
	if r.family.update(old, &e.State, r.touch) || !slices.Equal(old.Remotes, e.Remotes) {
		r.stale = true
	}
	a, b := old.App, e.App
	if a == b || a != nil && b != nil && a.Automated == b.Automated && a.Annotations.Same(b.Annotations, append(argo.OrderingAnnotations(), argo.SyncWaveAnnotation)...) {
		if a != b && (a.Project != b.Project || a.Destination != b.Destination || !slices.Equal(a.Labels, b.Labels)) {
			r.stale = true
		}
		return
	}
	r.stale = true
	if e.spec != nil {
		r.ordered--
	}
	if e.spec = nil; b != nil {
		e.spec = order.Parse(b)
	}
	if e.spec == nil {
		return
	}
	if r.ordered++; e.spec.Invalid != "" {
		r.cfg.Journal.Event(&b.Meta, journal.Event{Kind: journal.InvalidAnnotation, Reason: string(order.Malformed), Message: e.spec.Invalid + "; the app is held until this is mended"})
	}
}

func (r *Dispatcher) touch(key argo.Key) {
	if e := r.entries[key]; e != nil && r.board != nil && r.board.Node(key) != nil {
		r.due[e] = struct{}{}
	}
}

func (r *Dispatcher) takeRemotes(states []tracker.RemoteState) {
	for _, state := range states {
		l := r.listing(state.ID)
		state.Listed = max(state.Listed, l.Listed)
		l.RemoteState = state
		for e := range l.waiters {
			r.due[e] = struct{}{}
		}
		l.waiters = nil
	}
}

func (r *Dispatcher) listing(id string) *listing {
	if r.remotes[id] == nil {
		r.remotes[id] = &listing{}
	}
	return r.remotes[id]
}

func (r *Dispatcher) rebuildDue() time.Time {
	if r.stale {
		return r.rebuildAt
	}
	return time.Time{}
}

// reorder brings the board up to date, and makes due the apps whose dependencies have moved.
func (r *Dispatcher) reorder(reconfigured bool) {
	var changed []*order.Node
	switch r.stale = r.stale || reconfigured; {
	case r.ordered == 0:
		if r.stale {
			r.board, r.stale, r.teardown.changed = nil, false, true
		}
		return
	case r.stale && r.now.Before(r.rebuildAt):
		return
	case r.stale:
		began := time.Now()
		defer func() { r.rebuildAt = time.Now().Add(rebuildShare * time.Since(began)) }()
		r.rebuild()
		changed = r.board.Nodes
	default:
		for e := range r.due {
			if n := r.board.Node(e.Key); n != nil {
				changed = append(changed, n)
			}
		}
	}
	r.board.Update(changed, func(n *order.Node) { r.due[r.entries[n.App.Key]] = struct{}{} })
}

func (r *Dispatcher) rebuild() {
	apps := make([]*argo.App, 0, len(r.entries))
	for _, e := range r.entries {
		if e.App != nil {
			apps = append(apps, e.App)
		}
	}
	graph := order.Build(apps, order.Rules{Cluster: r.cfg.Policy().Cluster, Allows: r.cfg.Settings().CrossProject.Allows, Namespace: r.cfg.Namespace})
	r.board, r.stale, r.teardown.changed = order.NewBoard(graph, r.judge), false, true
	r.below = make(map[*order.Node][]string, len(graph.Nodes))
	for _, n := range graph.Nodes {
		var remotes []string
		for _, dep := range n.Deps {
			remotes = including(remotes, r.below[dep])
		}
		if n.App != nil {
			for _, key := range append(r.family.above(n.App), n.App.Key) {
				if e := r.entries[key]; e != nil {
					remotes = including(remotes, e.Remotes)
				}
			}
		}
		r.below[n] = remotes
	}
}

// including returns a list with the items of both, sharing the first's memory when that has them all.
func including(list, more []string) []string {
	if len(list) == 0 {
		return more
	}
	for _, id := range more {
		if !slices.Contains(list, id) {
			list = append(slices.Clip(list), id)
		}
	}
	return list
}

// judge says why an app whose dependencies are ready is not.
func (r *Dispatcher) judge(n *order.Node) (order.Cause, order.Syncs) {
	e := r.entries[n.App.Key]
	cause, changes := order.Unready(e.App, e.spec, order.Assess(e.App, e.spec, order.Evidence{}), r.now)
	r.reached(e, changes)
	wait := func(text string) order.Cause { return order.Cause{Reason: order.Waiting, Text: text} }
	switch {
	case e.Outdated != "":
		cause = wait(e.Outdated)
	case cause != order.Cause{}:
	case e.sync.sending || !e.App.AtLeast(e.written):
		cause = wait("syncing")
	case r.resyncDue(e, n):
		cause = wait("it has yet to sync after its dependencies")
	default:
		if text := r.family.unsettled(e.App, r.entries); text != "" {
			cause = wait(text)
		}
	}
	return cause, order.LastSync(e.App)
}

// gate decides what an ordered app may do now: be refreshed, or be synced.
func (r *Dispatcher) gate(e *entry, refreshable bool) (refresh, sync bool) {
	if e.spec == nil {
		r.setHold(e, order.Cause{})
		return refreshable, false
	}
	if r.stale {
		return refreshable && e.enforced(), false
	}
	n := r.board.Node(e.Key)
	var wanted bool
	var cause order.Cause
	if e.enforced() {
		var settled bool
		if wanted, settled = r.wantsSync(e, n); !settled {
			return refreshable, false // A hold goes on through a refresh.
		}
	} else {
		wanted = e.Pending
	}
	if wanted {
		cause = r.obstacle(e, n)
	} else {
		e.blocked = time.Time{}
	}
	r.setHold(e, cause)
	free := wanted && cause == order.Cause{}
	return refreshable && (free || e.enforced()), free && e.enforced() && r.writable(e)
}

// obstacle says what keeps an app from the sync or the refresh that it wants.
func (r *Dispatcher) obstacle(e *entry, n *order.Node) order.Cause {
	if n.Fault.Reason == order.Malformed {
		return r.board.Why(n)
	}
	// Asked for first, so that the listing is done by the time the dependencies are.
	cause := r.unresolved(e, n)
	if r.board.Blocked(n) {
		cause = r.board.Why(n)
	}
	if cause == (order.Cause{}) {
		e.blocked = time.Time{}
	} else if !r.timedOut(e) {
		return cause
	}
	if e.enforced() {
		if own := r.syncObstacle(e); own != (order.Cause{}) {
			return order.Cause{Reason: own.Reason, Text: n.Name + ": " + own.Text}
		}
	}
	return order.Cause{}
}

// unresolved holds an app until its refs and its dependencies' have been listed
// after its revision was seen, since Argo CD may have heard of a push first.
func (r *Dispatcher) unresolved(e *entry, n *order.Node) (cause order.Cause) {
	if len(n.Deps) == 0 {
		return cause
	}
	if e.Unannounced && e.enforced() {
		cause = order.Causef(order.Unresolved, "%s: no webhook has announced its commit, and Git is not available to ask", n.Name)
	}
	for _, id := range r.below[n] {
		l := r.listing(id)
		if l.Listed >= e.Since {
			continue
		}
		if l.waiters == nil {
			l.waiters = map[*entry]struct{}{}
		}
		l.waiters[e] = struct{}{}
		if l.asked < e.Since {
			l.asked = e.Since
			r.tracker.Resolve(id)
		}
		if l.Failure != "" {
			cause = order.Causef(order.Unresolved, "%s: a repository that it or a dependency reads is out of reach", n.Name)
		} else if cause == (order.Cause{}) {
			cause = order.Causef(order.Unresolved, "%s: Git has yet to say whether the push concerns a dependency", n.Name)
		}
	}
	return cause
}
