package order

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// Rules are the operator's part in the graph.
type Rules struct {
	// Cluster gives one name for each destination cluster.
	Cluster func(argo.Destination) string
	// Allows says whether an app in one project may depend on an app in another.
	Allows func(from, to string) bool
	// Namespace is left out of the names of the apps in it.
	Namespace string
}

// Node is an app, or a group of apps: a wave, or the matches of a selector.
// Groups keep the edges between two waves to their sum, not their product.
type Node struct {
	// App is nil for a group. It is the version that the graph was built from.
	App *argo.App
	// Spec is nil for a group, and for a dependency with no ordering annotation.
	Spec  *Spec
	Name  string
	Deps  []*Node
	Users []*Node
	// Fault is what holds the node whatever its dependencies do.
	Fault Cause
	// Depth is how many apps lie on the longest chain below it.
	Depth int

	index int
	// loop is shared by the nodes of one cycle, and is 0 for the others.
	loop int
}

// Graph is the ordered apps and their dependencies.
type Graph struct {
	// Nodes lists each node after its dependencies, other than in a cycle.
	Nodes []*Node
	// Cycles describes each cycle.
	Cycles []string
	apps   map[argo.Key]*Node
}

// Node returns an app's node, or nil when it is not in the graph.
func (g *Graph) Node(key argo.Key) *Node { return g.apps[key] }

type builder struct {
	*Graph
	rules   Rules
	all     map[argo.Key]*argo.App
	sorted  []*argo.App
	byLabel map[[3]string][]*argo.App
	matches map[scope]*matches
}

// scope is a selector or a wave group, as the apps of one project see it on one cluster.
type scope struct{ name, cluster, project string }

