package argo

import (
	"slices"
	"strings"
)

const messageBytes = 300

func (a *App) lastAttempt(spec *specJSON, in *statusJSON) *Attempt {
	state := in.OperationState
	if state == nil {
		return nil
	}
	if state.Operation.Sync.DryRun && !state.FinishedAt.IsZero() { // It deployed nothing, and no comparison follows it.
		if len(in.History) == 0 {
			return nil
		}
		d := in.History[len(in.History)-1]
		return &Attempt{
			Phase: Succeeded, StartedAt: d.StartedAt, FinishedAt: d.FinishedAt, Revisions: d.pick(a.Multi),
			SameSources: d.of(spec), RolledBackFrom: a.rolledBackFrom(spec, in.History, &d.syncedJSON),
		}
	}
	// An operation that failed early has no result, but still says what it asked for.
	synced := state.Operation.Sync.syncedJSON
	if state.SyncResult != nil && len(state.SyncResult.pick(a.Multi)) > 0 {
		synced = *state.SyncResult
	}
	last := &Attempt{
		Phase:       intern(state.Phase),
		StartedAt:   state.StartedAt,
		FinishedAt:  state.FinishedAt,
		Automated:   state.Operation.InitiatedBy.Automated,
		Revisions:   synced.pick(a.Multi),
		SameSources: synced.of(spec),
	}
	if last.Phase != Succeeded && !last.Running() {
		last.Message = strings.Clone(strings.ToValidUTF8(state.Message[:min(len(state.Message), messageBytes)], ""))
	}
	for _, info := range state.Operation.Info {
		if info.Name == AfterInfo {
			last.After = info.Value
		}
	}
	if !last.Automated {
		last.RolledBackFrom = a.rolledBackFrom(spec, in.History, &synced)
	}
	return last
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
		switch same := slices.Equal(d.pick(a.Multi), synced.pick(a.Multi)) && equivalent(d.list(), synced.list()); {
		case same && replaced != nil && replaced.of(spec):
			return replaced.pick(a.Multi)
		case !same && replaced == nil:
			replaced = &d
		}
	}
	return nil
}
