// Package offline judges apps against a clone, with no server and no state:
// which ones a diff affects, whether their annotations are right, and what
// winnow would have saved over a stretch of history. Its verdicts come from
// package decide, as the server's do.
package offline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// Options say what the clone stands for, and how to judge.
type Options struct {
	// RepoURL and Ref are worked out from the clone and the apps when they are empty.
	RepoURL, Ref string
	Infer        infer.Options
	Decide       decide.Options
	// Warn gets a line for each thing that the user should know and that is not the result.
	Warn func(string)
}

// Scope is a clone with the apps and sets that follow one ref of its repository.
type Scope struct {
	// Repo and Ref are what the clone was taken to be.
	Repo repo.Key
	Ref  string

	clone    *mirror.Repo
	opts     Options
	refs     repo.Refs
	cache    *infer.Cache
	subjects []*subject
}

// follower is a source or a generator, reduced to what it follows.
type follower struct {
	// repo is empty, and anyRef set, when another generator fills them in.
	repo   repo.Key
	target repo.Target
	anyRef bool

	app       *argo.App
	source    int
	set       *argo.AppSet
	generator *argo.GitGenerator
}

func followers(apps []*argo.App, sets []*argo.AppSet) []follower {
	var all []follower
	for _, app := range apps {
		for _, i := range app.SourceIndexes() {
			if s := app.Source(i); s.Tracked() {
				all = append(all, follower{repo: repo.KeyOf(s.RepoURL), target: s.Target(), app: app, source: i})
			}
		}
	}
	for _, set := range sets {
		for i := range set.Generators {
			g := &set.Generators[i]
			f := follower{target: g.Target(), anyRef: argo.Templated(g.Revision), set: set, generator: g}
			if !argo.Templated(g.RepoURL) {
				f.repo = repo.KeyOf(g.RepoURL)
			}
			if !f.target.Pinned() {
				all = append(all, f)
			}
		}
	}
	return all
}

// NewScope picks the apps and sets that a push to the clone's ref concerns.
func NewScope(ctx context.Context, clone *mirror.Repo, apps []*argo.App, sets []*argo.AppSet, opts Options) (*Scope, error) {
	refs, err := clone.Refs(ctx)
	if err != nil {
		return nil, err
	}
	s := &Scope{clone: clone, opts: opts, refs: refs, cache: infer.NewCache()}
	all := followers(apps, sets)
	keys, err := s.chooseRepo(ctx, all)
	if err != nil {
		return nil, err
	}
	s.Repo = keys[0]
	onRepo := slices.DeleteFunc(slices.Clone(all), func(f follower) bool { return f.repo != "" && !slices.Contains(keys, f.repo) })
	if s.Ref, err = s.chooseRef(ctx, onRepo); err != nil {
		return nil, err
	}
	var chosen, others []follower
	for _, f := range onRepo {
		if s.follows(f, s.Ref) {
			chosen = append(chosen, f)
		} else {
			others = append(others, f)
		}
	}
	s.subjects = subjects(chosen)
	switch onHead := slices.ContainsFunc(others, func(f follower) bool { return f.target.IsHead() }); {
	case len(onRepo) == 0:
		opts.Warn(fmt.Sprintf("no app follows a ref of %s; they use %s", s.Repo, tally(all, repoName)))
	case len(chosen) == 0:
		opts.Warn(fmt.Sprintf("no app follows %s of %s; they follow %s", shortRef(s.Ref), s.Repo, tally(others, s.refName)))
	case len(others) > 0 && (opts.Ref == "" || onHead):
		opts.Warn(fmt.Sprintf("judging the apps that follow %s, and leaving out those on %s", shortRef(s.Ref), tally(others, s.refName)))
	}
	return s, nil
}

