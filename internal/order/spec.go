// Package order turns the ordering annotations into a graph, and says when an
// app is ready for those that depend on it. It does no I/O; package rollout acts on it.
package order

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// Annotations lists the annotations that bear on ordering. All but the last make an app an ordered one.
func Annotations() []string {
	return []string{
		argo.DependsOnAnnotation, argo.SelectorAnnotation, argo.WaveGroupAnnotation, argo.SyncAnnotation,
		argo.ResyncAnnotation, argo.SoakAnnotation, argo.HoldTimeoutAnnotation, argo.SyncWaveAnnotation,
	}
}

// Level is how firmly an app's order holds.
type Level string

// The levels.
const (
	// Enforced: winnow starts the app's syncs.
	Enforced Level = "enforced"
	// BestEffort: only winnow's refresh is held, and Argo CD may refresh and sync the app at any time.
	BestEffort Level = "best-effort"
)

// Spec is an app's ordering annotations.
type Spec struct {
	Level     Level
	DependsOn []argo.Key
	Selector  labels.Selector
	Group     string
	Wave      int
	Prune     bool
	Resync    bool
	Soak      time.Duration
	// Timeout is 0 when a hold lasts until its cause is gone.
	Timeout time.Duration
	// Invalid says which annotation cannot be read, and why.
	Invalid string
}

// Parse returns an app's ordering annotations, or nil when it has none. An
// empty value counts as none, since that is how a template leaves one out.
func Parse(app *argo.App) *Spec {
	value := func(annotation string) string { return strings.TrimSpace(app.Annotations.Get(annotation)) }
	if !slices.ContainsFunc(Annotations(), func(a string) bool { return a != argo.SyncWaveAnnotation && value(a) != "" }) {
		return nil
	}
	s := &Spec{Level: BestEffort, Group: value(argo.WaveGroupAnnotation)}
	read := func(annotation, want string, parse func(string) bool) {
		if v := value(annotation); v != "" && !parse(v) && s.Invalid == "" {
			s.Invalid = fmt.Sprintf("%s: %q is not %s", annotation, v, want)
		}
	}
	duration := func(into *time.Duration) func(string) bool {
		return func(v string) bool {
			d, err := time.ParseDuration(v)
			*into = max(d, 0)
			return err == nil && d >= 0
		}
	}
	read(argo.DependsOnAnnotation, "a comma-separated list of name or namespace/name", func(v string) bool { return s.readNames(v, app.Namespace) })
	read(argo.SelectorAnnotation, "a label selector", func(v string) bool {
		selector, err := labels.Parse(v)
		if err == nil {
			s.Selector = selector
		}
		return err == nil
	})
	if s.Group != "" {
		read(argo.SyncWaveAnnotation, "a whole number", func(v string) (ok bool) {
			var err error
			if s.Wave, err = strconv.Atoi(v); err != nil {
				s.Group = ""
			}
			return err == nil
		})
	}
	read(argo.SyncAnnotation, "auto or auto-prune", func(v string) bool {
		if s.Prune = v == "auto-prune"; !app.Automated {
			s.Level = Enforced
		}
		return v == "auto" || s.Prune
	})
	read(argo.ResyncAnnotation, `"true" or "false"`, func(v string) bool {
		on, err := strconv.ParseBool(v)
		s.Resync = on
		return err == nil
	})
	read(argo.SoakAnnotation, "a duration such as 5m", duration(&s.Soak))
	read(argo.HoldTimeoutAnnotation, "a duration such as 30m", duration(&s.Timeout))
	return s
}

func (s *Spec) readNames(list, namespace string) bool {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		key := argo.ParseKey(name, namespace)
		if key.Set || len(validation.IsDNS1123Subdomain(key.Name))+len(validation.IsDNS1123Label(key.Namespace)) > 0 {
			return false
		}
		if !slices.Contains(s.DependsOn, key) {
			s.DependsOn = append(s.DependsOn, key)
		}
	}
	return true
}
