package tracker

import (
	"context"
	"maps"
	"slices"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// inquiry gathers what is to be judged on each diff. Apps that share a commit
// share one, and only one is in memory at a time.
type inquiry map[span][]func(*decide.Diff)

func (q inquiry) on(from, to string, judge func(*decide.Diff)) {
	q[span{from, to}] = append(q[span{from, to}], judge)
}

// judge answers all that needs a diff other than a line's own.
func (s *sweep) judge(ctx context.Context) error {
	q, blind := inquiry{}, map[*move]*decide.Diff{}
	for m, v := range s.cases {
		mv := s.moves[m.line]
		if v.app == nil {
			continue
		}
		if !v.own && !s.t.cfg.Shadow && v.compared != mv.from && v.compared != mv.tip && v.onMove.Type == decide.Normal && mv.diff.Known() {
			// Argo CD diffs from the app's commit, where a file added since may pair with one deleted now.
			if blind[mv] == nil {
				blind[mv] = decide.Listed(mv.diff.Changes())
			}
			v.own = decide.Source(v.readings, blind[mv], s.opts).Type == decide.Hard
		}
		if v.own {
			s.judgeOwn(q, m.line.target, mv, v)
		}
		s.judgeSteps(q, mv, v)
		for i := range v.questions {
			if question := &v.questions[i]; !question.answered {
				q.on(question.from, v.compared, func(diff *decide.Diff) {
					question.answered = true
					question.differs = decide.Source(v.readings, diff, decide.Options{RefreshNarrow: true}).Refresh()
				})
			}
		}
	}
	if len(q) == 0 {
		return nil
	}
	commits := map[string]bool{}
	for between := range q {
		commits[between.from], commits[between.to] = true, true
	}
	delete(commits, "")
	absent, err := s.git.Fetch(ctx, s.tips(), slices.Sorted(maps.Keys(commits)))
	if err != nil {
		return err
	}
	known := map[span]*decide.Diff{}
	for _, mv := range s.moves {
		if mv.diff != nil && mv.diff.Known() {
			known[span{mv.from, mv.tip}] = mv.diff
		}
	}
	for between, judges := range q {
		diff := known[between]
		if diff == nil {
			if diff, err = s.diff(ctx, between, absent); err != nil {
				return err
			}
		}
		for _, judge := range judges {
			judge(diff)
		}
	}
	return nil
}

// judgeOwn is the one rule, for one member.
func (s *sweep) judgeOwn(q inquiry, target repo.Target, mv *move, v *verdict) {
	regardless := func(reason decide.Reason) { v.onOwn = decide.Decision{Type: decide.Normal, Reason: reason} }
	switch {
	case v.compared == mv.tip:
	case mv.tip == "":
		if repo.IsCommit(v.compared) && !target.MayBeCommit() {
			regardless(decide.RefDeleted)
		}
	case !repo.IsCommit(v.compared):
		regardless(decide.NotCompared)
	default:
		q.on(v.compared, mv.tip, func(diff *decide.Diff) {
			if v.onOwn = decide.Source(v.readings, diff, s.opts); !v.onOwn.Refresh() && target.IsRange() && !repo.IsBranch(mv.ref) {
				regardless(decide.NewRef)
			}
		})
	}
}

// judgeSteps looks for changes that Argo CD passed over on its way to the compared commit.
func (s *sweep) judgeSteps(q inquiry, mv *move, v *verdict) {
	steps := v.steps
	filtered := slices.ContainsFunc(v.readings, func(r inputs.SourceInputs) bool { return len(r.ArgoPaths) > 0 })
	if v.stale && v.own && filtered && mv.diff != nil && mv.diff.Known() && v.compared == mv.tip {
		// No leader watched it get there from the stored cursor.
		steps = append(slices.Clip(steps), step{from: mv.from, to: mv.tip, optional: true})
	}
	for _, st := range steps {
		q.on(st.from, st.to, func(diff *decide.Diff) {
			switch d := decide.Source(v.readings, diff, s.opts); {
			case st.found && !d.Refresh():
				v.missed = append(v.missed, st)
			case !st.found && d.Type == decide.Hard && (diff.Known() || !st.optional):
				v.onSteps = decide.Merge(v.onSteps, d)
			}
		})
	}
}
