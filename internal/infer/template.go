package infer

import (
	"bytes"
	"slices"
	"strings"
	tmpl "text/template/parse"

	"github.com/argocd-winnow/winnow/internal/limits"
)

// template is what Helm templates say about the other files of a chart.
type template struct {
	// reads are the patterns of the names that they pass to .Files.
	reads []filePattern
	// readsAny is set when they use .Files in any other way.
	readsAny bool
	// evaluates is set when they call tpl, which makes a template of any value or file.
	evaluates bool
	// defines and calls list named templates; callsAny is set when a name is computed.
	defines, calls []string
	callsAny       bool
	effects        effects
	// formats are those of the tree that is being visited.
	formats map[tmpl.Node]*nameFormat
}

// filePattern matches the names that start with prefix and end with suffix, or with exact just prefix.
type filePattern struct {
	prefix, suffix string
	exact          bool
	// format is set when an app's values may tell more of the name.
	format *nameFormat
}

func (p filePattern) match(name string) bool {
	if p.exact {
		return name == p.prefix
	}
	return strings.HasPrefix(name, p.prefix) && strings.HasSuffix(name, p.suffix)
}

func (p filePattern) String() string {
	if p.exact {
		return p.prefix
	}
	return p.prefix + "**" + p.suffix
}

func (t *template) merge(o *template) {
	t.reads = append(t.reads, o.reads...)
	t.defines = append(t.defines, o.defines...)
	t.calls = append(t.calls, o.calls...)
	t.readsAny = t.readsAny || o.readsAny
	t.evaluates = t.evaluates || o.evaluates
	t.callsAny = t.callsAny || o.callsAny
	t.effects.writes = append(t.effects.writes, o.effects.writes...)
	t.effects.unknown = t.effects.unknown || o.effects.unknown
}

// callsOut reports whether the templates may hand their context, and so their
// chart's files, to a template of another chart.
func (t *template) callsOut() bool {
	defined := map[string]bool{}
	for _, name := range t.defines {
		defined[name] = true
	}
	return t.callsAny || t.evaluates || slices.ContainsFunc(t.calls, func(name string) bool { return !defined[name] })
}

// parseTemplate never fails: .helmignore may hide a file that is no template,
// and at worst a template reads its whole chart.
func parseTemplate(data []byte) (*template, error) {
	if bytes.Count(data, []byte("{{")) > limits.TemplateActions {
		return &template{readsAny: true}, nil
	}
	const self = "\x00"
	trees := map[string]*tmpl.Tree{}
	parser := tmpl.New(self)
	parser.Mode = tmpl.SkipFuncCheck
	if _, err := parser.Parse(string(data), "", "", trees); err != nil {
		return &template{readsAny: true}, nil
	}
	t := &template{}
	for name, tree := range trees {
		// Go lets an empty definition give way to another chart's.
		if name != self && !tmpl.IsEmptyTree(tree.Root) {
			t.defines = append(t.defines, name)
		}
		t.formats = follow(tree.Root, name == self, &t.effects)
		t.visit(tree.Root, rootScope{dot: name == self, dollar: name == self})
	}
	t.formats = nil
	return t, nil
}

// rootScope says whether . and $ are known to be the root object, which holds Files.
type rootScope struct{ dot, dollar bool }

func (t *template) visit(node tmpl.Node, root rootScope) {
	switch n := node.(type) {
	case *tmpl.ListNode:
		if n != nil {
			for _, child := range n.Nodes {
				t.visit(child, root)
			}
		}
	case *tmpl.ActionNode:
		t.visit(n.Pipe, root)
	case *tmpl.IfNode:
		t.branch(&n.BranchNode, root, root)
	case *tmpl.WithNode:
		t.branch(&n.BranchNode, root, rootScope{dot: root.is(n.Pipe), dollar: root.dollar})
	case *tmpl.RangeNode:
		t.readsAny = t.readsAny || root.is(n.Pipe)
		t.branch(&n.BranchNode, root, rootScope{dollar: root.dollar})
	case *tmpl.TemplateNode:
		t.calls = append(t.calls, n.Name)
		t.visit(n.Pipe, root)
	case *tmpl.PipeNode:
		if n != nil {
			for i, command := range n.Cmds {
				t.readsAny = t.readsAny || i > 0 && root.is(n.Cmds[i-1]) && prints(command)
				t.command(command, root)
			}
		}
	case *tmpl.ChainNode:
		t.visit(n.Node, root)
		t.readsAny = t.readsAny || slices.Contains(n.Field, "Files")
	case *tmpl.FieldNode, *tmpl.VariableNode:
		t.readsAny = t.readsAny || slices.Contains(fields(n), "Files")
	case *tmpl.IdentifierNode:
		t.evaluates = t.evaluates || n.Ident == "tpl"
	case *tmpl.StringNode:
		t.readsAny = t.readsAny || mentionsFiles(n.Text)
	case *tmpl.TextNode:
		// Included text can end up in tpl.
		t.readsAny = t.readsAny || bytes.Contains(n.Text, []byte(".Files"))
	}
}

