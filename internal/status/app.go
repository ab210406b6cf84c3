package status

import (
	"github.com/argocd-winnow/winnow/internal/journal"
)

// appPushes bounds the pushes on an app's page. Older ones are reached by their commit.
const appPushes = 20

// AppDetail is all that winnow knows of an app.
type AppDetail struct {
	AppSummary
	// Latest explains the last push that concerned it.
	Latest *Explanation `json:"latest"`
	Inputs *Inputs      `json:"inputs"`
	// Pushes are the latest on the refs that it follows.
	Pushes []AppPush           `json:"pushes"`
	Events List[journal.Event] `json:"events"`
}

// AppPush is a push, with what it meant for one app.
type AppPush struct {
	Push     PushSummary `json:"push"`
	Decision Decision    `json:"decision"`
}

func (r *request) appList() (List[AppSummary], error) {
	return paged(r, r.keysNamed(r.param("q")), r.summaryOf)
}

func (r *request) app() (*AppDetail, error) {
	s, err := r.find(r.PathValue("app"))
	if err != nil {
		return nil, err
	}
	detail := &AppDetail{AppSummary: r.summary(s), Pushes: []AppPush{}}
	if detail.Events, err = paged(r, r.eventsOf(s.name), same); err != nil {
		return nil, err
	}
	if detail.Latest, err = r.explain(s, ""); err != nil {
		return nil, err
	}
	for _, j := range first(r.judgements(s), appPushes) {
		detail.Pushes = append(detail.Pushes, AppPush{summarize(*j.push), j.decision()})
	}
	detail.Inputs = r.inputs(s)
	return detail, nil
}

// judgement is the ruling of one push on one app.
type judgement struct {
	push *journal.Push
	ruling
}

// weight ranks the records of one move. One that names the app is surely about
// it, and a skip means most on Git's evidence.
func (j *judgement) weight() int {
	switch {
	case j.refreshed():
		return 3
	case j.verdict != nil:
		return 2
	case j.push.Evidence == journal.Git:
		return 1
	}
	return 0
}

// judgements lists the moves that concerned an app, newest first and each once.
func (r *request) judgements(s subject) []judgement {
	var all []judgement
	at := map[[4]string]int{}
	for i := range r.journal.Pushes {
		p := &r.journal.Pushes[i]
		j := judgement{p, ruling{s.name, verdictOn(p, s.name)}}
		if j.verdict == nil && (!s.follows(p) || s.newerThan(p)) {
			continue
		}
		move := [4]string{p.Repo, p.Ref, p.Before, p.After}
		if seen, ok := at[move]; !ok {
			at[move], all = len(all), append(all, j)
		} else if j.weight() > all[seen].weight() {
			all[seen] = j
		}
	}
	return all
}
