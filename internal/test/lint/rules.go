//go:build ruleguard

// Package lint holds the project's own rules for gocritic.
package lint

import "github.com/quasilyte/go-ruleguard/dsl"

// A header may declare what its condition tests. gocritic's initClause covers bare calls and increments.
func assignmentInHeader(m dsl.Matcher) {
	m.Match(
		`if $init; $_ { $*_ }`,
		`if $init; $_ { $*_ } else { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ }`,
		`switch $init; $_ { $*_ }`,
		`switch $init; { $*_ }`,
	).
		Where(m["init"].Node.Is("AssignStmt") && !m["init"].Text.Matches(`^[\w\s,]+:=`)).
		At(m["init"]).
		Report("an assignment in the header of an if or a switch: give it a line of its own")
}
