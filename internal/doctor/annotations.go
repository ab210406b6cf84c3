package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/offline"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// annotated reports whether the app's owner has said what a source reads. A hydrator's output is not the owner's word.
func annotated(app *argo.App, source int) bool {
	return (app.Dry == nil || source == argo.DrySource) &&
		slices.ContainsFunc(inputs.Declared(app, source), func(r inputs.SourceInputs) bool { return r.Annotated && !r.Always && r.Invalid == "" })
}

// checkAnnotations needs no repository.
func (e *exam) checkAnnotations(context.Context) []Finding {
	if e.appsErr != nil {
		return Annotations.lacking("the apps")
	}
	var invalid []string
	for _, app := range e.apps {
		var readings []inputs.SourceInputs
		for _, i := range app.SourceIndexes() {
			if app.Source(i).Tracked() {
				readings = append(readings, inputs.Declared(app, i)...)
			}
		}
		if i := slices.IndexFunc(readings, func(r inputs.SourceInputs) bool { return r.Invalid != "" }); i >= 0 {
			invalid = append(invalid, app.String()+": "+readings[i].Invalid)
		}
	}
	if invalid == nil {
		return []Finding{Annotations.ok("no path annotation is invalid")}
	}
	return []Finding{Annotations.found(Warning, "every push refreshes "+humanize.Count(len(invalid), "app")+" whose path annotation cannot be read", "Correct or remove the annotation.", invalid...)}
}

// audit is the apps whose annotations were compared with a repository, and a line on each that is too narrow.
type audit struct{ apps, narrow []string }

func (e *exam) audit(ctx context.Context, session *mirror.Session, r *remote, target repo.Target, ref, tip string, into *audit) error {
	if _, err := session.Fetch(ctx, map[string]string{ref: tip}, nil); err != nil {
		return err
	}
	if target.IsHead() {
		ref = "HEAD" // A mirror does not know the name of the default branch.
	}
	scope, err := offline.NewScope(ctx, session.Repo, r.annotated[target], nil, offline.Options{
		RepoURL: r.Remote.URL, Ref: ref, Warn: func(string) {},
		Infer: infer.Options{Namespace: e.Client.Namespace, Aliases: e.settings.Aliases},
	})
	if err != nil {
		return err
	}
	result, err := scope.Audit(ctx, tip)
	if err != nil {
		return err
	}
	for _, app := range result.Apps {
		if into.apps = append(into.apps, app.App); app.Status != offline.Narrow {
			continue
		}
		line := app.App + " reads " + app.Omitted[0]
		if len(app.Omitted) > 1 {
			line += fmt.Sprintf(" and %d more", len(app.Omitted)-1)
		}
		if app.Suggested != "" {
			line += "; use " + app.Suggested
		}
		into.narrow = append(into.narrow, line)
	}
	return nil
}

func (e *exam) judgeAudit(a audit) []Finding {
	slices.Sort(a.apps)
	slices.Sort(a.narrow)
	switch {
	case len(a.apps) == 0:
		return nil
	case len(a.narrow) == 0:
		return []Finding{Annotations.ok("winnow finds no input that is left out, on %s with a path annotation", humanize.Count(len(slices.Compact(a.apps)), "app"))}
	}
	effect := "a change to it does not deploy"
	if e.settings.RefreshNarrow {
		effect = "a change to it deploys only through winnow's hard refresh"
	}
	return []Finding{Annotations.found(Warning, "a path annotation leaves out an input, so "+effect,
		"Set "+argo.GeneratePathsAnnotation+" as shown, or remove the annotation and let winnow infer the inputs.", slices.Compact(a.narrow)...)}
}
