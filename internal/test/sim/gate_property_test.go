package sim

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// TestGatedAppsGetThroughDriftAndFailures checks that no mix of them sends an app ahead, or leaves it stuck.
func TestGatedAppsGetThroughDriftAndFailures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			names := []string{"a", "b", "c"}
			w := newWorld(t, plain(names...))
			defer w.close()
			w.configure(map[string]string{"sync-gate": "true"})
			dependency := map[string]string{"b": "a", "c": "b"}
			for _, name := range names {
				a := w.add(name, argo.DependsOnAnnotation, dependency[name], argo.HoldTimeoutAnnotation, "0s")
				w.edit(a, func() {
					a.delay = drawPause(t) / 4
					a.retries = rapid.IntRange(0, 2).Draw(t, "retries")
					a.auto = &autoSync{selfHeal: true, trustsOwnDiff: rapid.Bool().Draw(t, "trustsOwnDiff")}
				})
			}
			var violations []string
			w.onSync = func(a *app) {
				// Each edit makes a file longer, so that length is its age.
				age := func(commit, name string) int { return len(w.git.at(commit)["apps/"+name+"/main.yaml"]) }
				bringsNews := age(a.Compared(0), a.Name) > age(a.Status.Last.Revisions[0], a.Name)
				if dep := dependency[a.Name]; dep != "" && bringsNews && age(w.apps[dep].proven, dep) < age(a.Compared(0), dep) {
					violations = append(violations, fmt.Sprintf("%s synced before %s was healthy at that commit", a.Name, dep))
				}
			}
			w.begin()
			for n := range rapid.IntRange(1, 15).Draw(t, "steps") {
				name := rapid.SampledFrom(names).Draw(t, "app")
				switch rapid.SampledFrom([]string{"push", "push", "lost", "poll", "drift", "fail", "restart"}).Draw(t, "step") {
				case "push":
					w.push(drawEdits(t, names, n))
				case "lost":
					w.git.push(0, drawEdits(t, names, n))
				case "poll":
					w.poll(w.apps[name])
				case "drift":
					w.drift(name)
				case "fail":
					w.change(name, func(a *app) { a.failing = !a.failing })
				case "restart":
					w.stop()
					w.wait(drawPause(t) + 2*time.Millisecond)
					w.start()
				}
				w.wait(drawPause(t))
			}
			// As with Argo CD alone, a failed sync is tried again at the next commit.
			for _, name := range names {
				w.change(name, func(a *app) { a.failing = false })
			}
			w.wait(time.Minute)
			w.push(files{"README.md": "last"})
			for _, name := range names {
				w.poll(w.apps[name])
			}
			w.wait(10 * time.Minute)
			w.expectCurrent()
			if broken := w.take(&violations); len(broken) > 0 || len(w.journal().Holds) > 0 {
				t.Fatalf("violations: %v; still listed: %v", broken, w.journal().Holds)
			}
		})
	})
}
