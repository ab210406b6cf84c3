package dispatch

import (
	"context"
	"maps"
	"time"
)

// TeardownConfigMap lists each app's dependents for the admission policy that refuses its deletion.
// The list cannot live on the apps, where the ApplicationSet controller would strip it.
const TeardownConfigMap = "winnow-teardown"

// teardownRewrite is how often the list is written although it has not changed, in case someone else has.
const teardownRewrite = time.Minute

type teardown struct {
	changed, writing bool
	// written is nil until the first write, which with the guard off empties what an earlier leader left.
	written map[string]string
	due     time.Time
}

func (r *Dispatcher) guardTeardown(ctx context.Context) {
	t := &r.teardown
	on := r.cfg.Settings().TeardownGuard
	overdue := !t.due.IsZero() && !t.due.After(r.now)
	if t.writing || r.stale || !t.changed && !overdue {
		if overdue {
			t.changed, t.due = true, time.Time{}
		}
		return
	}
	t.changed = false
	data := map[string]string{}
	if on && r.board != nil {
		data = r.board.Dependents()
	}
	if !on && t.written != nil && len(t.written) == 0 {
		t.due = time.Time{}
		return
	}
	if t.written != nil && maps.Equal(data, t.written) && !overdue && !t.due.IsZero() {
		return
	}
	t.writing, t.due = true, time.Time{}
	r.write(func() func() {
		err := r.cfg.Writer.PutConfigMap(ctx, TeardownConfigMap, data)
		return func() {
			t.writing, t.due = false, r.now.Add(teardownRewrite)
			if err != nil && (on || t.written != nil) {
				r.cfg.Journal.Log.Error("cannot write the teardown list; trying again", "configmap", TeardownConfigMap, "error", err)
				t.due = r.now.Add(lastRetry)
				return
			}
			t.written = data
		}
	})
}