func (t *template) branch(n *tmpl.BranchNode, outside, inside rootScope) {
	t.visit(n.Pipe, outside)
	t.visit(n.List, inside)
	t.visit(n.ElseList, outside)
}

func (t *template) command(n *tmpl.CommandNode, root rootScope) {
	args := n.Args
	if function(n) == "include" {
		t.include(args[1:])
	}
	if prints(n) && slices.ContainsFunc(args, root.is) {
		t.readsAny = true
	}
	if chain := fields(args[0]); len(args) == 2 && len(chain) >= 2 && slices.Index(chain, "Files") == len(chain)-2 {
		if pattern, ok := readPattern(chain[len(chain)-1], args[1]); ok {
			pattern.format = t.formats[args[1]]
			t.reads, args = append(t.reads, pattern), args[1:]
		}
	}
	for _, arg := range args {
		t.visit(arg, root)
	}
}

func (t *template) include(args []tmpl.Node) {
	if len(args) == 0 {
		t.callsAny = true
	} else if name, ok := args[0].(*tmpl.StringNode); ok {
		t.calls = append(t.calls, name.Text)
	} else if !strings.Contains(args[0].String(), ".Template.BasePath") { // That idiom names a file of the same chart.
		t.callsAny = true
	}
}

// is reports whether a node is the root object itself.
func (c rootScope) is(node tmpl.Node) bool {
	switch n := node.(type) {
	case *tmpl.DotNode:
		return c.dot
	case *tmpl.VariableNode:
		return c.dollar && len(n.Ident) == 1 && n.Ident[0] == "$"
	case *tmpl.PipeNode:
		return len(n.Cmds) == 1 && c.is(n.Cmds[0])
	case *tmpl.CommandNode:
		return len(n.Args) == 1 && c.is(n.Args[0])
	}
	return false
}

// prints reports whether a command writes out its argument, as toYaml does.
func prints(n *tmpl.CommandNode) bool {
	name := function(n)
	return strings.HasPrefix(name, "to") || strings.HasPrefix(name, "mustTo") || strings.HasPrefix(name, "print")
}

func function(n *tmpl.CommandNode) string {
	if name, ok := n.Args[0].(*tmpl.IdentifierNode); ok {
		return name.Ident
	}
	return ""
}

func fields(node tmpl.Node) []string {
	switch n := node.(type) {
	case *tmpl.FieldNode:
		return n.Ident
	case *tmpl.VariableNode:
		return n.Ident
	}
	return nil
}

// readPattern returns the names that a method of Files can read, given a
// string or a printf. Helm compares names as text, so .. leads nowhere.
func readPattern(method string, arg tmpl.Node) (filePattern, bool) {
	var wildcards string
	switch method {
	case "Get", "GetBytes", "Lines":
	case "Glob":
		wildcards = `*?[]{}\`
	default:
		return filePattern{}, false
	}
	formatted := false
	if pipe, ok := arg.(*tmpl.PipeNode); ok && len(pipe.Cmds) == 1 && function(pipe.Cmds[0]) == "printf" && len(pipe.Cmds[0].Args) > 1 {
		arg, wildcards, formatted = pipe.Cmds[0].Args[1], wildcards+"%", true
	}
	literal, ok := arg.(*tmpl.StringNode)
	// Helm takes an invalid glob for **, and a value can make one invalid.
	if !ok || method == "Glob" && (formatted || strings.ContainsAny(literal.Text, `[{\`)) {
		return filePattern{}, false
	}
	text := strings.Clone(literal.Text)
	first := strings.IndexAny(text, wildcards)
	switch {
	case first < 0:
		return filePattern{prefix: text, exact: !formatted}, true
	case formatted:
		return filePattern{prefix: text[:first]}, true
	}
	return filePattern{prefix: text[:first], suffix: text[strings.LastIndexAny(text, wildcards)+1:]}, true
}
