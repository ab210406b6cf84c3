package status

import (
	"cmp"
	"slices"

	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/order"
)

// Graph is the dependency graph, or the part of it around one app.
type Graph struct {
	// App is the one in focus, if any. The nodes are then those that it waits for and that wait for it, at any distance.
	App    string   `json:"app,omitempty"`
	Cycles []string `json:"cycles"`
	// Nodes are in the order of a rollout.
	Nodes List[Node] `json:"nodes"`
	// Picture is nil when there is too much to draw.
	Picture *picture `json:"-"`
}

// Node is an app, or a group of apps: a wave, or the matches of a selector.
type Node struct {
	// ID is unique in one answer. It shifts when the graph changes.
	ID   int    `json:"id"`
	Name string `json:"name"`
	// App is empty for a group.
	App       string      `json:"app,omitempty"`
	Step      int         `json:"step"`
	Ordering  order.Level `json:"ordering,omitempty"`
	Sync      string      `json:"sync,omitempty"`
	Health    string      `json:"health,omitempty"`
	DependsOn []Edge      `json:"dependsOn"`
	// Fault holds the app whatever its dependencies do.
	Fault *Fault        `json:"fault,omitempty"`
	Hold  *journal.Hold `json:"hold,omitempty"`
}

// Edge names a node that another waits for.
type Edge struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	App  string `json:"app,omitempty"`
}

// Fault is a flaw in the graph.
type Fault struct {
	Reason  order.Reason `json:"reason"`
	Message string       `json:"message"`
}

func (r *request) graph() (*Graph, error) {
	g := r.cfg.Graph()
	view := &Graph{Cycles: append([]string{}, g.Cycles...)}
	ids := make(map[*order.Node]int, len(g.Nodes))
	for i, n := range g.Nodes {
		ids[n] = i
	}
	nodes := slices.Clone(g.Nodes)
	var focus *order.Node
	if name := r.param("app"); name != "" {
		s, err := r.find(name)
		if err != nil {
			return nil, err
		}
		if view.App, nodes = s.name, nil; s.meta != nil && g.Node(s.meta.Key) != nil {
			focus = g.Node(s.meta.Key)
			nodes = around(focus)
		}
	}
	convert := func(n *order.Node) Node { return r.node(n, ids) }
	if drawn := first(nodes, pictureNodes); len(drawn) == len(nodes) || focus != nil {
		drawn = slices.SortedFunc(slices.Values(drawn), func(a, b *order.Node) int { return ids[a] - ids[b] })
		view.Picture = draw(cut(drawn, 1, pictureNodes, convert).Items, view.App, len(nodes)-len(drawn))
	}
	matches := named(r.param("q"))
	nodes = slices.DeleteFunc(nodes, func(n *order.Node) bool { return !matches(n.Name) })
	// A group has the depth of the apps that wait for it, and goes before them.
	slices.SortStableFunc(nodes, func(a, b *order.Node) int {
		return cmp.Or(a.Depth-b.Depth, cmp.Compare(appName(a), appName(b)))
	})
	var err error
	view.Nodes, err = paged(r, nodes, convert)
	return view, err
}

func appName(n *order.Node) string {
	if n.App == nil {
		return ""
	}
	return n.Name
}

// around lists a node, all that it waits for and all that wait for it, nearest first.
func around(focus *order.Node) []*order.Node {
	all, seen := []*order.Node{focus}, map[*order.Node]bool{focus: true}
	step := func(from []*order.Node, next func(*order.Node) []*order.Node) (reached []*order.Node) {
		for _, n := range from {
			for _, m := range next(n) {
				if !seen[m] {
					seen[m], reached = true, append(reached, m)
				}
			}
		}
		return reached
	}
	for deps, users := all, all; len(deps)+len(users) > 0; {
		deps = step(deps, func(n *order.Node) []*order.Node { return n.Deps })
		users = step(users, func(n *order.Node) []*order.Node { return n.Users })
		all = append(append(all, deps...), users...)
	}
	return all
}

func (r *request) node(n *order.Node, ids map[*order.Node]int) Node {
	node := Node{ID: ids[n], Name: n.Name, Step: n.Depth + 1, Ordering: n.Level(), DependsOn: make([]Edge, len(n.Deps))}
	for i, dep := range n.Deps {
		if node.DependsOn[i] = (Edge{ID: ids[dep], Name: dep.Name}); dep.App != nil {
			node.DependsOn[i].App = dep.App.String()
		}
	}
	if n.App != nil {
		node.App, node.Sync, node.Health = n.App.String(), n.App.Status.Sync, n.App.Status.Health
		node.Hold = r.hold(node.App)
	}
	if n.Fault != (order.Cause{}) {
		node.Fault = &Fault{n.Fault.Reason, n.Fault.Text}
	}
	return node
}
