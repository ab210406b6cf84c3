package argo

// TrackedSources yields the sources that a Git push can move, with the indexes that Source accepts.
func (a *App) TrackedSources(yield func(index int, source *Source) bool) {
	for _, index := range a.SourceIndexes() {
		source := a.Source(index)
		if source.Tracked() && !yield(index, source) {
			return
		}
	}
}
