package offline

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// Status is the finding on one app.
type Status string

// The findings, of which an app has the first that applies.
const (
	// Invalid: a path annotation cannot be read, so every push refreshes the app.
	Invalid Status = "invalid"
	// Always: it has winnow/paths: always.
	Always Status = "always"
	// Narrow: its annotation leaves out an input, so a change can be missed.
	Narrow Status = "narrow"
	// NotSure: inference cannot list all of its inputs.
	NotSure Status = "not-sure"
	// Wide: its annotation covers files that the suggested one does not.
	Wide Status = "wide"
	// Right: its annotation is neither narrow nor wide.
	Right Status = "ok"
	// Inferred: it has no annotation, and needs none.
	Inferred Status = "inferred"
)

// Audit compares each app's annotations with its inputs at one commit.
type Audit struct {
	Repo   repo.Key   `json:"repo"`
	Commit string     `json:"commit"`
	Apps   []AppAudit `json:"apps"`
}

// AppAudit is the part about one app.
type AppAudit struct {
	App    string `json:"app"`
	Status Status `json:"status"`
	// Detail is the cause of Invalid, or the doubt of inference.
	Detail      string            `json:"detail,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Inputs      []Input           `json:"inputs"`
	// Omitted are the inputs that the annotation leaves out.
	Omitted []string `json:"omitted,omitempty"`
	// Excess holds the first of the ExcessCount files that make it wide.
	Excess      []string `json:"excess,omitempty"`
	ExcessCount int      `json:"excessCount,omitempty"`
	// Suggested is a value for manifest-generate-paths, when one can be known to be right.
	Suggested string `json:"suggested,omitempty"`
}

// Input is a file that an app reads.
type Input struct {
	Path string `json:"path"`
	// Via is the chain of files that leads to it from the Application.
	Via []string `json:"via"`
	// Missing is set for a path that is named and does not exist.
	Missing bool `json:"missing,omitempty"`
}

// Count returns how many apps have a status.
func (a *Audit) Count(status Status) int {
	n := 0
	for i := range a.Apps {
		if a.Apps[i].Status == status {
			n++
		}
	}
	return n
}

// Audit reads the apps at a revision. The default is the ref if the user named one, or else what is checked out.
func (s *Scope) Audit(ctx context.Context, rev string) (*Audit, error) {
	if !slices.ContainsFunc(s.subjects, func(sub *subject) bool { return !sub.key.Set }) {
		return nil, errors.New("there is no Application to audit")
	}
	if rev == "" && s.opts.Ref != "" {
		rev = s.refs.Commits[s.Ref]
	}
	commit, err := s.resolve(ctx, "--rev", cmp.Or(rev, "HEAD"))
	if err != nil {
		return nil, err
	}
	files, err := list(ctx, s.clone, commit)
	if err == nil {
		err = s.inferAll(ctx, commit)
	}
	if err == nil {
		err = s.checkClone()
	}
	if err != nil {
		return nil, err
	}
	audit := &Audit{Repo: s.Repo, Commit: commit}
	for _, sub := range s.subjects {
		if !sub.key.Set {
			audit.Apps = append(audit.Apps, auditApp(sub, files))
		}
	}
	return audit, nil
}

func auditApp(sub *subject, files *listing) AppAudit {
	a := AppAudit{App: sub.name(), Inputs: []Input{}, Annotations: map[string]string{}}
	app := sub.parts[0].app
	for _, name := range inputs.PathAnnotations {
		if value, ok := app.Annotations.Lookup(name); ok {
			a.Annotations[name] = value
		}
	}
	var declaredSets, inferredSets []*inputs.Set
	var annotated, always bool
	for p, r := range sub.readings {
		// No annotation bears on what a hydrator wrote.
		if p.app.Dry == nil || p.source == argo.DrySource || len(sub.parts) == 1 {
			declaredSets, inferredSets = append(declaredSets, r.Declared), append(inferredSets, r.Inferred)
			annotated, always = annotated || r.Annotated, always || r.Always
		}
	}
	declared, inferred := inputs.NewSet("", nil, declaredSets, ""), inputs.NewSet("", nil, inferredSets, "")

	isInput := a.findInputs(inferred, files)
	for _, in := range a.Inputs {
		if annotated && !always && !declared.Matches(edit(in.Path)) {
			a.Omitted = append(a.Omitted, in.Path)
		}
	}
	slices.Sort(a.Omitted)
	if a.Detail = inferred.NotSure(); a.Detail == "" {
		right := suggest(sub, inferred, files, isInput)
		if annotated && !always {
			a.findExcess(declared, right, files)
		}
		if sub.wholly() {
			a.Suggested = right.annotation(app, files)
		}
	}
	switch invalid := sub.invalid(); {
	case invalid != "":
		a.Status, a.Detail, a.Omitted = Invalid, invalid, nil
	case always:
		a.Status = Always
	case len(a.Omitted) > 0:
		a.Status = Narrow
	case a.Detail != "":
		a.Status = NotSure
	case a.ExcessCount > 0:
		a.Status = Wide
	case annotated:
		a.Status = Right
	default:
		a.Status = Inferred
	}
	return a
}

// findInputs lists the inputs depth first, each file before those that it leads to, and returns them as a set.
func (a *AppAudit) findInputs(inferred *inputs.Set, files *listing) map[string]bool {
	leads, listed := map[string]bool{}, map[string]bool{}
	inferred.Walk(func(set *inputs.Set, _ []string) { leads[set.Via()] = files.has(set.Via()) })
	add := func(p string, via []string) {
		if !listed[p] {
			listed[p] = true
			a.Inputs = append(a.Inputs, Input{Path: p, Via: via, Missing: !files.has(p)})
		}
	}
	inferred.Walk(func(set *inputs.Set, chain []string) {
		via := append([]string{}, chain...)
		if leads[set.Via()] {
			add(set.Via(), via[:len(via)-1])
		}
		for _, p := range files.own(set) {
			if !leads[p] {
				add(p, via)
			}
		}
	})
	return listed
}

// findExcess leaves winnow/extra-paths alone, which exists to name what inference does not find.
func (a *AppAudit) findExcess(declared *inputs.Set, right suggestion, files *listing) {
	var excess []string
	declared.Walk(func(set *inputs.Set, _ []string) {
		if set.Via() == argo.ExtraPathsAnnotation {
			return
		}
		for _, p := range files.own(set) {
			if files.has(p) && !right.covers(p) {
				excess = append(excess, p)
			}
		}
	})
	slices.Sort(excess)
	excess = slices.Compact(excess)
	a.Excess, a.ExcessCount = slices.Clone(excess[:min(len(excess), limits.JournalFiles)]), len(excess)
}

// wholly reports whether every source that the app's annotation applies to is in scope.
func (s *subject) wholly() bool {
	app := s.parts[0].app
	for _, i := range app.SourceIndexes() {
		applies := app.Source(i).Tracked() && (app.Dry == nil || i == argo.DrySource)
		if applies && !slices.ContainsFunc(s.parts, func(p part) bool { return p.source == i }) {
			return false
		}
	}
	return true
}
