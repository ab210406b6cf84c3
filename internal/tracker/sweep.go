package tracker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/repo"
)

var errDamaged = errors.New("the mirror is damaged")

// sweep is one look at a remote. It copies what it needs under the lock, asks
// Git without it, and leaves its findings for apply.
type sweep struct {
	t      *Tracker
	remote *remote
	access mirror.Remote
	// trigger is why refs are listed; it is empty when the cursors will do.
	trigger journal.Trigger
	clock   uint64
	began   time.Time
	pending []announcement
	moves   map[*line]*move
	cases   map[*member]*verdict
	// graceEnds is when the first of the members that were left waiting is due.
	graceEnds time.Time

	git  Session
	refs repo.Refs
	opts decide.Options
}

// move is a line's cursor, and where Git says that it is now.
type move struct {
	known         bool
	fromRef, from string
	ref, tip      string
	// diff is nil when the line has not moved, or had no cursor.
	diff *decide.Diff
}

// verdict is one member as the sweep found it, and what Git says of it.
type verdict struct {
	app      *argo.App
	source   int
	readings []inputs.SourceInputs
	compared string
	// marked is the clock of the dirty mark that the sweep answers, or 0.
	marked    uint64
	stale     bool
	steps     []step
	questions []question

	inferred bool
	// onMove is what the line's move means for it.
	onMove decide.Decision
	// own is set when it is judged from its compared commit, and onOwn is the result.
	own   bool
	onOwn decide.Decision
	// onSteps is a hard refresh, when Argo CD has overlooked a change.
	onSteps decide.Decision
	missed  []step
}

func newVerdict(m *member) *verdict {
	return &verdict{app: m.owner.app, source: m.source, readings: m.readings, compared: m.compared, stale: m.stale}
}

// plan takes the members that are in doubt. Their compared commits are copied
// before the refs are listed, so that none can be newer than the tip it is held against.
func (t *Tracker) plan(r *remote, trigger journal.Trigger) *sweep {
	defer t.lock()()
	s := &sweep{
		t: t, remote: r, access: r.Remote, trigger: cmp.Or(r.trigger, trigger), clock: t.clock, began: time.Now(),
		pending: r.pending, moves: map[*line]*move{}, cases: map[*member]*verdict{}, opts: t.options(),
	}
	if r.failure != "" {
		s.trigger = journal.CatchUp
	}
	r.trigger, r.pending, r.sweeping = "", nil, true
	for _, l := range r.lines {
		s.moves[l] = &move{known: l.known, fromRef: l.ref, from: l.tip, ref: l.ref, tip: l.tip}
	}
	for m, marked := range r.dirty {
		waiting := s.began.Before(m.grace)
		if waiting && (s.graceEnds.IsZero() || m.grace.Before(s.graceEnds)) {
			s.graceEnds = m.grace
		}
		if waiting && !m.stale {
			continue
		}
		v := newVerdict(m)
		s.cases[m] = v
		if waiting {
			continue
		}
		v.marked, v.own, v.questions = marked, v.app != nil && !t.cfg.Shadow, slices.Clone(m.questions)
		if m.sent == nil || m.sent.Type != decide.Hard {
			v.steps = m.steps
		}
		if m.compared != m.line.tip {
			s.trigger = cmp.Or(s.trigger, journal.Recheck)
		}
	}
	return s
}

// clone returns a sweep that shares no findings with s.
func (s *sweep) clone() *sweep {
	c := *s
	c.moves, c.cases = maps.Clone(s.moves), maps.Clone(s.cases)
	for l, mv := range s.moves {
		c.moves[l] = new(*mv)
	}
	for m, v := range s.cases {
		c.cases[m] = new(*v)
		c.cases[m].questions = slices.Clone(v.questions)
	}
	return &c
}

func (s *sweep) run(ctx context.Context, cache *infer.Cache) (err error) {
	if s.trigger == "" && len(s.cases) == 0 {
		return nil
	}
	if s.git, err = s.t.cfg.Open(ctx, s.access); err != nil {
		return err
	}
	defer func() {
		if s.git.Damaged() {
			err = errDamaged
		}
		s.git.Close(ctx)
	}()
	if s.trigger != "" {
		if s.refs, err = s.git.List(ctx); err != nil {
			return err
		}
		for l, mv := range s.moves {
			mv.ref, mv.tip = l.target.Resolve(s.refs)
		}
	}
	if err := s.diffMoves(ctx); err != nil {
		return err
	}
	s.gather()
	if err := s.infer(ctx, cache); err != nil {
		return err
	}
	return s.judge(ctx)
}

