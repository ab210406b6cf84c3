package status

import (
	"net/http"
	"strconv"
	"strings"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
)

// Paging places a page in its list. Pages count from 1.
type Paging struct {
	Total int `json:"total"`
	Page  int `json:"page"`
	Pages int `json:"pages"`
}

// List is one page of a longer list.
type List[T any] struct {
	Paging
	Items []T `json:"items"`
}

// paged returns the page that the request asks for. Only its items are converted.
func paged[S, T any](r *request, all []S, convert func(S) T) (List[T], error) {
	page, err := r.number("page", 1)
	if err != nil {
		return List[T]{}, err
	}
	limit, err := r.number("limit", defaultLimit)
	if err != nil {
		return List[T]{}, err
	}
	return cut(all, page, min(limit, maxLimit), convert), nil
}

// cut returns one page, which is empty past the end.
func cut[S, T any](all []S, page, limit int, convert func(S) T) List[T] {
	list := List[T]{Paging: Paging{Total: len(all), Page: page, Pages: max((len(all)+limit-1)/limit, 1)}, Items: []T{}}
	if page <= list.Pages {
		for _, item := range first(all[(page-1)*limit:], limit) {
			list.Items = append(list.Items, convert(item))
		}
	}
	return list
}

func (r *request) number(name string, otherwise int) (int, error) {
	text := r.param(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, refuse(http.StatusBadRequest, "%s must be a whole number of at least 1, not %q", name, text)
	}
	return n, nil
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }

func same[T any](item T) T { return item }

func filter[T any](all []T, keep func(*T) bool) []T {
	kept := []T{}
	for i := range all {
		if keep(&all[i]) {
			kept = append(kept, all[i])
		}
	}
	return kept
}

// named returns a test for names that hold a text, in any case.
func named(text string) func(name string) bool {
	text = strings.ToLower(text)
	return func(name string) bool { return text == "" || strings.Contains(strings.ToLower(name), text) }
}
