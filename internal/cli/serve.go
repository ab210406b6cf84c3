package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/kube"
	"github.com/argocd-winnow/winnow/internal/server"
	"github.com/argocd-winnow/winnow/internal/settings"
	"github.com/argocd-winnow/winnow/internal/upstream"
)

// serveFlags are the flags of serve, which doctor shares.
type serveFlags struct {
	opts                                             server.Options
	upstream, setEndpoint, cacheSize, via, logFormat string
	settings                                         map[string]*string
}

func (s *serveFlags) add(cmd *cobra.Command) {
	s.opts = server.Defaults()
	f, o := cmd.Flags(), &s.opts
	f.StringVar(&o.Listen, "listen", o.Listen, "address for webhooks, and for all that goes on to argocd-server")
	f.StringVar(&o.MetricsListen, "metrics-listen", o.MetricsListen, "address for /metrics, /healthz and /readyz")
	f.StringVar(&o.AdminListen, "admin-listen", o.AdminListen, "address for the status page and its JSON, which have no login")
	f.StringVar(&s.upstream, "upstream", upstream.Sidecar, "URL of argocd-server; with no scheme, that follows Argo CD's server.insecure")
	f.StringVar(&o.RootPath, "root-path", "", "path under which argocd-server is served (default: Argo CD's server.rootpath)")
	f.StringVar(&s.setEndpoint, "applicationset-url", "", "URL of the ApplicationSet controller's webhook, for pull-request events")

	f.StringVar(&o.Cluster.Kubeconfig, "kubeconfig", "", "kubeconfig file (default: as kubectl, or the pod's ServiceAccount)")
	f.StringVar(&o.Cluster.Namespace, "namespace", "", "Argo CD's namespace (default: the pod's or the context's, else argocd)")
	f.StringSliceVar(&o.Cluster.AppNamespaces, "application-namespaces", nil, "other namespaces with apps: names, globs or /expressions/ (default: Argo CD's application.namespaces)")

	f.StringVar(&o.Redis.URL, "redis-url", "", "Redis that makes replicas act as one: redis://, rediss://, or either with +sentinel")
	f.StringVar(&o.Redis.Username, "redis-username", "", "user name for Redis")
	f.StringVar(&o.Redis.Password, "redis-password", "", "password for Redis; give it as WINNOW_REDIS_PASSWORD")
	f.StringVar(&o.Redis.CAFile, "redis-ca-file", "", "PEM file that signs Redis's certificate")
	f.StringVar(&o.RedisPrefix, "redis-prefix", "", "start of every Redis key (default: winnow:NAMESPACE)")

	f.StringVar(&o.ArgoRedis.URL, "argocd-redis-url", "", "Argo CD's Redis, in which the manifests of skipped apps are reused; of the same form as --redis-url")
	f.StringVar(&o.ArgoRedis.Username, "argocd-redis-username", "", "user name for Argo CD's Redis")
	f.StringVar(&o.ArgoRedis.Password, "argocd-redis-password", "", "password for Argo CD's Redis; give it as WINNOW_ARGOCD_REDIS_PASSWORD")
	f.StringVar(&o.ArgoRedis.CAFile, "argocd-redis-ca-file", "", "PEM file that signs the certificate of Argo CD's Redis")

	f.BoolVar(&o.Git, "git", o.Git, "read the repositories; without, only payloads and annotations count")
	f.StringVar(&o.CacheDir, "cache-dir", "", "folder for the Git mirrors (default: a temporary one)")
	f.StringVar(&s.cacheSize, "cache-size", resource.NewQuantity(o.CacheBytes, resource.BinarySI).String(), "size of all mirrors, past which the least recently used go")
	f.DurationVar(&o.GitTimeout, "git-timeout", o.GitTimeout, "longest that one Git call may take")
	f.DurationVar(&o.PollInterval, "poll-interval", o.PollInterval, "time between listings of each repository; 0 turns polling off")

	f.StringVar(&s.via, "refresh-via", "kubernetes", "kubernetes, or api for argocd-server's")
	f.StringVar(&o.APIToken, "api-token", "", "token for --refresh-via=api; give it as WINNOW_API_TOKEN or ARGOCD_AUTH_TOKEN")
	f.StringVar(&o.APITokenFile, "api-token-file", "", "file with that token, read for each call")
	f.DurationVar(&o.RefreshTimeout, "refresh-timeout", o.RefreshTimeout, "how long an unanswered refresh keeps its slot")
	f.DurationVar(&o.SyncTimeout, "sync-timeout", o.SyncTimeout, "how long a running sync keeps its slot")
	f.DurationVar(&o.ShutdownTimeout, "shutdown-timeout", o.ShutdownTimeout, "longest that draining may take")
	f.StringVar(&s.logFormat, "logformat", "json", "json or text")

	s.settings = map[string]*string{}
	for _, field := range settings.Fields() {
		s.settings[field.Name] = f.String(field.Name, field.Default, field.Usage)
		if field.Default == "false" {
			f.Lookup(field.Name).NoOptDefVal = "true"
		}
	}
}

