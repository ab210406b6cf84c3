package argo

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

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
