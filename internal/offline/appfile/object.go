package appfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/argocd-winnow/winnow/internal/argo"
)

const (
	appKind = "Application"
	setKind = "ApplicationSet"
)

// sighting is where an object was read.
type sighting struct {
	where  string
	object any
}

// object reads one object, or a list of them. Implied is the kind of a typed list's items.
func (l *loader) object(file string, n *yaml.Node, implied string, b *budget, depth int) error {
	n = deref(n)
	if err := b.spend(n, depth); err != nil {
		return err
	}
	if n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			if err := l.object(file, item, implied, b, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	m, err := b.mapping(n, depth)
	if err != nil {
		return err
	}
	if key := m.repeated; key != nil && slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "items"}, key.Value) {
		return fmt.Errorf("line %d: %s appears twice; is a --- missing above it?", key.Line, key.Value)
	}
	kind := cmp.Or(m.text("kind"), implied)
	if items := m.values["items"]; items != nil && (kind == "" || strings.HasSuffix(kind, "List")) {
		return l.object(file, items, strings.TrimSuffix(kind, "List"), b, depth+1)
	}
	spec, err := b.mapping(m.values["spec"], depth)
	if err != nil {
		return err
	}
	has := func(field string) bool { return spec.values[field] != nil }
	hasSource := has("source") || has("sources") || has("sourceHydrator")
	// Argo CD's CLI and API leave the kind out.
	if kind == "" && hasSource {
		kind = appKind
	} else if kind == "" && has("generators") {
		kind = setKind
	}
	where := fmt.Sprintf("%s: line %d", file, n.Line)
	version := m.text("apiVersion")
	ours := version == "" || strings.HasPrefix(version, "argoproj.io/")
	if !ours || kind != appKind && kind != setKind {
		if hasSource && (has("destination") || strings.Contains(strings.ToLower(kind), "application")) {
			l.noticed = true
			l.warn(fmt.Sprintf("%s: skipped an object of kind %q and apiVersion %q, which has an Application's fields", where, kind, version))
		}
		return nil
	}
	l.noticed = true
	data, err := b.appendJSON(nil, n, "", "", depth)
	if err != nil {
		return err
	}
	if kind == appKind {
		err = l.app(where, data)
	} else {
		err = l.set(where, data)
	}
	if err != nil {
		return fmt.Errorf("line %d: %s: %w", n.Line, kind, plainly(err))
	}
	return nil
}

func (l *loader) app(where string, data []byte) error {
	app, err := argo.DecodeApp(data)
	if err == nil {
		err = l.identify(&app.Meta)
	}
	if err != nil {
		return err
	}
	located, templated := len(app.Sources) > 0, argo.Templated(app.Name)
	for _, i := range app.SourceIndexes() {
		s := app.Source(i)
		located = located && s.RepoURL != ""
		templated = templated || argo.Templated(s.RepoURL) || argo.Templated(s.Path) || argo.Templated(s.TargetRevision)
	}
	switch {
	case !located:
		l.warn(fmt.Sprintf("%s: skipped Application %s, which lacks a source's repoURL; if it is a patch, render it first", where, app.Name))
	case templated:
		l.warn(fmt.Sprintf("%s: skipped Application %s, which is a template; render it first", where, app.Name))
	case l.isNew(app.Key, where, app):
		l.apps = append(l.apps, app)
	}
	return nil
}

func (l *loader) set(where string, data []byte) error {
	set, err := argo.DecodeAppSet(data)
	if err == nil {
		err = l.identify(&set.Meta)
	}
	if err == nil && l.isNew(set.Key, where, set) {
		l.sets = append(l.sets, set)
	}
	return err
}

func (l *loader) identify(m *argo.Meta) error {
	if m.Name == "" {
		return errors.New("metadata.name is missing")
	}
	m.Namespace = cmp.Or(m.Namespace, l.namespace)
	return nil
}

// isNew drops an exact copy. Objects that only share a name are both kept, as
// when each cluster has its own, because either may be the one that matters.
func (l *loader) isNew(key argo.Key, where string, object any) bool {
	earlier := l.seen[key]
	if slices.ContainsFunc(earlier, func(s sighting) bool { return reflect.DeepEqual(s.object, object) }) {
		return false
	}
	if len(earlier) > 0 {
		l.warn(fmt.Sprintf("%s: %s differs from the one at %s; both count", where, key, earlier[0].where))
	}
	l.seen[key] = append(earlier, sighting{where, object})
	return true
}

// plainly rewords a decoding error without Go's type names.
func plainly(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := "a string"
	switch mismatch.Type.Kind() {
	case reflect.Slice:
		want = "a list"
	case reflect.Struct, reflect.Map:
		want = "a mapping"
	case reflect.Bool:
		want = "true or false"
	case reflect.Int64:
		want = "a number"
	}
	// The path names embedded types too.
	fields := slices.DeleteFunc(strings.Split(mismatch.Field, "."), func(f string) bool { return f == "" || strings.HasSuffix(f, "JSON") })
	if prefix, _, wrapped := strings.Cut(err.Error(), ": json: "); wrapped {
		fields = slices.Insert(fields, 0, prefix)
	}
	return fmt.Errorf("%s should be %s (found: %s)", strings.Join(fields, "."), want, mismatch.Value)
}
