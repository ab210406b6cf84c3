package access

import (
	"strings"
	"testing"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/kube"
)

func secret(kind string, pairs ...string) kube.Secret {
	s := kube.Secret{Type: kind, Data: map[string][]byte{}}
	for i := 0; i < len(pairs); i += 2 {
		s.Data[pairs[i]] = []byte(pairs[i+1])
	}
	return s
}

const host = "https://git.example.com/"

func policy() *Policy {
	open := &argo.Project{SourceRepos: []string{"*"}, SourceNamespaces: []string{"team-*"}}
	return New(&kube.Config{
		Namespace: "argocd",
		Projects: map[string]*argo.Project{
			"default": open, "red": open, "closed": {}, "heir": {Labels: argo.Pairs{{Key: "inherits", Value: "yes"}}},
		},
		Secrets: map[string]kube.Secret{
			"a": secret("repository", "url", host+"org/app.git", "password", "global"),
			"b": secret("repository", "url", host+"org/app", "password", "red", "project", "red"),
			"c": secret("repository", "url", host+"org/scoped", "password", "red", "project", "red"),
			"d": secret("repository", "url", host+"org/bare", "insecure", "true"),
			"e": secret("repo-creds", "url", host, "password", "host"),
			"f": secret("repo-creds", "url", host+"org", "password", "org"),
			"g": secret("cluster", "name", "east", "server", "https://east.example"),
		},
		ConfigMaps: map[string]map[string]string{
			"argocd-tls-certs-cm": {"git.example.com": "PEM"},
			"argocd-cm":           {"globalProjects": "- projectName: red\n  labelSelector: {matchLabels: {inherits: \"yes\"}}"},
		},
	})
}

func TestCredentials(t *testing.T) {
	p := policy()
	for _, c := range []struct{ path, project, want string }{
		{"org/app", "default", "global"}, {"ORG/app.git", "red", "red"}, {"org/app", "", "global"},
		{"org/scoped", "default", "org"}, {"org/bare", "default", "org"}, {"other/app", "red", "host"}, {"org/app", "heir", "global"},
	} {
		grant := p.Grant(host+c.path, c.project, "argocd")
		if r := grant.Remote; r.Password != c.want || grant.Refusal != "" || r.CA != "PEM" || r.Insecure != (c.path == "org/bare") {
			t.Errorf("%s for %q: %+v", c.path, c.project, grant)
		}
	}
	id := func(project string) string { return p.Grant(host+"org/scoped", project, "argocd").Remote.ID }
	if id("red") == id("default") || id("default") != id("heir") || id("closed") == id("default") {
		t.Error("a mirror must be shared by exactly the projects with the same rights")
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ project, namespace, want string }{
		{"closed", "argocd", "sourceRepos"}, {"none", "argocd", "does not exist"}, {"red", "outsider", "sourceNamespaces"}, {"", "team-a", "does not exist"},
	} {
		grant := policy().Grant("https://user:hunter2@git.example.com/org/app", c.project, c.namespace)
		if !strings.Contains(grant.Refusal, c.want) || strings.Contains(grant.Refusal, "hunter2") || grant.Remote.Password != "" {
			t.Errorf("%+v: %+v", c, grant)
		}
	}
}

func TestAClusterHasOneName(t *testing.T) {
	p := policy()
	for name, server := range map[string]string{"east": "https://east.example/", "in-cluster": "https://kubernetes.default.svc"} {
		if a, b := p.Cluster(argo.Destination{Name: name}), p.Cluster(argo.Destination{Server: server}); a != b {
			t.Errorf("%q and %q", a, b)
		}
	}
}
