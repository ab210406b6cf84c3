package dispatch

import (
	"slices"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/tracker"
)

// family knows which app manages which, and which set owns which. A push can
// change an app through either, while the app itself still looks done.
type family struct {
	managers map[argo.Key]manager
	owned    map[argo.Key]map[argo.Key]struct{}
}

type manager struct {
	key argo.Key
	// outOfSync is how the manager lists the child.
	outOfSync bool
}

func newFamily() family {
	return family{managers: map[argo.Key]manager{}, owned: map[argo.Key]map[argo.Key]struct{}{}}
}

func ownerOf(app *argo.App) (argo.Key, bool) {
	if app == nil || app.OwnerSet == "" {
		return argo.Key{}, false
	}
	return argo.Key{Namespace: app.Namespace, Name: app.OwnerSet, Set: true}, true
}

func childrenOf(app *argo.App) []argo.Child {
	if app == nil {
		return nil
	}
	return app.Status.Children
}

func owesRefresh(s *tracker.State) bool {
	return s.Meta() != nil && (s.Outdated != "" || s.Meta().Refreshing() != "")
}

// update takes a new state, touches the apps whose readiness that bears on, and reports whether any changed hands.
func (f *family) update(old, now *tracker.State, touch func(argo.Key)) (regrouped bool) {
	reach := func(key argo.Key) {
		touch(key)
		for app := range f.owned[key] {
			touch(app)
		}
	}
	before, had := ownerOf(old.App)
	if after, has := ownerOf(now.App); before != after {
		regrouped = true
		if delete(f.owned[before], now.Key); had && len(f.owned[before]) == 0 {
			delete(f.owned, before)
		}
		if has && f.owned[after] == nil {
			f.owned[after] = map[argo.Key]struct{}{}
		}
		if has {
			f.owned[after][now.Key] = struct{}{}
		}
	}

	flipped := owesRefresh(old) != owesRefresh(now)
	if now.Key.Set && (flipped || old.Set != now.Set) {
		reach(now.Key)
	}
	was, is := childrenOf(old.App), childrenOf(now.App)
	if !flipped && slices.Equal(was, is) {
		return regrouped
	}
	if !slices.EqualFunc(was, is, func(a, b argo.Child) bool { return a.Key == b.Key }) {
		regrouped = true
		for _, child := range was {
			if f.managers[child.Key].key == now.Key {
				delete(f.managers, child.Key)
			}
		}
	}
	for _, child := range is {
		if m := (manager{now.Key, child.OutOfSync}); child.Key != now.Key && (flipped || f.managers[child.Key] != m) {
			f.managers[child.Key] = m
			reach(child.Key)
		}
	}
	return regrouped
}

// above lists the app's manager, its set, and the set's manager.
func (f *family) above(app *argo.App) (keys []argo.Key) {
	if m, ok := f.managers[app.Key]; ok {
		keys = append(keys, m.key)
	}
	if set, ok := ownerOf(app); ok {
		keys = append(keys, set)
		if m, ok := f.managers[set]; ok {
			keys = append(keys, m.key)
		}
	}
	return keys
}

// unsettled says why one of those may be about to change the app. Their own health does not count.
func (f *family) unsettled(app *argo.App, entries map[argo.Key]*entry) string {
	for _, key := range f.above(app) {
		if e := entries[key]; e != nil && owesRefresh(&e.State) {
			return key.Name + ", which manages it, awaits a refresh"
		}
	}
	if m := f.managers[app.Key]; m.outOfSync {
		return m.key.Name + ", which manages it, lists it as OutOfSync"
	}
	if set, ok := ownerOf(app); ok && f.managers[set].outOfSync {
		return f.managers[set].key.Name + " lists its ApplicationSet as OutOfSync"
	}
	return ""
}
