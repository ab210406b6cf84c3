// Package decide holds the one judgement that serve, affected, replay and demo
// share: given what changed and what a source reads, must its app be refreshed?
// It is pure.
package decide

import (
	"slices"

	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// Type is the kind of refresh. The zero value is none.
type Type string

// The kinds of refresh, as Argo CD spells them.
const (
	Skip   Type = ""
	Normal Type = "normal"
	Hard   Type = "hard"
)

// Decision is the verdict on one app.
type Decision struct {
	Type   Type
	Reason Reason
	// Detail adds the cause to a reason that has no files, or says why the refresh is hard.
	Detail string
	// Files are the first of the changed inputs, sorted.
	Files []string
	// Omitted are changed inputs that the app's annotation leaves out.
	Omitted []string
}

// Refresh reports whether the app needs one.
func (d Decision) Refresh() bool { return d.Type != Skip }

// Options are the operator's settings.
type Options struct {
	// RefreshNarrow refreshes an app for an input that its annotation leaves out.
	RefreshNarrow bool
}

// Source judges the readings of one source's repository against a diff.
func Source(readings []inputs.SourceInputs, diff *Diff, opts Options) Decision {
	verdict := Decision{Reason: Unchanged}
	for i := range readings {
		verdict = Merge(verdict, reading(&readings[i], diff, opts))
	}
	return verdict
}

func reading(r *inputs.SourceInputs, diff *Diff, opts Options) Decision {
	if !diff.Known() {
		d := Decision{Type: Normal, Reason: diff.reason, Detail: diff.detail}
		if diff.reason == UnknownCommit && len(r.ArgoPaths) > 0 {
			d.Type = Hard // Argo CD may hold the commit, and miss what winnow cannot check.
		}
		return d
	}
	declared, inferred := diff.matching(r.Declared), diff.matching(r.Inferred)
	d := Decision{Type: Normal}
	changed := union(declared, inferred)
	if r.Annotated && !r.Always && r.Invalid == "" {
		d.Omitted = diff.paths(without(inferred, declared))
		if !opts.RefreshNarrow {
			changed = declared
		}
	}
	everything, detail := Everything(r)
	switch {
	case everything != "":
		d.Reason, d.Detail = everything, detail
	case len(changed) == 0:
		return Decision{Reason: Unchanged, Omitted: d.Omitted}
	case len(declared) > 0:
		d.Reason = DeclaredInput
	case r.Annotated:
		d.Reason = NarrowAnnotation
	default:
		d.Reason = InferredInput
	}
	d.Files = diff.paths(changed)
	// With winnow/paths: always, any file may be an input that Argo CD overlooks.
	relevant := len(changed) > 0 || r.Always && len(diff.changes) > 0
	if relevant && len(r.ArgoPaths) > 0 && !diff.seenBy(r) {
		d.Type = Hard
		if d.Detail == "" {
			d.Detail = "Argo CD's own diff would not see this change"
		}
	}
	return d
}

// Everything returns why every push counts for a reading, or "" when only some files do.
func Everything(r *inputs.SourceInputs) (Reason, string) {
	switch {
	case r.Invalid != "":
		return InvalidAnnotation, r.Invalid
	case r.Always:
		return Always, ""
	case r.Annotated:
		return "", ""
	case r.Inferred == nil:
		return NotSure, "it has no path annotation, and its repository has not been read"
	case r.Inferred.NotSure() != "":
		return NotSure, r.Inferred.NotSure()
	}
	return "", ""
}

// Merge joins two verdicts on one app. The stronger refresh gives the reason.
func Merge(a, b Decision) Decision {
	if b.Type == Hard && a.Type != Hard || b.Refresh() && !a.Refresh() {
		a, b = b, a
	}
	a.Files, a.Omitted = firstFiles(a.Files, b.Files), firstFiles(a.Omitted, b.Omitted)
	return a
}

func firstFiles(a, b []string) []string {
	if len(b) == 0 {
		return a
	}
	if len(a) == 0 {
		return b
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
	return all[:min(len(all), limits.JournalFiles)]
}

// quoted reports whether git diff would print the path in quotes, which Argo CD does not undo.
func quoted(c repo.Change) bool {
	for i := range len(c.Path) {
		if b := c.Path[i]; b < 0x20 || b >= 0x7f || b == '"' || b == '\\' {
			return true
		}
	}
	return false
}
