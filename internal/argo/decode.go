package argo

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

type metaJSON struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace"`
	UID               string            `json:"uid"`
	ResourceVersion   string            `json:"resourceVersion"`
	Labels            map[string]string `json:"labels"`
	Annotations       map[string]string `json:"annotations"`
	CreationTimestamp time.Time         `json:"creationTimestamp"`
	DeletionTimestamp *time.Time        `json:"deletionTimestamp"`
	OwnerReferences   []struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
	} `json:"ownerReferences"`
}

func (m *metaJSON) meta(set bool) Meta {
	return Meta{
		Key:         Key{Namespace: intern(m.Namespace), Name: m.Name, Set: set},
		UID:         m.UID,
		Version:     m.ResourceVersion,
		Labels:      NewPairs(m.Labels, nil),
		Annotations: NewPairs(m.Annotations, wanted),
		Created:     m.CreationTimestamp,
		Deleting:    m.DeletionTimestamp != nil,
	}
}

func wanted(annotation string) bool {
	switch annotation {
	case RefreshAnnotation, HydrateAnnotation, SetRefreshAnnotation, GeneratePathsAnnotation,
		RefreshPrefixAnnotation, PathOnlyAnnotation, SkipReconcileAnnotation, SyncWaveAnnotation:
		return true
	}
	return strings.HasPrefix(annotation, "winnow/")
}

// sourcesJSON is the source-or-sources pair that recurs in the spec and the status.
type sourcesJSON struct {
	Source  json.RawMessage   `json:"source"`
	Sources []json.RawMessage `json:"sources"`
}

func (s sourcesJSON) list() []json.RawMessage {
	if len(s.Sources) > 0 || len(s.Source) == 0 || string(s.Source) == "null" {
		return s.Sources
	}
	return []json.RawMessage{s.Source}
}

type revisionsJSON struct {
	Revision  string   `json:"revision"`
	Revisions []string `json:"revisions"`
}

func (r revisionsJSON) pick(multi bool) []string {
	if !multi && r.Revision != "" {
		return []string{intern(r.Revision)}
	}
	if !multi {
		return nil
	}
	for i, rev := range r.Revisions {
		r.Revisions[i] = intern(rev)
	}
	return r.Revisions
}

type comparedJSON struct {
	sourcesJSON
	Destination       Destination     `json:"destination"`
	IgnoreDifferences json.RawMessage `json:"ignoreDifferences"`
}

type specJSON struct {
	comparedJSON
	Project        string `json:"project"`
	SourceHydrator *struct {
		DrySource  json.RawMessage `json:"drySource"`
		SyncSource struct {
			RepoURL      string `json:"repoURL"`
			TargetBranch string `json:"targetBranch"`
			Path         string `json:"path"`
		} `json:"syncSource"`
	} `json:"sourceHydrator"`
	SyncPolicy struct {
		Automated *struct {
			Enabled *bool `json:"enabled"`
		} `json:"automated"`
		SyncOptions []string `json:"syncOptions"`
		Retry       *Retry   `json:"retry"`
	} `json:"syncPolicy"`
}

type initiatorJSON struct {
	Automated bool `json:"automated"`
}

