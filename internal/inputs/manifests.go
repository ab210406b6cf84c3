package inputs

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/gobwas/glob"
)

// Manifests matches the files that Argo CD reads from a plain directory.
func Manifests(dir string, recurse bool, include, exclude string) (Rule, error) {
	text := path.Join(dir, "*.{yaml,yml,json,jsonnet}")
	if recurse {
		text = path.Join(dir, "**/*.{yaml,yml,json,jsonnet}")
	}
	included, err := compileGlob(include)
	if err != nil {
		return Rule{}, fmt.Errorf("%q is not a valid pattern: %w", include, err)
	}
	excluded, err := compileGlob(exclude)
	if err != nil {
		return Rule{}, fmt.Errorf("%q is not a valid pattern: %w", exclude, err)
	}
	if include != "" {
		text += " including " + include
	}
	if exclude != "" {
		text += " excluding " + exclude
	}
	r := Pattern(dir, text, func(p string) bool {
		switch path.Ext(p) {
		case ".yaml", ".yml", ".json", ".jsonnet":
			rel := strings.TrimPrefix(p[len(dir):], "/")
			return (include == "" || included.Match(rel)) && (exclude == "" || !excluded.Match(rel))
		}
		return false
	})
	r.more.shallow = !recurse
	return r, nil
}

// forgiving is a glob that cannot panic, which gobwas/glob does on patterns such as "a{".
type forgiving struct{ glob.Glob }

func (g forgiving) Match(s string) (matched bool) {
	defer func() { _ = recover() }()
	return g.Glob.Match(s)
}

var errBraces = errors.New("unbalanced braces")

// compileGlob returns nil for an empty pattern.
func compileGlob(pattern string) (g glob.Glob, err error) {
	if pattern == "" {
		return nil, nil
	}
	defer func() {
		if recover() != nil {
			g = nil
			err = errBraces
		}
	}()
	if strings.Count(pattern, "{") != strings.Count(pattern, "}") {
		return nil, errBraces
	}
	g, err = glob.Compile(pattern)
	return forgiving{g}, err
}
