package argocd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/kube"
)

var deployments = kube.Resource{Group: "apps", Version: "v1", Plural: "deployments"}

// deployed is what the controller has applied for an app. Only the worker that has the app's key edits it.
type deployed struct {
	live map[resource]string
	// watched names its Deployments; the controller's mutex guards it.
	watched []string
	// unseen is set from the end of a sync to the next comparison.
	unseen bool
}

type resource struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r resource) path(name string) string {
	return kube.Resource{Group: r.Group, Version: r.Version, Plural: strings.ToLower(r.Kind) + "s"}.Path(r.Namespace, name)
}

type resourceStatus struct {
	resource
	Status          string `json:"status"`
	RequiresPruning bool   `json:"requiresPruning,omitempty"`
}

func (c *Controller) deployed(key argo.Key) *deployed {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.apps[key] == nil {
		c.apps[key] = &deployed{live: map[resource]string{}}
	}
	return c.apps[key]
}

// render returns the JSON of each manifest in an app's path, one to a file.
func (c *Controller) render(app *application, commit string) map[resource]string {
	manifests := map[resource]string{}
	for name, content := range c.Repo.Files(commit, app.Sources[0].Path) {
		var object struct {
			APIVersion, Kind string
			Metadata         kube.Name
		}
		data, err := yaml.YAMLToJSON([]byte(content))
		if !strings.HasSuffix(name, ".yaml") || err != nil || json.Unmarshal(data, &object) != nil {
			continue
		}
		r := resource{Version: object.APIVersion, Kind: object.Kind, Namespace: cmp.Or(object.Metadata.Namespace, app.Destination.Namespace), Name: object.Metadata.Name}
		if group, version, grouped := strings.Cut(object.APIVersion, "/"); grouped {
			r.Group, r.Version = group, version
		}
		manifests[r] = string(data)
	}
	return manifests
}

func (c *Controller) diff(ctx context.Context, app *application, next *status) {
	d, wanted := c.deployed(app.Key), c.render(app, next.Sync.Revision)
	resources := []resourceStatus{}
	all := maps.Clone(d.live)
	maps.Copy(all, wanted)
	for r := range all {
		entry := resourceStatus{resource: r, Status: argo.Synced, RequiresPruning: wanted[r] == ""}
		if wanted[r] != d.live[r] {
			entry.Status, next.Sync.Status = argo.OutOfSync, argo.OutOfSync
		}
		resources = append(resources, entry)
	}
	slices.SortFunc(resources, func(a, b resourceStatus) int { return strings.Compare(a.Kind+a.Name, b.Kind+b.Name) })
	next.Resources, next.Health, d.unseen = &resources, c.health(ctx, app), false
}

func (c *Controller) health(ctx context.Context, app *application) *healthStatus {
	live := c.deployed(app.Key).live
	if len(live) == 0 {
		return &healthStatus{Status: "Missing"}
	}
	for r := range live {
		var d struct {
			Metadata struct{ Generation int }
			Status   struct{ ObservedGeneration, AvailableReplicas int }
		}
		if r.Kind == "Deployment" && (c.Client.Do(ctx, http.MethodGet, r.path(r.Name), nil, &d) != nil ||
			d.Status.ObservedGeneration < d.Metadata.Generation || d.Status.AvailableReplicas == 0) {
			return &healthStatus{Status: "Progressing"}
		}
	}
	return &healthStatus{Status: argo.Healthy}
}

type operationState struct {
	Operation  json.RawMessage `json:"operation,omitempty"`
	Phase      string          `json:"phase"`
	Message    string          `json:"message"`
	StartedAt  string          `json:"startedAt,omitempty"`
	FinishedAt *string         `json:"finishedAt"`
	SyncResult *syncResult     `json:"syncResult,omitempty"`
}

type syncResult struct {
	Revision string          `json:"revision"`
	Source   json.RawMessage `json:"source"`
}

func (c *Controller) autoSync(ctx context.Context, app *application, revision string) error {
	if last := app.Status.Last; last != nil && last.SameSources && slices.Equal(last.Revisions, []string{revision}) {
		return nil
	}
	patch := fmt.Sprintf(`{"operation":{"initiatedBy":{"automated":true},"sync":{"revision":%q,"prune":%t}},"status":{"operationState":null}}`,
		revision, app.raw.Spec.SyncPolicy.Automated.Prune)
	return c.Client.Do(ctx, http.MethodPatch, kube.Applications.Path(app.Namespace, app.Name), json.RawMessage(patch), nil)
}

