package offline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// Affected is the verdict on one push.
type Affected struct {
	Refresh []Refresh `json:"refresh"`
	// Skipped counts the apps on the ref that are left alone.
	Skipped int `json:"skipped"`
	// Sets are the ApplicationSets to refresh.
	Sets []Refresh `json:"applicationSets,omitempty"`
}

// Refresh is one app or set that needs one.
type Refresh struct {
	App    string        `json:"app"`
	Type   decide.Type   `json:"type"`
	Reason decide.Reason `json:"reason"`
	Files  []string      `json:"files"`
	Detail string        `json:"detail,omitempty"`
}

// Affected judges a push that moved the ref. As in Git's hooks, a revision of all zeros is no commit.
func (s *Scope) Affected(ctx context.Context, from, to string) (*Affected, error) {
	diff, err := s.push(ctx, from, to)
	if err != nil {
		return nil, err
	}
	s.warnAbsent(s.absent())
	result := &Affected{Refresh: []Refresh{}}
	for _, sub := range s.subjects {
		d := decide.Decision{}
		if slices.ContainsFunc(sub.parts, func(p part) bool { return !p.anyRef && ranges(p.target, s.Ref) }) {
			d = s.judge(sub, decide.Unknown(decide.NewRef, shortRef(s.Ref)+" is the best tag in its range"))
		} else if diff != nil {
			d = s.judge(sub, diff)
		}
		s.warnAbout(sub, d)
		entry := Refresh{App: sub.name(), Type: d.Type, Reason: d.Reason, Files: append([]string{}, d.Files...), Detail: d.Detail}
		switch {
		case d.Refresh() && sub.key.Set:
			result.Sets = append(result.Sets, entry)
		case d.Refresh():
			result.Refresh = append(result.Refresh, entry)
		case !sub.key.Set:
			result.Skipped++
		}
	}
	slices.SortFunc(result.Refresh, func(a, b Refresh) int { return strings.Compare(a.App, b.App) })
	return result, nil
}

// push returns what changed, with the readings brought up to date, or nil when the ref did not move.
func (s *Scope) push(ctx context.Context, from, to string) (diff *decide.Diff, err error) {
	if isZero(to) {
		return decide.Unknown(decide.RefDeleted, ""), nil
	}
	if to, err = s.resolve(ctx, "--to", to); err != nil {
		return nil, err
	}
	if isZero(from) {
		return decide.Unknown(decide.NewRef, ""), nil
	}
	if from, err = s.resolve(ctx, "--from", from); err != nil || from == to {
		return nil, err
	}
	if diff, err = s.diff(ctx, from, to); err != nil {
		return nil, err
	}
	return diff, s.inferAll(ctx, to)
}

func isZero(rev string) bool { return repo.IsCommit(rev) && strings.Trim(rev, "0") == "" }

func (s *Scope) warnAbout(sub *subject, d decide.Decision) {
	if invalid := sub.invalid(); invalid != "" {
		s.opts.Warn(fmt.Sprintf("%s always refreshes, because of %s", sub.name(), invalid))
	}
	if len(d.Omitted) == 0 {
		return
	}
	outcome := "it is skipped; widen the annotation, or pass --narrow-annotations=refresh"
	if d.Refresh() {
		outcome = "widen the annotation"
	}
	s.opts.Warn(fmt.Sprintf("%s reads %s, which its annotation leaves out: %s", sub.name(), humanize.Some(d.Omitted, 3), outcome))
}
