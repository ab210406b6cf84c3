package offline

import (
	"io"
	"strings"
)

// WriteText writes a line for each refresh, and the totals.
func (a *Affected) WriteText(w io.Writer) error {
	p := newPage(w)
	row := func(prefix string, r Refresh) {
		why := some(r.Files, 3)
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
	totals := []string{count(len(a.Refresh), "app")}
	if len(a.Sets) > 0 {
		totals = append(totals, count(len(a.Sets), "ApplicationSet"))
	}
	p.line("%s to refresh, %s skipped", strings.Join(totals, " and "), number(a.Skipped))
	return p.close()
}
