package status

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/journal"
)

// Outcome is the short answer to "what became of this commit for this app?".
type Outcome string

// Outcomes for a push that concerned the app.
const (
	Refreshed Outcome = "refreshed"
	Skipped   Outcome = "skipped"
	// SkippedNarrow: it reads a changed file that its annotation leaves out.
	SkippedNarrow Outcome = "skipped-narrow-annotation"
	// Held: its refresh or sync waits.
	Held Outcome = "held"
	// Unanswered: Argo CD has not finished the refresh.
	Unanswered Outcome = "refresh-unanswered"
	// Abandoned: Argo CD did not reach the commit, and winnow stopped asking.
	Abandoned Outcome = "refresh-abandoned"
)

// Outcomes when none did.
const (
	CreatedLater Outcome = "created-later"
	OtherRef     Outcome = "other-ref"
	OtherRepo    Outcome = "other-repository"
	// NotTracked: no push can move any of its sources.
	NotTracked Outcome = "not-tracked"
	// NotJudged: a webhook announced the commit, and the ref has not been seen to move to it.
	NotJudged Outcome = "not-judged"
	// TooOld: the journal starts after the commit.
	TooOld        Outcome = "before-journal"
	UnknownCommit Outcome = "unknown-commit"
	NoPush        Outcome = "no-push"
	// Gone: the app no longer exists.
	Gone Outcome = "app-deleted"
)

// Explanation says what winnow did about one app and one commit, and why.
type Explanation struct {
	App string `json:"app"`
	// Commit is the full id, when the journal knows it.
	Commit  string  `json:"commit,omitempty"`
	Outcome Outcome `json:"outcome"`
	Summary string  `json:"summary"`
	// Notes are the other facts that bear on whether the app deploys.
	Notes    []string     `json:"notes"`
	Push     *PushSummary `json:"push,omitempty"`
	Decision *Decision    `json:"decision,omitempty"`
	// Files are the first of the push's changed files.
	Files []string `json:"files,omitempty"`
	// Inputs are given for a skip.
	Inputs *Inputs       `json:"inputs,omitempty"`
	Hold   *journal.Hold `json:"hold,omitempty"`
	// Events are what followed from the commit, newest first.
	Events []journal.Event `json:"events"`
}

func (r *request) explanation() (*Explanation, error) {
	s, err := r.find(r.param("app"))
	if err != nil {
		return nil, err
	}
	e, err := r.explain(s, r.param("commit"))
	if err == nil && (e.Outcome == Skipped || e.Outcome == SkippedNarrow) {
		e.Inputs = r.inputs(s)
	}
	return e, err
}

// explain answers for a commit's prefix or a delivery id, or for the latest push with neither.
func (r *request) explain(s subject, commit string) (*Explanation, error) {
	e := &Explanation{App: s.name, Hold: r.hold(s.name), Notes: []string{}, Events: []journal.Event{}}
	judged, events := r.judgements(s), r.eventsOf(s.name)
	var found mentions
	i := min(0, len(judged)-1)
	if commit != "" {
		switch found = r.mentions(commit); {
		case len(found.commits) > 1 && !found.byID:
			return nil, refuse(http.StatusBadRequest, "%s could be any of %s", commit, humanize.Some(found.commits, 3))
		case len(found.commits) > 0:
			e.Commit = found.commits[0]
		case isPrefix(commit):
			e.Commit = strings.ToLower(commit)
		case !found.byID:
			return nil, refuse(http.StatusBadRequest, "%q is neither %d or more digits of a commit nor a delivery id that the journal has", commit, shortestPrefix)
		}
		i = slices.IndexFunc(judged, func(j judgement) bool {
			return slices.ContainsFunc(found.pushes, func(p journal.Push) bool { return sameMove(&p, j.push) })
		})
	}
	if i >= 0 {
		e.judged(judged[i], events)
		if k := slices.IndexFunc(judged[i:], func(j judgement) bool { return j.refreshed() }); k > 0 {
			e.note("The last push before it that called for a refresh is %s.", describePush(judged[i+k].push))
		}
	} else {
		r.unjudged(e, s, found, events)
	}
	e.aftermath()
	if e.Hold != nil {
		text := fmt.Sprintf("Its %s has been held since %s (%s): %s.", e.Hold.What, stamp(e.Hold.Since), e.Hold.Reason, e.Hold.Message)
		// A hold is the answer, unless the question is about a commit that it has nothing to do with.
		if commit == "" || e.Outcome == Refreshed && !e.pastHold(s) {
			e.Notes = slices.Insert(e.Notes, 0, e.Summary)
			e.Outcome, e.Summary = Held, text
		} else {
			e.Notes = append(e.Notes, text)
		}
		e.note("A manual sync in Argo CD overrides a hold.")
	}
	e.present(s, r.cfg.Info().Shadow)
	return e, nil
}