// Build makes the graph of a set of apps.
func Build(apps []*argo.App, rules Rules) *Graph {
	b := &builder{Graph: &Graph{apps: map[argo.Key]*Node{}}, rules: rules, all: make(map[argo.Key]*argo.App, len(apps)), matches: map[scope]*matches{}}
	b.sorted = slices.SortedFunc(slices.Values(apps), func(a, b *argo.App) int { return a.Compare(b.Key) })
	var ordered []*Node
	waves := map[[2]string][]*Node{}
	for _, app := range b.sorted {
		b.all[app.Key] = app
		if spec := Parse(app); spec != nil {
			n := b.node(app)
			n.Spec, ordered = spec, append(ordered, n)
			if spec.Group != "" {
				id := [2]string{spec.Group, rules.Cluster(app.Destination)}
				waves[id] = append(waves[id], n)
			}
		}
	}
	for _, n := range ordered {
		if n.Spec.Invalid != "" {
			n.Fault = Cause{Malformed, n.Spec.Invalid}
		}
		b.named(n)
		if n.Spec.Selector != nil {
			b.selected(n)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(waves), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		b.waves(id[0], id[1], waves[id])
	}
	b.sort()
	return b.Graph
}

func (b *builder) name(key argo.Key) string {
	if key.Namespace == b.rules.Namespace {
		return key.Name
	}
	return key.String()
}

func (b *builder) node(app *argo.App) *Node {
	if b.apps[app.Key] == nil {
		b.apps[app.Key] = b.group(b.name(app.Key))
		b.apps[app.Key].App = app
	}
	return b.apps[app.Key]
}

func (b *builder) group(name string) *Node {
	n := &Node{Name: name, index: len(b.Nodes)}
	b.Nodes = append(b.Nodes, n)
	return n
}

func link(user, dep *Node) {
	user.Deps, dep.Users = append(user.Deps, dep), append(dep.Users, user)
}

func (b *builder) named(n *Node) {
	for _, key := range n.Spec.DependsOn {
		switch dep := b.all[key]; {
		case dep == nil:
			n.Fault = cmp.Or(n.Fault, Causef(Missing, "its dependency %s does not exist", b.name(key)))
		case !b.rules.Allows(n.App.Project, dep.Project):
			n.Fault = cmp.Or(n.Fault, Causef(Refused, "its dependency %s is outside the project %s, and cross-project-dependencies does not allow that", b.name(key), n.App.Project))
		default:
			link(n, b.node(dep))
		}
	}
}

// matches is the apps that a selector finds.
type matches struct {
	apps []*argo.App
	node *Node
	// first is the first of them that has this same selector.
	first *Node
	// refused is set when an app matched, but in a project that is out of bounds.
	refused bool
}

func (b *builder) selected(n *Node) {
	selector := n.Spec.Selector
	id := scope{selector.String(), b.rules.Cluster(n.App.Destination), n.App.Project}
	m := b.matches[id]
	if m == nil {
		m = &matches{}
		b.matches[id] = m
		for _, app := range b.candidates(selector, id.cluster) {
			if selector.Matches(app.Labels) && b.rules.Cluster(app.Destination) == id.cluster {
				if b.rules.Allows(id.project, app.Project) {
					m.apps = append(m.apps, app)
				} else {
					m.refused = true
				}
			}
		}
	}
	apps, shared := m.apps, &m.node
	// An app does not wait for itself. A second one that selects itself closes a cycle either way.
	if m.first == nil && selector.Matches(n.App.Labels) {
		m.first, shared = n, new(*Node)
		apps = slices.DeleteFunc(slices.Clone(apps), func(a *argo.App) bool { return a == n.App })
	}
	switch {
	case len(apps) == 0 && m.refused:
		n.Fault = cmp.Or(n.Fault, Causef(Refused, "%s matches only apps outside the project %s, and cross-project-dependencies does not allow that", id.name, id.project))
		return
	case len(apps) == 0:
		n.Fault = cmp.Or(n.Fault, Causef(Missing, "no app on its cluster matches %s", id.name))
		return
	case *shared == nil:
		*shared = b.group(fmt.Sprintf("%s on %s", id.name, id.cluster))
		for _, app := range apps {
			link(*shared, b.node(app))
		}
	}
	link(n, *shared)
}

// candidates returns a list of apps that has all that a selector matches on a cluster.
func (b *builder) candidates(selector labels.Selector, cluster string) []*argo.App {
	if b.byLabel == nil {
		b.byLabel = map[[3]string][]*argo.App{}
		for _, app := range b.sorted {
			for _, label := range app.Labels {
				id := [3]string{b.rules.Cluster(app.Destination), label.Key, label.Value}
				b.byLabel[id] = append(b.byLabel[id], app)
			}
		}
	}
	best := b.sorted
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		var found []*argo.App
		for i, value := range r.Values().List() {
			if with := b.byLabel[[3]string{cluster, r.Key(), value}]; i == 0 {
				found = with
			} else {
				found = slices.Concat(found, with)
			}
		}
		if len(found) < len(best) {
			best = found
		}
	}
	return best
}

// waves links the apps of one group on one cluster. Each project sees only the members that it may depend on.
func (b *builder) waves(group, cluster string, members []*Node) {
	slices.SortStableFunc(members, func(a, b *Node) int { return cmp.Compare(a.Spec.Wave, b.Spec.Wave) })
	top := map[string]int{}
	for _, n := range members {
		top[n.App.Project] = n.Spec.Wave
	}
	for _, project := range slices.Sorted(maps.Keys(top)) {
		// below stands for all lower waves, and open for those and the wave being read.
		var below, open *Node
		for i, n := range members {
			if i > 0 && n.Spec.Wave != members[i-1].Spec.Wave && open != nil {
				below, open = open, nil
			}
			if n.App.Project == project && below != nil {
				link(n, below)
			}
			if n.Spec.Wave >= top[project] || !b.rules.Allows(project, n.App.Project) {
				continue
			}
			if open == nil {
				if open = b.group(fmt.Sprintf("wave %d of %s on %s", n.Spec.Wave, group, cluster)); below != nil {
					link(open, below)
				}
			}
			link(open, n)
		}
	}
}
