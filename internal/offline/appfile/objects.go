package appfile

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/offline/appset"
)

// Objects is what a command knows of an Argo CD.
type Objects struct {
	// Namespace is taken for Argo CD's own. It is empty for objects from a cluster.
	Namespace string
	Apps      []appset.App
	Sets      []*appset.Set
	Clusters  []*appset.Cluster
	// UnreadSets names the files that have an ApplicationSet, and were skipped because they do not parse.
	UnreadSets []string

	// root is the file or directory that was loaded.
	root string
	// files names the file of each *argo.App, *appset.Set and *appset.Cluster.
	files map[any]string
}

// Live returns the objects that a cluster listed. Its sets need no expansion, since their apps are in the list.
func Live(apps []*argo.App, sets []*argo.AppSet) *Objects {
	o := &Objects{}
	for _, app := range apps {
		o.Apps = append(o.Apps, appset.App{App: app})
	}
	for _, set := range sets {
		o.Sets = append(o.Sets, appset.Live(set))
	}
	return o
}

// Reads reports whether Load reads a file, given by its path below the one that was loaded.
func Reads(below string) bool { return below == "." || isManifest(below) }

// With returns the objects as they would be if some files had other content.
// The files are given by their paths below the one that was loaded.
func (o *Objects) With(contents map[string][]byte) (*Objects, error) {
	// The user has had the warnings about these files as they are now.
	l := newLoader(o.root, o.Namespace, func(string) {})
	replaced := map[string]bool{}
	for _, below := range slices.Sorted(maps.Keys(contents)) {
		name := filepath.Join(o.root, below)
		replaced[name] = true
		if err := l.stream(name, bytes.NewReader(contents[below]), below != "."); err != nil {
			return nil, err
		}
		// Its apps would otherwise seem to come or go.
		if l.skippedTemplate {
			return nil, fmt.Errorf("%s does not parse", name)
		}
	}
	for _, app := range o.Apps {
		if !replaced[o.files[app.App]] {
			l.Apps = append(l.Apps, app)
		}
	}
	for _, set := range o.Sets {
		if !replaced[o.files[set]] {
			l.Sets = append(l.Sets, set)
		}
	}
	for _, cluster := range o.Clusters {
		if !replaced[o.files[cluster]] {
			l.Clusters = append(l.Clusters, cluster)
		}
	}
	return l.Objects, nil
}
