package server

import (
	"context"
	"errors"
	"sync"

	"github.com/argocd-winnow/winnow/internal/access"
	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/cluster"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/replica"
	"github.com/argocd-winnow/winnow/internal/rollout"
	"github.com/argocd-winnow/winnow/internal/tracker"
	"github.com/argocd-winnow/winnow/internal/upstream"
)

// engine is the stages that decide and act. It lasts for one term as leader, in one mode.
type engine struct {
	*tracker.Tracker
	// rollout is nil in shadow mode.
	rollout *rollout.Rollout
	stop    func()
}

func (s *Server) startEngine(saved tracker.Saved, holds []journal.Hold) replica.Engine {
	ctx, cancel := context.WithCancel(context.Background())
	shadow := s.settings().Shadow
	j := &journal.Journal{Store: s.node, Log: s.Log, Metrics: s.metrics}
	cfg := tracker.Config{
		Grant: func(url, project, namespace string) *access.Grant {
			return s.config.Load().policy.Grant(url, project, namespace)
		},
		Settings: s.settings, Poll: s.opts.PollInterval, Namespace: s.client.Namespace, Shadow: shadow,
		Notify: func(tracker.Update) {}, Journal: j, Memory: s.node, Saved: saved,
	}
	if s.pool != nil {
		cfg.Open = func(ctx context.Context, remote mirror.Remote) (tracker.Session, error) {
			return s.pool.Open(ctx, remote)
		}
	}
	e := &engine{}
	if shadow {
		s.node.SetHolds(nil)
	} else {
		j.Events = s.events
		e.rollout = rollout.New(rollout.Config{
			Writer: s.writer(), Policy: func() rollout.Policy { return s.config.Load().policy }, Settings: s.settings, Journal: j,
			Namespace: s.client.Namespace, RefreshTimeout: s.opts.RefreshTimeout, SyncTimeout: s.opts.SyncTimeout, Holds: holds,
		})
		cfg.Notify = e.rollout.Notify
	}
	e.Tracker = tracker.New(cfg)
	s.engine.Store(e)
	unobserve := s.view.Observe(e.Tracker)

	var wg sync.WaitGroup
	wg.Go(func() { e.Run(ctx) })
	if e.rollout != nil {
		wg.Go(func() { e.rollout.Run(ctx, e.Tracker) })
	}
	wg.Go(func() {
		select {
		case <-e.CaughtUp():
			s.metrics.IndexSynced.Set(1)
			s.Log.Info("caught up", "applications", s.view.Count())
		case <-ctx.Done():
		}
	})
	e.stop = func() {
		s.engine.Store(nil)
		unobserve()
		cancel()
		wg.Wait()
	}
	return e
}

func (e *engine) Stop() { e.stop() }

func (e *engine) Idle() bool { return !e.Busy() && (e.rollout == nil || e.rollout.Idle()) }

func (e *engine) reconfigure() {
	if e.Regrant(); e.rollout != nil {
		e.rollout.Reconfigure()
	}
}

func (s *Server) writer() rollout.Writer {
	if !s.opts.ViaAPI {
		return s.client
	}
	return apiWriter{s.client, &upstream.API{
		Server: s.upstream, Transport: s.proxy.Transport(), Token: s.opts.APIToken, TokenFile: s.opts.APITokenFile, Timeout: s.opts.RefreshTimeout,
	}}
}

// apiWriter refreshes apps through argocd-server. Its API has nothing for sets, nor for the syncs that winnow starts.
type apiWriter struct {
	*cluster.Client
	api *upstream.API
}

func (w apiWriter) Refresh(ctx context.Context, target *argo.Meta, how argo.Refresh) (string, error) {
	if target.Set {
		return w.Client.Refresh(ctx, target, how)
	}
	version, err := w.api.Refresh(ctx, target, how)
	if errors.Is(err, upstream.ErrSlow) {
		// If Argo CD has the request, it has been made, and the watch will show its end.
		if pending := w.Pending(ctx, target); pending != "" {
			return pending, nil
		}
	}
	return version, err
}