// options checks the flags.
func (s *serveFlags) options() (server.Options, error) {
	o := s.opts
	o.Version, o.ViaAPI, o.TextLogs = version(), s.via == "api", s.logFormat == "text"
	o.APIToken = cmp.Or(o.APIToken, os.Getenv("ARGOCD_AUTH_TOKEN"))
	var err error
	for name, value := range s.settings {
		if o.Settings, err = o.Settings.With(map[string]string{name: *value}); err != nil {
			return o, fmt.Errorf("--%w", err)
		}
	}
	if o.Upstream, err = upstream.ParseAddress(s.upstream); err != nil {
		return o, fmt.Errorf("--upstream: %w", err)
	}
	if s.setEndpoint != "" {
		if o.SetEndpoint, err = upstream.ParseAddress(s.setEndpoint); err != nil {
			return o, fmt.Errorf("--applicationset-url: %w", err)
		}
		o.SetEndpoint.Scheme = cmp.Or(o.SetEndpoint.Scheme, "http")
	}
	size, err := resource.ParseQuantity(s.cacheSize)
	if o.CacheBytes = size.Value(); err != nil || o.CacheBytes <= 0 {
		return o, fmt.Errorf("--cache-size: %q is not a size such as 2Gi", s.cacheSize)
	}
	for name, d := range map[string]time.Duration{"git-timeout": o.GitTimeout, "refresh-timeout": o.RefreshTimeout, "sync-timeout": o.SyncTimeout, "shutdown-timeout": o.ShutdownTimeout} {
		if d <= 0 {
			return o, fmt.Errorf("--%s: %s is not above zero", name, d)
		}
	}
	for i, namespace := range o.Cluster.AppNamespaces {
		o.Cluster.AppNamespaces[i] = strings.TrimSpace(namespace)
		if _, err := argo.MatchNamespace(o.Cluster.AppNamespaces[i], ""); err != nil {
			return o, fmt.Errorf("--application-namespaces: %w", err)
		}
	}
	switch {
	case o.PollInterval != 0 && o.PollInterval < 100*time.Millisecond:
		return o, fmt.Errorf("--poll-interval: %s is neither 0 nor at least 100ms", o.PollInterval)
	case !o.ViaAPI && s.via != "kubernetes":
		return o, fmt.Errorf("--refresh-via: %q is neither kubernetes nor api", s.via)
	case o.ViaAPI && o.APIToken == "" && o.APITokenFile == "":
		return o, errors.New("--refresh-via=api needs a token: set WINNOW_API_TOKEN or --api-token-file")
	case !o.TextLogs && s.logFormat != "json":
		return o, fmt.Errorf("--logformat: %q is neither json nor text", s.logFormat)
	}
	return o, nil
}

// gcPercent is below Go's default because most of the heap is an index that
// stays, and a sidecar is short of memory sooner than of processor time.
const gcPercent = 30

func newServe() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Take Git webhooks in front of argocd-server, and refresh only the apps that they affect",
		Long: "Take Git webhooks in front of argocd-server, and refresh only the apps that they affect.\n\n" +
			"Each flag has a twin in the environment: --redis-url is WINNOW_REDIS_URL.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts, err := flags.options()
			if err != nil {
				return err
			}
			if _, err := exec.LookPath("git"); err != nil && opts.Git {
				return errors.New("git is not on PATH; install it, or pass --git=false")
			}
			client, err := kube.Connect(opts.Cluster)
			if err != nil {
				return err
			}
			s, err := server.New(opts, client, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			// Both libraries have one logger for the process.
			klog.SetSlogLogger(s.Log)
			redis.SetLogger(redisLog{s.Log})
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(gcPercent)
			}
			return s.Run(cmd.Context())
		},
	}
	flags.add(cmd)
	return cmd
}

// redisLog keeps the Redis client's chatter, a line per failed dial, at debug level.
type redisLog struct{ *slog.Logger }

func (l redisLog) Printf(ctx context.Context, format string, args ...any) {
	l.DebugContext(ctx, fmt.Sprintf(format, args...))
}
