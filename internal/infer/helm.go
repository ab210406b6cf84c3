package infer

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// chartValues are the values that an app gives a chart. They matter beyond
// being inputs, because tpl can run them as templates that read more files.
type chartValues struct {
	files []found
	// unseen is set when some cannot be read, or are known to mention Files.
	unseen bool
	// given is nil unless all that sets a value is known.
	given *givenValues
}

func (v *chartValues) add(f found) {
	switch f.state {
	case isFile:
		v.files = append(v.files, f)
	case unknown, inSubmodule:
		v.unseen = true
	}
}

// lender returns the index of the source that a $ref/ file comes from.
func (r *rendering) lender(file string) (int, bool) {
	first, _, _ := strings.Cut(file, "/")
	for i := range r.app.Sources {
		if ref := r.app.Sources[i].Ref; ref != "" && first == "$"+ref {
			return i, true
		}
	}
	return 0, false
}

func (b *builder) helmSource(r *rendering, d *directory) {
	values := chartValues{unseen: r.source.MentionsFiles}
	given, borrows := &givenValues{inline: r.source.InlineKeys}, false
	for i, file := range r.source.HelmFiles() {
		lender, lent := r.lender(file)
		if borrows = borrows || lent; lent && lender != r.index {
			values.unseen = true
			continue
		} else if lent {
			file = strings.TrimPrefix(file, "$"+r.source.Ref)
		}
		for _, f := range b.valueFile(r, r.path, file) {
			values.add(f)
			b.valsReferences(f)
			if i < len(r.source.Helm.ValueFiles) { // The rest are file parameters.
				// Older versions of Argo CD do not expand patterns.
				given.files = append(given.files, valueFile{found: f, certain: !isGlob(b.expand(r, file))})
			}
		}
	}
	if !borrows {
		values.given = given
	}
	b.helm(d, values)
}

// valsReferences records the ref+ values in a value file. They are fetched where helm-secrets stands in for helm.
func (b *builder) valsReferences(f found) {
	if f.state != isFile {
		return
	}
	// A builder of its own, because a value file that cannot be read names no other input.
	reader := b.sub("")
	if reader.mentions(f).vals || reader.unsure != "" {
		b.outsideGit("the ref+ values that %s may hold", f.path)
	}
}

// valueFile records a value file or a file parameter, and returns the files that it stands for.
func (b *builder) valueFile(r *rendering, dir, file string) []found {
	file = b.expand(r, file)
	if u, err := url.Parse(file); err == nil && u.Scheme != "" {
		b.outsideGit("the value file %s", shown(file))
		if u.Scheme == "http" || u.Scheme == "https" {
			b.sameRepository(file)
		} else {
			// Such as secrets://, which can name files in the repository in its own ways.
			b.doubt("a Helm plugin reads its %s: value file", u.Scheme)
		}
		return []found{{}}
	}
	p, inside := inputs.Join(dir, file)
	if !inside {
		b.doubt("the value file %q is outside the repository", brief(file))
		return nil
	}
	// As a file parameter, even a name with a * is literal.
	f := b.resolve(p)
	if isGlob(p) {
		if f.state == isFile {
			return append(b.glob(p), b.record(f))
		}
		return b.glob(p)
	}
	// Argo CD follows the last link by text, which differs when the directory is linked too.
	if f.links > 1 && b.resolve(parent(p)).links > 0 && f.links > b.resolve(parent(p)).links {
		b.doubt("the value file %s is a link in a linked directory", p)
	}
	return []found{b.record(f)}
}

// glob records the files that match a pattern, and returns them.
func (b *builder) glob(pattern string) []found {
	static := inputs.StaticDir(pattern)
	rest := below(static, pattern)
	if !doublestar.ValidatePattern(rest) {
		b.doubt("the value file %q is not a valid pattern", brief(pattern))
		return nil
	}
	top := b.resolve(static)
	if top.state != isDir && top.state != missing {
		return []found{b.record(top)}
	}
	// A directory that matches makes Helm fail, so what is in it counts.
	matches := func(name string) bool {
		for ; name != ""; name = parent(name) {
			if doublestar.MatchUnvalidated(rest, name) {
				return true
			}
		}
		return false
	}
	dir := top.path
	b.add(inputs.Pattern(dir, join(dir, rest), func(p string) bool { return matches(below(dir, p)) }))
	if top.state == missing {
		return nil
	}
	var files []found
	deep := strings.Contains(rest, "/") || strings.Contains(rest, "**")
	b.walker().walk(top.dir, "", func(in *directory, e repo.Entry, name string) *directory {
		p := join(in.path, e.Name)
		switch {
		case e.Kind == repo.Dir && deep:
			return in.child(e)
		case e.Kind == repo.File && matches(name):
			files = append(files, found{state: isFile, path: p, id: e.ID})
		case e.Kind == repo.Symlink || e.Kind == repo.Submodule:
			if matches(name) || deep {
				f := b.file(p)
				files = append(files, f)
				return f.dir
			}
		}
		return nil
	})
	return files
}

