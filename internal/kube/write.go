package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/argocd-winnow/winnow/internal/argo"
)

type metadata struct {
	Name        string            `json:"name,omitempty"`
	Version     string            `json:"resourceVersion,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type withMetadata struct {
	Metadata metadata `json:"metadata"`
}

const conflictRetries = 5

// Refresh sets the refresh annotation with one merge patch, and returns the
// resourceVersion that has it. The patch holds only for a version with no
// refresh pending, because Argo CD loses a request that overlaps another, and
// because normal must never replace hard. Otherwise it returns argo.ErrBusy
// with the version that was.
func (c *Client) Refresh(ctx context.Context, target *argo.Meta, how argo.Refresh) (string, error) {
	apiPath, pending := Applications.Path(target.Namespace, target.Name), argo.RefreshAnnotation
	if target.Set {
		apiPath, pending = ApplicationSets.Path(target.Namespace, target.Name), argo.SetRefreshAnnotation
	}
	version, hydrate := target.Version, target.Annotations.Get(argo.HydrateAnnotation)
	for attempt := 1; ; attempt++ {
		set := map[string]string{pending: "true"}
		if !target.Set {
			set = map[string]string{pending: how.Type, argo.RefreshTimestampAnnotation: time.Now().UTC().Format(time.RFC3339Nano)}
			if how.Hydrate != "" && hydrate != "hard" {
				set[argo.HydrateAnnotation] = how.Hydrate
			}
		}
		var answer withMetadata
		err := c.Do(ctx, http.MethodPatch, apiPath, withMetadata{metadata{Version: version, Annotations: set}}, &answer)
		if !apierrors.IsConflict(err) || attempt == conflictRetries {
			return answer.Metadata.Version, err
		}
		if err := c.Do(ctx, http.MethodGet, apiPath, nil, &answer); err != nil {
			return "", err
		}
		version, hydrate = answer.Metadata.Version, answer.Metadata.Annotations[argo.HydrateAnnotation]
		if answer.Metadata.Annotations[pending] != "" {
			return version, argo.ErrBusy
		}
	}
}

// Pending returns an app's resourceVersion if it is known to have a refresh annotation now, and "" otherwise.
func (c *Client) Pending(ctx context.Context, app *argo.Meta) string {
	var now withMetadata
	if c.Do(ctx, http.MethodGet, Applications.Path(app.Namespace, app.Name), nil, &now) != nil || now.Metadata.Annotations[argo.RefreshAnnotation] == "" {
		return ""
	}
	return now.Metadata.Version
}

type info struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Sync starts a sync of the revisions at which the app was compared, as Argo
// CD's auto-sync would, and returns the new resourceVersion. It returns
// argo.ErrBusy if the app has changed since.
func (c *Client) Sync(ctx context.Context, app *argo.App, how argo.SyncRequest) (string, error) {
	var patch struct {
		Metadata  metadata `json:"metadata"`
		Operation struct {
			InitiatedBy struct {
				Username  string `json:"username"`
				Automated bool   `json:"automated"`
			} `json:"initiatedBy"`
			Info  []info     `json:"info,omitempty"`
			Retry argo.Retry `json:"retry"`
			Sync  struct {
				Revision  string            `json:"revision,omitempty"`
				Revisions []string          `json:"revisions,omitempty"`
				Source    json.RawMessage   `json:"source,omitempty"`
				Sources   []json.RawMessage `json:"sources,omitempty"`
				Prune     bool              `json:"prune,omitempty"`
				Options   []string          `json:"syncOptions,omitempty"`
			} `json:"sync"`
		} `json:"operation"`
		Status struct {
			// Always null: the new sync would inherit the last one's prune flag and resource list.
			OperationState *struct{} `json:"operationState"`
		} `json:"status"`
	}
	patch.Metadata.Version = app.Version
	op := &patch.Operation
	op.InitiatedBy.Username, op.InitiatedBy.Automated = "winnow", true
	op.Retry = *cmp.Or(app.Sync.Retry, &argo.Retry{Limit: 5})
	if how.After != "" {
		op.Info = []info{{argo.AfterInfo, how.After}}
	}
	op.Sync.Prune, op.Sync.Options = how.Prune, app.Sync.Options
	if app.Multi {
		op.Sync.Sources, op.Sync.Revisions = app.Sync.Sources, app.Status.Revisions
	} else {
		op.Sync.Source, op.Sync.Revision = app.Sync.Source, app.Compared(0)
	}
	var answer withMetadata
	err := c.Do(ctx, http.MethodPatch, Applications.Path(app.Namespace, app.Name), patch, &answer)
	if apierrors.IsConflict(err) {
		return "", argo.ErrBusy
	}
	return answer.Metadata.Version, err
}

// PutConfigMap makes a ConfigMap in Argo CD's namespace hold exactly data.
func (c *Client) PutConfigMap(ctx context.Context, name string, data map[string]string) error {
	var object struct {
		Metadata metadata          `json:"metadata"`
		Data     map[string]string `json:"data"`
	}
	apiPath := ConfigMaps.Path(c.Namespace, name)
	err := c.Do(ctx, http.MethodGet, apiPath, nil, &object)
	if apierrors.IsNotFound(err) && len(data) > 0 {
		object.Metadata, object.Data = metadata{Name: name, Labels: map[string]string{"app.kubernetes.io/name": "winnow"}}, data
		return c.Do(ctx, http.MethodPost, ConfigMaps.Path(c.Namespace, ""), object, nil)
	}
	if apierrors.IsNotFound(err) || err == nil && maps.Equal(object.Data, data) {
		return nil
	}
	if err != nil {
		return err
	}
	edits := map[string]*string{}
	for key := range object.Data {
		edits[key] = nil
	}
	for key, value := range data {
		edits[key] = &value
	}
	return c.Do(ctx, http.MethodPatch, apiPath, map[string]map[string]*string{"data": edits}, nil)
}
