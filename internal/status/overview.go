package status

import (
	"cmp"
	"slices"

	"github.com/argocd-winnow/winnow/internal/journal"
)

// Overview is the front page.
type Overview struct {
	Info   Info           `json:"info"`
	Totals journal.Totals `json:"totals"`
	// Saving is the share of skips among the decisions, from 0 to 1.
	Saving          float64            `json:"saving"`
	Applications    int                `json:"applications"`
	ApplicationSets int                `json:"applicationSets"`
	Holds           List[journal.Hold] `json:"holds"`
	// Warnings are the latest events that call for a person.
	Warnings List[journal.Event] `json:"warnings"`
	Pushes   List[PushSummary]   `json:"pushes"`
}

func (r *request) overview() (*Overview, error) {
	totals := r.journal.Totals
	return &Overview{
		Info: r.cfg.Info(), Totals: totals, Saving: share(totals.Skipped, totals.Refreshed),
		Applications: len(r.apps), ApplicationSets: len(r.sets),
		Holds:    cut(r.oldestHolds(), 1, 5, same),
		Warnings: cut(filter(r.journal.Events, func(e *journal.Event) bool { return warning(e.Kind) }), 1, 5, same),
		Pushes:   cut(r.journal.Pushes, 1, 15, summarize),
	}, nil
}

func share[N int | int64](part, rest N) float64 { return float64(part) / float64(max(part+rest, 1)) }

func warning(kind journal.Kind) bool {
	switch kind {
	case journal.RefreshUnanswered, journal.RefreshAbandoned, journal.InvalidAnnotation,
		journal.NarrowAnnotation, journal.ShadowMiss, journal.SyncOverdue:
		return true
	default:
		return false
	}
}

func (r *request) oldestHolds() []journal.Hold {
	return slices.SortedFunc(slices.Values(r.journal.Holds), func(a, b journal.Hold) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.App, b.App))
	})
}

func (r *request) holds() (List[journal.Hold], error) {
	matches := named(r.param("q"))
	return paged(r, filter(r.oldestHolds(), func(h *journal.Hold) bool { return matches(h.App) }), same)
}
