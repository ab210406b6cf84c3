package argo

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/fnv"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/argocd-winnow/winnow/internal/repo"
)

// Source is one source of an app, cut down to the fields that name files.
// A tool's pointer is nil when the spec leaves that tool's block empty, as
// after Argo CD's own normalisation.
type Source struct {
	RepoURL        string `json:"repoURL"`
	Path           string `json:"path"`
	TargetRevision string `json:"targetRevision"`
	TagPrefix      string `json:"tagPrefix"`
	Chart          string `json:"chart"`
	Ref            string `json:"ref"`

	Helm      *Helm      `json:"helm"`
	Kustomize *Kustomize `json:"kustomize"`
	Directory *Directory `json:"directory"`
	Plugin    *Plugin    `json:"plugin"`

	// UsesRevision is set when any field mentions ARGOCD_APP_REVISION.
	UsesRevision bool `json:"-"`
	// MentionsFiles is set when inline Helm values or parameters mention Files.
	MentionsFiles bool `json:"-"`
	// InlineKeys are the Helm values that the source sets other than by value files.
	InlineKeys ValueKeys `json:"-"`
}

// Helm holds a source's Helm options.
type Helm struct {
	ValueFiles     []string        `json:"valueFiles"`
	FileParameters []FileReference `json:"fileParameters"`
}

// FileReference is a Helm file parameter or a kustomize patch.
type FileReference struct {
	Path string `json:"path"`
}

// Kustomize holds a source's kustomize options.
type Kustomize struct {
	Components []string        `json:"components"`
	Patches    []FileReference `json:"patches"`
}

// Directory holds the options of a plain directory.
type Directory struct {
	Recurse bool    `json:"recurse"`
	Include string  `json:"include"`
	Exclude string  `json:"exclude"`
	Jsonnet Jsonnet `json:"jsonnet"`
}

// Jsonnet holds a directory's jsonnet options.
type Jsonnet struct {
	Libs    []string     `json:"libs"`
	ExtVars []JsonnetVar `json:"extVars"`
	TLAs    []JsonnetVar `json:"tlas"`
}

// JsonnetVar is an external variable or top-level argument. As code, it can import files.
type JsonnetVar struct {
	Value string `json:"value"`
	Code  bool   `json:"code"`
}

// Plugin marks a source that a config management plugin renders.
type Plugin struct {
	Name string `json:"name"`
}

// Target returns the revision that the source follows.
func (s *Source) Target() repo.Target { return repo.NewTarget(s.TargetRevision, s.TagPrefix) }

// Tracked reports whether a Git push can move the source.
func (s *Source) Tracked() bool {
	return s.RepoURL != "" && s.Chart == "" && !strings.HasPrefix(s.RepoURL, "oci://") && !s.Target().Pinned()
}

// RefOnly reports whether the source renders nothing and only lends its files to others.
func (s *Source) RefOnly() bool { return s.Ref != "" && s.Path == "" && s.Chart == "" }

// HelmFiles lists the source's value files and file parameters as written.
func (s *Source) HelmFiles() []string {
	if s.Helm == nil {
		return nil
	}
	files := append([]string(nil), s.Helm.ValueFiles...)
	for _, p := range s.Helm.FileParameters {
		files = append(files, p.Path)
	}
	return files
}

// DecodeSource reads a source from its JSON.
func DecodeSource(raw json.RawMessage) (Source, error) {
	var s Source
	if err := json.Unmarshal(raw, &s); err != nil {
		return s, err
	}
	s.RepoURL, s.TargetRevision = intern(s.RepoURL), intern(s.TargetRevision)
	s.UsesRevision = bytes.Contains(raw, []byte("ARGOCD_APP_REVISION"))
	if s.Helm == nil && s.Kustomize == nil && s.Directory == nil {
		return s, nil
	}
	var blocks struct {
		Helm, Kustomize, Directory json.RawMessage
	}
	if err := json.Unmarshal(canonical(raw), &blocks); err != nil {
		return s, err
	}
	if blocks.Helm == nil {
		s.Helm = nil
	}
	if blocks.Kustomize == nil {
		s.Kustomize = nil
	}
	if blocks.Directory == nil {
		s.Directory = nil
	}
	own := bytes.Count(blocks.Helm, []byte(`"valueFiles":`)) + bytes.Count(blocks.Helm, []byte(`"ignoreMissingValueFiles":`))
	s.MentionsFiles = bytes.Count(blocks.Helm, []byte("Files")) > own
	if s.Helm != nil {
		s.InlineKeys = InlineKeys(raw)
	}
	return s, nil
}

