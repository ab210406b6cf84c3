package argo

import (
	"slices"
	"strings"
	"unique"
)

// Pairs holds labels or annotations, sorted by key, in a fraction of a map's
// memory. It satisfies labels.Labels.
type Pairs []Pair

// Pair is one label or annotation.
type Pair struct{ Key, Value string }

// NewPairs returns the entries of m, or only those that keep accepts.
func NewPairs(m map[string]string, keep func(key string) bool) Pairs {
	var pairs Pairs
	for k, v := range m {
		if keep == nil || keep(k) {
			pairs = append(pairs, Pair{intern(k), intern(v)})
		}
	}
	slices.SortFunc(pairs, func(a, b Pair) int { return strings.Compare(a.Key, b.Key) })
	return pairs
}

// Lookup returns the value of a key, and whether it is there.
func (p Pairs) Lookup(key string) (string, bool) {
	for _, pair := range p {
		if pair.Key == key {
			return pair.Value, true
		}
	}
	return "", false
}

// Get returns the value of a key, or "".
func (p Pairs) Get(key string) string {
	value, _ := p.Lookup(key)
	return value
}

// Has reports whether a key is there.
func (p Pairs) Has(key string) bool {
	_, ok := p.Lookup(key)
	return ok
}

// Same reports whether p and q agree on all the given keys.
func (p Pairs) Same(q Pairs, keys ...string) bool {
	for _, key := range keys {
		a, inP := p.Lookup(key)
		b, inQ := q.Lookup(key)
		if a != b || inP != inQ {
			return false
		}
	}
	return true
}

// intern shares the strings that thousands of apps repeat.
func intern(s string) string { return unique.Make(s).Value() }
