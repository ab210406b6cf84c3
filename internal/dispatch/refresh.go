package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/tracker"
)

type phase uint8

const (
	idle phase = iota
	// sending: the request is being written.
	sending
	// sent: Argo CD has it, and it holds a slot.
	sent
	// overdue: Argo CD still has it, and its slot has gone to another.
	overdue
)

// refresh is where an entry's refresh stands.
type refresh struct {
	phase    phase
	ticket   *ticket
	deadline time.Time
	uid      string
}

// wantsRefresh reports whether a refresh could be sent now. One that overlaps
// another would be lost, so it waits for the annotation to go.
func (r *Dispatcher) wantsRefresh(e *entry) bool {
	return e.Pending && e.refresh.phase == idle && r.writable(e) && e.Meta().Refreshing() == "" && r.reached(e, e.NotBefore)
}

func (r *Dispatcher) sendRefreshes(ctx context.Context) {
	for _, l := range []*lane{&r.apps, &r.sets} {
		for l.waiting > 0 && l.slots < r.window(l) {
			e := l.pop()
			if e.spec != nil && r.stale && !e.enforced() {
				continue // It is looked at again once the graph is current.
			}
			req, owed := r.tracker.Begin(e.Key)
			if e.Pending = false; !owed {
				continue
			}
			l.slots++
			l.sending++
			l.yield.begin(e, l.waiting, r.now)
			meta := e.Meta()
			e.refresh = refresh{phase: sending, deadline: r.now.Add(r.cfg.RefreshTimeout), uid: meta.UID}
			r.write(func() func() {
				version, err := r.cfg.Writer.Refresh(ctx, meta, req.Refresh)
				if err == nil {
					r.recordRefresh(meta, &req)
				}
				return func() { r.refreshWritten(e, version, err) }
			})
		}
	}
}

func (r *Dispatcher) recordRefresh(meta *argo.Meta, req *tracker.Request) {
	j, d := r.cfg.Journal, req.Decision
	j.Metrics.Refreshes.WithLabelValues(string(req.Repo), string(d.Reason)).Inc()
	if !req.Heard.IsZero() {
		j.Metrics.PushToRefresh.Observe(time.Since(req.Heard).Seconds())
	}
	j.Event(meta, journal.Event{Kind: journal.RefreshRequested, Reason: string(d.Reason), Type: req.Type, Commit: req.Commit, Message: d.Detail, Files: d.Files[:min(len(d.Files), 5)]})
}

func (r *Dispatcher) refreshWritten(e *entry, version string, err error) {
	l := r.lane(e)
	l.sending--
	r.due[e] = struct{}{}
	if version != "" {
		e.written = version
	}
	if err == nil {
		e.refresh.phase, e.failures = sent, 0
		return
	}
	l.slots--
	e.refresh.phase = idle
	r.tracker.Abort(e.Key)
	if !errors.Is(err, argo.ErrBusy) {
		r.cfg.Journal.Metrics.Unconfirmed.WithLabelValues("error").Inc()
		r.failed(e, "request a refresh", err)
	}
}

// confirm ends a refresh that Argo CD has answered, and frees the slot of one that it is slow to.
func (r *Dispatcher) confirm(e *entry) {
	if e.refresh.phase != sent && e.refresh.phase != overdue {
		return
	}
	meta, j := e.Meta(), r.cfg.Journal
	gone := meta == nil || meta.UID != e.refresh.uid
	answered := gone || meta.AtLeast(e.written) && meta.Refreshing() == ""
	if e.refresh.phase == sent && (answered || r.reached(e, e.refresh.deadline)) {
		r.lane(e).slots--
		if e.refresh.phase = overdue; !answered {
			j.Metrics.Unconfirmed.WithLabelValues("timeout").Inc()
			j.Event(meta, journal.Event{
				Kind:    journal.RefreshUnanswered,
				Message: fmt.Sprintf("Argo CD has not finished the refresh in %s; it stays requested, and its slot goes to another app", r.cfg.RefreshTimeout),
			})
		}
	}
	if !answered {
		return
	}
	// The tracker's next update says whether another is owed.
	e.refresh.phase, e.Pending = idle, false
	r.tracker.End(e.Key)
	if !gone && e.App != nil && len(e.App.Status.Revisions) > 0 {
		j.Event(meta, journal.Event{Kind: journal.RefreshConfirmed, Commit: e.App.Status.Revisions[0], Message: "Argo CD found it " + e.App.Status.Sync})
	}
}
