package status

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/repo"
)

const (
	clientTimeout = inputsTimeout + 20*time.Second
	answerBytes   = 16 << 20
	// textPaths bounds each list of paths in text. JSON has them all.
	textPaths = 25
)

// Explain asks the admin port at server about an app and, unless it is empty, a commit or a delivery id.
func Explain(ctx context.Context, server, app, commit string) (*Explanation, error) {
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	base, err := url.Parse(server)
	if server = repo.Redact(server); err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("%q is not an http or https URL", server)
	}
	address := base.JoinPath(apiPrefix, "explain")
	address.RawQuery = url.Values{"app": {app}, "commit": {commit}}.Encode()
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if failure, ok := err.(*url.Error); ok { //nolint:errorlint // Do returns it unwrapped.
		return nil, fmt.Errorf("cannot reach winnow at %s (%w); forward its admin port first: kubectl -n argocd port-forward deploy/winnow 8092 (deploy/argocd-server for the sidecar)", server, failure.Err)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	var answer struct {
		Explanation
		Error
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, answerBytes)).Decode(&answer)
	switch {
	case err == nil && resp.StatusCode == http.StatusOK && answer.Outcome != "":
		return &answer.Explanation, nil
	case err == nil && answer.Message != "":
		return nil, &Error{Message: humanize.Printable(answer.Message), code: resp.StatusCode}
	}
	return nil, fmt.Errorf("%s answered with status %d and no explanation; is it winnow's admin port (--admin-listen, 8092 by default)?", server, resp.StatusCode)
}

// WriteText prints the explanation for a terminal, with control characters escaped.
func (e *Explanation) WriteText(w io.Writer) error {
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(humanize.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	list := func(indent string, paths []string, total int) {
		for _, p := range first(paths, textPaths) {
			line("%s%s", indent, p)
		}
		if more := total - min(len(paths), textPaths); more > 0 {
			line("%sand %s more", indent, humanize.Number(more))
		}
	}
	line("%s: %s", e.App, e.Outcome)
	line("%s", e.Summary)
	for _, note := range e.Notes {
		line("  - %s", note)
	}
	if p := e.Push; p != nil {
		line("")
		line("Push %s..%s to %s of %s", humanize.Commit(p.Before), humanize.Commit(p.After), refName(p.Ref), p.Repo)
		line("  %s, trigger %s, evidence %s: %s refreshed, %s skipped", stamp(p.Time), p.Trigger, p.Evidence, humanize.Number(p.Refreshed), humanize.Number(p.Skipped))
		if len(e.Files) > 0 {
			line("Changed files")
			list("  ", e.Files, p.FileCount)
		}
	}
	if e.Inputs != nil {
		if e.Inputs.Error != "" {
			line("")
			line("Git could not be read, so inferred inputs are missing: %s", e.Inputs.Error)
		}
		for _, source := range e.Inputs.Sources {
			line("")
			line("Inputs in %s of %s%s", source.Target, source.Repo, aside(humanize.Commit(source.Commit)))
			if source.Everything != "" {
				line("  every file: %s%s", meaning(source.Everything), aside(source.Detail))
			}
			for _, group := range source.Groups {
				if len(group.Paths) > 0 {
					line("  %s", strings.Join(append([]string{group.Origin}, group.Via...), " > "))
					list("    ", group.Paths, len(group.Paths))
				}
			}
		}
	}
	for i, event := range e.Events {
		if i == 0 {
			line("")
			line("Events, newest first")
		}
		line("  %s  %s", stamp(event.Time), strings.Join(strings.Fields(string(event.Kind)+" "+event.Type+" "+event.Reason+" "+event.Message), " "))
	}
	_, err := io.WriteString(w, out.String())
	return err
}
