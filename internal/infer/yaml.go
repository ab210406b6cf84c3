package infer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/argocd-winnow/winnow/internal/limits"
)

var errAliases = errors.New("its aliases expand too far")

// checkAliases refuses YAML that would grow past the largest file. The
// decoders' own guard counts nodes, so it lets one long string repeat.
func checkAliases(data []byte) error {
	if !bytes.ContainsRune(data, '&') || !bytes.ContainsRune(data, '*') {
		return nil
	}
	_, err := documents(data)
	return err
}

// documents splits a stream, leaving out the empty documents.
func documents(data []byte) ([]*yamlv3.Node, error) {
	var docs []*yamlv3.Node
	sizes, total := map[*yamlv3.Node]int{}, 0
	for decoder := yamlv3.NewDecoder(bytes.NewReader(data)); ; {
		doc := new(yamlv3.Node)
		if err := decoder.Decode(doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		if total += expandedSize(doc, sizes); total > 2*limits.FileBytes {
			return nil, errAliases
		}
		if len(doc.Content) == 1 && doc.Content[0].ShortTag() != "!!null" {
			docs = append(docs, doc.Content[0])
		}
	}
}

// expandedSize relies on anchors coming before their aliases, so it never follows one.
func expandedSize(n *yamlv3.Node, anchored map[*yamlv3.Node]int) int {
	const tooLarge = 4 * limits.FileBytes
	if n.Kind == yamlv3.AliasNode {
		if size, ok := anchored[n.Alias]; ok {
			return size
		}
		return tooLarge // The alias is inside its own anchor.
	}
	size := 1 + len(n.Value)
	for _, child := range n.Content {
		size = min(size+expandedSize(child, anchored), tooLarge)
	}
	if n.Anchor != "" {
		anchored[n] = size
	}
	return size
}

// decodeYAML reads the first document by JSON's rules, as Argo CD, Helm and kustomize do.
func decodeYAML(data []byte, into any) error {
	if err := checkAliases(data); err != nil {
		return err
	}
	return yaml.Unmarshal(data, into)
}

// decodeNode is decodeYAML for one of a stream's documents.
func decodeNode(n *yamlv3.Node, into any) error {
	var value any
	if err := n.Decode(&value); err != nil {
		return err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
