package sim

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// scattered plays a world that winnow has not started in, where each app is at the commit that last changed it.
func scattered(t *testing.T, apps int, play func(t *testing.T, w *world), annotations ...string) {
	synctest.Test(t, func(t *testing.T) {
		var names []string
		for i := range apps {
			names = append(names, fmt.Sprint("app", i))
		}
		w := newWorld(t, plain(names...))
		defer w.close()
		for _, name := range names {
			w.git.push(0, files{"apps/" + name + "/main.yaml": "2"})
			w.add(name, annotations...)
		}
		w.wait(time.Second)
		play(t, w)
	})
}

// manyApps is more than a sweep takes while a push waits.
const manyApps = 160

func TestACatchUpReadsOnlyEachAppsOwnInputs(t *testing.T) {
	scattered(t, manyApps, func(t *testing.T, w *world) {
		w.git.push(0, files{"apps/app7/main.yaml": "3"})
		w.start()
		w.expect("app7")
		if w.git.diffed != 1 {
			t.Errorf("its diffs held %d changes", w.git.diffed)
		}
	})
}

func TestAPushGoesAheadOfTheCatchUp(t *testing.T) {
	// The first comes before any inputs are read, and the second while the backlog's commits are fetched.
	for _, after := range []time.Duration{time.Millisecond, 5 * time.Second} {
		scattered(t, manyApps, func(t *testing.T, w *world) {
			w.git.backlogLatency = 30 * time.Second
			w.git.push(0, files{"apps/app7/main.yaml": "missed"})
			w.start()
			w.wait(after)
			w.push(files{"apps/app99/main.yaml": "3"})
			w.wait(time.Second)
			if got := w.take(&w.refreshes); !slices.Equal(got, []string{"app99"}) {
				t.Errorf("a second after the push: %v", got)
			}
			if synced := testutil.ToFloat64(w.metrics.IndexSynced); synced != 0 {
				t.Error("the catch-up counts as done")
			}
			w.expect("app7")
			w.expectCurrent()
			if synced := testutil.ToFloat64(w.metrics.IndexSynced); synced != 1 {
				t.Error("the catch-up never ends")
			}
		})
	}
}

func TestAnInterruptedCatchUpStillFindsWhatArgoCDPassedOver(t *testing.T) {
	scattered(t, manyApps, func(t *testing.T, w *world) {
		w.start()
		w.expect()
		w.stop()
		// With no sync to go by, only the stored cursor shows the way that each app has come.
		unseen := files{}
		for name, a := range w.apps {
			unseen["apps/"+name+"/é.yaml"] = "1"
			w.edit(a, func() { a.Status.Last = nil })
		}
		w.git.push(0, unseen)
		for _, a := range w.apps {
			w.poll(a)
		}
		w.wait(time.Minute)
		w.start()
		w.wait(30 * time.Millisecond) // The refs have been listed.
		w.push(files{"README.md": "2"})
		w.wait(5 * time.Minute)
		w.expectCurrent()
	}, argo.GeneratePathsAnnotation, ".")
}

func TestAFileMovedOutOfScopeStillMakesTheRefreshHard(t *testing.T) {
	scenario(t, "at a start", nil, func(_ *testing.T, w *world) {
		w.stop()
		w.forget()
		w.git.push(0, files{"apps/a/main.yaml": gone, "elsewhere/main.yaml": "a1"})
		w.start()
		w.wait(time.Minute)
		w.expectCurrent()
	})
}

func TestARollbackStaysWhenItsCommitIsAbsent(t *testing.T) {
	chain(t, "after a restart", nil, func(_ *testing.T, w *world) {
		u := w.push(touch("2", "db"))
		w.expectSyncs("db")
		w.mu.Lock()
		w.operate(w.apps["db"], &argo.Attempt{SameSources: true, Revisions: []string{u.Before}, RolledBackFrom: []string{u.After}})
		w.mu.Unlock()
		w.expectSyncs()
		w.push(files{"README.md": "2"})
		w.poll(w.apps["db"])
		w.expectSyncs()
		w.stop()
		w.git.set(func() { w.git.forgotten[u.After] = true })
		w.start()
		w.expectSyncs()
	})
}
