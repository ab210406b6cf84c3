package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/order"
)

// explainedEvents bounds the events of one explanation.
const explainedEvents = 20

// eventsAbout picks from a history the events that name a commit, and those
// that follow from them up to the first about another commit.
func eventsAbout(history []journal.Event, is func(commit string) bool) []journal.Event {
	picked, open := []journal.Event{}, false
	for _, e := range slices.Backward(history) {
		// A confirmation names the revision that Argo CD reached, which need not be the one asked for.
		if e.Commit != "" && e.Kind != journal.RefreshConfirmed {
			open = is(e.Commit)
		}
		if open {
			picked = append(picked, e)
		}
	}
	slices.Reverse(picked)
	return first(picked, explainedEvents)
}

// last returns the newest event of any of the kinds, or nil.
func (e *Explanation) last(kinds ...journal.Kind) *journal.Event {
	if i := slices.IndexFunc(e.Events, func(event journal.Event) bool { return slices.Contains(kinds, event.Kind) }); i >= 0 {
		return &e.Events[i]
	}
	return nil
}

// aftermath adds what became of the decision.
func (e *Explanation) aftermath() {
	if miss := e.last(journal.ShadowMiss); miss != nil {
		e.note("Skipping it may have been wrong: %s.", miss.Message)
	}
	event := e.last(journal.RefreshRequested, journal.RefreshConfirmed, journal.RefreshUnanswered, journal.RefreshAbandoned)
	if event == nil || e.Outcome != Refreshed {
		return
	}
	switch event.Kind {
	case journal.RefreshUnanswered:
		e.Notes = slices.Insert(e.Notes, 0, e.Summary)
		e.Outcome, e.Summary = Unanswered, event.Message+". Check that the application controller is running and keeping up."
	case journal.RefreshAbandoned:
		e.Notes = slices.Insert(e.Notes, 0, e.Summary)
		e.Outcome, e.Summary = Abandoned, "winnow gave up: "+event.Message+"."
	case journal.RefreshConfirmed:
		e.note("Argo CD finished the refresh at %s.", stamp(event.Time))
	default:
		e.note("The refresh was requested at %s, and Argo CD has not answered yet.", stamp(event.Time))
	}
}

// present adds what Argo CD says of the app now.
func (e *Explanation) present(s subject, shadow bool) {
	if s.meta == nil && e.Outcome != Gone {
		e.note("The app no longer exists.")
	}
	app := s.app
	if app == nil {
		return
	}
	if e.Outcome == Refreshed && e.Push != nil && !e.Push.Shadow && e.last(journal.RefreshRequested) == nil {
		e.note("The journal has no request for that refresh: Argo CD saw the commit first, the request waits for a slot or went out for a later commit, or the event is older than the journal keeps.")
	}
	if len(app.Status.Revisions) == 0 || app.Status.Sync == "Unknown" {
		e.note("Argo CD has no good comparison of it; see its conditions there.")
		return
	}
	revisions := make([]string, len(app.Status.Revisions))
	for i, revision := range app.Status.Revisions {
		revisions[i] = humanize.Commit(revision)
	}
	e.note("Argo CD now has it %s and %s, compared at %s.", app.Status.Sync, cmp.Or(app.Status.Health, "of unknown health"), strings.Join(revisions, ", "))
	spec := order.Parse(app)
	enforced := spec != nil && spec.Level == order.Enforced
	switch last := app.Status.Last; {
	case last.Running():
		e.note("A sync is running.")
	case last != nil && last.Phase != argo.Succeeded:
		e.note("Its last sync ended as %s; Argo CD shows the cause.", last.Phase)
	case app.Status.Sync != argo.OutOfSync:
	case enforced && shadow:
		e.note("Nothing will sync it: it relies on %s, and in shadow mode winnow starts no sync.", argo.SyncAnnotation)
	case !enforced && !app.Automated:
		e.note("It has neither an automated sync policy nor %s, so it waits for a manual sync.", argo.SyncAnnotation)
	}
}

// pastHold reports whether the commit has had the refresh or the sync that is now held.
func (e *Explanation) pastHold(s subject) bool {
	if e.Hold.What == "refresh" {
		return e.last(journal.RefreshConfirmed) != nil || slices.ContainsFunc(s.sources, func(source Source) bool { return source.Compared == e.Commit })
	}
	return e.last(journal.SyncStarted) != nil || s.app != nil && s.app.Status.Last != nil && slices.Contains(s.app.Status.Last.Revisions, e.Commit)
}

// horizon returns the time from which the journal is complete for a subject.
func (r *request) horizon(s subject) time.Time {
	since, pushes := r.journal.Totals.Since, r.journal.Pushes
	if counted := filter(pushes, func(p *journal.Push) bool { return !p.Repeat }); len(pushes) > 0 && int64(len(counted)) < r.journal.Totals.Pushes {
		since = pushes[len(pushes)-1].Time
	}
	if s.meta != nil && s.meta.Created.After(since) {
		return s.meta.Created
	}
	return since
}

func following(s subject) string {
	var refs []string
	for _, source := range s.sources {
		if text := fmt.Sprintf("%s of %s", source.Target, source.Repo); source.Tracked && !slices.Contains(refs, text) {
			refs = append(refs, text)
		}
	}
	return humanize.Some(refs, 3)
}
