package offline

import (
	"cmp"
	"io"
	"math"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/humanize"
)

// reportRows bounds each list in the text; the JSON has them all.
const reportRows = 10

// WriteText writes the totals, and then what is behind winnow's.
func (r *Replay) WriteText(w io.Writer) error {
	p := newPage(w)
	n := len(r.Commits)
	p.line("%s on %s of %s, %s to %s", humanize.Count(n, "commit"), shortRef(r.Ref), string(r.Repo),
		r.Commits[0].Time.Format(time.DateOnly), r.Commits[n-1].Time.Format(time.DateOnly))
	p.line("%s on that ref; each commit counts as one push", humanize.Count(r.Apps, "app"))
	p.line("")
	p.line("  \t%9s\t%8s", "refreshes", "per push")
	p.line("  Argo CD alone\t%9s\t%8.1f", humanize.Number(r.ArgoCD), float64(r.ArgoCD)/float64(n))
	p.line("  with winnow\t%9s\t%8.1f", humanize.Number(r.Winnow), float64(r.Winnow)/float64(n))
	p.line("")
	switch saved := r.ArgoCD - r.Winnow; {
	case saved > 0:
		// Rounded down, so that 100% means all.
		p.line("winnow saves %s (%.1f%%).", humanize.Count(saved, "refresh"), math.Floor(1000*float64(saved)/float64(r.ArgoCD))/10)
	case saved == 0:
		p.line("winnow makes as many refreshes as Argo CD alone.")
	default:
		p.line("winnow adds %s, for changes that Argo CD's webhook passes over.", humanize.Count(-saved, "refresh"))
	}
	busy := slices.DeleteFunc(slices.Clone(r.Commits), func(c ReplayedCommit) bool { return c.Winnow == 0 })
	p.line("%s of %s would refresh nothing.", humanize.Number(n-len(busy)), humanize.Count(n, "push"))
	r.writeBusiest(p, busy)
	r.writeAlways(p)
	r.writeNarrow(p)
	return p.close()
}

func (r *Replay) writeBusiest(p *page, busy []ReplayedCommit) {
	if len(busy) == 0 {
		return
	}
	slices.Reverse(busy)
	slices.SortStableFunc(busy, func(a, b ReplayedCommit) int { return b.Winnow - a.Winnow })
	p.line("")
	p.line("Pushes with the most refreshes")
	p.line("  commit\t%7s\t%6s\t%5s\tsubject", "Argo CD", "winnow", "files")
	for _, c := range busy[:min(len(busy), reportRows/2)] {
		const width = 64
		subject := []rune(c.Subject)
		if len(subject) > width {
			subject = append(subject[:width-3], []rune("...")...)
		}
		p.line("  %s\t%7s\t%6s\t%5s\t%s", humanize.Commit(c.Commit), humanize.Number(c.ArgoCD), humanize.Number(c.Winnow), humanize.Number(c.Files), string(subject))
	}
}

func (r *Replay) writeAlways(p *page) {
	p.line("")
	if len(r.Always) == 0 {
		p.line("No app needs a refresh on every push.")
		return
	}
	var causes []string
	apps := map[string][]string{}
	for _, a := range r.Always {
		cause := string(a.Reason) + ": " + cmp.Or(a.Detail, "it has "+argo.PathsAnnotation+": always")
		if apps[cause] == nil {
			causes = append(causes, cause)
		}
		apps[cause] = append(apps[cause], a.App)
	}
	slices.SortStableFunc(causes, func(a, b string) int { return len(apps[b]) - len(apps[a]) })
	p.line("Refreshed on every push: %s", humanize.Count(len(r.Always), "app"))
	for _, cause := range causes[:min(len(causes), reportRows)] {
		p.line("  %s", cause)
		p.line("    %s: %s", humanize.Count(len(apps[cause]), "app"), humanize.Some(apps[cause], 3))
	}
	writeRest(p, len(causes))
	p.line("  Where winnow is not sure, %s settles it.", argo.GeneratePathsAnnotation)
}

func (r *Replay) writeNarrow(p *page) {
	if len(r.Narrow) == 0 {
		return
	}
	narrow := slices.Clone(r.Narrow)
	slices.SortStableFunc(narrow, func(a, b NarrowApp) int { return b.Commits - a.Commits })
	p.line("")
	p.line("Changes that an annotation hid: %s", humanize.Count(len(narrow), "app"))
	for _, a := range narrow[:min(len(narrow), reportRows)] {
		p.line("  %s\t%s\tlast: %s", a.App, humanize.Count(a.Commits, "push"), humanize.Some(a.Files, 2))
	}
	writeRest(p, len(narrow))
	p.line("  winnow audit suggests the right annotation; --narrow-annotations=refresh refreshes for these.")
}

func writeRest(p *page, rows int) {
	if rows > reportRows {
		p.line("  and %s more, which --output json lists", humanize.Number(rows-reportRows))
	}
}
