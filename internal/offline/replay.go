package offline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// Replay compares Argo CD alone with winnow, taking each commit for one push.
type Replay struct {
	Repo repo.Key `json:"repo"`
	Ref  string   `json:"ref"`
	// Apps counts the Applications and ApplicationSets that follow the ref.
	Apps int `json:"apps"`
	Refreshes
	// Commits are oldest first.
	Commits []ReplayedCommit `json:"commits"`
	// Always are the apps that every push refreshes, as of the last commit.
	Always []AlwaysRefreshed `json:"alwaysRefreshed"`
	// Narrow are the apps whose annotation left out an input that changed.
	Narrow []NarrowApp `json:"narrow"`
}

// Refreshes counts what each of the two asks for.
type Refreshes struct {
	ArgoCD int `json:"argocd"`
	Winnow int `json:"winnow"`
}

// ReplayedCommit is one push.
type ReplayedCommit struct {
	Commit  string    `json:"commit"`
	Time    time.Time `json:"time"`
	Subject string    `json:"subject"`
	Files   int       `json:"files"`
	Refreshes
	// Apps are the first of those that winnow refreshes.
	Apps []string `json:"apps"`
}

// AlwaysRefreshed is an app that winnow cannot filter for.
type AlwaysRefreshed struct {
	App    string        `json:"app"`
	Reason decide.Reason `json:"reason"`
	Detail string        `json:"detail,omitempty"`
}

// NarrowApp is an app whose annotation hid changes.
type NarrowApp struct {
	App string `json:"app"`
	// Commits counts those that changed an input of the app, and nothing that its annotation covers.
	Commits int `json:"commits"`
	// Files are the inputs that the latest of them changed.
	Files []string `json:"files"`
}

// Replay goes over the last n commits of a revision along first parents. The
// default is the ref, or what is checked out when the clone lacks it. Progress
// is called after each commit.
func (s *Scope) Replay(ctx context.Context, rev string, n int, progress func(done, total int)) (*Replay, error) {
	if len(s.subjects) == 0 {
		return nil, errors.New("there is no app to replay the commits for")
	}
	tip, err := s.resolve(ctx, "--rev", cmp.Or(rev, s.refs.Commits[s.Ref], "HEAD"))
	if err != nil {
		return nil, err
	}
	commits, err := s.clone.Log(ctx, tip, n)
	if err != nil {
		return nil, err
	}
	if commits = slices.DeleteFunc(commits, func(c mirror.Commit) bool { return c.Parent == "" }); len(commits) == 0 {
		return nil, errors.New("the history has only one commit; if the clone is shallow, fetch more of it")
	}
	slices.Reverse(commits)

	r := &Replay{Repo: s.Repo, Ref: s.Ref, Apps: len(s.subjects), Always: []AlwaysRefreshed{}, Narrow: []NarrowApp{}}
	narrow := map[*subject]NarrowApp{}
	var firstUnread error
	for i, commit := range commits {
		diff, err := s.diff(ctx, commit.Parent, commit.ID)
		if err != nil {
			return nil, err
		}
		since := diff
		if i == 0 {
			since = &decide.Diff{}
		}
		unread, err := s.inferAt(ctx, commit.ID, since)
		if err != nil {
			return nil, err
		}
		firstUnread = cmp.Or(firstUnread, unread)
		c := s.replayCommit(commit, diff, narrow)
		r.Commits, r.ArgoCD, r.Winnow = append(r.Commits, c), r.ArgoCD+c.ArgoCD, r.Winnow+c.Winnow
		progress(i+1, len(commits))
	}
	s.warnUnread(firstUnread)
	if err := s.checkClone(); err != nil {
		return nil, err
	}
	for _, sub := range s.subjects {
		if reason, detail := sub.everything(); reason != "" {
			r.Always = append(r.Always, AlwaysRefreshed{App: sub.key.String(), Reason: reason, Detail: detail})
		}
		if app, ok := narrow[sub]; ok {
			r.Narrow = append(r.Narrow, app)
		}
	}
	return r, nil
}

func (s *Scope) replayCommit(commit mirror.Commit, diff *decide.Diff, narrow map[*subject]NarrowApp) ReplayedCommit {
	c := ReplayedCommit{Commit: commit.ID, Time: commit.Time.UTC(), Subject: commit.Subject, Apps: []string{}}
	_, c.Files = diff.Files()
	for _, sub := range s.subjects {
		// Argo CD refreshes a set for any push to a generator's ref.
		if slices.ContainsFunc(sub.parts, func(p part) bool { return p.app == nil || inputs.StockRefreshes(p.app, p.source, diff.Changes()) }) {
			c.ArgoCD++
		}
		d := s.judge(sub, diff)
		if d.Refresh() {
			if c.Winnow++; len(c.Apps) < limits.JournalFiles {
				c.Apps = append(c.Apps, sub.key.String())
			}
		}
		if len(d.Omitted) > 0 && (!d.Refresh() || d.Reason == decide.NarrowAnnotation) {
			narrow[sub] = NarrowApp{App: sub.name(), Commits: narrow[sub].Commits + 1, Files: d.Omitted}
		}
	}
	return c
}
