package inputs

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// Annotation is one entry of the annotations by which an app's owner says what it reads.
type Annotation struct {
	// Name is that of the annotation, and Entry is as written.
	Name, Entry string
	// Path starts at the repository's root. It may be a glob, or for refresh-prefix a part of a name.
	Path string
}

// Annotations returns the entries that stand in for inference on a source, and
// the paths that they match. There are none if they cannot be read, or if every push counts.
func Annotations(app *argo.App, source int) ([]Annotation, *Set) {
	d := newDeclaration(app, source)
	always, _ := d.read()
	if always || d.invalid != "" || len(d.entries) == 0 {
		return nil, nil
	}
	return d.entries, NewSet("", nil, d.sets, "")
}

func newDeclaration(app *argo.App, source int) *declaration {
	dir, _ := Join("", app.Source(source).Path)
	return &declaration{annotations: app.Annotations, dir: dir, refOnly: app.RefOnly(source)}
}

// declaration gathers what the annotations say about one source.
type declaration struct {
	annotations argo.Pairs
	dir         string
	refOnly     bool
	sets        []*Set
	entries     []Annotation
	invalid     string
}

func (d *declaration) add(via string, rules ...Rule) {
	if len(rules) > 0 {
		d.sets = append(d.sets, NewSet(via, rules, nil, ""))
	}
}

func (d *declaration) fail(annotation, format string, args ...any) {
	if d.invalid == "" {
		d.invalid = annotation + ": " + fmt.Sprintf(format, args...)
	}
}

func (d *declaration) read() (always, annotated bool) {
	if value, ok := d.annotations.Lookup(argo.PathsAnnotation); ok {
		always = strings.TrimSpace(value) == "always"
		if !always {
			d.fail(argo.PathsAnnotation, `%q is not "always"; list paths in %s`, value, argo.ExtraPathsAnnotation)
		}
	}
	annotated = d.list(argo.GeneratePathsAnnotation)
	d.list(argo.ExtraPathsAnnotation)

	pathOnly := false
	if value := strings.TrimSpace(d.annotations.Get(argo.PathOnlyAnnotation)); value != "" {
		var err error
		pathOnly, err = strconv.ParseBool(value)
		if err != nil {
			d.fail(argo.PathOnlyAnnotation, `%q is neither "true" nor "false"`, value)
		}
	}
	switch prefix := strings.TrimSpace(d.annotations.Get(argo.RefreshPrefixAnnotation)); {
	case prefix != "":
		entry := prefix
		prefix = strings.TrimLeft(strings.TrimPrefix(prefix, "./"), "/")
		if _, inside := Join("", prefix); !inside {
			d.fail(argo.RefreshPrefixAnnotation, "%q leaves the repository", prefix)
		}
		if prefix == "." {
			prefix = ""
		}
		d.add(argo.RefreshPrefixAnnotation, Prefix(prefix))
		d.entries = append(d.entries, Annotation{Name: argo.RefreshPrefixAnnotation, Entry: entry, Path: prefix})
		return always, true
	case pathOnly && !d.refOnly:
		d.add(argo.PathOnlyAnnotation, Tree(d.dir))
		d.entries = append(d.entries, Annotation{Name: argo.PathOnlyAnnotation, Entry: "true", Path: d.dir})
	}
	return always, annotated || pathOnly
}

// list reads a semicolon-separated annotation, and reports whether it has an entry.
func (d *declaration) list(annotation string) bool {
	var rules []Rule
	listed := entries(d.annotations.Get(annotation))
	for _, entry := range listed {
		p, inside := Join(d.dir, entry)
		switch relative := entry[0] != '/'; {
		case relative && d.refOnly && (p == "" || !inside):
			// Written for the source that renders; here it would mean the whole repository.
		case !inside:
			d.fail(annotation, "%q leaves the repository", entry)
		case strings.ContainsAny(entry, "\n\r"):
			d.fail(annotation, "%q spans lines; separate entries with a semicolon", entry)
		default:
			rules = append(rules, d.entry(annotation, p)...)
			// Extra paths add to inference, and never stand in for it.
			if annotation != argo.ExtraPathsAnnotation {
				d.entries = append(d.entries, Annotation{Name: annotation, Entry: entry, Path: p})
			}
		}
	}
	d.add(annotation, rules...)
	return len(listed) > 0
}

func (d *declaration) entry(annotation, p string) []Rule {
	if !strings.ContainsAny(p, `*?[{\`) {
		return []Rule{Tree(p)}
	}
	rule, err := Glob(p)
	if err != nil {
		d.fail(annotation, "%v", err)
		return nil
	}
	return []Rule{Tree(p), rule}
}

func (d *declaration) refFiles(files []string) {
	var rules []Rule
	for _, file := range files {
		// Argo CD fills in its build environment here, so the rest of the name is open.
		if before, _, found := strings.Cut(file, "$"); found {
			dir, _ := Join("", parent(before))
			rules = append(rules, Tree(dir))
		} else if p, inside := Join("", file); inside {
			rules = append(rules, d.entry("helm.valueFiles", p)...)
			if first := HelmParts(p)[0]; first != p {
				rules = append(rules, d.entry("helm.valueFiles", first)...)
			}
		}
	}
	d.add("helm.valueFiles", rules...)
}

func entries(list string) []string {
	var found []string
	for entry := range strings.SplitSeq(list, ";") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			found = append(found, entry)
		}
	}
	return found
}
