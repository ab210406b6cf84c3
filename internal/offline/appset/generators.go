package appset

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"dario.cat/mergo"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/limits"
)

// generate runs one entry of a list of generators, and keeps the results that its selector matches.
func (e *expansion) generate(entry object) ([]params, override, error) {
	if err := e.meter.spendOn(entry); err != nil {
		return nil, override{}, err
	}
	var g generator
	if err := convert(entry, &g); err != nil {
		return nil, override{}, fmt.Errorf("a generator's %w", argo.Plainly(err))
	}
	kinds := slices.DeleteFunc(slices.Sorted(maps.Keys(entry)), func(key string) bool { return key == "selector" || entry[key] == nil })
	if len(kinds) > 1 {
		return nil, override{}, fmt.Errorf("one entry of its generators has both %s and %s; is the indentation right?", kinds[0], kinds[1])
	}

	var results []params
	var own override
	var err error
	switch {
	case g.List != nil:
		own = g.List.override
		results, err = e.list(g.List)
	case g.Clusters != nil:
		own = g.Clusters.override
		results, err = e.clusters(g.Clusters)
	case g.Git != nil:
		own = g.Git.override
		results, err = e.git(g.Git)
	case g.Matrix != nil:
		own = g.Matrix.override
		results, err = e.matrix(g.Matrix)
	case g.Merge != nil:
		own = g.Merge.override
		results, err = e.merge(g.Merge)
	case g.SCMProvider != nil, g.PullRequest != nil, g.ClusterDecisionResource != nil, g.Plugin != nil:
		err = unavailableError{fmt.Errorf("its %s generator needs a server", kinds[0])}
	case len(kinds) == 0:
		err = errors.New("one of its generators is empty")
	default:
		err = fmt.Errorf("%q is not a kind of generator", kinds[0])
	}
	if err != nil {
		return nil, own, err
	}
	if len(results) > limits.GeneratedApps {
		return nil, own, errTooMany
	}
	results, err = e.selected(results, g.Selector)
	return results, own, err
}

type listGenerator struct {
	override
	Elements     []object `json:"elements"`
	ElementsYAML string   `json:"elementsYaml"`
}

func (e *expansion) list(g *listGenerator) ([]params, error) {
	var results []params
	for _, element := range g.Elements {
		p, err := e.listElement(element)
		if err != nil {
			return nil, err
		}
		results = append(results, p)
	}
	// These are never flattened, in either syntax.
	var more []params
	if err := e.meter.decodeYAML([]byte(g.ElementsYAML), &more); err != nil {
		return nil, fmt.Errorf("elementsYaml: %w", err)
	}
	return append(results, more...), nil
}