// chooseRepo returns the repository's key, and then its aliases.
func (s *Scope) chooseRepo(ctx context.Context, all []follower) ([]repo.Key, error) {
	aliases := s.opts.Infer.Aliases
	if s.opts.RepoURL != "" {
		if keys := aliases.Keys([]string{s.opts.RepoURL}); len(keys) > 0 {
			return keys, nil
		}
		return nil, fmt.Errorf("--repo-url: %q is not a repository's URL", repo.Redact(s.opts.RepoURL))
	}
	named := slices.DeleteFunc(slices.Clone(all), func(f follower) bool { return f.repo == "" })
	origin := aliases.Keys([]string{s.clone.Origin(ctx)})
	if slices.ContainsFunc(named, func(f follower) bool { return slices.Contains(origin, f.repo) }) {
		return origin, nil
	}
	if len(named) == 0 {
		return []repo.Key{"this repository"}, nil
	}
	only := aliases.Keys([]string{string(named[0].repo)})
	only = append([]repo.Key{named[0].repo}, only...)
	if slices.ContainsFunc(named, func(f follower) bool { return !slices.Contains(only, f.repo) }) {
		return nil, fmt.Errorf("cannot tell which repository the clone is: pass --repo-url with one of %s", tally(named, repoName))
	}
	return only, nil
}

func (s *Scope) chooseRef(ctx context.Context, onRepo []follower) (string, error) {
	if s.opts.Ref != "" {
		return s.fullName(s.opts.Ref), nil
	}
	known := slices.DeleteFunc(slices.Clone(onRepo), func(f follower) bool { return f.anyRef })
	if head := s.refs.Head; head != "" && (len(known) == 0 || slices.ContainsFunc(known, func(f follower) bool { return s.follows(f, head) })) {
		return head, nil
	}
	named := map[string]bool{}
	for _, f := range known {
		if ref, _ := f.target.Resolve(s.refs); !f.target.IsHead() {
			named[cmp.Or(ref, s.fullName(f.target.String()))] = true
		}
	}
	switch current := s.clone.Branch(ctx); {
	case len(named) == 0:
		return cmp.Or(current, "HEAD"), nil
	case len(named) == 1:
		return slices.Collect(maps.Keys(named))[0], nil
	case named[current]:
		return current, nil
	}
	return "", fmt.Errorf("cannot tell which ref is meant: pass --ref with one of %s", tally(known, s.refName))
}

// fullName takes a name for a branch, unless the clone has only a tag of that name.
func (s *Scope) fullName(name string) string {
	has := func(ref string) bool { return s.refs.Commits[ref] != "" }
	if local, ok := strings.CutPrefix(strings.TrimPrefix(name, "refs/remotes/"), "origin/"); ok && !has(repo.Heads+name) {
		name = local
	}
	switch {
	case name == "HEAD":
		return cmp.Or(s.refs.Head, name)
	case strings.HasPrefix(name, "refs/"):
		return name
	case has(repo.Tags+name) && !has(repo.Heads+name):
		return repo.Tags + name
	}
	return repo.Heads + name
}

// follows takes any branch for the default when the clone does not know which that is.
func (s *Scope) follows(f follower, ref string) bool {
	if f.anyRef || f.target.IsHead() && ref == "HEAD" {
		return true
	}
	if !f.target.Follows(ref, s.refs.Head) {
		return false
	}
	if !ranges(f.target, ref) {
		return true
	}
	best, _ := f.target.Resolve(s.refs)
	return best == ref || s.refs.Commits[ref] == ""
}

// ranges reports whether a target that follows ref does so as a version range.
func ranges(t repo.Target, ref string) bool { return t.IsRange() && !t.ExactName(ref) }

func repoName(f follower) string { return cmp.Or(string(f.repo), "a templated URL") }

func (s *Scope) refName(f follower) string {
	if f.target.IsHead() && s.refs.Head != "" {
		return "HEAD, which in this clone is " + shortRef(s.refs.Head)
	}
	return f.target.String()
}

func shortRef(ref string) string { return strings.TrimPrefix(ref, repo.Heads) }

// tally lists the commonest names, with their counts.
func tally(all []follower, name func(follower) string) string {
	const most = 8
	counts := map[string]int{}
	for _, f := range all {
		counts[name(f)]++
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) })
	if len(names) == 0 {
		return "only pinned commits, charts and OCI images"
	}
	var parts []string
	for _, n := range names[:min(len(names), most)] {
		parts = append(parts, fmt.Sprintf("%s (%d)", n, counts[n]))
	}
	if len(names) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(parts, ", ")
}

// resolve also finds a branch that the clone has only as origin's.
func (s *Scope) resolve(ctx context.Context, flag, rev string) (string, error) {
	id, err := s.clone.Resolve(ctx, rev)
	if branch := s.refs.Commits[repo.Heads+rev]; err != nil && branch != "" && ctx.Err() == nil {
		return branch, nil
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w; if the clone is shallow, fetch more of it", flag, err)
	}
	return id, nil
}
