package live

import (
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// setGrace is how long after a push an ApplicationSet's refresh may still be on its way to it.
// A set records no commit, so this and its refresh annotation are all that there is to go by.
const setGrace = 5 * time.Second

// regeneratingSets returns a standing for each ApplicationSet that may be about to create or edit apps for the push.
// Without them, a commit that only adds an app's folder would be live before the app exists.
func (k *check) regeneratingSets(r *reader, arrivals map[repo.Target]arrival) []Standing {
	var standings []Standing
	for _, set := range k.fleet.sets {
		if k.query.Viewer != nil && !k.query.Viewer.SeesSet(set) {
			continue
		}
		for i := range set.Generators {
			generator := &set.Generators[i]
			move, found := arrivals[generator.Target()]
			if !found || repo.KeyOf(generator.RepoURL) != r.key {
				continue
			}
			settled := set.Refreshing() == "" && time.Since(r.heardOf(move)) > setGrace
			if !settled && r.changesGenerator(generator, move.span) {
				standing := pending(AwaitingRefresh, "The push changes what this ApplicationSet generates, and it may not have done so yet.", "")
				standing.App = set.String()
				standings = append(standings, standing)
				break
			}
		}
	}
	return standings
}

// heardOf returns when a push was judged or, without a record of it, when its commit was first asked about.
func (r *reader) heardOf(move arrival) time.Time {
	heard := move.recorded
	if heard.IsZero() {
		r.locked(func(m *memo) {
			if m.firstAsked[r.commit].IsZero() {
				m.firstAsked[r.commit] = time.Now()
				m.entries++
			}
			heard = m.firstAsked[r.commit]
		})
	}
	return heard
}

func (r *reader) changesGenerator(generator *argo.GitGenerator, between span) bool {
	changed := true
	if repo.IsCommit(between.from) {
		r.locked(func(m *memo) {
			changed = decide.Source([]inputs.SourceInputs{inputs.Generator(generator)}, r.diff(m, between), decide.Options{}).Refresh()
		})
	}
	return changed
}
