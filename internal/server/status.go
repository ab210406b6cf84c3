package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/argocd-winnow/winnow/internal/access"
	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/kube"
	"github.com/argocd-winnow/winnow/internal/order"
	"github.com/argocd-winnow/winnow/internal/replica"
	"github.com/argocd-winnow/winnow/internal/repo"
	"github.com/argocd-winnow/winnow/internal/status"
)

// statusPage reads only the cluster, Git and the shared journal, so that it is the same on every replica.
func (s *Server) statusPage() http.Handler {
	return status.NewHandler(status.Config{
		Journal: s.Journal, Apps: s.view.All, Graph: s.graph, Inputs: s.inputs, Info: s.info, Namespace: s.client.Namespace,
	})
}

func (s *Server) info() status.Info {
	c := s.config.Load()
	info := status.Info{Version: s.opts.Version, Shadow: c.settings.Shadow, Demo: s.opts.Demo, Role: string(s.node.Role())}
	if !s.synced() {
		info.Problems = append(info.Problems, "The cluster's apps have not been listed yet; every webhook goes to Argo CD.")
	}
	if c.invalid != "" {
		info.Problems = append(info.Problems, "The ConfigMap "+kube.SettingsConfigMap+" is invalid, and the last good settings stay: "+c.invalid)
	}
	if s.opts.Redis.URL != "" && s.node.Role() == replica.Alone {
		info.Problems = append(info.Problems, "Redis is out of reach. This replica acts alone, and shows only its own history.")
	}
	return info
}

func (s *Server) graph() *order.Graph {
	c := s.config.Load()
	if c.policy == nil {
		return order.Build(nil, order.Rules{})
	}
	apps, _ := s.view.All()
	return order.Build(apps, order.Rules{Cluster: c.policy.Cluster, Allows: c.settings.CrossProject.Allows, Namespace: s.client.Namespace})
}

func (s *Server) inputs(ctx context.Context, app *argo.App) ([]status.SourceInputs, error) {
	var all []status.SourceInputs
	var errs []error
	for _, i := range app.SourceIndexes() {
		source := app.Source(i)
		if !source.Tracked() {
			continue
		}
		in := status.SourceInputs{Index: i, Repo: repo.KeyOf(source.RepoURL), Target: source.Target().String(), Readings: inputs.Declared(app, i)}
		if s.pool != nil {
			errs = append(errs, s.infer(ctx, app, s.config.Load().policy.Grant(source.RepoURL, app.Project, app.Namespace), &in))
		}
		all = append(all, in)
	}
	return all, errors.Join(errs...)
}

func (s *Server) infer(ctx context.Context, app *argo.App, grant *access.Grant, in *status.SourceInputs) error {
	if grant.Refusal != "" {
		return errors.New(grant.Refusal)
	}
	git, err := s.pool.Open(ctx, grant.Remote)
	if err != nil {
		return err
	}
	defer git.Close(ctx)
	refs, err := git.List(ctx)
	if err != nil {
		return err
	}
	ref, tip := app.Source(in.Index).Target().Resolve(refs)
	if tip == "" {
		return errors.New("the repository has no ref " + in.Target)
	}
	if _, err := git.Fetch(ctx, map[string]string{ref: tip}, nil); err != nil {
		return err
	}
	if in.Commit = tip; app.Dry != nil && in.Index != argo.DrySource {
		return nil
	}
	commit := infer.At(git, infer.NewCache(), tip, infer.Options{Namespace: s.client.Namespace, Aliases: s.settings().Aliases})
	for i, r := range in.Readings {
		in.Readings[i].Inferred = commit.Inputs(ctx, app, r.By, r.From)
	}
	return nil
}
