package status

import (
	"cmp"
	"context"
	"time"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/repo"
)

const (
	// inputsTimeout keeps a slow Git server from holding up the rest of a page.
	inputsTimeout = 10 * time.Second
	// inputPaths bounds the paths listed per source.
	inputPaths = 2000
)

// Inputs is what an app reads now, which may differ from what it read at an earlier push.
type Inputs struct {
	Sources []InputSource `json:"sources"`
	// Error says why Git could not be read. Declared inputs are listed all the same.
	Error string `json:"error,omitempty"`
}

// InputSource is the inputs in the repository of one source.
type InputSource struct {
	Repo   repo.Key `json:"repo"`
	Target string   `json:"target"`
	Commit string   `json:"commit,omitempty"`
	// Everything is the reason for which every push counts, if there is one, and Detail its cause.
	Everything decide.Reason `json:"everything,omitempty"`
	Detail     string        `json:"detail,omitempty"`
	// Annotated is set when only the declared inputs cause a refresh.
	Annotated bool         `json:"annotated"`
	Groups    []InputGroup `json:"groups"`
	// More counts the paths that were left out for length.
	More int `json:"more,omitempty"`
}

// InputGroup is the paths that one file or annotation leads to.
type InputGroup struct {
	// Origin is "declared" or "inferred".
	Origin string `json:"origin"`
	// Via is the chain that leads to them from the app.
	Via   []string `json:"via"`
	Paths []string `json:"paths"`
	// Probes are paths that matter only by appearing or vanishing.
	Probes []string `json:"probes,omitempty"`
}

func (r *request) inputs(s subject) *Inputs {
	in := &Inputs{Sources: []InputSource{}}
	var sources []SourceInputs
	switch {
	case s.set != nil:
		for i, source := range s.sources {
			sources = append(sources, SourceInputs{Repo: source.Repo, Target: source.Target, Readings: []inputs.SourceInputs{inputs.Generator(&s.set.Generators[i])}})
		}
	case s.app != nil:
		ctx, cancel := context.WithTimeout(r.Context(), inputsTimeout)
		defer cancel()
		var err error
		if sources, err = r.cfg.Inputs(ctx, s.app); err != nil {
			in.Error = err.Error()
		}
	}
	for _, source := range sources {
		in.Sources = append(in.Sources, describe(source))
	}
	return in
}

func describe(source SourceInputs) InputSource {
	out := InputSource{Repo: source.Repo, Target: source.Target, Commit: source.Commit, Groups: []InputGroup{}}
	room := inputPaths
	add := func(origin string, set *inputs.Set) {
		set.Walk(func(set *inputs.Set, chain []string) {
			group := InputGroup{Origin: origin, Via: append([]string{}, chain...), Paths: []string{}}
			rules := first(set.Rules(), room)
			room, out.More = room-len(rules), out.More+len(set.Rules())-len(rules)
			for _, rule := range rules {
				if text := cmp.Or(rule.String(), "."); rule.Hypothetical() {
					group.Probes = append(group.Probes, text)
				} else {
					group.Paths = append(group.Paths, text)
				}
			}
			if len(rules) > 0 {
				out.Groups = append(out.Groups, group)
			}
		})
	}
	for i := range source.Readings {
		reading := &source.Readings[i]
		if out.Everything == "" {
			out.Everything, out.Detail = decide.Everything(reading)
		}
		out.Annotated = out.Annotated || reading.Annotated
		add("declared", reading.Declared)
	}
	for _, reading := range source.Readings {
		add("inferred", reading.Inferred)
	}
	return out
}
