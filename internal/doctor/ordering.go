package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/order"
)

func (e *exam) checkOrdering(context.Context) []Finding {
	if e.appsErr != nil {
		return Ordering.lacking("the apps")
	}
	rolling := map[argo.Key]bool{}
	for _, set := range e.sets {
		rolling[set.Key] = set.Rolling
	}
	graph := order.Build(e.apps, order.Rules{Cluster: e.policy.Cluster, Allows: e.settings.CrossProject.Allows, Namespace: e.Client.Namespace})
	faults := map[order.Reason][]string{}
	var ordered int
	var enforced, bestEffort, automated, driven []string
	for _, n := range graph.Apps() {
		if n.Spec == nil {
			continue
		}
		ordered++
		app, name := n.App, n.App.String()
		if n.Fault != (order.Cause{}) {
			faults[n.Fault.Reason] = append(faults[n.Fault.Reason], name+": "+n.Fault.Text)
		}
		switch {
		case n.Spec.Level == order.Enforced && rolling[argo.Key{Namespace: app.Namespace, Name: app.OwnerSet, Set: true}]:
			driven = append(driven, name)
		case n.Spec.Level == order.Enforced:
			enforced = append(enforced, name)
		case app.Automated && strings.TrimSpace(app.Annotations.Get(argo.SyncAnnotation)) != "":
			automated = append(automated, name)
		case len(n.Deps) > 0: // An app that waits for nothing cannot go out of turn.
			bestEffort = append(bestEffort, name)
		}
	}
	if ordered == 0 {
		return []Finding{Ordering.ok("no app has an ordering annotation")}
	}
	found := []Finding{Ordering.ok("%s with ordering annotations, %d of them enforced", humanize.Count(ordered, "app"), len(enforced))}
	add := func(level Level, items []string, format, fix string) {
		if len(items) > 0 {
			found = append(found, Ordering.found(level, fmt.Sprintf(format, humanize.Count(len(items), "app")), fix, items...))
		}
	}
	add(Failure, faults[order.Cycle], "a cycle holds %s", "Remove one of its dependencies; winnow graph shows them.")
	add(Failure, faults[order.Malformed], "an ordering annotation that cannot be read holds %s", "Correct the annotation.")
	add(Failure, faults[order.Refused], "a dependency in another project holds %s", "Allow the pair of projects in the setting cross-project-dependencies, or remove the dependency.")
	// It may be on its way, as in a first install.
	add(Warning, faults[order.Missing], "a missing dependency holds %s", "Create the dependency, or correct the name or the selector.")
	add(Failure, driven, "winnow will not sync %s with "+argo.SyncAnnotation+" under an ApplicationSet with RollingSync", "Remove the set's strategy, or "+argo.SyncAnnotation+" from its template.")
	add(Warning, automated, argo.SyncAnnotation+" has no effect on %s with an automated sync policy", "Remove syncPolicy.automated, so that winnow starts the syncs in order.")
	add(Warning, bestEffort, "the order of %s is best effort: winnow holds its own refresh, but cannot stop a sync",
		"To enforce it, remove any syncPolicy.automated and set "+argo.SyncAnnotation+" to auto or auto-prune.")
	if e.settings.Shadow {
		add(Warning, enforced, "in shadow mode nothing syncs %s with "+argo.SyncAnnotation, "Set the mode to enforce, or sync by hand until then.")
	}
	return found
}