func (e *Explanation) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// judged explains a push that concerned the app.
func (e *Explanation) judged(j judgement, history []journal.Event) {
	p, summary, decision := j.push, summarize(*j.push), j.decision()
	e.Push, e.Decision, e.Files, e.Commit = &summary, &decision, p.Files, cmp.Or(e.Commit, p.After)
	e.Events = eventsAbout(history, func(commit string) bool { return commit == p.After || slices.Contains(p.Commits, commit) })
	refreshed, skipped := "Refreshed", "Skipped"
	if p.Shadow {
		refreshed, skipped = "Would have been refreshed", "Would have been skipped"
		e.note("winnow was in shadow mode: it wrote nothing, and Argo CD got the webhook as usual.")
	}
	switch request := e.last(journal.RefreshRequested); {
	case j.refreshed():
		e.Outcome, e.Summary = Refreshed, refreshed+because(decision)
		if len(decision.Omitted) > 0 {
			e.note("Its path annotation leaves out %s, which it reads; winnow audit prints the right one.", humanize.Some(decision.Omitted, 3))
		}
	case request != nil:
		e.Outcome, e.Summary = Refreshed, refreshed+because(requested(request))
		e.note("The push as a whole did not call for that. A webhook's file list did, or the commit at which Argo CD had last compared the app.")
	case len(decision.Omitted) > 0:
		e.Outcome = SkippedNarrow
		e.Summary = fmt.Sprintf("%s: it reads %s, which changed, but its path annotation leaves that out.", skipped, humanize.Some(decision.Omitted, 3))
		e.note("Widen or remove the annotation (winnow audit prints the right one), or set narrow-annotations to refresh. To deploy this commit, ask Argo CD for a hard refresh.")
	default:
		e.Outcome, e.Summary = Skipped, skipped+": "+unchanged(p)+"."
	}
	if e.Commit != p.After && p.After != "" {
		e.note("%s was judged together with later pushes, up to %s.", humanize.Commit(e.Commit), humanize.Commit(p.After))
	}
	if p.Evidence == journal.Payload {
		e.note("The push was judged on the webhook's file list, without Git%s.", aside(p.Note))
	}
}

func unchanged(p *journal.Push) string {
	switch {
	case p.Evidence == journal.None:
		return "the push's files are unknown, but no input differs from the commit at which Argo CD last compared it"
	case p.FileCount == 0:
		return "the push changed no file"
	case p.FileCount == 1 && len(p.Files) == 1:
		return fmt.Sprintf("the only changed file, %s, is not one of its inputs", p.Files[0])
	}
	return fmt.Sprintf("none of the %s changed files is one of its inputs", humanize.Number(p.FileCount))
}

func requested(e *journal.Event) Decision {
	return Decision{App: e.App, Refresh: e.Type, Reason: e.Reason, Detail: e.Message, Files: e.Files}
}

// unjudged says why no push in the journal concerns the app.
func (r *request) unjudged(e *Explanation, s subject, found mentions, history []journal.Event) {
	is := func(commit string) bool { return e.Commit != "" && strings.HasPrefix(commit, e.Commit) }
	e.Events = eventsAbout(history, is)
	pushIn := func(pushes []journal.Push, test func(*journal.Push) bool) bool {
		kept := filter(pushes, test)
		if len(kept) > 0 {
			summary := summarize(kept[0])
			e.Push = &summary
		}
		return len(kept) > 0
	}
	onRepo := func(key string) bool {
		return slices.ContainsFunc(s.sources, func(source Source) bool { return string(source.Repo) == key })
	}
	say := func(outcome Outcome, format string, args ...any) {
		e.Outcome, e.Summary = outcome, fmt.Sprintf(format, args...)
	}
	switch request := e.last(journal.RefreshRequested); {
	case request != nil:
		decision := requested(request)
		e.Decision = &decision
		say(Refreshed, "Refreshed%s", because(decision))
	case s.meta == nil:
		say(Gone, "The app no longer exists, and the journal has no decision on it for this commit.")
	case !slices.ContainsFunc(s.sources, func(source Source) bool { return source.Tracked }):
		say(NotTracked, "No push can change it: it follows no Git ref, only pinned commits, charts or images.")
	case pushIn(found.pushes, s.follows):
		say(CreatedLater, "The app was created at %s, after the push, so Argo CD read that commit or a later one by itself.", stamp(s.meta.Created))
	case pushIn(found.pushes, func(p *journal.Push) bool { return onRepo(p.Repo) }):
		say(OtherRef, "%s was pushed to %s, but the app follows %s.", humanize.Commit(e.Commit), refName(e.Push.Ref), following(s))
	case pushIn(found.pushes, func(*journal.Push) bool { return true }):
		say(OtherRepo, "%s was pushed to %s, but the app follows %s.", humanize.Commit(e.Commit), e.Push.Repo, following(s))
	case len(found.deliveries) > 0 && !slices.ContainsFunc(found.deliveries, func(d journal.Delivery) bool { return onRepo(d.Repo) }):
		say(OtherRepo, "%s was pushed to %s, but the app follows %s.", humanize.Commit(e.Commit), found.deliveries[0].Repo, following(s))
	case len(found.deliveries) > 0:
		d := found.deliveries[0]
		say(NotJudged, "A webhook announced %s on %s at %s, but the journal has no verdict on it. Git may not have the commit yet, the ref may have moved on, or the verdict is older than the journal keeps.",
			humanize.Commit(e.Commit), refName(d.Ref), stamp(d.Time))
	case e.Commit == "":
		say(NoPush, "The journal has no push to %s since %s.", following(s), stamp(r.horizon(s)))
	case slices.ContainsFunc(r.journal.Pushes, func(p journal.Push) bool { return is(p.Before) && s.follows(&p) }):
		say(TooOld, "%s was pushed before the journal starts, at %s.", humanize.Commit(e.Commit), stamp(r.horizon(subject{})))
	default:
		say(UnknownCommit, "The journal has no push that ends at %s. It goes back to %s.", humanize.Commit(e.Commit), stamp(r.horizon(subject{})))
		e.note("The commit may be older than that, on a ref that no app follows, or inside a push of several commits: then ask about the last of them.")
		e.note("If it is new, its webhook was refused or has not come; winnow logs every refusal.")
	}
}
