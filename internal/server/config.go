package server

import (
	"reflect"
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/access"
	"github.com/argocd-winnow/winnow/internal/kube"
	"github.com/argocd-winnow/winnow/internal/settings"
	"github.com/argocd-winnow/winnow/internal/upstream"
)

// config is everything that can change while the server runs, at one moment.
type config struct {
	settings *settings.Settings
	// invalid says what is wrong with the settings ConfigMap.
	invalid  string
	upstream *upstream.Server
	// policy is nil until the cluster's configuration has been read.
	policy     *access.Policy
	namespaces []string
}

func (s *Server) settings() *settings.Settings { return s.config.Load().settings }

func (s *Server) upstream() *upstream.Server { return s.config.Load().upstream }

// configure applies a new version of the cluster's configuration.
func (s *Server) configure(from *kube.Config) {
	old := s.config.Load()
	next := &config{upstream: upstream.Read(from, s.opts.Upstream, s.opts.RootPath), policy: access.New(from), namespaces: s.opts.Cluster.AppNamespaces}
	if len(next.namespaces) == 0 {
		next.namespaces = from.AppNamespaces()
	}
	var err error
	if next.settings, err = s.opts.Settings.With(from.ConfigMaps[kube.SettingsConfigMap]); err != nil {
		next.invalid = strings.ReplaceAll(err.Error(), "\n", "; ")
		if old.policy != nil {
			next.settings = old.settings
		} else if _, wrong := s.opts.Settings.With(pick(from.ConfigMaps[kube.SettingsConfigMap], "mode")); wrong != nil {
			// There is no last good version, so the keys that can be read apply. A mode that cannot must not turn enforcing on.
			next.settings.Shadow = true
		}
	}
	// A prune or an uninstall must not turn enforcing on either.
	if _, exists := from.ConfigMaps[kube.SettingsConfigMap]; !exists && old.settings.Shadow && !next.settings.Shadow {
		next.settings, next.invalid = old.settings, "the ConfigMap is gone; shadow mode lasts until it is back, or until a restart"
	}
	s.config.Store(next)
	s.level.Set(next.settings.LogLevel)
	s.metrics.SettingsValid.Set(gauge(next.invalid == ""))
	s.metrics.Shadow.Set(gauge(next.settings.Shadow))

	if next.invalid != "" && next.invalid != old.invalid {
		s.Log.Error("the settings are invalid; the last good ones stay", "configmap", kube.SettingsConfigMap, "error", next.invalid)
	}
	if old.policy != nil && !reflect.DeepEqual(old.settings, next.settings) {
		s.Log.Info("settings changed", "configmap", kube.SettingsConfigMap, "shadow", next.settings.Shadow)
	}
	for _, warning := range next.upstream.Warnings {
		if old.policy == nil || !slices.Contains(old.upstream.Warnings, warning) {
			s.Log.Warn(warning)
		}
	}
	if old.policy == nil || !slices.Equal(old.namespaces, next.namespaces) {
		select {
		case <-s.namespaces:
		default:
		}
		s.namespaces <- next.namespaces
	}
	if old.policy != nil && old.settings.Shadow != next.settings.Shadow {
		s.node.Restart()
	}
	if e := s.engine.Load(); e != nil {
		e.Reconfigure()
	}
}

func pick(values map[string]string, key string) map[string]string {
	if value, ok := values[key]; ok {
		return map[string]string{key: value}
	}
	return nil
}

func gauge(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