// listElement takes only strings, and one level of them under "values", unless the set has goTemplate.
func (e *expansion) listElement(element object) (params, error) {
	if e.goTemplate {
		return element, nil
	}
	p := maps.Clone(element)
	if values, ok := element["values"].(object); ok {
		delete(p, "values")
		for key, value := range values {
			p["values."+key] = value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if _, ok := p[key].(string); !ok {
			return nil, fmt.Errorf("%s in a list's element is not a string; quote it, or set goTemplate", key)
		}
	}
	return p, nil
}

type matrixGenerator struct {
	override
	Generators []object `json:"generators"`
}

// matrix runs the second generator once for each result of the first, whose parameters it may use.
func (e *expansion) matrix(g *matrixGenerator) ([]params, error) {
	if len(g.Generators) != 2 {
		return nil, fmt.Errorf("a matrix takes two generators, not %d", len(g.Generators))
	}
	rows, _, err := e.generate(g.Generators[0])
	if err != nil {
		return nil, err
	}
	var results []params
	for _, row := range rows {
		second, err := e.fillGenerator(g.Generators[1], row)
		if err != nil {
			return nil, fmt.Errorf("the second generator of a matrix: %w", err)
		}
		columns, _, err := e.generate(second)
		if err != nil {
			return nil, err
		}
		if len(results)+len(columns) > limits.GeneratedApps {
			return nil, errTooMany
		}
		for _, column := range columns {
			both, err := e.combine(row, column)
			if err != nil {
				return nil, err
			}
			results = append(results, both)
		}
	}
	return results, nil
}

// combine joins a result of each of a matrix's generators. With goTemplate the
// first one wins a conflict; without it a conflict is an error.
func (e *expansion) combine(row, column params) (params, error) {
	// Only the row's own keys are copied. What is below them is shared.
	if err := e.meter.spendOnSet(len(row) * limits.TemplateStep); err != nil {
		return nil, err
	}
	both := params{}
	if e.goTemplate {
		if err := mergo.Merge(&both, column, mergo.WithOverride); err != nil {
			return nil, err
		}
		err := mergo.Merge(&both, row, mergo.WithOverride)
		return both, err
	}
	for _, p := range []params{row, column} {
		for key, value := range p {
			text := asText(value)
			if earlier, ok := both[key]; ok && earlier != text {
				return nil, fmt.Errorf("the generators of a matrix give different values for %s", key)
			}
			both[key] = text
		}
	}
	return both, nil
}

// fillGenerator puts the parameters of a matrix's first generator into its second.
func (e *expansion) fillGenerator(entry object, row params) (object, error) {
	filled := object{}
	for kind, value := range entry {
		body, ok := value.(object)
		if !ok {
			filled[kind] = value
			continue
		}
		rest := maps.Clone(body)
		delete(rest, "values")
		delete(rest, "generators")
		rest, err := e.fillObject(rest, row)
		if err != nil {
			return nil, err
		}
		if values, ok := body["values"].(object); ok {
			rest["values"], err = e.fillKnown(values, row)
			if err != nil {
				return nil, err
			}
		}
		if children, ok := body["generators"].([]any); ok {
			rest["generators"], err = e.fillGenerators(children, row)
			if err != nil {
				return nil, err
			}
		}
		filled[kind] = rest
	}
	return filled, nil
}

func (e *expansion) fillGenerators(children []any, row params) ([]any, error) {
	var filled []any
	for _, child := range children {
		entry, _ := child.(object)
		entry, err := e.fillGenerator(entry, row)
		if err != nil {
			return nil, err
		}
		filled = append(filled, entry)
	}
	return filled, nil
}

type mergeGenerator struct {
	override
	Generators []object `json:"generators"`
	MergeKeys  []string `json:"mergeKeys"`
}

// merge returns the results of the first generator, each overridden by the later ones that have the same keys.
func (e *expansion) merge(g *mergeGenerator) ([]params, error) {
	if len(g.Generators) < 2 || len(g.MergeKeys) == 0 {
		return nil, errors.New("a merge takes mergeKeys and at least two generators")
	}
	results, base, err := e.generateByKey(g.Generators[0], g.MergeKeys)
	if err != nil {
		return nil, err
	}
	for _, entry := range g.Generators[1:] {
		_, overrides, err := e.generateByKey(entry, g.MergeKeys)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(overrides)) {
			if err := e.overwrite(base[key], overrides[key]); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

func (e *expansion) overwrite(base, with params) error {
	switch {
	case base == nil:
		// The first generator has no such result, and a later one adds none.
	case e.goTemplate:
		return mergo.Merge(&base, with, mergo.WithOverride)
	default:
		maps.Copy(base, with)
	}
	return nil
}

// generateByKey also returns the results by their merge keys. As in the
// controller, a key is a top-level name: with goTemplate, "a.b" finds nothing below "a".
func (e *expansion) generateByKey(entry object, mergeKeys []string) ([]params, map[string]params, error) {
	results, _, err := e.generate(entry)
	if err != nil {
		return nil, nil, err
	}
	byKey := map[string]params{}
	for _, p := range results {
		values := object{}
		for _, name := range mergeKeys {
			values[name] = p[name]
		}
		if err := e.meter.spendOn(values); err != nil {
			return nil, nil, err
		}
		key, err := json.Marshal(values)
		if err != nil {
			return nil, nil, err
		}
		if _, repeated := byKey[string(key)]; repeated {
			return nil, nil, fmt.Errorf("a generator in a merge gives two results with the keys %s", key)
		}
		byKey[string(key)] = p
	}
	return results, byKey, nil
}
