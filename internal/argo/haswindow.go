package argo

import "slices"

// HasWindow reports whether any of the project's sync windows concerns the app.
func (p *Project) HasWindow(app *App) bool {
	return slices.ContainsFunc(p.SyncWindows, func(w Window) bool { return w.covers(app) })
}
