// Package appset works out the Applications that an ApplicationSet generates,
// as Argo CD's controller would, from files and a clone alone.
//
// Parameters and templates have no fixed shape, so here they are maps of any.
// Their Go types are the controller's, since a template can tell the difference.
package appset

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// Set is an ApplicationSet with all that its expansion needs.
type Set struct {
	*argo.AppSet
	spec spec
	live bool
}

type spec struct {
	GoTemplate        bool     `json:"goTemplate"`
	GoTemplateOptions []string `json:"goTemplateOptions"`
	// Generators are decoded when they run, since a matrix first fills in its second one.
	Generators    []object `json:"generators"`
	Template      object   `json:"template"`
	TemplatePatch *string  `json:"templatePatch"`
	SyncPolicy    struct {
		ApplicationsSync string `json:"applicationsSync"`
	} `json:"syncPolicy"`
}

// object is a JSON object.
type object = map[string]any

// params is one result of a generator, from which the template makes one app.
type params = map[string]any

// Decode reads an ApplicationSet from its JSON.
func Decode(data []byte) (*Set, error) {
	set, err := argo.DecodeAppSet(data)
	if err != nil {
		return nil, err
	}
	var in struct {
		Spec spec `json:"spec"`
	}
	if err := json.Unmarshal(data, &in); err != nil {
		return nil, err
	}
	return &Set{AppSet: set, spec: in.Spec}, nil
}

// Live returns a set that was read from a cluster, of which only the Git generators are known.
func Live(set *argo.AppSet) *Set { return &Set{AppSet: set, live: true} }

// IsLive reports whether the set came from Live, and so cannot be expanded.
func (s *Set) IsLive() bool { return s.live }

// RepoURLs returns the repositories of the template's sources, as they are written.
func (s *Set) RepoURLs() []string {
	type source struct{ RepoURL string }
	var template struct {
		Spec struct {
			Source  source
			Sources []source
		}
	}
	_ = convert(s.spec.Template, &template) // Expand reports a template of the wrong shape.
	urls := []string{template.Spec.Source.RepoURL}
	for _, source := range template.Spec.Sources {
		urls = append(urls, source.RepoURL)
	}
	return urls
}

// Updates reports whether the controller edits an app when its template gives another result.
func (s *Set) Updates() bool {
	policy := s.spec.SyncPolicy.ApplicationsSync
	return policy != "create-only" && policy != "create-delete"
}

// Deletes reports whether the controller deletes an app that the set no longer generates.
func (s *Set) Deletes() bool {
	policy := s.spec.SyncPolicy.ApplicationsSync
	return policy != "create-only" && policy != "create-update"
}

// generator is one entry of a list of generators, without the kinds that ask a server.
type generator struct {
	List     *listGenerator        `json:"list"`
	Clusters *clusterGenerator     `json:"clusters"`
	Git      *gitGenerator         `json:"git"`
	Matrix   *matrixGenerator      `json:"matrix"`
	Merge    *mergeGenerator       `json:"merge"`
	Selector *metav1.LabelSelector `json:"selector"`
}

// override is a generator's own template, whose fields win over the set's.
type override struct {
	Template object `json:"template"`
}

// App is an Application, generated or read from a file.
type App struct {
	*argo.App
	// Definition is its labels, annotations and spec, as JSON that is the same however they were written.
	Definition string
}

// DecodeApp reads an Application from its JSON.
func DecodeApp(data []byte) (App, error) {
	app, err := argo.DecodeApp(data)
	if err != nil {
		return App{}, err
	}
	var definition struct {
		Metadata struct {
			Labels      map[string]string `json:"labels,omitempty"`
			Annotations map[string]string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec object `json:"spec"`
	}
	if err := json.Unmarshal(data, &definition); err != nil {
		return App{}, err
	}
	sorted, err := json.Marshal(definition)
	return App{App: app, Definition: string(sorted)}, err
}

// convert copies a value into one of another type, by way of JSON.
func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
