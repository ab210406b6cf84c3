package tracker

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// report gathers the verdicts on one move of a ref, over all the lines that follow it.
type report struct {
	journal.Push
	remote *remote
	heard  time.Time
	lines  []*line
	// pushes has the listed files of each push that the move is made of.
	pushes [][]repo.Change
	// verdicts says what the move means for each subject, and debts what each member still needs.
	verdicts map[*subject]decide.Decision
	debts    map[*member]debt
}

func newReport(r *remote, ref, before, after string, trigger journal.Trigger, heard time.Time) *report {
	return &report{
		Push:   journal.Push{Repo: string(r.key), Ref: ref, Before: before, After: after, Trigger: trigger, Evidence: journal.Git},
		remote: r, heard: heard, verdicts: map[*subject]decide.Decision{}, debts: map[*member]debt{},
	}
}

func (rep *report) announced(a *announcement) {
	rep.Trigger = journal.Webhook
	if a.received.Before(rep.heard) {
		rep.heard = a.received
	}
	if a.id != "" && len(rep.Deliveries) < limits.JournalFiles && !slices.Contains(rep.Deliveries, a.id) {
		rep.Deliveries = append(rep.Deliveries, a.id)
	}
	if a.After != "" && a.After != rep.After && len(rep.Commits) < limits.JournalFiles && !slices.Contains(rep.Commits, a.After) {
		rep.Commits = append(rep.Commits, a.After)
	}
}

func (rep *report) covers(l *line, diff *decide.Diff) {
	rep.lines = append(rep.lines, l)
	rep.Targets = append(rep.Targets, l.target.String())
	switch reason, detail := diff.Why(); {
	case diff.Known():
		rep.Files, rep.FileCount = diff.Files()
	case reason == decide.NewRef || reason == decide.RefDeleted:
	default:
		rep.Evidence = journal.None
		if !strings.Contains(rep.Note, detail) {
			rep.Note = strings.TrimPrefix(rep.Note+"; "+detail, "; ")
		}
	}
}

// add records what the move means for a member, and the refresh that it needs now, which Argo CD may have forestalled.
func (rep *report) add(m *member, verdict, need decide.Decision, goal string) {
	if verdict.Refresh() || len(verdict.Omitted) > 0 {
		rep.verdicts[m.owner] = decide.Merge(verdict, rep.verdicts[m.owner])
	}
	if need.Refresh() {
		rep.debts[m] = debt{Decision: need, goal: goal, heard: rep.heard}
	}
}

// conclude incurs a report's debts and, if it is about a move, records it.
func (t *Tracker) conclude(rep *report) {
	for m, d := range rep.debts {
		if d.crowd = len(rep.debts); m.owner.set != nil {
			d.goal = ""
		}
		t.owe(m, d)
	}
	if len(rep.lines) == 0 {
		return
	}
	j := t.cfg.Journal
	groups := map[string]*journal.Verdict{}
	for s, d := range rep.verdicts {
		id := strings.Join(slices.Concat([]string{string(d.Type), string(d.Reason), d.Detail}, d.Files, []string{""}, d.Omitted), "\x00")
		if groups[id] == nil {
			groups[id] = &journal.Verdict{Type: string(d.Type), Reason: string(d.Reason), Detail: d.Detail, Files: d.Files, Omitted: d.Omitted}
		}
		groups[id].Apps = append(groups[id].Apps, s.key.String())
		if d.Refresh() && s.app != nil {
			rep.Refreshed++
		}
		if d.Refresh() && t.cfg.Shadow && !rep.Repeat {
			j.Metrics.Refreshes.WithLabelValues(rep.Repo, string(d.Reason)).Inc()
		}
		if len(d.Omitted) > 0 && !rep.Repeat {
			j.Metrics.Narrow.WithLabelValues(rep.Repo).Inc()
			j.Event(s.meta(), journal.Event{
				Kind: journal.NarrowAnnotation, Reason: string(decide.NarrowAnnotation), Commit: rep.After, Files: d.Omitted,
				Message: "the app reads " + d.Omitted[0] + ", which changed, but its path annotation leaves that out; winnow audit prints the right one",
			})
		}
	}
	for v := range maps.Values(groups) {
		slices.Sort(v.Apps)
		rep.Verdicts = append(rep.Verdicts, *v)
	}
	slices.SortFunc(rep.Verdicts, func(a, b journal.Verdict) int { return cmp.Compare(a.Apps[0], b.Apps[0]) })
	slices.Sort(rep.Targets)
	rep.Skipped, rep.Shadow = max(rep.apps()-rep.Refreshed, 0), t.cfg.Shadow
	if len(rep.pushes) > 1 && !rep.Repeat {
		j.Metrics.Skipped.WithLabelValues(rep.Repo).Add(float64(rep.furtherSkips()))
	}
	j.Push(rep.Push)
}

// pushesBetween follows the announcements from one commit to another. What they leave over counts as one push.
func pushesBetween(from, to string, heard []*announcement) (pushes [][]repo.Change) {
	for range heard {
		i := slices.IndexFunc(heard, func(a *announcement) bool { return a.authenticated && a.Before == from && a.After != from })
		if i < 0 || from == to {
			break
		}
		from, pushes = heard[i].After, append(pushes, heard[i].Files)
	}
	if from != to {
		pushes = append(pushes, nil)
	}
	return pushes
}

// furtherSkips counts the apps that a move's pushes left alone, beyond those that the move as a whole did.
func (rep *report) furtherSkips() int {
	skips := (len(rep.pushes) - 1) * rep.apps()
	last := map[*subject]int{}
	for i, files := range rep.pushes {
		diff := decide.Listed(files)
		for _, l := range rep.lines {
			for m := range l.concerned(diff) {
				if at, again := last[m.owner]; again && at != i && m.owner.app != nil && rep.verdicts[m.owner].Refresh() {
					skips--
				}
				last[m.owner] = i
			}
		}
	}
	return max(skips, 0)
}

// apps counts the distinct apps on the report's lines.
func (rep *report) apps() (total int) {
	for _, l := range rep.lines {
		total += l.apps
	}
	if len(rep.lines) == 1 {
		return total
	}
	for s := range rep.remote.spanning {
		on := 0
		for _, l := range rep.lines {
			if slices.ContainsFunc(s.members, func(m *member) bool { return m.line == l }) {
				on++
			}
		}
		total -= max(on-1, 0)
	}
	return total
}
