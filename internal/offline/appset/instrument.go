package appset

import (
	"slices"
	"strconv"
	"text/template/parse"
)

// The functions by which a template reports to its meter.
const (
	// stepsFunction takes a number of steps, and prints nothing.
	stepsFunction = "meteredSteps"
	// valueFunction measures a value, and passes it on as it is.
	valueFunction = "metered"
)

// instrument makes a parsed template report the work that its functions do
// not: each turn of a loop, each call of a template, and each value that
// package template prints, ranges over or compares by itself.
func instrument(tree *parse.Tree) {
	if tree != nil {
		prependSteps(tree.Root, instrumentList(tree.Root))
	}
}

// instrumentList returns the steps that one pass through a list takes at most, without the turns of its loops.
func instrumentList(list *parse.ListNode) int {
	steps := 1
	if list == nil {
		return steps
	}
	for _, node := range list.Nodes {
		steps++
		switch n := node.(type) {
		case *parse.ActionNode:
			steps += instrumentPipe(n.Pipe)
			// An assignment prints nothing.
			if len(n.Pipe.Decl) == 0 {
				n.Pipe.Cmds = append(n.Pipe.Cmds, command(valueFunction))
			}
		case *parse.TemplateNode:
			steps += instrumentPipe(n.Pipe)
		case *parse.IfNode:
			steps += instrumentPipe(n.Pipe) + instrumentList(n.List) + instrumentList(n.ElseList)
		case *parse.WithNode:
			steps += instrumentPipe(n.Pipe) + instrumentList(n.List) + instrumentList(n.ElseList)
		case *parse.RangeNode:
			steps += instrumentPipe(n.Pipe) + instrumentList(n.ElseList)
			n.Pipe.Cmds = append(n.Pipe.Cmds, command(valueFunction))
			prependSteps(n.List, instrumentList(n.List))
		}
	}
	return steps
}

func instrumentPipe(pipe *parse.PipeNode) int {
	if pipe == nil {
		return 0
	}
	steps := 0
	var commands []*parse.CommandNode
	for i, cmd := range pipe.Cmds {
		for _, arg := range cmd.Args {
			steps += 1 + instrumentPipe(innerPipe(arg))
		}
		if unmetered(cmd) {
			measureArguments(cmd)
			// The result of the command before is one more argument.
			if i > 0 {
				commands = append(commands, command(valueFunction))
			}
		}
		commands = append(commands, cmd)
	}
	pipe.Cmds = commands
	return steps
}

// innerPipe returns what an argument has in parentheses, or nil.
func innerPipe(arg parse.Node) *parse.PipeNode {
	if chain, ok := arg.(*parse.ChainNode); ok {
		arg = chain.Node
	}
	pipe, _ := arg.(*parse.PipeNode)
	return pipe
}

// unmetered reports whether a command is a built-in comparison or may be a method, which cannot be wrapped as functions are.
func unmetered(cmd *parse.CommandNode) bool {
	name, isFunction := cmd.Args[0].(*parse.IdentifierNode)
	return !isFunction || slices.Contains([]string{"eq", "ne", "lt", "le", "gt", "ge"}, name.Ident)
}

func measureArguments(cmd *parse.CommandNode) {
	for i, arg := range cmd.Args[1:] {
		switch arg.(type) {
		case *parse.NilNode, *parse.BoolNode, *parse.NumberNode, *parse.StringNode:
			// A constant takes its type from the function that it is given to.
		default:
			cmd.Args[i+1] = pipeline(command(valueFunction, arg))
		}
	}
}

func prependSteps(list *parse.ListNode, steps int) {
	count := &parse.NumberNode{NodeType: parse.NodeNumber, IsUint: true, Uint64: uint64(steps), Text: strconv.Itoa(steps)}
	action := &parse.ActionNode{NodeType: parse.NodeAction, Pipe: pipeline(command(stepsFunction, count))}
	list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(action))
}

func command(function string, args ...parse.Node) *parse.CommandNode {
	return &parse.CommandNode{NodeType: parse.NodeCommand, Args: append([]parse.Node{parse.NewIdentifier(function)}, args...)}
}

func pipeline(cmd *parse.CommandNode) *parse.PipeNode {
	return &parse.PipeNode{NodeType: parse.NodePipe, Cmds: []*parse.CommandNode{cmd}}
}
