package status

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/journal"
)

// PushSummary is a judged push without its lists.
type PushSummary struct {
	// ID is the same on every replica.
	ID        string           `json:"id"`
	Time      time.Time        `json:"time"`
	Repo      string           `json:"repo"`
	Ref       string           `json:"ref"`
	Before    string           `json:"before,omitempty"`
	After     string           `json:"after,omitempty"`
	Trigger   journal.Trigger  `json:"trigger"`
	Evidence  journal.Evidence `json:"evidence"`
	Note      string           `json:"note,omitempty"`
	FileCount int              `json:"fileCount"`
	// FirstFile hints at what the push was about.
	FirstFile string `json:"firstFile,omitempty"`
	Refreshed int    `json:"refreshed"`
	Skipped   int    `json:"skipped"`
	Shadow    bool   `json:"shadow,omitempty"`
	Repeat    bool   `json:"repeat,omitempty"`
}

// PushDetail is a push with one page of the apps that it concerned.
type PushDetail struct {
	PushSummary
	Targets    []string `json:"targets"`
	Deliveries []string `json:"deliveries,omitempty"`
	Commits    []string `json:"commits,omitempty"`
	// Files are the first of FileCount.
	Files []string `json:"files,omitempty"`
	// Decisions lists the refreshes first, then the skips.
	Decisions List[Decision] `json:"decisions"`
}

// Decision is what one push meant for one app.
type Decision struct {
	App string `json:"app"`
	// Refresh is "normal" or "hard", or empty for a skip.
	Refresh string `json:"refresh,omitempty"`
	Reason  string `json:"reason"`
	Detail  string `json:"detail,omitempty"`
	// Files are changed inputs, and Omitted those that the app's annotation leaves out.
	Files   []string `json:"files,omitempty"`
	Omitted []string `json:"omitted,omitempty"`
}

// pushID rests on the record alone, because a position in the journal shifts and differs between replicas.
func pushID(p *journal.Push) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q %q", p.Time.UnixNano(), p.Repo, p.Ref, p.Before, p.After))
	return hex.EncodeToString(sum[:8])
}

func summarize(p journal.Push) PushSummary {
	s := PushSummary{
		ID: pushID(&p), Time: p.Time, Repo: p.Repo, Ref: p.Ref, Before: p.Before, After: p.After,
		Trigger: p.Trigger, Evidence: p.Evidence, Note: p.Note, FileCount: p.FileCount,
		Refreshed: p.Refreshed, Skipped: p.Skipped, Shadow: p.Shadow, Repeat: p.Repeat,
	}
	if len(p.Files) > 0 {
		s.FirstFile = p.Files[0]
	}
	return s
}

// ruling pairs an app with its verdict, which is nil for a plain skip.
type ruling struct {
	app     string
	verdict *journal.Verdict
}

func (u ruling) refreshed() bool { return u.verdict != nil && u.verdict.Type != "" }

func (u ruling) decision() Decision {
	v := u.verdict
	if v == nil {
		return Decision{App: u.app, Reason: string(decide.Unchanged)}
	}
	return Decision{App: u.app, Refresh: v.Type, Reason: v.Reason, Detail: v.Detail, Files: v.Files, Omitted: v.Omitted}
}

func verdictOn(p *journal.Push, app string) *journal.Verdict {
	for i := range p.Verdicts {
		if _, found := slices.BinarySearch(p.Verdicts[i].Apps, app); found {
			return &p.Verdicts[i]
		}
	}
	return nil
}

// sameMove reports whether two records are about one move of a ref. A repository
// that is read under several URLs or credentials has a record for each.
func sameMove(a, b *journal.Push) bool {
	return a.Repo == b.Repo && a.Ref == b.Ref && a.Before == b.Before && a.After == b.After
}

func (r *request) pushes() (List[PushSummary], error) { return paged(r, r.journal.Pushes, summarize) }

func (r *request) push() (*PushDetail, error) {
	id, show := r.PathValue("id"), r.param("show")
	if show != "" && show != "refreshed" && show != "skipped" {
		return nil, refuse(http.StatusBadRequest, "show is refreshed or skipped, not %q", show)
	}
	i := slices.IndexFunc(r.journal.Pushes, func(p journal.Push) bool { return pushID(&p) == id })
	if i < 0 {
		return nil, refuse(http.StatusNotFound, "the journal has no push %s; it keeps only the latest", id)
	}
	p, matches := &r.journal.Pushes[i], named(r.param("q"))
	decisions, err := paged(r, filter(r.rulings(p), func(u *ruling) bool {
		return (show == "" || u.refreshed() == (show == "refreshed")) && matches(u.app)
	}), ruling.decision)
	return &PushDetail{
		PushSummary: summarize(*p), Targets: append([]string{}, p.Targets...),
		Deliveries: p.Deliveries, Commits: p.Commits, Files: p.Files, Decisions: decisions,
	}, err
}

// rulings lists the apps of a push. The journal names no plain skip, so those
// are worked out from the apps that follow the ref now.
func (r *request) rulings(p *journal.Push) []ruling {
	var all []ruling
	listed := map[string]bool{}
	for i := range r.journal.Pushes {
		other := &r.journal.Pushes[i]
		if other != p && (!sameMove(p, other) || other.Repeat != p.Repeat) {
			continue
		}
		for j := range other.Verdicts {
			for _, app := range other.Verdicts[j].Apps {
				if listed[app] = true; other == p {
					all = append(all, ruling{app, &p.Verdicts[j]})
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b ruling) int {
		switch {
		case a.refreshed() == b.refreshed():
			return cmp.Compare(a.app, b.app)
		case a.refreshed():
			return -1
		}
		return 1
	})
	if p.Skipped == 0 {
		return all
	}
	for _, app := range r.apps {
		if s := r.ofApp(app); !listed[s.name] && s.follows(p) && !s.newerThan(p) {
			all = append(all, ruling{app: s.name})
		}
	}
	return all
}