// helm uses the Set of a chart, with the files that its templates can read.
func (b *builder) helm(d *directory, values chartValues) {
	c := b.chart(d)
	if c == nil {
		return
	}
	family := c.family()
	evaluates := slices.ContainsFunc(family, func(m *chart) bool { return m.templates.evaluates || m.vendored.evaluates || m.opaque })
	loose := evaluates && (values.unseen || slices.ContainsFunc(values.files, b.mentionsFiles))
	key, narrowed := variant{loose: loose}, b.narrowReads(c, values.given)
	var text []byte
	for _, p := range narrowed {
		text = fmt.Appendf(text, "%q%q%t", p.prefix, p.suffix, p.exact)
	}
	if key.reads = string(text); c.complete[key] == nil {
		all := b.sub("")
		all.use(c.set)
		all.templateReads(family, narrowed, evaluates, loose)
		c.complete[key] = all.finish()
	}
	b.use(c.complete[key])
}

// mentionsFiles is true of a file that cannot be read: a whole chart is a safe answer.
func (b *builder) mentionsFiles(f found) bool {
	if f.state != isFile {
		return true
	}
	reader := b.sub("")
	return reader.mentions(f).files || reader.unsure != ""
}

// templateReads records the files that templates reach through .Files.
//
// A named template reads the files of whichever chart calls it, and a parent
// can replace its dependency's templates. So each chart is open to all that
// its family does, except for a top chart that calls nothing outside itself.
// For a chart without dependencies, narrowed may stand in for its reads.
func (b *builder) templateReads(family []*chart, narrowed []filePattern, evaluates, loose bool) {
	var shared template
	opaque := false
	for _, c := range family {
		shared.merge(&c.templates)
		shared.merge(&c.vendored)
		opaque = opaque || c.opaque
	}
	for _, c := range family {
		if !evaluates || loose {
			break
		}
		loose = slices.ContainsFunc(c.values, b.mentionsFiles) || slices.ContainsFunc(c.files, func(f chartFile) bool {
			read := slices.ContainsFunc(shared.reads, func(p filePattern) bool { return p.match(unvendored(f.name)) })
			return read && b.mentionsFiles(f.found)
		})
	}
	for i, c := range family {
		reads, readsAny := shared.reads, shared.readsAny || loose || opaque && c.templates.callsOut()
		if i == 0 && !c.templates.callsOut() {
			reads, readsAny = c.templates.reads, c.templates.readsAny
		}
		if readsAny {
			reads = []filePattern{{}}
		} else if narrowed != nil {
			reads = narrowed
		}
		if len(reads) > 0 {
			b.use(b.sub(c.via).chartFiles(c, reads))
		}
	}
}

// unvendored returns a file's name within the innermost chart that holds it.
func unvendored(name string) string {
	for strings.HasPrefix(name, "charts/") {
		_, name, _ = strings.Cut(strings.TrimPrefix(name, "charts/"), "/")
	}
	return name
}

// chartFiles returns the Set of a chart's files that match any of the patterns.
func (b *builder) chartFiles(c *chart, patterns []filePattern) *inputs.Set {
	dir := c.dir
	for _, pattern := range patterns {
		anchor := join(dir, parent(pattern.prefix))
		if clean, inside := inputs.Join("", anchor); !inside || clean != anchor || strings.HasPrefix(pattern.prefix, "/") {
			continue // No file has such a name.
		}
		if pattern.exact && pattern.prefix != "" && !strings.HasSuffix(pattern.prefix, "/") {
			b.addFile(join(dir, pattern.prefix))
		} else if !pattern.exact {
			b.add(inputs.Pattern(anchor, join(dir, pattern.String()), func(p string) bool { return pattern.match(below(dir, p)) }))
		}
	}
	for _, f := range c.files {
		if f.links > 0 && f.state == isFile && slices.ContainsFunc(patterns, func(p filePattern) bool { return p.match(f.name) }) {
			b.addFile(f.path)
		}
	}
	return b.finish()
}
