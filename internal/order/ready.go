package order

import (
	"cmp"
	"fmt"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// Reason is why an app is held. It is the label of winnow_held_applications.
type Reason string

// Reasons that start at a dependency, or in the graph.
const (
	// Waiting: a dependency is on its way, or is not Synced and Healthy.
	Waiting Reason = "dependency-not-ready"
	// SyncFailed: a dependency's last sync failed.
	SyncFailed Reason = "sync-failed"
	// Missing: a named dependency does not exist, or a selector matches no app.
	Missing Reason = "missing-dependency"
	// Cycle: apps depend on each other.
	Cycle Reason = "cycle"
	// Refused: a dependency is in a project that the app's may not depend on.
	Refused Reason = "refused-edge"
	// Malformed: an ordering annotation cannot be read.
	Malformed Reason = "invalid-annotation"
)

// Reasons that lie with the held app itself.
const (
	// Unresolved: winnow cannot yet tell whether the push concerns a dependency.
	Unresolved Reason = "refs-unresolved"
	// Window: a sync window of its project is shut.
	Window Reason = "sync-window"
	// PrunesAll: the sync would delete every resource.
	PrunesAll Reason = "would-prune-all"
	// Rolling: an ApplicationSet with RollingSync starts its syncs.
	Rolling Reason = "rolling-sync"
)

// Reasons lists them all.
func Reasons() []Reason {
	return []Reason{Waiting, SyncFailed, Missing, Cycle, Refused, Malformed, Unresolved, Window, PrunesAll, Rolling}
}

// Cause is why an app is not ready, or is held. The zero value is no cause.
type Cause struct {
	Reason Reason
	Text   string
}

// Causef returns a cause with a formatted text.
func Causef(reason Reason, format string, args ...any) Cause {
	return Cause{reason, fmt.Sprintf(format, args...)}
}

// Unready says why one version of an app is not ready, whatever the apps
// around it. If time alone will change that, it also says when.
func Unready(app *argo.App, spec *Spec, now time.Time) (Cause, time.Time) {
	status, last := &app.Status, app.Status.Last
	wait := func(text string) (Cause, time.Time) { return Cause{Waiting, text}, time.Time{} }
	switch {
	case app.Deleting:
		return wait("being deleted")
	case app.Operating || last.Running():
		return wait("syncing")
	case app.Refreshing() != "":
		return wait("refreshing")
	case status.Hydration != "":
		return wait(status.Hydration)
	case !status.Current:
		return wait("not yet compared with its current spec")
	case last != nil && last.Phase != argo.Succeeded:
		cause := Causef(SyncFailed, "its last sync ended in %s (%s)", last.Phase, cmp.Or(last.Message, "no message"))
		if status.Sync == argo.Synced {
			cause.Text += "; it is Synced, so sync it by hand to clear that"
		}
		return cause, time.Time{}
	case last != nil && status.ReconciledAt.Before(last.FinishedAt):
		return wait("not yet compared after its sync")
	case status.Sync != argo.Synced:
		return wait(cmp.Or(status.Sync, "Unknown"))
	case status.Health != argo.Healthy:
		return wait(cmp.Or(status.Health, "Unknown"))
	case spec == nil || spec.Soak == 0:
		return Cause{}, time.Time{}
	}
	// A sync that never made it unhealthy starts the soak too.
	since := status.HealthySince
	if last != nil && last.FinishedAt.After(since) {
		since = last.FinishedAt
	}
	// Kubernetes cuts times down to the second.
	if ends := since.Add(spec.Soak + time.Second); now.Before(ends) {
		return Causef(Waiting, "soaking until %s", ends.UTC().Format(time.TimeOnly+" MST")), ends
	}
	return Cause{}, time.Time{}
}
