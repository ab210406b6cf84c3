package appset

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"dario.cat/mergo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// flatten returns each leaf as text, under its keys and indexes joined by dots.
func (e *expansion) flatten(p params) (map[string]string, error) {
	flat := map[string]string{}
	for key, value := range p {
		if err := e.flattenInto(flat, key, value); err != nil {
			return nil, err
		}
	}
	return flat, nil
}

func (e *expansion) flattenInto(flat map[string]string, name string, value any) error {
	// A long key is repeated in the name of every leaf below it.
	if err := e.meter.spendOnSet(len(name)); err != nil {
		return err
	}
	children := object{}
	switch v := value.(type) {
	case object:
		children = v
	case map[string]string:
		for key, text := range v {
			children[key] = text
		}
	case []any:
		for i, item := range v {
			children[strconv.Itoa(i)] = item
		}
	default:
		flat[name] = asText(v)
	}
	for key, child := range children {
		if err := e.flattenInto(flat, name+"."+key, child); err != nil {
			return err
		}
	}
	return nil
}

func asText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return fmt.Sprint(value)
}

// selected keeps the results that a generator's selector matches.
func (e *expansion) selected(results []params, selector *metav1.LabelSelector) ([]params, error) {
	if selector == nil {
		return results, nil
	}
	var kept []params
	for _, p := range results {
		flat, err := e.flatten(p)
		if err != nil {
			return nil, err
		}
		ok, err := e.matches(selector, flat)
		if err != nil {
			return nil, err
		}
		if ok {
			kept = append(kept, p)
		}
	}
	return kept, nil
}

// matches is a label selector's test without Kubernetes' rules for a label's value, so that it can name a URL.
func (e *expansion) matches(selector *metav1.LabelSelector, fields map[string]string) (bool, error) {
	if err := e.meter.spendOnSet(selector.Size()); err != nil {
		return false, err
	}
	all := true
	for key, want := range selector.MatchLabels {
		value, present := fields[key]
		all = all && present && value == want
	}
	for _, requirement := range selector.MatchExpressions {
		value, present := fields[requirement.Key]
		listed := present && slices.Contains(requirement.Values, value)
		hasValues := len(requirement.Values) > 0
		switch operator := requirement.Operator; {
		case operator == metav1.LabelSelectorOpIn && hasValues:
			all = all && listed
		case operator == metav1.LabelSelectorOpNotIn && hasValues:
			all = all && !listed
		case operator == metav1.LabelSelectorOpExists && !hasValues:
			all = all && present
		case operator == metav1.LabelSelectorOpDoesNotExist && !hasValues:
			all = all && !present
		default:
			return false, fmt.Errorf("the selector on %s should have In or NotIn with values, or Exists or DoesNotExist without", requirement.Key)
		}
	}
	return all, nil
}

// addValues adds a generator's own values to a result. They may use the result's parameters, but not each other.
func (e *expansion) addValues(p params, values map[string]string) error {
	filled := map[string]string{}
	for key, text := range values {
		text, err := e.fill(text, p)
		if err != nil {
			return fmt.Errorf("values.%s: %w", key, err)
		}
		filled[key] = text
	}
	e.addGroup(p, "values", filled)
	return nil
}

// addGroup adds named strings to a result: as a map with goTemplate, and else each under a dotted name.
func (e *expansion) addGroup(p params, name string, group map[string]string) {
	if len(group) == 0 {
		return
	}
	if e.goTemplate {
		p[name] = group
		return
	}
	for key, text := range group {
		p[name+"."+key] = text
	}
}

// mergeDeeply writes one result over another, as a matrix and a merge do with goTemplate.
func mergeDeeply(into, from params) (err error) {
	// The library panics when other data is merged into a map of strings, in the controller too.
	defer func() {
		if recover() != nil {
			err = errors.New("the controller cannot merge other data into the values, labels or annotations of a Git or clusters generator")
		}
	}()
	return mergo.Merge(&into, from, mergo.WithOverride)
}
