//go:build e2e

package deploy_test

import (
	"strings"
	"testing"
	"text/template"

	"github.com/argocd-winnow/winnow/internal/test/lab"
)

const patches = "examples/patches/"

func patchesApplyAndUndo(t *testing.T, c *lab.Cluster) {
	kubectl := func(args ...string) string { return c.MustKubectl("", append([]string{"-n", "argocd"}, args...)...) }
	patchIngress := func(file string) (routes string, err error) {
		return c.Kubectl("", "-n", "argocd", "patch", "ingress", "argocd-server", "--type", "json", "--patch-file", patches+file,
			"-o", "jsonpath={range .spec.rules[0].http.paths[*]}{.path}={.backend.service.name} {end}")
	}
	kubectl("create", "ingress", "argocd-server", "--rule", "argocd.example.com/*=argocd-server:443")
	if routes, err := patchIngress("ingress.yaml"); routes != "/api/webhook=winnow /winnow=winnow /=argocd-server " {
		t.Errorf("patched: %q, %v", routes, err)
	}
	if routes, err := patchIngress("ingress-undo.yaml"); routes != "/=argocd-server " {
		t.Errorf("undone: %q, %v", routes, err)
	}
	if routes, err := patchIngress("ingress-undo.yaml"); err == nil {
		t.Errorf("undoing twice left %q", routes)
	}

	kubectl("create", "configmap", "argocd-cm")
	text := kubectl("patch", "configmap", "argocd-cm", "--patch-file", patches+"argocd-cm.yaml", "-o", `jsonpath={.data.application\.links}`)
	// Argo CD runs each URL as a Go template, with the Application as `app`.
	link, err := template.New("url").Option("missingkey=error").Parse(decode[[]struct{ URL string }](t, text)[0].URL)
	lab.Must(t, err)
	var url strings.Builder
	lab.Must(t, link.Execute(&url, map[string]map[string]map[string]string{"app": {"metadata": {"namespace": "team", "name": "web"}}}))
	if url.String() != "https://argocd.example.com/winnow/apps/team/web" {
		t.Errorf("the link is %s", &url)
	}
}
