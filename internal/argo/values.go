package argo

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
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
		// In an override file, an entry with no name keeps that of the entry it replaces.
		if key == "" || strings.Contains(key, `\`) {
			return anyKey
		}
		// Helm reads name=value as one text, in which a comma or a list can start another assignment.
		if strings.Contains(p.Name, "=") || strings.ContainsAny(p.Name+p.Value+p.Path, ",{$") {
			return anyKey
		}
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

var (
	// valsReference is the start of a value that vals fetches, such as ref+vault:// or secretref+file://.
	valsReference = regexp.MustCompile(`ref\+[a-z0-9]+://`)

	templateAction = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	// passedOn is the context as the last argument of include, template or tpl.
	passedOn = regexp.MustCompile(`\b(include|template|tpl)\s+(\([^()]*\)|[^\s()]+)\s+[.$]([\s)}|]|\\n)`)
	// wholeContext is a . or a $ with no field after it, or the contexts of the dependencies.
	wholeContext = regexp.MustCompile(`([\s({|=]|\\n)[.$]([\s)}|]|\\n)|\.Subcharts\b`)
)

// MentionsVals reports whether a text has a ref+ value, which helm-secrets can fetch while Helm renders.
func MentionsVals(text []byte) bool {
	return bytes.Contains(text, []byte("ref+")) && valsReference.Match(text)
}

// MayUseRoot reports whether a text, if tpl runs it, may do more with Helm's root
// object than to read a field or call a template. The root holds every file of the chart.
func MayUseRoot(text []byte) bool {
	for _, action := range templateAction.FindAll(text, -1) {
		if wholeContext.Match(passedOn.ReplaceAll(action, []byte("x "))) {
			return true
		}
	}
	return false
}
