package tracker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/mirror"
)

// commitPair is two commits to compare.
type commitPair struct{ from, to string }

// diffCommits compares two commits that have been fetched, unless the server has said that it has no such commit.
func diffCommits(ctx context.Context, git Session, pair commitPair, absent []string) (*decide.Diff, error) {
	for _, commit := range []string{pair.from, pair.to} {
		if commit == "" || slices.Contains(absent, commit) {
			return decide.Unknown(decide.UnknownCommit, "the server does not give commit "+humanize.Commit(commit)), nil
		}
	}
	changes, err := git.Diff(ctx, pair.from, pair.to)
	if errors.Is(err, mirror.ErrTooLarge) {
		return decide.Unknown(decide.UnknownCommit, err.Error()), nil
	}
	if err != nil {
		return nil, err
	}
	return decide.Changed(changes), nil
}

// diffBatch gathers the checks that need a diff other than a ref's own. Apps at
// the same commit share one diff, and only one is in memory at a time.
type diffBatch map[commitPair][]func(*decide.Diff)

func (b diffBatch) add(from, to string, check func(*decide.Diff)) {
	pair := commitPair{from: from, to: to}
	b[pair] = append(b[pair], check)
}

// run fetches all of the batch's commits at once, and makes each check.
func (b diffBatch) run(ctx context.Context, git Session, moves refMoves, tips map[string]string) error {
	if len(b) == 0 {
		return nil
	}
	absent, err := git.Fetch(ctx, tips, b.commits())
	if err != nil {
		return err
	}
	known := map[commitPair]*decide.Diff{}
	for _, move := range moves {
		if move.diff != nil && move.diff.Known() {
			known[commitPair{from: move.from.tip, to: move.to.tip}] = move.diff
		}
	}
	for pair, checks := range b {
		diff := known[pair]
		if diff == nil {
			diff, err = diffCommits(ctx, git, pair, absent)
			if err != nil {
				return err
			}
		}
		for _, check := range checks {
			check(diff)
		}
	}
	return nil
}

func (b diffBatch) commits() []string {
	commits := map[string]bool{}
	for pair := range b {
		commits[pair.from] = true
		commits[pair.to] = true
	}
	delete(commits, "")
	return slices.Sorted(maps.Keys(commits))
}
