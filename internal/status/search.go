package status

import (
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/journal"
)

// shortestPrefix is the least of a commit that Git itself accepts.
const shortestPrefix = 4

// Results is what a text finds as an app's name, a commit and a delivery id. Only Apps is paged.
type Results struct {
	Query      string             `json:"query"`
	Apps       List[AppSummary]   `json:"apps"`
	Pushes     []PushSummary      `json:"pushes"`
	Deliveries []journal.Delivery `json:"deliveries"`
}

func (r *request) search() (*Results, error) {
	text := r.param("q")
	results := &Results{Query: text, Apps: cut(nil, 1, 1, r.summaryOf), Pushes: []PushSummary{}, Deliveries: []journal.Delivery{}}
	if text == "" {
		return results, nil
	}
	found := r.mentions(text)
	results.Pushes, results.Deliveries = cut(found.pushes, 1, defaultLimit, summarize).Items, first(found.deliveries, defaultLimit)
	var err error
	results.Apps, err = paged(r, r.keysNamed(text), r.summaryOf)
	return results, err
}

// mentions is what the journal has on a commit's prefix or a delivery id.
type mentions struct {
	// commits are the full ids that it stands for.
	commits    []string
	pushes     []journal.Push
	deliveries []journal.Delivery
	byID       bool
}

func isPrefix(text string) bool {
	return len(text) >= shortestPrefix && strings.Trim(text, "0123456789abcdefABCDEF") == ""
}

func (r *request) mentions(text string) mentions {
	var m mentions
	// Bitbucket shows its ids in braces.
	isID := func(id string) bool {
		return id != "" && strings.EqualFold(strings.Trim(id, "{}"), strings.Trim(text, "{}"))
	}
	prefix, hex := strings.ToLower(text), isPrefix(text)
	add := func(commit string) {
		if commit != "" && !slices.Contains(m.commits, commit) {
			m.commits = append(m.commits, commit)
		}
	}
	isCommit := func(commit string) bool {
		found := hex && strings.HasPrefix(commit, prefix)
		if found {
			add(commit)
		}
		return found
	}
	m.deliveries = filter(r.journal.Deliveries, func(d *journal.Delivery) bool {
		if isID(d.ID) {
			m.byID = true
			add(d.After)
			return true
		}
		return isCommit(d.After)
	})
	m.pushes = filter(r.journal.Pushes, func(p *journal.Push) bool {
		if slices.ContainsFunc(p.Deliveries, isID) {
			m.byID = true
			add(p.After)
			return true
		}
		return isCommit(p.After) || slices.ContainsFunc(p.Commits, isCommit) ||
			slices.ContainsFunc(m.deliveries, func(d journal.Delivery) bool { return announces(&d, p) })
	})
	return m
}

// announces reports whether a delivery is about a push, which does not list it when a poll came first.
func announces(d *journal.Delivery, p *journal.Push) bool {
	return d.Repo == p.Repo && d.After != "" && (d.After == p.After || slices.Contains(p.Commits, d.After))
}
