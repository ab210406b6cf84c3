package appfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// budget bounds the work on one document, which aliases can multiply.
type budget struct{ left int }

func newBudget(fileSize int) *budget { return &budget{left: 16<<20 + 8*fileSize} }

func (b *budget) spend(n *yaml.Node, depth int) error {
	const nodeCost = 8
	if b.left -= nodeCost + len(n.Value); b.left < 0 || depth > maxDepth {
		return fmt.Errorf("line %d: %w", n.Line, errTooFar)
	}
	return nil
}

var errTooFar = errors.New("the document nests too deep, or its aliases expand too far")

func deref(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// mapping is a YAML mapping with its merges applied.
type mapping struct {
	keys   []string
	values map[string]*yaml.Node
	// repeated is the first key that was written twice.
	repeated *yaml.Node
}

// mapping returns an empty one for a node of another kind.
func (b *budget) mapping(n *yaml.Node, depth int) (mapping, error) {
	var m mapping
	if n = deref(n); n == nil || n.Kind != yaml.MappingNode {
		return m, nil
	}
	m.values = make(map[string]*yaml.Node, len(n.Content)/2)
	var merges []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := deref(n.Content[i]), deref(n.Content[i+1])
		if err := b.spend(key, depth); err != nil {
			return m, err
		}
		switch {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
			continue
		case key.ShortTag() == "!!merge":
			merges = append(merges, value)
			continue
		case m.values[key.Value] == nil:
			m.keys = append(m.keys, key.Value)
		case m.repeated == nil:
			m.repeated = key
		}
		m.values[key.Value] = value
	}
	for _, merge := range merges {
		if err := b.spend(merge, depth); err != nil {
			return m, err
		}
		base, err := b.mapping(merge, depth+1)
		if err != nil {
			return m, err
		}
		for _, key := range base.keys {
			if m.values[key] == nil {
				m.keys, m.values[key] = append(m.keys, key), base.values[key]
			}
		}
	}
	return m, nil
}

func (m mapping) text(key string) string {
	if n := m.values[key]; n != nil && n.ShortTag() != "!!null" {
		return n.Value
	}
	return ""
}

// appendJSON writes a node as JSON. Key and parent are the names of the two fields that lead to it.
func (b *budget) appendJSON(out []byte, n *yaml.Node, parent, key string, depth int) ([]byte, error) {
	n = deref(n)
	err := b.spend(n, depth)
	if err != nil {
		return nil, err
	}
	switch n.Kind {
	case yaml.SequenceNode:
		out = append(out, '[')
		for i, item := range n.Content {
			if out, err = b.appendJSON(comma(out, i), item, parent, key, depth+1); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	case yaml.MappingNode:
		m, err := b.mapping(n, depth)
		if err != nil {
			return nil, err
		}
		out = append(out, '{')
		for i, field := range m.keys {
			out = append(appendString(comma(out, i), field), ':')
			if out, err = b.appendJSON(out, m.values[field], key, field, depth+1); err != nil {
				return nil, err
			}
		}
		return append(out, '}'), nil
	}
	return appendScalar(out, n, parent, key), nil
}

func comma(out []byte, i int) []byte {
	if i > 0 {
		return append(out, ',')
	}
	return out
}

func appendString(out []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // A string cannot fail.
	return append(out, quoted...)
}

// appendScalar goes by the field's type where winnow reads the field, so that
// targetRevision: 1.10 keeps its zero and recurse: yes is true.
func appendScalar(out []byte, n *yaml.Node, parent, key string) []byte {
	tag := n.ShortTag()
	switch {
	case tag == "!!null":
		return append(out, "null"...)
	case isText(parent, key):
	case tag == "!!bool", key == "recurse", key == "code", key == "enabled", key == "exclude":
		switch strings.ToLower(n.Value) {
		case "true", "yes", "on", "y":
			return append(out, "true"...)
		case "false", "no", "off", "n":
			return append(out, "false"...)
		}
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)):
		return append(out, n.Value...)
	case tag == "!!int":
		if i, err := strconv.ParseInt(n.Value, 0, 64); err == nil {
			return strconv.AppendInt(out, i, 10)
		}
	}
	return appendString(out, n.Value)
}

func isText(parent, key string) bool {
	switch key {
	case "name", "namespace", "uid", "resourceVersion", "project", "server", "repoURL", "path", "targetRevision",
		"targetBranch", "tagPrefix", "chart", "ref", "revision", "revisions", "valueFiles", "components", "libs", "value", "include":
		return true
	case "exclude":
		return parent == "directory"
	}
	return parent == "labels" || parent == "annotations"
}
