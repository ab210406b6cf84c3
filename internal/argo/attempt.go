package argo

import (
	"slices"
	"strings"
	"time"
)

// Winnow is the user name in the operations that winnow starts.
const Winnow = "winnow"

// The entries of operation.info that winnow writes.
const (
	// AfterInfo identifies the dependencies' syncs before this one.
	AfterInfo = "winnow/after"
	// TargetInfo identifies the destination and the options, which Argo CD does not record with a sync.
	TargetInfo = "winnow/target"
)

// Operation says who asked for a sync.
type Operation struct {
	// By is empty for Argo CD's auto-sync.
	By        string
	Automated bool
	DryRun    bool
}

// Attempt is a sync operation, running or ended.
type Attempt struct {
	Phase string
	// Message is kept only for an operation that failed.
	Message    string
	StartedAt  time.Time
	FinishedAt time.Time
	Automated  bool
	// By is empty for Argo CD's auto-sync.
	By        string
	Revisions []string
	// SameSources is set when it synced the sources that the spec has now.
	SameSources bool
	// SelfHeal is set when auto-sync chose single resources, as it does only to heal drift.
	SelfHeal bool
	// Partial is set when a person chose single resources, at revisions that the whole app has not deployed.
	Partial bool
	// Retried is set once it has failed and Argo CD has gone on to try again.
	Retried bool
	// LateHookFailed is set when a hook failed after the PreSync phase, so with the manifests applied.
	LateHookFailed bool
	// After and Target are the AfterInfo and TargetInfo of an operation that winnow started.
	After, Target string
	// RolledBackFrom holds the revisions that a manual return to an earlier deployment replaced.
	RolledBackFrom []string
}

// Running reports whether the operation has not ended.
func (a *Attempt) Running() bool {
	return a != nil && (a.Phase == "Running" || a.Phase == Terminating || a.Phase == "")
}

// AwaitsRetry reports whether the operation is between two attempts, which Argo CD marks by an end time on a running one.
func (a *Attempt) AwaitsRetry() bool {
	return a != nil && a.Phase == "Running" && !a.FinishedAt.IsZero()
}

// Terminating is the phase that asks Argo CD to end an operation.
const Terminating = "Terminating"

// Deployment is an entry of an app's history.
type Deployment struct {
	Revisions  []string
	FinishedAt time.Time
}

type syncedJSON struct {
	sourcesJSON
	revisionsJSON
}

type deploymentJSON struct {
	syncedJSON
	StartedAt  time.Time `json:"deployStartedAt"`
	FinishedAt time.Time `json:"deployedAt"`
}

