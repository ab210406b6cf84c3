package dispatch

import (
	"container/heap"
	"slices"
	"time"
)

// oldestEvery gives every so-manyth slot to the refresh that has waited
// longest, so that a stream of small pushes cannot starve a large one.
const oldestEvery = 4

// lane is the refreshes that wait for one controller, and its window of slots.
// A ticket is void once its entry holds another, and is dropped when it comes up.
type lane struct {
	bySize  tickets
	byAge   []*ticket
	waiting int
	// slots counts the refreshes that hold one, and sending those among them that are being written.
	slots, sending int
	issued, served uint64
	yield          yield
}

// A small push that goes first would still share Argo CD's processors with a
// full window. So until it is answered a push yieldRatio times its size keeps
// to a part of the window: for yieldFor at most, and for half of the time at most.
const (
	yieldRatio = 10
	yieldPart  = 4
	yieldFor   = time.Second
)

type yield struct {
	to           *entry
	crowd        int
	began, again time.Time
}

// begin notes a refresh that others should make way for, if it is one.
func (y *yield) begin(e *entry, waiting int, now time.Time) {
	if y.to == nil && waiting >= yieldRatio*max(e.PushSize, 1) && !now.Before(y.again) {
		y.to, y.crowd, y.began = e, e.PushSize, now
	}
}

// window returns how many slots the next refresh of a lane that has one may fill.
func (r *Dispatcher) window(l *lane) int {
	window, y := r.cfg.Settings().MaxRefreshes, &l.yield
	if y.to != nil && (y.to.refresh.phase == idle || r.reached(y.to, y.began.Add(yieldFor))) {
		y.to, y.again = nil, r.now.Add(min(r.now.Sub(y.began), yieldFor))
	}
	for l.bySize[0].void() {
		heap.Pop(&l.bySize)
	}
	if y.to != nil && l.bySize[0].crowd >= yieldRatio*y.crowd {
		return max(window/yieldPart, 1)
	}
	return window
}

type ticket struct {
	entry  *entry
	crowd  int
	number uint64
}

func (t *ticket) void() bool { return t.entry.refresh.ticket != t }

func (r *Dispatcher) lane(e *entry) *lane {
	if e.Key.Set {
		return &r.sets
	}
	return &r.apps
}

// set puts an entry in the queue or takes it out. A smaller push moves it forward.
func (l *lane) set(e *entry, wait bool) {
	old := e.refresh.ticket
	if old != nil && wait && old.crowd <= e.PushSize {
		return
	}
	if old != nil {
		e.refresh.ticket = nil
		l.waiting--
	}
	if wait {
		l.issued++
		t := &ticket{entry: e, crowd: e.PushSize, number: l.issued}
		e.refresh.ticket, l.byAge = t, append(l.byAge, t)
		heap.Push(&l.bySize, t)
		l.waiting++
	}
	if len(l.bySize)+len(l.byAge) > 4*l.waiting+64 {
		l.byAge, l.bySize = slices.DeleteFunc(l.byAge, (*ticket).void), slices.DeleteFunc(l.bySize, (*ticket).void)
		heap.Init(&l.bySize)
	}
}

// pop takes the next entry out of a lane that has one.
func (l *lane) pop() *entry {
	l.served++
	for {
		var t *ticket
		if l.served%oldestEvery == 0 {
			t, l.byAge = l.byAge[0], l.byAge[1:]
		} else {
			t = heap.Pop(&l.bySize).(*ticket)
		}
		if !t.void() {
			l.set(t.entry, false)
			return t.entry
		}
	}
}

// tickets is a heap with the smallest push first.
type tickets []*ticket

func (h tickets) Len() int      { return len(h) }
func (h tickets) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *tickets) Push(x any)   { *h = append(*h, x.(*ticket)) }
func (h *tickets) Pop() any     { return popLast((*[]*ticket)(h)) }

func (h tickets) Less(i, j int) bool {
	return h[i].crowd < h[j].crowd || h[i].crowd == h[j].crowd && h[i].number < h[j].number
}

// alarms is a heap of the times at which entries are looked at again.
type alarms []alarm

type alarm struct {
	at    time.Time
	entry *entry
}

func (h alarms) Len() int           { return len(h) }
func (h alarms) Less(i, j int) bool { return h[i].at.Before(h[j].at) }
func (h alarms) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *alarms) Push(x any)        { *h = append(*h, x.(alarm)) }
func (h *alarms) Pop() any          { return popLast((*[]alarm)(h)) }

func (h alarms) next() time.Time {
	if len(h) == 0 {
		return time.Time{}
	}
	return h[0].at
}

func popLast[T any](list *[]T) T {
	var zero T
	end := len(*list) - 1
	last := (*list)[end]
	(*list)[end], *list = zero, (*list)[:end]
	return last
}
