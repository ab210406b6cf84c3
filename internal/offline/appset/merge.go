package appset

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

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
		return mergeDeeply(base, with)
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
