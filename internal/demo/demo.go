// Package demo shows winnow at work with no cluster: the real server and real
// Git, over a stand-in for Kubernetes and Argo CD, all on loopback.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/fake/argocd"
	"github.com/argocd-winnow/winnow/internal/fake/gitserver"
	"github.com/argocd-winnow/winnow/internal/kube"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/server"
	"github.com/argocd-winnow/winnow/internal/upstream"
)

const apps = 600

// Options are the demo's flags.
type Options struct {
	// Once ends the demo after its pushes.
	Once bool
	// AdminListen is where the status page is served. If that is taken, a free port is used.
	AdminListen string
	Version     string
}

// stage is the running demo.
type stage struct {
	out        io.Writer
	secret     string
	repo       *argocd.Repo
	controller *argocd.Controller
	server     *server.Server
}

// Run plays the demo, and then serves the status page until ctx ends.
func Run(ctx context.Context, opts Options, out io.Writer) error {
	dir, err := os.MkdirTemp("", "winnow-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	s := &stage{out: out, secret: rand.Text()}
	s.say("winnow demo: the real server and real Git, over an in-process stand-in for Kubernetes and Argo CD.\n")

	git, err := gitserver.Handler(dir)
	if err != nil {
		return fmt.Errorf("the demo needs git: %w", err)
	}
	var urls [3]string
	for i, handler := range []http.Handler{git, argocd.NewAPI(), http.NotFoundHandler()} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		part := &http.Server{Handler: handler, ReadHeaderTimeout: limits.HeaderTimeout}
		defer func() { _ = part.Close() }()
		go func() { _ = part.Serve(listener) }()
		urls[i] = "http://" + listener.Addr().String()
	}
	client, err := kube.NewClient(&rest.Config{Host: urls[1]}, "argocd")
	if err != nil {
		return err
	}
	if s.repo, err = argocd.NewRepo(filepath.Join(dir, "demo", "fleet.git"), urls[0]+"/demo/fleet.git"); err != nil {
		return err
	}
	if err := s.populate(ctx, client); err != nil {
		return err
	}
	if s.server, err = newServer(opts, client, dir, urls[2]); err != nil {
		return err
	}

	running, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	s.controller = &argocd.Controller{Client: client, Repo: s.repo}
	wg.Go(func() { s.controller.Run(running) })
	wg.Go(func() { _ = s.server.Run(running) }) // A server that has failed shows in the next step.
	if err := s.play(ctx); err != nil || opts.Once {
		return err
	}
	_, metrics, admin := s.server.Addresses()
	s.say("\nStatus page: http://%s/\nMetrics:     http://%s/metrics\nOr ask:      winnow explain %s --server http://%[1]s\nPress Ctrl-C to stop.\n", admin, metrics, argocd.AppName(42))
	<-ctx.Done()
	return nil
}

func (s *stage) say(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format, args...) }

func (s *stage) populate(ctx context.Context, client *kube.Client) error {
	first, err := s.repo.Write(argocd.Overlays(apps))
	if err != nil {
		return err
	}
	s.repo.Publish()
	fleet := make([]argocd.App, apps)
	for i := range fleet {
		name := argocd.AppName(i)
		fleet[i] = argocd.App{Name: name, URL: s.repo.URL, Path: "apps/" + name, Compared: first}
	}
	for i, dependencies := range map[int]string{1: "app-000", 2: "app-000", 3: "app-001,app-002"} {
		fleet[i].Annotations = map[string]string{argo.DependsOnAnnotation: dependencies}
	}
	s.say("One repository holds %d kustomize apps over a shared base. None has a path annotation; three wait for others.\n", apps)
	return errors.Join(argocd.Install(ctx, client, s.secret), argocd.CreateApps(ctx, client, fleet...))
}

func newServer(opts Options, client *kube.Client, dir, argocd string) (*server.Server, error) {
	o := server.Defaults()
	o.Listen, o.MetricsListen, o.AdminListen = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	o.CacheDir, o.Version, o.Demo, o.ShutdownTimeout = filepath.Join(dir, "cache"), opts.Version, true, 2*time.Second
	if probe, err := net.Listen("tcp", opts.AdminListen); err == nil && probe.Close() == nil && !opts.Once {
		o.AdminListen = opts.AdminListen
	}
	var err error
	if o.Upstream, err = upstream.ParseAddress(argocd); err != nil {
		return nil, err
	}
	return server.New(o, client, io.Discard)
}