// ValueKeys is a set of top-level keys of Helm values, each followed by a space.
// As one string it is small, and shared among the apps that set the same keys.
type ValueKeys string

const (
	anyKey ValueKeys = "* "
	// valueKeysBytes bounds a ValueKeys. A longer one becomes anyKey.
	valueKeysBytes = 1024
)

// MaySet reports whether a key, or anything under it, may be in the set.
func (k ValueKeys) MaySet(key string) bool {
	for listed := range strings.FieldsSeq(string(k)) {
		if listed == key || listed == "*" {
			return true
		}
	}
	return false
}

// With returns the union of two sets.
func (k ValueKeys) With(other ValueKeys) ValueKeys { return k + other }

// InlineKeys returns what the values, valuesObject, parameters and fileParameters in a source's JSON may set.
func InlineKeys(source json.RawMessage) ValueKeys {
	var s struct {
		Helm struct {
			Values                     string
			ValuesObject               map[string]json.RawMessage
			Parameters, FileParameters []struct{ Name, Value, Path string }
		}
	}
	if json.Unmarshal(source, &s) != nil {
		return anyKey
	}
	keys, ok := yamlKeys(s.Helm.Values)
	for key := range s.Helm.ValuesObject {
		keys = append(keys, key)
	}
	for _, p := range slices.Concat(s.Helm.Parameters, s.Helm.FileParameters) {
		key := p.Name[:strings.IndexAny(p.Name+".", ".[")]
		// Helm reads name=value as one text, in which a comma or a list can start another assignment.
		ok = ok && key != "" && !strings.Contains(key, `\`) && !strings.Contains(p.Name, "=") && !strings.ContainsAny(p.Name+p.Value+p.Path, ",{$")
		keys = append(keys, key)
	}
	slices.Sort(keys)
	text := strings.Join(append(slices.Compact(keys), ""), " ")
	if !ok || len(text) > valueKeysBytes {
		return anyKey
	}
	return ValueKeys(intern(text))
}

// yamlKeys lists the top-level keys of all documents, without expanding aliases. It fails if there may be others.
func yamlKeys(text string) (keys []string, ok bool) {
	if text == "" {
		return nil, true
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); err != nil {
			return keys, errors.Is(err, io.EOF)
		}
		for _, top := range doc.Content {
			if top.Kind != yaml.MappingNode && top.ShortTag() != "!!null" {
				return nil, false
			}
			for pair := range slices.Chunk(top.Content, 2) {
				if pair[0].Kind != yaml.ScalarNode || pair[0].ShortTag() != "!!str" {
					return nil, false
				}
				keys = append(keys, pair[0].Value)
			}
		}
	}
}

// canonical sorts keys and drops zero values, which is how a spec differs from
// the copies that Argo CD writes to the status. It returns nil for a zero value.
func canonical(raw json.RawMessage) json.RawMessage {
	raw = bytes.TrimSpace(raw)
	switch string(raw) {
	case "", "null", `""`, "false", "0":
		return nil
	}
	var out []byte
	switch raw[0] {
	case '{':
		var fields map[string]json.RawMessage
		if json.Unmarshal(raw, &fields) != nil {
			return raw
		}
		for name, value := range fields {
			// In Helm values false and "" mean something.
			if name == "valuesObject" && len(value) > len("null") {
				continue
			}
			if fields[name] = canonical(value); fields[name] == nil {
				delete(fields, name)
			}
		}
		if len(fields) == 0 {
			return nil
		}
		out, _ = json.Marshal(fields)
	case '[':
		var items []json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return raw
		}
		if len(items) == 0 {
			return nil
		}
		for i := range items {
			items[i] = canonical(items[i])
		}
		out, _ = json.Marshal(items)
	default:
		return raw
	}
	return out
}

// equivalent reports whether two lists of JSON values differ only in zero values and key order.
func equivalent(a, b []json.RawMessage) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if !bytes.Equal(a[i], b[i]) && !bytes.Equal(canonical(a[i]), canonical(b[i])) {
			return false
		}
	}
	return true
}

func digest(values ...json.RawMessage) uint64 {
	h := fnv.New64a()
	for _, v := range values {
		_, _ = h.Write(v)
	}
	return h.Sum64()
}
