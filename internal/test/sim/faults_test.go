package sim

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/webhook"
)

// mixed is a world of three overlays with no annotation, and three plain folders with manifest-generate-paths.
func mixed(t tester) (*world, []*app) {
	first := plain("p0", "p1", "p2")
	first["base/kustomization.yaml"], first["base/a.yaml"] = "resources:\n- a.yaml\n", "base"
	first["extra/kustomization.yaml"], first["extra/a.yaml"] = "resources:\n- a.yaml\n", "extra"
	for i := range 3 {
		first[fmt.Sprintf("apps/k%d/kustomization.yaml", i)] = "resources:\n- ../../base\n- a.yaml\n"
		first[fmt.Sprintf("apps/k%d/a.yaml", i)] = "own"
		first[fmt.Sprintf("apps/p%d/spare.yaml", i)] = fmt.Sprint("spare", i)
	}
	w := newWorld(t, first)
	var apps []*app
	for i := range 3 {
		apps = append(apps, w.add(fmt.Sprint("k", i)), w.add(fmt.Sprint("p", i), argo.GeneratePathsAnnotation, "."))
	}
	return w, apps
}

func drawEdit(t *rapid.T, tip files, n int) files {
	i, value := rapid.IntRange(0, 2).Draw(t, "app"), fmt.Sprint("v", rapid.IntRange(0, 2).Draw(t, "value"))
	k, p := fmt.Sprintf("apps/k%d/", i), fmt.Sprintf("apps/p%d/", i)
	moved := files{p + "spare.yaml": fmt.Sprint("spare", n)}
	if content, there := tip[p+"spare.yaml"]; there {
		moved = files{p + "spare.yaml": gone, fmt.Sprint("attic/", n): content}
	}
	return rapid.SampledFrom([]files{
		{k + "a.yaml": value}, {p + "main.yaml": value}, {"base/a.yaml": value}, {"extra/a.yaml": value}, {"README.md": value}, {},
		{k + "kustomization.yaml": "resources:\n- ../../extra\n- a.yaml\n"}, {k + "kustomization.yaml": "resources:\n- ../../base\n- a.yaml\n"},
		{p + "é.yaml": fmt.Sprint(n)}, moved,
	}).Draw(t, "edit")
}

func drawPause(t *rapid.T) time.Duration {
	return rapid.SampledFrom([]time.Duration{0, 5 * time.Millisecond, 30 * time.Millisecond, 150 * time.Millisecond, time.Second, 20 * time.Second}).Draw(t, "pause")
}

func TestEveryAppReachesTheTipWhateverGoesWrong(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w, apps := mixed(t)
			defer w.close()
			w.configure(map[string]string{"max-inflight-refreshes": fmt.Sprint(rapid.IntRange(1, 6).Draw(t, "window"))})
			w.edit(apps[0], func() { w.lag = drawPause(t) / 100 })
			w.begin()

			var sent []webhook.Update
			causes := 0
			for n := range rapid.IntRange(1, 40).Draw(t, "steps") {
				some := apps[rapid.IntRange(0, len(apps)-1).Draw(t, "some")]
				switch rapid.SampledFrom([]string{"push", "push", "push", "force", "repeat", "drop", "poll", "restart", "git", "api"}).Draw(t, "step") {
				case "force":
					w.git.set(func() { w.git.forgotten[w.git.history[len(w.git.history)-1]] = len(w.git.history) > 1 && n%2 == 0 })
					sent = append(sent, w.git.push(rapid.IntRange(1, 3).Draw(t, "dropped"), drawEdit(t, files{}, n)))
					w.deliver(sent[len(sent)-1])
				case "push":
					sent = append(sent, w.git.push(0, drawEdit(t, w.git.at(w.git.tip()), n)))
					if rapid.IntRange(0, 3).Draw(t, "lost") > 0 {
						w.deliver(sent[len(sent)-1])
					}
				case "repeat":
					if len(sent) > 0 {
						w.deliver(sent[rapid.IntRange(0, len(sent)-1).Draw(t, "again")])
					}
				case "drop":
					w.edit(some, func() { some.drops = 1 })
				case "poll":
					w.poll(some)
					causes--
				case "restart":
					if w.stop(); rapid.Bool().Draw(t, "emptied") {
						w.forget()
					}
					// The documented limit: a start cannot look back to a last sync whose commit is gone.
					w.git.set(func() { clear(w.git.forgotten) })
					w.wait(drawPause(t))
					w.start()
				case "git":
					w.git.set(func() { w.git.down = !w.git.down })
				case "api":
					w.edit(some, func() { w.apiDown = !w.apiDown })
					causes--
				}
				causes++
				w.wait(drawPause(t))
			}

			// Polling is off, so it takes one delivery to learn of a last one that was lost.
			w.git.set(func() { w.git.down = false })
			w.edit(apps[0], func() { w.apiDown = false })
			w.push(files{"README.md": "last"})
			w.wait(3 * time.Minute)
			w.expectCurrent()
			if made, most := len(w.take(&w.refreshes)), (2*causes+1)*len(apps); made > most {
				t.Fatalf("%d refreshes for %d events, and at most %d are expected", made, causes, most)
			}
			w.expect() // And then it is quiet.
		})
	})
}

func TestWithNoFaultsEachAffectedAppIsRefreshedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w, apps := mixed(t)
			defer w.close()
			w.begin()
			for n := range rapid.IntRange(1, 12).Draw(t, "pushes") {
				before := w.git.at(w.git.tip())
				edit := drawEdit(t, before, n)
				w.push(edit)
				var want []string
				for _, a := range apps {
					dir, after := a.Sources[0].Path, w.git.at(w.git.tip())
					if before.inputs(dir) == after.inputs(dir) && before[dir+"/kustomization.yaml"] == after[dir+"/kustomization.yaml"] {
						continue
					}
					if want = append(want, a.Name); a.Name[0] == 'p' && !noticed(before, after, dir) {
						want[len(want)-1] += " hard"
					}
				}
				w.expect(want...)
			}
			w.expectCurrent()
		})
	})
}
