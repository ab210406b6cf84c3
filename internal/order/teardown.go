package order

import (
	"slices"
	"strings"
)

const namedDependents = 5

// Dependents returns, for each app that others depend on, a list of them to
// put in a message. Its key is "namespace_name", which a ConfigMap accepts.
// Apps in a cycle count as no one's dependents, or none of them could ever go.
func (g *Graph) Dependents() map[string]string {
	above := make([][]string, len(g.Nodes))
	found := map[string]string{}
	for _, n := range slices.Backward(g.Nodes) {
		var names []string
		for _, user := range n.Users {
			if user.App == nil {
				names = append(names, above[user.index]...)
			} else if !user.InCycle() {
				names = append(names, user.Name)
			}
			if len(names) > namedDependents {
				break
			}
		}
		slices.Sort(names)
		names = slices.Compact(names)
		above[n.index] = names[:min(len(names), namedDependents+1)]
		if n.App == nil || len(names) == 0 {
			continue
		}
		text := strings.Join(names[:min(len(names), namedDependents)], ", ")
		if len(names) > namedDependents {
			text += " and others"
		}
		found[n.App.Namespace+"_"+n.App.Name] = text
	}
	return found
}
