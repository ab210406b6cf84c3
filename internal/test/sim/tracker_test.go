package sim

import (
	"testing"
	"time"
)

func TestAHardRefreshCountsOnlyForTheCommitThatItRendered(t *testing.T) {
	scenario(t, "two hidden changes while the watch stalls", nil, func(_ *testing.T, w *world) {
		w.stallWatch(5 * time.Second)
		w.push(files{"apps/a/é.yaml": "1"})
		w.wait(time.Second) // Argo CD has done the hard refresh.
		w.push(files{"apps/a/é.yaml": "2"})
		w.poll(w.apps["a"])
		w.expect("a hard", "a hard")
		w.expectCurrent()
	})
}

func TestAFailedReadOfTheMirrorLeavesNothingBehind(t *testing.T) {
	refreshNarrow := func(w *world) { w.configure(map[string]string{"narrow-annotations": "refresh"}) }
	scenario(t, "an input outside the annotation", refreshNarrow, func(_ *testing.T, w *world) {
		w.push(files{"apps/a/kustomization.yaml": "resources:\n- ../../shared/x.yaml\n", "shared/x.yaml": "1"})
		w.expect("a")
		w.git.set(func() { w.git.badRead = true })
		w.push(files{"shared/x.yaml": "2"})
		w.expect("a hard")
		w.push(files{"shared/x.yaml": "3"})
		w.expect("a hard")
		w.expectCurrent()
	})
}