type operationJSON struct {
	InitiatedBy struct {
		Username  string `json:"username"`
		Automated bool   `json:"automated"`
	} `json:"initiatedBy"`
	Info []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"info"`
	Sync struct {
		syncedJSON
		DryRun    bool       `json:"dryRun"`
		Resources []struct{} `json:"resources"`
	} `json:"sync"`
}

func (o *operationJSON) summary() Operation {
	return Operation{By: intern(o.InitiatedBy.Username), Automated: o.InitiatedBy.Automated, DryRun: o.Sync.DryRun}
}

type operationStateJSON struct {
	Phase      string        `json:"phase"`
	Message    string        `json:"message"`
	StartedAt  time.Time     `json:"startedAt"`
	FinishedAt time.Time     `json:"finishedAt"`
	RetryCount int           `json:"retryCount"`
	Operation  operationJSON `json:"operation"`
	SyncResult struct {
		syncedJSON
		Resources []resultJSON `json:"resources"`
	} `json:"syncResult"`
}

type resultJSON struct {
	HookType  string `json:"hookType"`
	HookPhase string `json:"hookPhase"`
}

func (r resultJSON) lateHookFailed() bool {
	late := r.HookType == "Sync" || r.HookType == "PostSync"
	return late && (r.HookPhase == "Failed" || r.HookPhase == "Error")
}

const messageBytes = 300

func (a *App) lastAttempt(spec *specJSON, in *statusJSON) *Attempt {
	// A dry run deploys nothing, and no comparison follows it.
	if a.Status.dryRun {
		return a.lastInHistory(spec, in.History)
	}
	state := in.OperationState
	if state == nil {
		return nil
	}
	op := &state.Operation
	// An operation that failed early has no result, but still says what it asked for.
	synced := op.Sync.syncedJSON
	if len(state.SyncResult.pick(a.Multi)) > 0 {
		synced = state.SyncResult.syncedJSON
	}
	last := &Attempt{
		Phase:          intern(state.Phase),
		StartedAt:      state.StartedAt,
		FinishedAt:     state.FinishedAt,
		Automated:      op.InitiatedBy.Automated,
		By:             intern(op.InitiatedBy.Username),
		Revisions:      synced.pick(a.Multi),
		SameSources:    synced.of(spec),
		Retried:        state.RetryCount > 0,
		LateHookFailed: slices.ContainsFunc(state.SyncResult.Resources, resultJSON.lateHookFailed),
	}
	if len(op.Sync.Resources) > 0 {
		deployed := a.Status.Deployed != nil && slices.Equal(a.Status.Deployed.Revisions, last.Revisions)
		last.SelfHeal = last.Automated
		last.Partial = !last.Automated && !deployed
	}
	if last.Phase != Succeeded && !last.Running() {
		last.Message = strings.Clone(strings.ToValidUTF8(state.Message[:min(len(state.Message), messageBytes)], ""))
	}
	// Argo CD works on a state only while .operation is set, so this one would run for ever. Its auto-sync goes on regardless.
	if last.Running() && !a.Operating {
		last.Phase = "Error"
		last.Message = "the operation was removed before it ended"
	}
	for _, info := range op.Info {
		switch info.Name {
		case AfterInfo:
			last.After = info.Value
		case TargetInfo:
			last.Target = info.Value
		}
	}
	if !last.Automated {
		last.RolledBackFrom = a.rolledBackFrom(spec, in.History, &synced)
	}
	return last
}

// showsDryRun reports whether a dry run has taken the place of the last operation's state.
func (a *App) showsDryRun(state *operationStateJSON) bool {
	if state == nil {
		return a.Operating && a.Operation.DryRun
	}
	return state.Operation.Sync.DryRun
}

// RecallLast takes the last real operation from the app's previous version, when a dry run has
// overwritten it. The history cannot stand in for that one: it has no failed sync, and no partial one.
func (a *App) RecallLast(previous *App) {
	if !a.Status.dryRun || previous == nil || previous.UID != a.UID {
		return
	}
	known := previous.Status.Last
	// The watch may have missed the end of that operation, or a whole later one.
	if known == nil || known.Running() || !a.Status.Deployed.equal(previous.Status.Deployed) {
		return
	}
	last := *known
	last.SameSources = known.SameSources && previous.SpecID == a.SpecID
	a.Status.Last = &last
}

func (d *Deployment) equal(other *Deployment) bool {
	if d == nil || other == nil {
		return d == other
	}
	return d.FinishedAt.Equal(other.FinishedAt)
}

func (a *App) lastInHistory(spec *specJSON, history []deploymentJSON) *Attempt {
	if len(history) == 0 {
		return nil
	}
	d := history[len(history)-1]
	return &Attempt{
		Phase: Succeeded, StartedAt: d.StartedAt, FinishedAt: d.FinishedAt, Revisions: d.pick(a.Multi),
		SameSources: d.of(spec), RolledBackFrom: a.rolledBackFrom(spec, history, &d.syncedJSON),
	}
}

// of reports whether a sync was of the sources that the spec has now. One that names none took them from the spec.
func (s *syncedJSON) of(spec *specJSON) bool {
	return len(s.list()) == 0 || equivalent(s.list(), spec.list())
}

// rolledBackFrom returns the revisions of the newest other deployment, if it was
// of the present spec and one before it was what has now been synced again.
func (a *App) rolledBackFrom(spec *specJSON, history []deploymentJSON, synced *syncedJSON) []string {
	var replaced *deploymentJSON
	for _, d := range slices.Backward(history) {
		same := slices.Equal(d.pick(a.Multi), synced.pick(a.Multi)) && equivalent(d.list(), synced.list())
		switch {
		case same && replaced != nil && replaced.of(spec):
			return replaced.pick(a.Multi)
		case !same && replaced == nil:
			replaced = &d
		}
	}
	return nil
}
