package doctor

// unwatchedNamespaces finds the apps that Argo CD may have and winnow would never
// see. A push to their repository would neither refresh them nor reach Argo CD.
func (e *exam) unwatchedNamespaces() []Finding {
	// A project may well allow more than Argo CD's own list has. That is likely
	// only when winnow has that list, and it has a part of what the project allows.
	listedByArgoCD := len(e.Options.Cluster.AppNamespaces) == 0
	var missed, doubtful []string
	for _, unwatched := range e.config.Unwatched(e.namespaces) {
		if unwatched.InPart && listedByArgoCD {
			doubtful = append(doubtful, unwatched.String())
		} else {
			missed = append(missed, unwatched.String())
		}
	}
	const fix = "If Argo CD has the flag --application-namespaces, give winnow the same, or move the list to application.namespaces " +
		"in argocd-cmd-params-cm. If Argo CD has no apps there, take them out of the project's sourceNamespaces."
	var found []Finding
	if len(missed) > 0 {
		found = append(found, Cluster.found(Failure, "sourceNamespaces allow apps in namespaces that winnow does not watch, so no push refreshes them", fix, missed...))
	}
	if len(doubtful) > 0 {
		found = append(found, Cluster.found(Warning, "sourceNamespaces allow more than application.namespaces lists, and winnow watches only the latter", fix, doubtful...))
	}
	return found
}
