package offline

import (
	"io"
	"strings"

	"github.com/argocd-winnow/winnow/internal/humanize"
)

// WriteText writes a line for each refresh, and the totals.
func (a *Affected) WriteText(w io.Writer) error {
	p := newPage(w)
	row := func(prefix string, r Refresh) {
		why := humanize.Some(r.Files, 3)
		if why != "" && r.Detail != "" {
			why += "; "
		}
		if why += r.Detail; why == "" {
			p.line("%s\t%s\t%s", prefix+r.App, r.Type, r.Reason)
		} else {
			p.line("%s\t%s\t%s\t%s", prefix+r.App, r.Type, r.Reason, why)
		}
	}
	for _, r := range a.Refresh {
		row("", r)
	}
	for _, r := range a.Sets {
		row("applicationset:", r)
	}
	totals := []string{humanize.Count(len(a.Refresh), "app")}
	if len(a.Sets) > 0 {
		totals = append(totals, humanize.Count(len(a.Sets), "ApplicationSet"))
	}
	p.line("%s to refresh, %s skipped", strings.Join(totals, " and "), humanize.Number(a.Skipped))
	return p.close()
}
