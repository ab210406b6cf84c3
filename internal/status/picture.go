package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// Past these a picture says less than the table.
const (
	pictureNodes = 60
	pictureEdges = 240
)

// Sizes, in pixels.
const (
	boxWidth, boxHeight = 184, 46
	columnGap, rowGap   = 44, 12
	// laneHeight is the room that an arrow takes in a column that it only crosses.
	laneHeight = 4
	margin     = 12
	// labelRunes and captionRunes are what fits on the two lines of a box.
	labelRunes, captionRunes = 22, 28
)

// picture is a graph laid out in columns, each after those that it waits for.
type picture struct {
	Width, Height int
	Boxes         []*box
	Arrows        []arrow
	// Left counts the nodes that are not drawn.
	Left int
}

// box is a node, or with none the place where an arrow crosses a column.
type box struct {
	Node           *Node
	X, Y, W, H     int
	Label, Caption string
	Class          string

	column int
	before []*box
	// part leads to the one box that stands for all that are connected to this one.
	part *box
}

type arrow struct {
	Path string
	// Back is set for one that closes a cycle.
	Back bool
}

func (b *box) root() *box {
	for b.part != nil {
		b = b.part
	}
	return b
}

func (b *box) middle() int { return b.Y + b.H/2 }

// draw lays out nodes that are listed after their dependencies. It returns nil for none, and for too many edges.
func draw(nodes []Node, focus string, left int) *picture {
	p, byID := &picture{Left: left}, map[int]*box{}
	for i := range nodes {
		byID[nodes[i].ID] = newBox(&nodes[i], focus)
		p.Boxes = append(p.Boxes, byID[nodes[i].ID])
	}
	all := slices.Clone(p.Boxes)
	var routes, backs [][]*box
	for _, b := range p.Boxes {
		var deps []*box
		for _, edge := range b.Node.DependsOn {
			dep := byID[edge.ID]
			if dep == nil {
				continue
			}
			if dep.root() != b.root() {
				b.root().part = dep.root()
			}
			if edge.ID >= b.Node.ID {
				backs = append(backs, []*box{dep, b})
			} else {
				deps, b.column = append(deps, dep), max(b.column, dep.column+1)
			}
		}
		if len(routes)+len(backs)+len(deps) > pictureEdges {
			return nil
		}
		for _, dep := range deps {
			route := []*box{dep}
			for column := dep.column + 1; column < b.column; column++ {
				lane := &box{W: boxWidth, H: laneHeight, column: column, before: []*box{route[len(route)-1]}, part: b}
				route, all = append(route, lane), append(all, lane)
			}
			b.before, routes = append(b.before, route[len(route)-1]), append(routes, append(route, b))
		}
	}
	if len(all) == 0 {
		return nil
	}
	p.place(all)
	for _, route := range routes {
		p.Arrows = append(p.Arrows, arrow{Path: forward(route)})
	}
	for _, ends := range backs {
		from, to := ends[0], ends[1]
		x1, y1, x2, y2 := from.X+from.W/2+16, from.Y+from.H, to.X+to.W/2-16, to.Y+to.H
		dip := max(y1, y2) + 2*rowGap
		p.Arrows = append(p.Arrows, arrow{fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, x1, dip, x2, dip, x2, y2), true})
	}
	return p
}

func newBox(n *Node, focus string) *box {
	b := &box{Node: n, W: boxWidth, H: boxHeight, Label: n.Name, Caption: strings.Trim(n.Sync+" · "+n.Health, " ·")}
	switch {
	case n.App == "":
		b.Class = "group"
		if i := strings.LastIndex(n.Name, " on "); i >= 0 {
			b.Label, b.Caption = n.Name[:i], strings.TrimPrefix(n.Name[i+len(" on "):], "https://")
		}
	case n.Fault != nil:
		b.Class, b.Caption = "bad", string(n.Fault.Reason)
	case n.Hold != nil:
		b.Class, b.Caption = "warn", "held: "+n.Hold.Reason
	case n.Sync == argo.Synced && n.Health == argo.Healthy:
		b.Class = "good"
	}
	if focus != "" && n.App == focus {
		b.Class += " focus"
	}
	b.Label, b.Caption = clip(b.Label, labelRunes), clip(b.Caption, captionRunes)
	return b
}

// clip cuts from the middle, since generated names differ at either end.
func clip(text string, most int) string {
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	return string(runes[:most/2]) + "…" + string(runes[len(runes)-(most-1)/2:])
}

// place stacks the connected parts, and in each column puts a box as near as it can to those that it waits for.
func (p *picture) place(all []*box) {
	var roots []*box
	parts := map[*box][][]*box{}
	for _, b := range all {
		root := b.root()
		if parts[root] == nil {
			roots = append(roots, root)
		}
		for len(parts[root]) <= b.column {
			parts[root] = append(parts[root], nil)
		}
		parts[root][b.column] = append(parts[root][b.column], b)
	}
	top := margin
	for _, root := range roots {
		for _, column := range parts[root] {
			for _, b := range column {
				sum := 0
				for _, dep := range b.before {
					sum += dep.middle()
				}
				b.X, b.Y = margin+b.column*(boxWidth+columnGap), sum/max(len(b.before), 1)-b.H/2
			}
			slices.SortStableFunc(column, func(a, b *box) int { return cmp.Compare(a.middle(), b.middle()) })
			free := top
			for _, b := range column {
				b.Y = max(b.Y, free)
				free = b.Y + b.H + rowGap
				p.Width, p.Height = max(p.Width, b.X+b.W+margin), max(p.Height, free+margin)
			}
		}
		top = p.Height
	}
}

func forward(route []*box) string {
	var path strings.Builder
	fmt.Fprintf(&path, "M%d %d", route[0].X+boxWidth, route[0].middle())
	for i, b := range route[1:] {
		bend := b.X - columnGap/2
		fmt.Fprintf(&path, "C%d %d %d %d %d %d", bend, route[i].middle(), bend, b.middle(), b.X, b.middle())
		if b.Node == nil {
			fmt.Fprintf(&path, "h%d", b.W)
		}
	}
	return path.String()
}
