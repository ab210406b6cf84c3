// Package appfile reads Applications, ApplicationSets and clusters' Secrets from
// files as people keep them. It never drops in silence something that looks like
// an app, since a missing one would read as an app that needs no refresh.
package appfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// fileBytes is several times a list of 10,000 apps with their status.
const fileBytes = 512 << 20

// Load reads a file, a directory with all that is below it, or, for "-", stdin.
// An object that names no namespace is put in the given one. Warn gets a line
// for each thing that is left out. Finding nothing is an error.
func Load(path string, stdin io.Reader, namespace string, warn func(string)) (*Objects, error) {
	l := newLoader(path, namespace, warn)
	var err error
	if path == "-" {
		path = "standard input"
		err = l.stream(path, stdin, false)
	} else if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		err = l.directory(path)
	} else {
		err = l.file(path, false)
	}
	if err != nil {
		return nil, err
	}
	if len(l.Apps)+len(l.Sets) == 0 {
		return nil, fmt.Errorf("%s: %w", path, ErrNoApps)
	}
	return l.Objects, nil
}

// ErrNoApps is returned when the files hold neither kind of object.
var ErrNoApps = errors.New("found no Application or ApplicationSet")

type loader struct {
	*Objects
	warn func(string)
	kept map[argo.Key][]located
	// visited holds the real paths of directories, so that a link cannot loop.
	visited map[string]bool
	// noticed is set once the current file has shown an Application or a set, kept or not.
	noticed bool
	// skippedTemplate is set once a file with an Application or a set has been skipped.
	skippedTemplate bool
}

func newLoader(root, namespace string, warn func(string)) *loader {
	objects := &Objects{Namespace: namespace, root: root, files: map[any]string{}}
	return &loader{Objects: objects, warn: warn, kept: map[argo.Key][]located{}, visited: map[string]bool{}}
}

func (l *loader) directory(dir string) error {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil || l.visited[resolved] {
		return withPath(dir, err)
	}
	l.visited[resolved] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return withPath(dir, err)
	}
	for _, e := range entries {
		if err := l.entry(filepath.Join(dir, e.Name())); err != nil {
			return err
		}
	}
	return nil
}

// entry reads one name in a directory, through a link if it is one.
func (l *loader) entry(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil && isManifest(path):
		l.warn(fmt.Sprintf("skipped %v", withPath(path, err)))
	case err != nil:
		// A broken link of another name holds no app.
	case info.IsDir() && info.Name() != ".git":
		return l.directory(path)
	case info.Mode().IsRegular() && isManifest(path):
		return l.file(path, true)
	}
	return nil
}

func isManifest(path string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".yaml", ".yml", ".json", ".jsonl", ".ndjson":
		return true
	}
	return false
}

func (l *loader) file(path string, inDirectory bool) error {
	f, err := os.Open(path)
	if err != nil {
		return withPath(path, err)
	}
	defer func() { _ = f.Close() }()
	return l.stream(path, f, inDirectory)
}

func (l *loader) stream(name string, r io.Reader, inDirectory bool) error {
	data, err := io.ReadAll(io.LimitReader(r, fileBytes+1))
	if err != nil {
		return withPath(name, err)
	}
	if len(data) > fileBytes {
		return fmt.Errorf("%s: larger than %d MiB", name, fileBytes>>20)
	}
	l.noticed = false
	text, err := toUTF8(data)
	if err == nil {
		data = text
		err = l.text(name, data)
	}
	if err == nil {
		// As in a chart's values, which may hold whole objects.
		if !l.noticed && bytes.Contains(data, []byte("repoURL")) && applicationKind.Match(data) {
			l.warn(name + " mentions an Application, but has none as a document or as a list's item")
		}
		return nil
	}
	// A directory holds much else than apps, so only a plain Application that is broken ends the command.
	switch {
	case inDirectory && !applicationKind.Match(data):
		l.warn(fmt.Sprintf("skipped %s: %v", name, err))
	case inDirectory && bytes.Contains(data, []byte("{{")):
		l.warn(fmt.Sprintf("skipped %s, which looks like a template of an Application; render it first: %v", name, err))
		l.skippedTemplate = true
		if slices.ContainsFunc(applicationKind.FindAll(data, -1), func(kind []byte) bool { return bytes.HasSuffix(kind, []byte(setKind)) }) {
			l.UnreadSets = append(l.UnreadSets, name)
		}
	default:
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

var applicationKind = regexp.MustCompile(`kind["']?\s*:\s*["']?Application(Set)?\b`)

// withPath names the file once, which the os package's errors already do in their own way.
func withPath(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
