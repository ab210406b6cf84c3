package kube

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// Observer hears of changes to the apps and sets, one at a time and in order.
type Observer interface {
	// Seed gives everything that exists when the observer starts.
	Seed(apps []*argo.App, sets []*argo.AppSet)
	SetApp(*argo.App)
	SetAppSet(*argo.AppSet)
	Remove(argo.Key)
}

// View is the Applications and ApplicationSets in the allowed namespaces.
// Every replica keeps one, whether or not it leads.
type View struct {
	client *Client
	log    *slog.Logger
	synced chan struct{}

	mu                     sync.RWMutex
	apps                   map[argo.Key]*argo.App
	sets                   map[argo.Key]*argo.AppSet
	appsListed, setsListed bool
	// users counts the sources and generators per repository URL, and keys holds those URLs' keys.
	users    map[string]int
	keys     map[repo.Key]int
	observer Observer
}

// NewView returns an empty view.
func NewView(c *Client, log *slog.Logger) *View {
	return &View{
		client: c, log: log, synced: make(chan struct{}),
		apps: map[argo.Key]*argo.App{}, sets: map[argo.Key]*argo.AppSet{}, users: map[string]int{}, keys: map[repo.Key]int{},
	}
}

// scope returns the namespace to watch and a filter for what comes from it.
func scope(own string, others []string) (namespace string, allowed func(string) bool) {
	if !slices.ContainsFunc(others, func(ns string) bool { return ns != own }) {
		namespace = own
	}
	var known sync.Map
	return namespace, func(ns string) bool {
		ok, there := known.Load(ns)
		if !there {
			ok = ns == own || argo.NamespaceListed(others, ns)
			known.Store(ns, ok)
		}
		return ok.(bool)
	}
}

// Run watches Argo CD's namespace and those that match others, until ctx ends.
// It can then be run again with other namespaces.
func (v *View) Run(ctx context.Context, others []string) {
	namespace, allowed := scope(v.client.Namespace, others)
	apps := follow(v, allowed, v.apps, &v.appsListed, func(a *argo.App) *argo.Meta { return &a.Meta }, v.putApp)
	apps.Resource, apps.Namespace, apps.Decode = Applications, namespace, DecodeApp
	sets := follow(v, allowed, v.sets, &v.setsListed, func(s *argo.AppSet) *argo.Meta { return &s.Meta }, v.putSet)
	sets.Resource, sets.Namespace, sets.Decode, sets.Optional = ApplicationSets, namespace, decodeSet, true

	var wg sync.WaitGroup
	wg.Go(func() { apps.Run(ctx, v.client) })
	wg.Go(func() {
		// Stock Argo CD with apps in any namespace may list sets only in its own.
		if _, err := (&source[*argo.AppSet]{spec: sets, client: v.client, ctx: ctx}).list(""); namespace == "" && sets.tolerates(err) {
			sets.Namespace = v.client.Namespace
		}
		sets.Run(ctx, v.client)
	})
	wg.Wait()
}

// follow returns a watch that keeps one of the view's maps current, through put.
func follow[T any](v *View, allowed func(string) bool, current map[argo.Key]*T, listed *bool, meta func(*T) *argo.Meta, put func(argo.Key, *T)) *Watch[*T] {
	change := func(o, to *T) {
		if key := meta(o).Key; allowed(key.Namespace) {
			v.mu.Lock()
			defer v.mu.Unlock()
			put(key, to)
		}
	}
	return &Watch[*T]{
		Log:    v.log,
		Set:    func(o *T) { change(o, o) },
		Delete: func(o *T) { change(o, nil) },
		Replace: func(all []*T) {
			v.mu.Lock()
			defer v.mu.Unlock()
			gone := maps.Clone(current)
			for _, o := range all {
				if m := meta(o); allowed(m.Namespace) {
					if old := gone[m.Key]; old == nil || meta(old).Version != m.Version {
						put(m.Key, o)
					}
					delete(gone, m.Key)
				}
			}
			for key := range gone {
				put(key, nil)
			}
			was := v.appsListed && v.setsListed
			if *listed = true; !was && v.appsListed && v.setsListed {
				close(v.synced)
			}
		},
	}
}

func (v *View) putApp(key argo.Key, app *argo.App) {
	for delta, a := range map[int]*argo.App{-1: v.apps[key], 1: app} {
		if a != nil && (app == nil || v.apps[key] == nil || app.SpecID != v.apps[key].SpecID) {
			for _, i := range a.SourceIndexes() {
				v.count(a.Source(i).RepoURL, delta)
			}
		}
	}
	if app == nil {
		delete(v.apps, key)
		v.tell(func(o Observer) { o.Remove(key) })
		return
	}
	v.apps[key] = app
	v.tell(func(o Observer) { o.SetApp(app) })
}