func (c *Controller) operate(ctx context.Context, app *application) error {
	path := kube.Applications.Path(app.Namespace, app.Name)
	var merged struct {
		Status struct {
			OperationState struct {
				Operation struct {
					Sync struct {
						Revision string
						Prune    bool
					}
				}
			}
		}
	}
	// Merged into whatever the last operation left there.
	start := operationState{Operation: app.raw.Operation, Phase: "Running"}
	if !app.Status.Last.Running() {
		start.StartedAt = now()
	}
	if err := c.Client.Do(ctx, http.MethodPatch, path, map[string]status{"status": {OperationState: &start}}, &merged); err != nil {
		return err
	}
	if c.pause(ctx); c.denied(ctx, app) {
		c.queue.AddAfter(app.Key, 200*time.Millisecond)
		return nil
	}
	sync := merged.Status.OperationState.Operation.Sync
	result := &syncResult{cmp.Or(sync.Revision, c.Repo.resolve(app.Sources[0].TargetRevision)), app.raw.Spec.Source}
	end := operationState{Phase: argo.Succeeded, SyncResult: result}
	if err := c.apply(ctx, app, c.render(app, result.Revision), sync.Prune); err != nil {
		end.Phase, end.Message = "Failed", err.Error()
	}
	end.FinishedAt = new(now())
	defer c.queue.Add(app.Key)
	return c.Client.Do(ctx, http.MethodPatch, path, map[string]*status{"operation": nil, "status": {OperationState: &end}}, nil)
}

func (c *Controller) denied(ctx context.Context, app *application) bool {
	var data json.RawMessage
	if c.Client.Do(ctx, http.MethodGet, kube.AppProjects.Path(app.Namespace, app.Project), nil, &data) != nil {
		return false
	}
	project, err := argo.DecodeProject(data)
	return err == nil && project.Blocks(app.App, time.Now()) != ""
}

func (c *Controller) apply(ctx context.Context, app *application, wanted map[resource]string, prune bool) error {
	d := c.deployed(app.Key)
	d.unseen = true
	for r, manifest := range wanted {
		if r.Kind == "Deployment" && d.live[r] == "" {
			c.mu.Lock()
			d.watched = append(d.watched, r.Namespace+"/"+r.Name)
			c.mu.Unlock()
		}
		if err := c.put(ctx, r, json.RawMessage(manifest)); err != nil {
			return err
		}
		d.live[r] = manifest
	}
	for r := range d.live {
		if prune && wanted[r] == "" {
			if err := c.Client.Do(ctx, http.MethodDelete, r.path(r.Name), nil, nil); err != nil {
				return err
			}
			delete(d.live, r)
		}
	}
	return nil
}

func (c *Controller) put(ctx context.Context, r resource, manifest json.RawMessage) error {
	err := c.Client.Do(ctx, http.MethodPost, r.path(""), manifest, nil)
	if apierrors.IsAlreadyExists(err) {
		return c.Client.Do(ctx, http.MethodPatch, r.path(r.Name), manifest, nil)
	}
	return err
}

// generate answers a set's refresh, and makes the apps of its list generators.
func (c *Controller) generate(ctx context.Context, key argo.Key) error {
	var set struct {
		Metadata struct {
			UID         string
			Annotations map[string]string
		}
		Spec struct {
			Generators []struct {
				List struct{ Elements []map[string]string }
			}
			Template json.RawMessage
		}
	}
	path := kube.ApplicationSets.Path(key.Namespace, key.Name)
	if err := c.Client.Do(ctx, http.MethodGet, path, nil, &set); err != nil {
		return err
	}
	for _, generator := range set.Spec.Generators {
		for _, element := range generator.List.Elements {
			app := strings.Replace(string(set.Spec.Template), `"metadata":{`, fmt.Sprintf(`"apiVersion":"argoproj.io/v1alpha1","kind":"Application","metadata":{`+
				`"ownerReferences":[{"apiVersion":"argoproj.io/v1alpha1","kind":"ApplicationSet","name":%q,"uid":%q}],`, key.Name, set.Metadata.UID), 1)
			for name, value := range element {
				app = strings.ReplaceAll(app, "{{"+name+"}}", value)
			}
			r := resource{"argoproj.io", "v1alpha1", "Application", key.Namespace, headOf([]byte(app)).Metadata.Name}
			if err := c.put(ctx, r, json.RawMessage(app)); err != nil {
				return err
			}
		}
	}
	if set.Metadata.Annotations[argo.SetRefreshAnnotation] == "" {
		return nil
	}
	c.answer(key, "normal")
	return c.Client.Do(ctx, http.MethodPatch, path, json.RawMessage(`{"metadata":{"annotations":{"`+argo.SetRefreshAnnotation+`":null}}}`), nil)
}