func (mv *move) moved() bool { return mv.known && (mv.tip != mv.from || mv.ref != mv.fromRef) }

// tips returns the tips that the sweep reads.
func (s *sweep) tips() map[string]string {
	needed := map[*line]bool{}
	for m := range s.cases {
		needed[m.line] = true
	}
	tips := map[string]string{}
	for l, mv := range s.moves {
		if mv.tip != "" && (needed[l] || mv.moved()) {
			tips[mv.ref] = mv.tip
		}
	}
	return tips
}

func (s *sweep) diffMoves(ctx context.Context) error {
	var cursors []string
	for _, mv := range s.moves {
		if mv.moved() && mv.ref == mv.fromRef {
			cursors = append(cursors, mv.from)
		}
	}
	absent, err := s.git.Fetch(ctx, s.tips(), cursors)
	if err != nil {
		return err
	}
	diffs := map[span]*decide.Diff{}
	for _, mv := range s.moves {
		switch between := (span{mv.from, mv.tip}); {
		case !mv.moved():
		case mv.tip == "":
			mv.diff = decide.Unknown(decide.RefDeleted, "")
		case mv.ref != mv.fromRef:
			mv.diff = decide.Unknown(decide.NewRef, "")
		case diffs[between] != nil:
			mv.diff = diffs[between]
		default:
			if mv.diff, err = s.diff(ctx, between, absent); err != nil {
				return err
			}
			diffs[between] = mv.diff
		}
	}
	return nil
}

// span is two commits to compare.
type span struct{ from, to string }

func (s *sweep) diff(ctx context.Context, between span, absent []string) (*decide.Diff, error) {
	for _, commit := range []string{between.from, between.to} {
		if commit == "" || slices.Contains(absent, commit) {
			return decide.Unknown(decide.UnknownCommit, "the server does not give commit "+humanize.Commit(commit)), nil
		}
	}
	changes, err := s.git.Diff(ctx, between.from, between.to)
	if errors.Is(err, mirror.ErrTooLarge) {
		return decide.Unknown(decide.UnknownCommit, err.Error()), nil
	}
	return decide.Changed(changes), err
}

// gather adds the members that the moves concern.
func (s *sweep) gather() {
	defer s.t.lock()()
	for l, mv := range s.moves {
		if mv.diff == nil {
			continue
		}
		for m := range l.concerned(mv.diff) {
			if s.cases[m] == nil {
				v := newVerdict(m)
				// With no diff from the cursor, an app's own commit may still give one.
				reason, _ := mv.diff.Why()
				v.own = v.app != nil && !s.t.cfg.Shadow && !m.dirty() && (m.unsettled() || reason == decide.UnknownCommit)
				s.cases[m] = v
			}
		}
	}
}

// infer reads the inputs of the members that have none yet, or of which one has changed.
func (s *sweep) infer(ctx context.Context, cache *infer.Cache) error {
	opts := infer.Options{Namespace: s.t.cfg.Namespace, Aliases: s.t.cfg.Settings().Aliases}
	commits := map[string]*infer.Commit{}
	for m, v := range s.cases {
		mv := s.moves[m.line]
		if mv.diff != nil {
			v.onMove = decide.Source(v.readings, mv.diff, s.opts)
		}
		if mv.tip == "" || !v.outdated(mv.diff) {
			continue
		}
		if commits[mv.tip] == nil {
			commits[mv.tip] = infer.At(s.git, cache, mv.tip, opts)
		}
		readings := slices.Clone(v.readings)
		for i, r := range readings {
			readings[i].Inferred = commits[mv.tip].Inputs(ctx, v.app, r.By, r.From)
		}
		if mv.diff != nil && v.stale {
			v.onMove = decide.Source(readings, mv.diff, s.opts)
		}
		v.readings, v.inferred = readings, true
	}
	for commit := range maps.Values(commits) {
		if err := commit.Err(); err != nil && !errors.Is(err, mirror.ErrTooLarge) {
			return err
		}
	}
	return ctx.Err()
}

// outdated reports whether a member's inputs must be inferred at the new tip.
func (v *verdict) outdated(diff *decide.Diff) bool {
	if v.app == nil || v.app.Dry != nil && v.source != argo.DrySource {
		return false
	}
	return v.stale || diff != nil && slices.ContainsFunc(v.readings, func(r inputs.SourceInputs) bool {
		return diff.Touches(r.Inferred) || !r.Annotated && r.Inferred.NotSure() != ""
	})
}
