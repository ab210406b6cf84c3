package tracker

import (
	"context"
	"errors"
	"slices"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// Session is the sole use of one remote's mirror. *mirror.Session documents it.
type Session interface {
	infer.Objects
	List(ctx context.Context) (repo.Refs, error)
	Fetch(ctx context.Context, tips map[string]string, older []string) (absent []string, err error)
	Diff(ctx context.Context, from, to string) ([]repo.Change, error)
	Damaged() bool
	Close(ctx context.Context)
}

// sweepResult is what Git says about a snapshot.
type sweepResult struct {
	// listing is empty when the refs were not listed.
	listing  repo.Refs
	moves    refMoves
	findings []finding
}

// refMove is a ref's cursor, and where Git says that the ref is now.
type refMove struct {
	target repo.Target
	from   cursor
	to     cursor
	// diff is nil when the ref has not moved, or had no cursor.
	diff *decide.Diff
	// pessimistic is made when first needed.
	pessimistic *decide.Diff
}

func (m *refMove) moved() bool { return m.from.known && m.from != m.to }

// pessimisticDiff returns the move's diff as if any deleted file were half of a rename.
func (m *refMove) pessimisticDiff() *decide.Diff {
	if m.pessimistic == nil {
		m.pessimistic = decide.Listed(m.diff.Changes())
	}
	return m.pessimistic
}

type refMoves map[*trackedRef]*refMove

// finding is what Git says about one source.
type finding struct {
	*sourceSnapshot
	// inferred has its inputs at the tip, when the sweep has read them.
	inferred []inputs.SourceInputs

	// onMove is what the move of its ref means for it, and untouched whether the move surely left its manifests alone.
	onMove    decide.Decision
	untouched bool

	// own is set when it was judged from its own compared commit.
	own *ownVerdict
	// passedOver is a hard refresh, when Argo CD has moved it past a change without rendering it.
	passedOver decide.Decision
	// shadowMisses are the changes at which Argo CD found it changed, and winnow would have skipped it.
	shadowMisses []revisionChange
	answers      []inputsQuery
}

// currentInputs returns the source's inputs at the tip.
func (f *finding) currentInputs() []inputs.SourceInputs {
	if f.inferred != nil {
		return f.inferred
	}
	return f.inputs
}

// sweep asks Git about a snapshot. It changes nothing in the tracker, and what
// it returns with an error is not to be used. Concerned looks up the further
// sources that the moves concern, which only the tracker's index can.
func sweep(ctx context.Context, git Session, cache *infer.Cache, snap *snapshot, concerned func(refMoves) []sourceSnapshot) (*sweepResult, error) {
	listing, moves, err := findMoves(ctx, git, snap)
	if err != nil {
		return nil, err
	}
	if err := diffMoves(ctx, git, moves, tipsToRead(moves, snap.sources)); err != nil {
		return nil, err
	}

	sources := slices.Concat(snap.sources, concerned(moves))
	findings, err := findOnMoves(ctx, git, cache, snap.rules, moves, sources)
	if err != nil {
		return nil, err
	}

	batch := diffBatch{}
	for i := range findings {
		batch.addChecks(snap, moves[findings[i].ref], &findings[i])
	}
	if err := batch.run(ctx, git, moves, tipsToRead(moves, sources)); err != nil {
		return nil, err
	}
	return &sweepResult{listing: listing, moves: moves, findings: findings}, nil
}

// findMoves lists the refs, if the snapshot has cause to, and resolves each target.
func findMoves(ctx context.Context, git Session, snap *snapshot) (repo.Refs, refMoves, error) {
	moves := refMoves{}
	for _, ref := range snap.refs {
		moves[ref.ref] = &refMove{target: ref.target, from: ref.cursor, to: ref.cursor}
	}
	if snap.trigger == "" {
		return repo.Refs{}, moves, nil
	}
	listing, err := git.List(ctx)
	if err != nil {
		return repo.Refs{}, nil, err
	}
	for _, move := range moves {
		name, tip := move.target.Resolve(listing)
		move.to = cursor{known: true, name: name, tip: tip}
	}
	return listing, moves, nil
}

// tipsToRead returns the tips of the refs that have moved or that one of the sources follows, by the ref's name.
func tipsToRead(moves refMoves, sources []sourceSnapshot) map[string]string {
	followed := map[*trackedRef]bool{}
	for i := range sources {
		followed[sources[i].ref] = true
	}
	tips := map[string]string{}
	for ref, move := range moves {
		if move.to.tip != "" && (followed[ref] || move.moved()) {
			tips[move.to.name] = move.to.tip
		}
	}
	return tips
}

// diffMoves fetches the tips, and gives each move its diff.
func diffMoves(ctx context.Context, git Session, moves refMoves, tips map[string]string) error {
	var cursors []string
	for _, move := range moves {
		if move.moved() && move.to.name == move.from.name {
			cursors = append(cursors, move.from.tip)
		}
	}
	absent, err := git.Fetch(ctx, tips, cursors)
	if err != nil {
		return err
	}
	// HEAD and main make the same move.
	diffs := map[commitPair]*decide.Diff{}
	for _, move := range moves {
		pair := commitPair{from: move.from.tip, to: move.to.tip}
		switch {
		case !move.moved():
		case move.to.tip == "":
			move.diff = decide.Unknown(decide.RefDeleted, "")
		case move.to.name != move.from.name:
			move.diff = decide.Unknown(decide.NewRef, "")
		case diffs[pair] != nil:
			move.diff = diffs[pair]
		default:
			move.diff, err = diffCommits(ctx, git, pair, absent)
			if err != nil {
				return err
			}
			diffs[pair] = move.diff
		}
	}
	return nil
}

// findOnMoves infers the inputs that may have changed, and says what the move of its ref means for each source.
func findOnMoves(ctx context.Context, git Session, cache *infer.Cache, r rules, moves refMoves, sources []sourceSnapshot) ([]finding, error) {
	findings := make([]finding, len(sources))
	commits := map[string]*infer.Commit{}
	for i := range sources {
		f := &findings[i]
		f.sourceSnapshot = &sources[i]
		move := moves[f.ref]
		if tip := move.to.tip; tip != "" && f.mustInfer(move.diff) {
			if commits[tip] == nil {
				commits[tip] = infer.At(git, cache, tip, r.infer)
			}
			f.inferred = inferAll(ctx, commits[tip], f.app, f.inputs)
		}
		if move.diff != nil {
			f.onMove = verdictOnMove(f, move.diff, r.decide)
			f.untouched = surelyUntouched(f.currentInputs(), move.diff)
		}
	}
	for _, commit := range commits {
		// A file that is too large stays so, and has made its readers not sure. Any other failure may pass.
		if err := commit.Err(); err != nil && !errors.Is(err, mirror.ErrTooLarge) {
			return nil, err
		}
	}
	return findings, ctx.Err()
}

// mustInfer reports whether a source's inputs must be inferred at the tip. Diff is nil when its ref has not moved.
func (s *sourceSnapshot) mustInfer(diff *decide.Diff) bool {
	if s.uninferred {
		return true
	}
	return s.inferable && diff != nil && outdatedBy(diff, s.inputs)
}

func outdatedBy(diff *decide.Diff, all []inputs.SourceInputs) bool {
	for i := range all {
		if diff.Outdates(&all[i]) {
			return true
		}
	}
	return false
}
