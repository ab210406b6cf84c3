package hook_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/argocd-winnow/winnow/internal/hook"
	"github.com/argocd-winnow/winnow/internal/hooktest"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
)

func TestWhenAFileListProvesNothing(t *testing.T) {
	commits := func(p hook.Provider, n int) sent { return build(t, p, "", pushOf(n)) }
	edited := func(p hook.Provider, edit func(*hooktest.Push)) sent {
		push := pushOf(2)
		edit(&push)
		return build(t, p, "", push)
	}
	touching := func(p hook.Provider, paths ...string) sent {
		return edited(p, func(push *hooktest.Push) { push.Commits[1].Modified = paths })
	}
	files := func(n int) (paths []string) {
		for i := range n {
			paths = append(paths, fmt.Sprintf("%d.yaml", i))
		}
		return paths
	}
	sameTree := touching(hook.GitHub)
	sameTree.body = strings.ReplaceAll(sameTree.body, `"message"`, `"tree_id":"t","message"`)

	for _, c := range []struct {
		name    string
		request sent
		want    string // part of the reason; empty for a complete list
	}{
		{"GitHub under its cap", commits(hook.GitHub, 2047), ""},
		{"GitHub at its cap", commits(hook.GitHub, 2048), "commit list is at"},
		{"GitLab with every commit", commits(hook.GitLab, 20), ""},
		{"GitLab with the newest only", commits(hook.GitLab, 25), "cut short"},
		{"Gitea with every commit", commits(hook.Gitea, 5), ""},
		{"Gitea with the newest only", commits(hook.Gitea, 6), "cut short"},
		{"Gitea with no total", commits(hook.Gitea, 5).replace(t, `"total_commits":5,`, ``), "commit list is at"},
		{"a total below the list", commits(hook.Gitea, 2).replace(t, `"total_commits":2`, `"total_commits":0`), "cut short"},
		{"a pull mirror", commits(hook.Gitea, 1).replace(t, `"repository":{`, `"repository":{"mirror":true,`), "mirror"},
		{"Forgejo with every commit", commits(hook.Forgejo, 15), ""},
		{"Forgejo with the newest only", commits(hook.Forgejo, 16), "cut short"},
		{"Gogs under its cap", commits(hook.Gogs, 4), ""},
		{"Gogs at its cap", commits(hook.Gogs, 5), "commit list is at"},
		{"forced", edited(hook.GitHub, func(p *hooktest.Push) { p.Forced = true }), "forced"},
		{"a new branch", edited(hook.GitLab, func(p *hooktest.Push) { p.Before = "" }), "new"},
		{"a moved tag", edited(hook.GitLab, func(p *hooktest.Push) { p.Ref = "refs/tags/v1" }), "tag"},
		{"a rewind", edited(hook.Gitea, func(p *hooktest.Push) { p.Commits = nil }), "no commit"},
		{"no move", commits(hook.GitHub, 0), ""},
		{"no before", commits(hook.GitHub, 1).replace(t, `"before"`, `"x"`), "where the ref was"},
		{"commits that stop short", edited(hook.GitHub, func(p *hooktest.Push) { p.After = oid(99) }), "tip"},
		{"commits that stop short, newest first", edited(hook.Gitea, func(p *hooktest.Push) { p.After = oid(99) }), "tip"},
		{"a null list", commits(hook.GitLab, 1).replace(t, `"added":[]`, `"added":null`), "lists no files"},
		{"an absent list", commits(hook.GitLab, 1).replace(t, `"added":[],`, ``), "lists no files"},
		{"an empty commit on GitLab", touching(hook.GitLab), ""},
		{"empty lists on GitHub", touching(hook.GitHub), "a commit lists no files"},
		{"empty lists on GitHub and the same tree", sameTree, ""},
		{"empty lists on Gitea", touching(hook.Gitea), "a commit lists no files"},
		{"empty lists on Gogs", touching(hook.Gogs), "a commit lists no files"},
		{"GitHub under its file cap", touching(hook.GitHub, files(2999)...), ""},
		{"GitHub at its file cap", touching(hook.GitHub, files(3001)...), "file list is at"},
		{"too many files in all", touching(hook.GitLab, files(limits.PayloadFiles)...), "too many"},
		{"too many files in a commit", touching(hook.GitLab, files(limits.PayloadFiles+1)...), "too many"},
		{"unusual names", touching(hook.Gitea, "é.yaml", "a b/Makefile"), ""},
		{"a quoted name", touching(hook.Gogs, `"\303\251.yaml"`), "mangled"},
		{"a name cut at a space", touching(hook.Gogs, "apps/my"), "mangled"},
		{"a name that is not UTF-8", touching(hook.GitHub, "\xff.yaml"), "mangled"},
		{"a path outside the repository", touching(hook.GitHub, "../x.yaml"), "mangled"},
	} {
		u := c.request.delivery(t, hook.Secrets{}).Updates[0]
		if (u.Incomplete == "") != (c.want == "") || !strings.Contains(u.Incomplete, c.want) {
			t.Errorf("%s: Incomplete = %q, want %q", c.name, u.Incomplete, c.want)
		}
		if len(u.Files) > limits.PayloadFiles {
			t.Errorf("%s: kept %d files", c.name, len(u.Files))
		}
	}
}

func TestFilesCarryTheirNetEffect(t *testing.T) {
	push := pushOf(2)
	push.Commits = []hooktest.Commit{
		{ID: oid(2), Removed: []string{"back.yaml"}, Added: []string{"new.yaml", "brief.yaml"}, Modified: []string{"gone.yaml"}},
		{ID: oid(3), Removed: []string{"gone.yaml", "brief.yaml"}, Added: []string{"back.yaml"}, Modified: []string{"new.yaml"}},
	}
	want := []repo.Change{
		{Path: "back.yaml", Op: repo.Modified}, {Path: "new.yaml", Op: repo.Added},
		{Path: "brief.yaml", Op: repo.Deleted}, {Path: "gone.yaml", Op: repo.Deleted},
	}
	for _, p := range []hook.Provider{hook.GitHub, hook.GitLab, hook.Gitea, hook.Gogs} {
		if diff := cmp.Diff(want, build(t, p, "", push).delivery(t, hook.Secrets{}).Updates[0].Files); diff != "" {
			t.Errorf("%s: %s", p, diff)
		}
	}
}
