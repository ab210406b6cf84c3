package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/order"
)

const (
	// holdTick is how often the chains, the gauges and the stored list are brought up to date.
	holdTick = time.Second
	// holdEvents bounds the Events for one hold whose cause keeps changing.
	holdEvents = 6
)

// hold is an app that waits.
type hold struct {
	since time.Time
	cause order.Cause
	// told is the cause in its last Event.
	told   order.Cause
	events int
}

type holds struct {
	all map[*entry]struct{}
	// inherited has the last leader's holds, until their apps have been judged.
	inherited map[string]journal.Hold
	// stored is set while the journal has the current list.
	stored bool
	next   time.Time
}

func newHolds(last []journal.Hold) holds {
	h := holds{all: map[*entry]struct{}{}, inherited: map[string]journal.Hold{}}
	for _, hold := range last {
		h.inherited[hold.App] = hold
	}
	return h
}

func (h *holds) due() time.Time {
	if len(h.all) == 0 && h.stored {
		return time.Time{}
	}
	return h.next
}

func (e *entry) held() string {
	if e.enforced() {
		return "sync"
	}
	return "refresh"
}

// setHold starts, continues or, with no cause, ends a hold.
func (r *Dispatcher) setHold(e *entry, cause order.Cause) {
	name := e.Key.String()
	last, inherited := r.holds.inherited[name]
	if e.Outdated == "" || cause != (order.Cause{}) {
		delete(r.holds.inherited, name)
	}
	h := e.hold
	switch {
	case cause == order.Cause{} && h == nil:
	case cause == order.Cause{}:
		e.hold, r.holds.stored = nil, false
		delete(r.holds.all, e)
		if h.events == 0 || e.Meta() == nil {
			return
		}
		message := fmt.Sprintf("released after %s", r.now.Sub(h.since).Round(time.Second))
		if !e.blocked.IsZero() {
			message += ", by winnow/hold-timeout, although " + h.cause.Text
		}
		r.cfg.Journal.Event(e.Meta(), journal.Event{Kind: journal.HoldEnded, Reason: string(h.cause.Reason), Message: message})
	case h == nil:
		if !inherited {
			last.Since = r.now
		}
		e.hold, r.holds.all[e], r.holds.stored = &hold{since: last.Since, cause: cause}, struct{}{}, false
		// Listing refs takes a moment before every release, which is no news.
		if cause.Reason != order.Unresolved {
			r.tell(e)
		}
	case h.cause != cause:
		h.cause, r.holds.stored = cause, false
	}
}

// timedOut reports whether an app has waited for its dependencies for as long as its winnow/hold-timeout.
// Time that it was held for a cause of its own does not count.
func (r *Dispatcher) timedOut(e *entry) bool {
	if e.blocked.IsZero() {
		e.blocked = r.now
		own := []order.Reason{order.Window, order.PrunesAll, order.Rolling}
		if last, ok := r.holds.inherited[e.Key.String()]; ok && !slices.Contains(own, order.Reason(last.Reason)) {
			e.blocked = last.Since
		}
	}
	return e.spec.Timeout > 0 && r.reached(e, e.blocked.Add(e.spec.Timeout))
}

func (r *Dispatcher) tell(e *entry) {
	h := e.hold
	h.told = h.cause
	h.events++
	r.cfg.Journal.Event(e.Meta(), journal.Event{
		Kind: journal.HoldStarted, Reason: string(h.cause.Reason), Type: e.held(), Message: h.cause.Text,
		Routine: h.cause.Reason == order.Waiting || h.cause.Reason == order.Window,
	})
}

// reportHolds follows each chain to its present end. Doing so on every change
// would cost a wave's size for each of its apps.
func (r *Dispatcher) reportHolds() {
	if r.now.Before(r.holds.next) || len(r.holds.all) == 0 && r.holds.stored {
		return
	}
	r.holds.next = r.now.Add(holdTick)
	counts, oldest := map[order.Reason]int{}, r.now
	list := make([]journal.Hold, 0, len(r.holds.all))
	for e := range r.holds.all {
		h := e.hold
		last := h.cause
		if !r.stale && r.board.Blocked(r.board.Node(e.Key)) && !e.blocked.IsZero() && !r.timedOut(e) {
			r.setHold(e, r.board.Why(r.board.Node(e.Key)))
		}
		lasting := h.cause == last && r.now.Sub(h.since) >= holdTick
		if lasting && h.cause != h.told && (h.events < holdEvents || h.cause.Reason != h.told.Reason && h.events < 2*holdEvents) {
			r.tell(e)
		}
		counts[h.cause.Reason]++
		oldest = earliest(oldest, h.since)
		list = append(list, journal.Hold{App: e.Key.String(), Since: h.since, What: e.held(), Reason: string(h.cause.Reason), Message: h.cause.Text})
	}
	m := r.cfg.Journal.Metrics
	m.OldestHold.Set(r.now.Sub(oldest).Seconds())
	for _, reason := range order.Reasons() {
		m.Held.WithLabelValues(string(reason)).Set(float64(counts[reason]))
	}
	if !r.holds.stored {
		slices.SortFunc(list, func(a, b journal.Hold) int { return strings.Compare(a.App, b.App) })
		r.cfg.Journal.Store.SetHolds(list)
		r.holds.stored = true
	}
}