type statusJSON struct {
	Sync struct {
		revisionsJSON
		Status     string       `json:"status"`
		ComparedTo comparedJSON `json:"comparedTo"`
	} `json:"sync"`
	Health struct {
		Status             string    `json:"status"`
		LastTransitionTime time.Time `json:"lastTransitionTime"`
	} `json:"health"`
	ReconciledAt   time.Time `json:"reconciledAt"`
	SourceType     string    `json:"sourceType"`
	SourceTypes    []string  `json:"sourceTypes"`
	SourceHydrator struct {
		LastComparedDryRevision string `json:"lastComparedDryRevision"`
		CurrentOperation        struct {
			Phase      string    `json:"phase"`
			FinishedAt time.Time `json:"finishedAt"`
		} `json:"currentOperation"`
		LastSuccessfulOperation struct {
			DrySHA string `json:"drySHA"`
		} `json:"lastSuccessfulOperation"`
	} `json:"sourceHydrator"`
	Resources []struct {
		Group           string `json:"group"`
		Kind            string `json:"kind"`
		Namespace       string `json:"namespace"`
		Name            string `json:"name"`
		Status          string `json:"status"`
		RequiresPruning bool   `json:"requiresPruning"`
	} `json:"resources"`
	Conditions     []Condition      `json:"conditions"`
	History        []deploymentJSON `json:"history"`
	OperationState *struct {
		Phase      string    `json:"phase"`
		Message    string    `json:"message"`
		StartedAt  time.Time `json:"startedAt"`
		FinishedAt time.Time `json:"finishedAt"`
		Operation  struct {
			InitiatedBy initiatorJSON `json:"initiatedBy"`
			Info        []struct {
				Name  string `json:"name"`
				Value string `json:"value"`
			} `json:"info"`
			Sync struct {
				syncedJSON
				DryRun bool `json:"dryRun"`
			} `json:"sync"`
		} `json:"operation"`
		SyncResult *syncedJSON `json:"syncResult"`
	} `json:"operationState"`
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

// DecodeApp reads an Application from its JSON.
func DecodeApp(data []byte) (*App, error) {
	var in struct {
		Metadata  metaJSON   `json:"metadata"`
		Spec      specJSON   `json:"spec"`
		Operation *struct{}  `json:"operation"`
		Status    statusJSON `json:"status"`
	}
	if err := json.Unmarshal(data, &in); err != nil {
		return nil, err
	}
	app := &App{Meta: in.Metadata.meta(false), Operating: in.Operation != nil}
	for _, owner := range in.Metadata.OwnerReferences {
		if owner.Kind == "ApplicationSet" {
			app.OwnerSet = intern(owner.Name)
		}
	}
	if err := app.readSpec(&in.Spec); err != nil {
		return nil, err
	}
	app.readStatus(&in.Spec, &in.Status)
	return app, nil
}

func (a *App) readSpec(spec *specJSON) error {
	a.Project = intern(cmp.Or(spec.Project, "default"))
	a.Destination = Destination{intern(spec.Destination.Server), intern(spec.Destination.Name), spec.Destination.Namespace}
	var dry json.RawMessage
	if h := spec.SourceHydrator; h != nil {
		dry = h.DrySource
		source, err := DecodeSource(dry)
		if err != nil {
			return fmt.Errorf("spec.sourceHydrator.drySource: %w", err)
		}
		a.Dry, spec.Sources = &source, nil
		spec.Source, _ = json.Marshal(map[string]string{
			"repoURL": cmp.Or(h.SyncSource.RepoURL, source.RepoURL), "path": h.SyncSource.Path, "targetRevision": h.SyncSource.TargetBranch,
		})
	}
	a.Multi = len(spec.Sources) > 0
	for _, raw := range spec.list() {
		source, err := DecodeSource(raw)
		if err != nil {
			return fmt.Errorf("spec.source: %w", err)
		}
		a.Sources = append(a.Sources, source)
	}
	a.SpecID = digest(slices.Concat(spec.list(), []json.RawMessage{dry})...)

	policy := spec.SyncPolicy
	a.Automated = policy.Automated != nil && (policy.Automated.Enabled == nil || *policy.Automated.Enabled)
	if a.Annotations.Has(SyncAnnotation) {
		a.Sync = &SyncSpec{Options: policy.SyncOptions, Retry: policy.Retry}
		switch {
		case slices.ContainsFunc(spec.list(), func(raw json.RawMessage) bool { return bytes.Contains(raw, []byte(":null")) }):
		case a.Multi:
			a.Sync.Sources = spec.Sources
		default:
			a.Sync.Source = spec.Source
		}
	}
	return nil
}

func (a *App) readStatus(spec *specJSON, in *statusJSON) {
	to := in.Sync.ComparedTo
	a.Status = Status{
		Sync:        intern(in.Sync.Status),
		Revisions:   in.Sync.pick(a.Multi),
		DryRevision: cmp.Or(in.SourceHydrator.LastComparedDryRevision, in.SourceHydrator.LastSuccessfulOperation.DrySHA),
		Current: to.Destination == spec.Destination && equivalent(to.list(), spec.list()) &&
			equivalent([]json.RawMessage{to.IgnoreDifferences}, []json.RawMessage{spec.IgnoreDifferences}),
		Health:       intern(in.Health.Status),
		HealthySince: in.Health.LastTransitionTime,
		ReconciledAt: in.ReconciledAt,
		SourceTypes:  in.SourceTypes,
		Conditions:   errorConditions(in.Conditions),
	}
	if op := in.SourceHydrator.CurrentOperation; a.Dry != nil {
		switch {
		case op.Phase == "Failed":
			a.Status.Hydration = "its hydration failed"
		case op.Phase == "Hydrating" || a.Annotations.Has(HydrateAnnotation) || in.ReconciledAt.Before(op.FinishedAt):
			a.Status.Hydration = "hydrating"
		}
	}
	if !a.Multi && in.SourceType != "" {
		a.Status.SourceTypes = []string{intern(in.SourceType)}
	}
	for _, r := range in.Resources {
		a.Status.Resources++
		if r.RequiresPruning {
			a.Status.Prunable++
		} else if r.Status != Synced {
			a.Status.Differing++
		}
		if r.Group == "argoproj.io" && (r.Kind == "Application" || r.Kind == "ApplicationSet") {
			key := Key{Namespace: intern(r.Namespace), Name: r.Name, Set: r.Kind == "ApplicationSet"}
			a.Status.Children = append(a.Status.Children, Child{Key: key, OutOfSync: r.Status == OutOfSync})
		}
	}
	a.Status.Last = a.lastAttempt(spec, in)
}
