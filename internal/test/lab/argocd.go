package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// ArgoBinary returns the Argo CD program that ARGOCD_BIN names, and skips the test when that is unset.
func ArgoBinary(t testing.TB) string {
	t.Helper()
	binary := os.Getenv("ARGOCD_BIN")
	if binary == "" {
		t.Skip("ARGOCD_BIN is not set")
	}
	return binary
}

// ArgoCD is a real Argo CD. Its controller's metrics listen on every
// interface, so run it in a network namespace, as the Makefile does.
type ArgoCD struct {
	// Address is argocd-server's.
	Address string
	// Parts are the processes that have been started.
	Parts []*Process

	t                         testing.TB
	binary, dir, redis, repos string
	namespace, kubeconfig     string
}

// NewArgoCD starts Redis and the repo-server for an Argo CD in a namespace that has its ConfigMaps and Secret.
func NewArgoCD(t testing.TB, c *Cluster, namespace string) *ArgoCD {
	t.Helper()
	a := &ArgoCD{t: t, binary: ArgoBinary(t), namespace: namespace, repos: FreeAddress(t), Address: FreeAddress(t)}
	// Short, since sockets are made in it.
	dir, err := os.MkdirTemp("", "argo-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	redis := StartRedis(t)
	a.dir, a.redis, a.Parts = dir, redis.Address, []*Process{redis.Process}
	a.kubeconfig = c.kubeconfig("argocd-"+namespace, c.Token)
	// The ApplicationSet controller takes its namespace from the context.
	Must(t, exec.Command("kubectl", "--kubeconfig", a.kubeconfig, "config", "set-context", "--current", "--namespace", namespace).Run())
	// The repo-server runs a script of this name for a commit's signature. No commit here has one.
	Must(t, os.Chmod(writeFile(t, dir, "git-verify-wrapper.sh", "#!/bin/sh\n"), 0o700))
	Must(t, os.Mkdir(filepath.Join(dir, "plugins"), 0o700))
	// Git asks a program named argocd for credentials.
	Must(t, os.Symlink(a.binary, filepath.Join(dir, "argocd")))
	a.start("argocd-repo-server", a.repos, "--address", "127.0.0.1", "--port", port(a.repos), "--redis", a.redis,
		"--metrics-address", "127.0.0.1", "--metrics-port", port(FreeAddress(t)))
	return a
}

func (a *ArgoCD) command(role string, args ...string) *exec.Cmd {
	cmd := exec.Command(a.binary, args...)
	cmd.Env = append(os.Environ(), "ARGOCD_BINARY_NAME="+role, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false",
		"KUBECONFIG="+a.kubeconfig, "HOME="+a.dir, "TMPDIR="+a.dir, "PATH="+a.dir+string(filepath.ListSeparator)+os.Getenv("PATH"),
		"ARGOCD_PLUGINSOCKFILEPATH="+a.dir+"/plugins", "ARGOCD_SSH_DATA_PATH="+a.dir, "ARGOCD_TLS_DATA_PATH="+a.dir, "ARGOCD_ASK_PASS_SOCK="+a.dir+"/ask.sock")
	return cmd
}

func (a *ArgoCD) start(role, address string, args ...string) *Process {
	a.t.Helper()
	p := Start(a.t, listens(address), func() *exec.Cmd { return a.command(role, slices.Concat(args, []string{"--loglevel", "warn"})...) })
	a.Parts = append(a.Parts, p)
	return p
}

// StartServer starts argocd-server, with TLS as by default.
func (a *ArgoCD) StartServer(args ...string) *Process {
	a.t.Helper()
	return a.start("argocd-server", a.Address, append(args, "--namespace", a.namespace, "--address", "127.0.0.1", "--port", port(a.Address),
		"--redis", a.redis, "--repo-server", a.repos, "--dex-server", FreeAddress(a.t),
		"--metrics-address", "127.0.0.1", "--metrics-port", port(FreeAddress(a.t)))...)
}

// StartController starts the application controller, with its own poll set far out.
func (a *ArgoCD) StartController() *Process {
	a.t.Helper()
	metrics := FreeAddress(a.t)
	return a.start("argocd-application-controller", metrics, "--namespace", a.namespace, "--redis", a.redis, "--repo-server", a.repos,
		"--commit-server", FreeAddress(a.t), "--metrics-port", port(metrics), "--app-resync", "3600")
}

// StartSetController starts the ApplicationSet controller.
func (a *ArgoCD) StartSetController() *Process {
	a.t.Helper()
	probe := FreeAddress(a.t)
	return a.start("argocd-applicationset-controller", probe, "--namespace", a.namespace, "--argocd-repo-server", a.repos,
		"--probe-addr", probe, "--metrics-addr", FreeAddress(a.t), "--webhook-addr", FreeAddress(a.t))
}

// CLI runs the argocd command, and returns all that it printed.
func (a *ArgoCD) CLI(args ...string) (string, error) {
	out, err := a.command("argocd", args...).CombinedOutput()
	return string(out), err
}

// CPU returns the processor time of all its parts.
func (a *ArgoCD) CPU() (total time.Duration) {
	for _, p := range a.Parts {
		total += p.CPU()
	}
	return total
}
