package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/fake/argocd"
	"github.com/argocd-winnow/winnow/internal/fake/provider"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/webhook"
)

// scene is one push.
type scene struct {
	title    string
	provider webhook.Provider
	commits  []map[string]string
}

func scenes() []scene {
	edit := func(path, value string) map[string]string {
		return map[string]string{path: argocd.Settings("settings", value)}
	}
	long := []map[string]string{edit("apps/app-007/settings.yaml", "2")}
	for i := range 24 {
		long = append(long, map[string]string{"docs/notes.md": fmt.Sprintln("Note", i)})
	}
	return []scene{
		{"Edit one app", webhook.GitHub, []map[string]string{edit("apps/app-042/settings.yaml", "2")}},
		{"Edit the README", webhook.Gitea, []map[string]string{{"README.md": "Now with more words.\n"}}},
		{"Edit one app; the payload lists no files", webhook.Azure, []map[string]string{edit("apps/app-300/settings.yaml", "2")}},
		{"25 commits; the payload lists the last 20, and the first edits an app", webhook.GitLab, long},
		{"Make an app read a file outside its folder", webhook.BitbucketDC, []map[string]string{{
			"extras/kustomization.yaml":       "resources:\n- quota.yaml\n",
			"extras/quota.yaml":               argocd.Settings("quota", "1"),
			"apps/app-123/kustomization.yaml": "namePrefix: app-123-\nresources:\n- ../../base\n- ../../extras\n- settings.yaml\n",
		}}},
		{"Edit that file", webhook.Bitbucket, []map[string]string{{"extras/quota.yaml": argocd.Settings("quota", "2")}}},
		{"Edit the base that every app uses", webhook.GitHub, []map[string]string{{"base/shared.yaml": argocd.Settings("shared", "2")}}},
	}
}

func (s *stage) play(ctx context.Context) error {
	if err := until(ctx, s.server.CaughtUp); err != nil {
		return fmt.Errorf("the server did not catch up: %w", err)
	}
	all, refreshed := scenes(), 0
	for i, scene := range all {
		s.say("\n%d. %s (signed as %s)\n", i+1, scene.title, scene.provider)
		verdict, answered, err := s.push(ctx, scene)
		if err != nil {
			return fmt.Errorf("push %d: %w", i+1, err)
		}
		refreshed += len(answered)
		s.say("   refreshed %d, skipped %d\n", len(answered), verdict.Skipped)
		for _, v := range verdict.Verdicts {
			s.say("   %s: %s: %s\n", some(v.Apps), v.Reason, some(v.Files))
		}
	}
	s.say("\n%d pushes: %d refreshes. Argo CD alone refreshes all %d apps each time: %d.\n", len(all), refreshed, apps, apps*len(all))
	return nil
}

// push returns winnow's verdict, and the refreshes that the controller was really asked for.
func (s *stage) push(ctx context.Context, scene scene) (verdict journal.Push, answered []argocd.Refresh, err error) {
	for _, files := range scene.commits {
		if _, err := s.repo.Write(files); err != nil {
			return verdict, nil, err
		}
	}
	front, _, _ := s.server.Addresses()
	push := s.repo.Publish()
	req, err := provider.Request(scene.provider, "http://"+front+"/api/webhook", s.secret, push)
	if err != nil {
		return verdict, nil, err
	}
	resp, err := http.DefaultClient.Do(req.WithContext(ctx))
	if err != nil {
		return verdict, nil, err
	}
	if _ = resp.Body.Close(); resp.StatusCode/100 != 2 {
		return verdict, nil, errors.New("the webhook got " + resp.Status)
	}
	err = until(ctx, func() bool {
		history, _ := s.server.Journal(ctx)
		i := slices.IndexFunc(history.Pushes, func(p journal.Push) bool { return p.After == push.After })
		if answered = append(answered, s.controller.Answered()...); i >= 0 {
			verdict = history.Pushes[i]
		}
		return i >= 0 && len(answered) >= verdict.Refreshed
	})
	return verdict, answered, err
}

func until(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func some(names []string) string {
	const shown = 2
	text := strings.ReplaceAll(strings.Join(names[:min(len(names), shown)], ", "), "argocd/", "")
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", text, len(names)-shown)
	}
	return text
}