func (v *View) putSet(key argo.Key, set *argo.AppSet) {
	for delta, s := range map[int]*argo.AppSet{-1: v.sets[key], 1: set} {
		for i := 0; s != nil && i < len(s.Generators); i++ {
			v.count(s.Generators[i].RepoURL, delta)
		}
	}
	if set == nil {
		delete(v.sets, key)
		v.tell(func(o Observer) { o.Remove(key) })
		return
	}
	v.sets[key] = set
	v.tell(func(o Observer) { o.SetAppSet(set) })
}

func (v *View) tell(what func(Observer)) {
	if v.observer != nil {
		what(v.observer)
	}
}

// anyRepository stands for the URL of a generator whose repository is templated.
const anyRepository repo.Key = ""

func (v *View) count(url string, delta int) {
	before := v.users[url]
	if v.users[url] += delta; before != 0 && v.users[url] != 0 {
		return
	}
	key := anyRepository
	if !argo.Templated(url) {
		key = repo.KeyOf(url)
	}
	if v.keys[key] += delta; v.keys[key] == 0 {
		delete(v.keys, key)
	}
	if v.users[url] == 0 {
		delete(v.users, url)
	}
}

// Synced is closed once the first lists are in.
func (v *View) Synced() <-chan struct{} { return v.synced }

// Observe seeds an observer and keeps it current until stop is called. A view has one observer at a time.
func (v *View) Observe(o Observer) (stop func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.observer = o
	o.Seed(slices.Collect(maps.Values(v.apps)), slices.Collect(maps.Values(v.sets)))
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.observer = nil
	}
}

// Uses reports whether an app or a set names one of the repositories, or one
// whose path ends in name; and whether a set may, through a template.
func (v *View) Uses(keys []repo.Key, name string) (named, templated bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	named = slices.ContainsFunc(keys, func(k repo.Key) bool { return v.keys[k] > 0 })
	if name != "" {
		for key := range v.keys {
			named = named || key.EndsWith(name)
		}
	}
	return named, v.keys[anyRepository] > 0
}

// App returns one app, or nil.
func (v *View) App(key argo.Key) *argo.App {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.apps[key]
}

// Count returns the number of apps.
func (v *View) Count() int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return len(v.apps)
}

// All returns the apps and the sets, sorted.
func (v *View) All() ([]*argo.App, []*argo.AppSet) {
	v.mu.RLock()
	apps, sets := slices.Collect(maps.Values(v.apps)), slices.Collect(maps.Values(v.sets))
	v.mu.RUnlock()
	slices.SortFunc(apps, func(a, b *argo.App) int { return a.Compare(b.Key) })
	slices.SortFunc(sets, func(a, b *argo.AppSet) int { return a.Compare(b.Key) })
	return apps, sets
}

const listTimeout = 2 * time.Minute

// ListAll reads the apps and sets once, for the commands that do not stay.
func ListAll(ctx context.Context, opts Options) ([]*argo.App, []*argo.AppSet, error) {
	c, err := Connect(opts)
	if err != nil {
		return nil, nil, err
	}
	return c.ListAll(ctx, opts.AppNamespaces)
}

// ListAll reads the apps and sets in Argo CD's namespace and in others, which default to Argo CD's setting.
func (c *Client) ListAll(ctx context.Context, others []string) ([]*argo.App, []*argo.AppSet, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if len(others) == 0 {
		var ignored error // Someone who may not read Argo CD's settings can still name the namespaces.
		others = (&Config{ConfigMaps: readAll(ctx, c, ConfigMaps, decodeConfigMap, &ignored)}).AppNamespaces()
	}
	namespace, allowed := scope(c.Namespace, others)
	apps, err := (&Watch[*argo.App]{Resource: Applications, Namespace: namespace, Decode: DecodeApp, Log: slog.Default()}).List(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	sets, err := (&Watch[*argo.AppSet]{Resource: ApplicationSets, Namespace: namespace, Optional: true, Decode: decodeSet, Log: slog.Default()}).List(ctx, c)
	return slices.DeleteFunc(apps, func(a *argo.App) bool { return !allowed(a.Namespace) }),
		slices.DeleteFunc(sets, func(s *argo.AppSet) bool { return !allowed(s.Namespace) }), err
}
