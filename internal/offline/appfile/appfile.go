// Package appfile reads Applications and ApplicationSets from files as people
// keep them. It never drops in silence something that looks like one, since a
// missing app would read as an app that needs no refresh.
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
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// fileBytes is several times a list of 10,000 apps with their status.
const fileBytes = 512 << 20

// Load reads a file, a directory with all that is below it, or, for "-", stdin.
// An object that names no namespace is put in the given one. Warn gets a line
// for each thing that is left out. Finding nothing is an error.
func Load(path string, stdin io.Reader, namespace string, warn func(string)) ([]*argo.App, []*argo.AppSet, error) {
	l := &loader{namespace: namespace, warn: warn, seen: map[argo.Key][]sighting{}, visited: map[string]bool{}}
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
		return nil, nil, err
	}
	if len(l.apps)+len(l.sets) == 0 {
		return nil, nil, fmt.Errorf("%s: found no Application or ApplicationSet", path)
	}
	return l.apps, l.sets, nil
}

type loader struct {
	namespace string
	warn      func(string)
	apps      []*argo.App
	sets      []*argo.AppSet
	seen      map[argo.Key][]sighting
	// visited holds the real paths of directories, so that a link cannot loop.
	visited map[string]bool
	// noticed is set once the current file has shown an Application or a set, kept or not.
	noticed bool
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
		path := filepath.Join(dir, e.Name())
		switch info, statErr := os.Stat(path); {
		case statErr != nil && isManifest(path):
			l.warn(fmt.Sprintf("skipped %v", withPath(path, statErr)))
		case statErr != nil, e.Name() == ".git":
		case info.IsDir():
			err = l.directory(path)
		case info.Mode().IsRegular() && isManifest(path):
			err = l.file(path, true)
		}
		if err != nil {
			return err
		}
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
	data, guessed := toUTF8(data)
	l.noticed = false
	err = l.text(name, data)
	if guessed && l.noticed {
		l.warn(name + " is not UTF-8, and was read as Windows-1252")
	}
	switch templated := bytes.Contains(data, []byte("{{")); {
	case err == nil:
		if !l.noticed && bytes.Contains(data, []byte("repoURL")) && namesApplication(data) {
			l.warn(name + " mentions an Application, but has none as a document or as a list's item")
		}
		return nil
	case !inDirectory:
	case !namesApplication(data):
		l.warn(fmt.Sprintf("skipped %s: %v", name, err))
		return nil
	case templated:
		l.warn(fmt.Sprintf("skipped %s, which looks like a template of an Application; render it first: %v", name, err))
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

func namesApplication(data []byte) bool {
	return regexp.MustCompile(`kind["']?\s*:\s*["']?Application(Set)?\b`).Match(data)
}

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
