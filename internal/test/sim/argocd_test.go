package sim

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// app is an Application, and what Argo CD knows of it beyond its status. The world's mutex guards it.
type app struct {
	argo.App
	notes map[string]string
	// rendered is the manifests in Argo CD's cache, and live those in the cluster.
	rendered, live string
	// proven is the newest commit that has been deployed and Healthy.
	proven string
	// deaf makes Argo CD never answer its refreshes, broken fail its comparisons,
	// sick keep it from becoming Healthy, and failing fail its syncs.
	deaf, broken, sick, failing bool
	// drops is how many refreshes Argo CD will lose.
	drops     int
	dropsHard bool
	delay     time.Duration
}

// inputs returns what a folder renders to. A kustomization lists its resources one to a line.
func (f files) inputs(dir string) string {
	var parts []string
	if list, ok := f[dir+"/kustomization.yaml"]; ok {
		for line := range strings.Lines(list) {
			if entry, ok := strings.CutPrefix(strings.TrimSpace(line), "- "); ok && strings.HasSuffix(entry, ".yaml") {
				parts = append(parts, f[path.Join(dir, entry)])
			} else if ok {
				parts = append(parts, f.inputs(path.Join(dir, entry)))
			}
		}
		return strings.Join(parts, "|")
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if path.Dir(name) == dir && strings.HasSuffix(name, ".yaml") {
			parts = append(parts, name+"="+f[name])
		}
	}
	return strings.Join(parts, "|")
}

// noticed is Argo CD's own diff for manifest-generate-paths: ".", with its blind spots.
func noticed(from, to files, dir string) bool {
	list := changes(from, to)
	return slices.ContainsFunc(list, func(c repo.Change) bool {
		renamed := c.Op == repo.Deleted && slices.ContainsFunc(list, func(o repo.Change) bool { return o.Op == repo.Added && to[o.Path] == from[c.Path] })
		return path.Dir(c.Path) == dir && !renamed && !strings.Contains(c.Path, "é")
	})
}

// edit changes an app and sends the new version down the watch.
func (w *world) edit(a *app, change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.publish(a)
}

func (w *world) publish(a *app) {
	w.version++
	a.Version, a.Annotations = strconv.Itoa(w.version), argo.NewPairs(a.notes, nil)
	snapshot := a.App
	w.watch <- event{time.Now().Add(w.lag), &snapshot}
}

// compare is one reconciliation at the tip that it finds when it starts.
func (w *world) compare(a *app, hard bool) {
	tip := w.git.tip()
	if sleep(w.ctx, a.delay) != nil {
		return
	}
	source, status := &a.Sources[0], &a.Status
	w.mu.Lock()
	defer w.mu.Unlock()
	if source.TargetRevision != "main" && source.TargetRevision != "HEAD" {
		w.git.set(func() { _, tip = source.Target().Resolve(w.git.refs) })
	}
	if status.ReconciledAt, status.Current = now(), true; a.broken || tip == "" {
		status.Revisions, status.Sync = []string{source.TargetRevision}, "Unknown"
		return
	}
	from := w.git.at(a.Compared(0))
	if hard || a.notes[argo.GeneratePathsAnnotation] == "" || from == nil || noticed(from, w.git.at(tip), source.Path) {
		a.rendered = w.git.at(tip).inputs(source.Path)
	}
	if a.Automated && a.live != a.rendered { // Automated, and instant.
		a.live, status.Last = a.rendered, &argo.Attempt{Phase: argo.Succeeded, Automated: true, SameSources: true, Revisions: []string{tip}, StartedAt: now(), FinishedAt: now()}
	}
	status.Revisions, status.Sync, status.Resources, status.Differing = []string{tip}, argo.Synced, 1, 0
	if a.live != a.rendered {
		status.Sync, status.Differing = argo.OutOfSync, 1
	}
}

func now() time.Time { return time.Now().Truncate(time.Second) }

// reconcile runs work for an app after any that is under way.
func (w *world) reconcile(a *app, work func()) {
	turn := w.turns[a.Name]
	w.running.Go(func() {
		turn <- struct{}{}
		defer func() { <-turn }()
		work()
	})
}

// poll is Argo CD comparing an app of its own accord.
func (w *world) poll(a *app) {
	w.reconcile(a, func() {
		w.compare(a, false)
		w.edit(a, func() {})
	})
}

// Refresh implements dispatch.Writer.
func (w *world) Refresh(_ context.Context, target *argo.Meta, how argo.Refresh) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.apiDown {
		return "", fmt.Errorf("connection refused")
	}
	if target.Set {
		w.refreshes = append(w.refreshes, "set "+target.Name)
		return target.Version, nil
	}
	a := w.apps[target.Name]
	if a.Refreshing() != "" {
		return a.Version, argo.ErrBusy
	}
	w.refreshes = append(w.refreshes, strings.TrimSuffix(a.Name+" "+how.Type, " normal"))
	a.notes[argo.RefreshAnnotation] = how.Type
	if w.publish(a); a.deaf {
		return a.Version, nil
	}
	w.pending++
	w.mostPending = max(w.mostPending, w.pending)
	// The real one loses a hard refresh only when it overlaps another, which the check above rules out.
	dropped := a.drops > 0 && (how.Type != "hard" || a.dropsHard)
	if dropped {
		a.drops--
	}
	w.reconcile(a, func() {
		if !dropped {
			w.compare(a, how.Type == "hard")
		}
		w.edit(a, func() {
			w.pending--
			delete(a.notes, argo.RefreshAnnotation)
		})
	})
	return a.Version, nil
}

// Sync implements dispatch.Writer.
func (w *world) Sync(_ context.Context, seen *argo.App, how argo.SyncRequest) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.apps[seen.Name]
	if a.Version != seen.Version {
		return "", argo.ErrBusy
	}
	if w.syncs = append(w.syncs, a.Name); w.onSync != nil {
		w.onSync(a)
	}
	w.operate(a, &argo.Attempt{Automated: true, SameSources: true, Revisions: seen.Status.Revisions, After: how.After})
	return a.Version, nil
}

func (w *world) operate(a *app, op *argo.Attempt) {
	a.Operating, a.Status.Last = true, nil
	w.publish(a)
	op.Phase, op.StartedAt = "Running", now()
	w.reconcile(a, func() {
		w.edit(a, func() { a.Status.Last = op })
		_ = sleep(w.ctx, a.delay)
		end := *op
		w.edit(a, func() { // Healthy is now stale.
			if end.Phase, end.FinishedAt = "Failed", now(); !a.failing {
				end.Phase, a.live = argo.Succeeded, w.git.at(op.Revisions[0]).inputs(a.Sources[0].Path)
			}
			a.Operating, a.Status.Last = false, &end
		})
		w.compare(a, false)
		w.edit(a, func() { a.Status.Health = "Progressing" })
		_ = sleep(w.ctx, a.delay)
		w.edit(a, func() {
			if !a.sick {
				a.Status.Health, a.Status.HealthySince, a.proven = argo.Healthy, now(), op.Revisions[0]
			}
		})
	})
}

// PutConfigMap implements dispatch.Writer.
func (w *world) PutConfigMap(_ context.Context, _ string, data map[string]string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.teardown = data
	return nil
}
