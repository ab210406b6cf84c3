package appfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDepth is far beyond any real object's nesting.
const maxDepth = 200

// toUTF8 takes UTF-8, or UTF-16 that starts with a byte order mark.
func toUTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", 1+bytes.Count(text, []byte("\n")))
	}
	return text, nil
}

// pasted names the first of the marks that a web page or an editor leaves, which the parser's errors do not.
func pasted(data []byte) string {
	for n, line := range strings.Split(string(data), "\n") {
		var what string
		switch rest := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(line, "```"):
			what = "is a Markdown fence"
		case strings.HasPrefix(rest, "\t"):
			what = "is indented with a tab"
		case strings.HasPrefix(rest, "\u00a0") || strings.Contains(line, ":\u00a0"):
			what = "has a non-breaking space"
		case strings.Contains(line, "\x00"):
			what = "has a NUL byte; save the file as UTF-8"
		default:
			continue
		}
		return fmt.Sprintf(" (line %d %s)", n+1, what)
	}
	return ""
}

// text reads each document of a file.
func (l *loader) text(name string, data []byte) error {
	// YAML lets each document start with a byte order mark, as joined files do, but its parser does not.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))

	// JSON has its own reader, since YAML takes neither a stream of values nor all of JSON's escapes.
	var jsonErr error
	if start := bytes.TrimSpace(data); len(start) > 0 && (start[0] == '{' || start[0] == '[' || start[0] == '/') {
		plain := withoutComments(data)
		jsonErr = checkJSON(plain)
		if jsonErr == nil {
			return l.json(name, plain)
		}
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for n := 1; ; n++ {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && jsonErr != nil:
			// It is neither, and it starts as JSON does.
			return fmt.Errorf("%w%s", jsonErr, pasted(data))
		case err != nil:
			return fmt.Errorf("document %d: %s%s", n, strings.TrimPrefix(err.Error(), "yaml: "), pasted(data))
		}
		budget := newBudget(len(data))
		for _, root := range doc.Content {
			if err := l.object(name, root, "", budget, 0); err != nil {
				return err
			}
		}
	}
}

// withoutComments empties the lines that start with //, which no JSON string can do.
func withoutComments(data []byte) []byte {
	out := make([]byte, 0, len(data))
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(bytes.TrimLeft(line, " \t"), []byte("//")) {
			line = []byte("\n")
		}
		out = append(out, line...)
	}
	return out
}

// checkJSON also bounds the nesting, as encoding/json does for any whole value.
func checkJSON(data []byte) error {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		err := decoder.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			continue
		}
		offset := int64(len(data))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = min(offset, syntax.Offset)
		}
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:offset], []byte("\n")), err)
	}
}

func (l *loader) json(name string, data []byte) error {
	r := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	r.UseNumber()
	for r.More() {
		root, err := r.node()
		if err == nil {
			err = l.object(name, root, "", newBudget(len(data)), 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// jsonReader turns JSON into YAML's nodes, so that one set of rules serves both.
type jsonReader struct {
	*json.Decoder
	data []byte
	// line is that of offset.
	line   int
	offset int64
}

func (r *jsonReader) node() (*yaml.Node, error) {
	token, err := r.Token()
	if err != nil {
		return nil, err
	}
	r.line += bytes.Count(r.data[r.offset:r.InputOffset()], []byte("\n"))
	r.offset = r.InputOffset()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch t := token.(type) {
	case string:
		n.Tag = "!!str"
		n.Value = t
		n.Style = yaml.DoubleQuotedStyle
	case json.Number:
		n.Tag = "!!float"
		n.Value = t.String()
	case bool:
		n.Tag = "!!bool"
		n.Value = strconv.FormatBool(t)
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if t == '{' {
			n.Kind = yaml.MappingNode
		}
		for r.More() {
			child, err := r.node()
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = r.Token()
	default:
		n.Tag = "!!null"
	}
	return n, err
}
