package argo

import (
	"slices"
	"strconv"
	"strings"
)

// ConditionType is the type of an entry in status.conditions.
type ConditionType string

// The conditions that winnow tells apart.
const (
	// SyncError says why auto-sync did not start an operation.
	SyncError ConditionType = "SyncError"
	// ComparisonError covers manifests that could not be rendered, and a commit refused for its signature.
	ComparisonError ConditionType = "ComparisonError"
)

// Condition is an error in an app's status.
type Condition struct {
	Type    ConditionType `json:"type"`
	Message string        `json:"message"`
}

// conditionBytes bounds a kept message. One from Helm can hold a whole manifest.
const conditionBytes = 1000

func errorConditions(all []Condition) []Condition {
	var kept []Condition
	for _, c := range all {
		if !strings.HasSuffix(string(c.Type), "Error") {
			continue
		}
		message := strings.ToValidUTF8(c.Message[:min(len(c.Message), conditionBytes)], "")
		kept = append(kept, Condition{Type: c.Type, Message: strings.Clone(message)})
	}
	return kept
}

// Condition returns the first condition of a type.
func (s *Status) Condition(of ConditionType) (Condition, bool) {
	i := slices.IndexFunc(s.Conditions, func(c Condition) bool { return c.Type == of })
	if i < 0 {
		return Condition{}, false
	}
	return s.Conditions[i], true
}

// gatePolicy starts the name of the sync gate's admission policy, which the API server quotes in a refusal.
const gatePolicy = "ValidatingAdmissionPolicy 'winnow-sync-gate"

// RefusedByGate reports whether Argo CD's auto-sync has tried to start a sync, and the sync gate has refused it.
func (a *App) RefusedByGate() bool {
	condition, _ := a.Status.Condition(SyncError)
	return strings.Contains(condition.Message, gatePolicy)
}

// Paused reports whether skip-reconcile makes Argo CD's controller leave the app alone.
func (a *App) Paused() bool {
	paused, _ := strconv.ParseBool(a.Annotations.Get(SkipReconcileAnnotation))
	return paused
}
