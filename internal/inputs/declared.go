package inputs

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// PathAnnotations are the annotations that bear on an app's inputs.
var PathAnnotations = []string{
	argo.GeneratePathsAnnotation, argo.RefreshPrefixAnnotation, argo.PathOnlyAnnotation,
	argo.PathsAnnotation, argo.ExtraPathsAnnotation,
}

// SourceInputs is what one source reads from one repository. A Helm source with
// $ref value files has a reading in its own repository and one in each ref's.
type SourceInputs struct {
	// By is the index of the source that renders, and From that of the source
	// whose repository and revision the files come from.
	By, From int

	// Always is set by winnow/paths: always.
	Always bool
	// Invalid says what is wrong with the app's annotations.
	Invalid string
	// Annotated is set when Declared is the owner's full word, and not just winnow/extra-paths.
	Annotated bool
	Declared  *Set
	// Inferred is nil until the repository has been read.
	Inferred *Set

	// ArgoPaths holds manifest-generate-paths as Argo CD reads it for this source.
	// When there is any, Argo CD reuses its cached manifests unless it sees a change in them.
	ArgoPaths []string
}

// Declared returns what an app's annotations say about the repository of one source.
func Declared(app *argo.App, from int) []SourceInputs {
	source := app.Source(from)
	if app.Dry != nil && from != argo.DrySource {
		dir, _ := Join("", source.Path)
		r := SourceInputs{By: from, From: from, Annotated: true, Declared: NewSet("syncSource.path", []Rule{Tree(dir)}, nil, "")}
		if app.Annotations.Get(argo.GeneratePathsAnnotation) != "" {
			r.ArgoPaths = []string{dir}
		}
		return []SourceInputs{r}
	}
	readings := []SourceInputs{declare(app, from, from)}
	if source.Ref == "" {
		return readings
	}
	for by := range app.Sources {
		if len(RefFiles(&app.Sources[by], source.Ref)) > 0 && by != from {
			readings = append(readings, declare(app, by, from))
		}
	}
	return readings
}

// RefFiles returns the files that a source names through $ref, from that repository's root.
func RefFiles(source *argo.Source, ref string) []string {
	var files []string
	for _, file := range source.HelmFiles() {
		if rest, ok := strings.CutPrefix(file, "$"+ref+"/"); ok && ref != "" {
			files = append(files, rest)
		}
	}
	return files
}

func declare(app *argo.App, by, from int) SourceInputs {
	r := SourceInputs{By: by, From: from}
	source := app.Source(by)
	d := declaration{annotations: app.Annotations, refOnly: source.RefOnly()}
	d.dir, _ = Join("", source.Path)
	if !d.refOnly {
		r.ArgoPaths = sight(app.Annotations.Get(argo.GeneratePathsAnnotation), source.Path)
	}
	r.Always, r.Annotated = d.read()
	if by != from {
		d.sets = nil // The lender's own reading carries the annotations' paths.
	}
	if r.Annotated {
		d.refFiles(RefFiles(source, app.Source(from).Ref))
	}
	r.Invalid = d.invalid
	switch len(d.sets) {
	case 0:
	case 1:
		r.Declared = d.sets[0]
	default:
		r.Declared = NewSet("", nil, d.sets, "")
	}
	return r
}

type declaration struct {
	annotations argo.Pairs
	dir         string
	refOnly     bool
	sets        []*Set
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
		if always = strings.TrimSpace(value) == "always"; !always {
			d.fail(argo.PathsAnnotation, `%q is not "always"; list paths in %s`, value, argo.ExtraPathsAnnotation)
		}
	}
	annotated = d.list(argo.GeneratePathsAnnotation)
	d.list(argo.ExtraPathsAnnotation)

	pathOnly := false
	if value := strings.TrimSpace(d.annotations.Get(argo.PathOnlyAnnotation)); value != "" {
		var err error
		if pathOnly, err = strconv.ParseBool(value); err != nil {
			d.fail(argo.PathOnlyAnnotation, `%q is neither "true" nor "false"`, value)
		}
	}
	switch prefix := strings.TrimSpace(d.annotations.Get(argo.RefreshPrefixAnnotation)); {
	case prefix != "":
		prefix = strings.TrimLeft(strings.TrimPrefix(prefix, "./"), "/")
		if _, inside := Join("", prefix); !inside {
			d.fail(argo.RefreshPrefixAnnotation, "%q leaves the repository", prefix)
		}
		if prefix == "." {
			prefix = ""
		}
		d.add(argo.RefreshPrefixAnnotation, Prefix(prefix))
		return always, true
	case pathOnly && !d.refOnly:
		d.add(argo.PathOnlyAnnotation, Tree(d.dir))
	}
	return always, annotated || pathOnly
}

// list reads a semicolon-separated annotation, and reports whether it has an entry.
func (d *declaration) list(annotation string) bool {
	var rules []Rule
	entries := entries(d.annotations.Get(annotation))
	for _, entry := range entries {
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
		}
	}
	d.add(annotation, rules...)
	return len(entries) > 0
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
		}
	}
	d.add("helm.valueFiles", rules...)
}

func entries(list string) []string {
	var found []string
	for entry := range strings.SplitSeq(list, ";") {
		if entry = strings.TrimSpace(entry); entry != "" {
			found = append(found, entry)
		}
	}
	return found
}

func sight(annotation, sourcePath string) []string {
	var paths []string
	for _, entry := range entries(annotation) {
		if entry[0] != '/' {
			entry = path.Join(sourcePath, entry)
		}
		paths = append(paths, strings.TrimPrefix(entry, "/"))
	}
	return paths
}

// InArgoPaths reports whether Argo CD's own reading of manifest-generate-paths covers a file.
func (r *SourceInputs) InArgoPaths(file string) bool {
	for _, entry := range r.ArgoPaths {
		if dir, inside := Join("", entry); inside && Under(file, dir) {
			return true
		}
		if matched, _ := path.Match(entry, file); matched {
			return true
		}
	}
	return false
}

// StockRefreshes reports whether Argo CD's own webhook handler refreshes an app
// for a push to one of its sources, given a payload that lists every file.
func StockRefreshes(app *argo.App, from int, changes []repo.Change) bool {
	source := app.Source(from)
	r := SourceInputs{ArgoPaths: sight(app.Annotations.Get(argo.GeneratePathsAnnotation), source.Path)}
	if app.Dry != nil && from != argo.DrySource {
		r.ArgoPaths = []string{source.Path}
	}
	return len(r.ArgoPaths) == 0 || len(changes) == 0 ||
		slices.ContainsFunc(changes, func(c repo.Change) bool { return !c.Dir && r.InArgoPaths(c.Path) })
}
