// Package access says what Argo CD's projects and Secrets let an app read, and
// with which credentials. winnow fetches nothing that Argo CD would not.
package access

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/kube"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// Policy answers for one version of the configuration. It is safe for concurrent use.
type Policy struct {
	config   *kube.Config
	projects map[string]*argo.Project
	// repositories and templates are sorted by name, so that a tie falls the same way on every replica.
	repositories, templates []kube.Secret
	servers                 map[string]string
	answers                 sync.Map
}

// Grant is the answer for one repository and one reader.
type Grant struct {
	Remote mirror.Remote
	// Refusal says why the repository may not be fetched. Remote then has only its id and URL.
	Refusal string
}

// New reads a configuration.
func New(config *kube.Config) *Policy {
	p := &Policy{config: config, projects: inherit(config), servers: map[string]string{"in-cluster": "https://kubernetes.default.svc"}}
	for _, name := range slices.Sorted(maps.Keys(config.Secrets)) {
		switch secret := config.Secrets[name]; secret.Type {
		case "repository":
			p.repositories = append(p.repositories, secret)
		case "repo-creds":
			p.templates = append(p.templates, secret)
		case "cluster":
			p.servers[string(secret.Data["name"])] = string(secret.Data["server"])
		}
	}
	return p
}

// inherit returns the projects with what they take from Argo CD's global projects.
func inherit(config *kube.Config) map[string]*argo.Project {
	var globals []struct {
		Name     string               `json:"projectName"`
		Selector metav1.LabelSelector `json:"labelSelector"`
	}
	if yaml.Unmarshal([]byte(config.Setting("globalProjects")), &globals) != nil {
		return config.Projects // Argo CD ignores a list that it cannot read, too.
	}
	projects := maps.Clone(config.Projects)
	for _, global := range globals {
		selector, err := metav1.LabelSelectorAsSelector(&global.Selector)
		parent := config.Projects[global.Name]
		for name, project := range projects {
			if err == nil && parent != nil && name != global.Name && selector.Matches(project.Labels) {
				merged := *project
				merged.SourceRepos = slices.Concat(project.SourceRepos, parent.SourceRepos)
				merged.SyncWindows = slices.Concat(project.SyncWindows, parent.SyncWindows)
				projects[name] = &merged
			}
		}
	}
	return projects
}

// Project returns a project, or nil.
func (p *Policy) Project(name string) *argo.Project { return p.projects[name] }

// Cluster returns one name for a destination, whether it gives a server or a cluster's name.
func (p *Policy) Cluster(d argo.Destination) string {
	if d.Server == "" && p.servers[d.Name] == "" {
		return d.Name
	}
	if d.Server == "" {
		d.Server = p.servers[d.Name]
	}
	return strings.TrimRight(d.Server, "/")
}

// Grant says how an app or a set in a namespace and a project may read a
// repository. An empty project is a set's templated one, which only an
// administrator can create and which gets no project's credentials.
func (p *Policy) Grant(repoURL, project, namespace string) *Grant {
	key := [3]string{repoURL, project, namespace}
	if grant, ok := p.answers.Load(key); ok {
		return grant.(*Grant)
	}
	grant := &Grant{Remote: mirror.Remote{URL: repoURL}, Refusal: p.refusal(repoURL, project, namespace)}
	scope := "\x00refused"
	if grant.Refusal == "" {
		scope = p.credentials(&grant.Remote, project)
	}
	sum := sha256.Sum256([]byte(repoURL + "\x00" + scope))
	grant.Remote.ID = hex.EncodeToString(sum[:8])
	p.answers.Store(key, grant)
	return grant
}

func (p *Policy) refusal(repoURL, name, namespace string) string {
	project, foreign := p.projects[name], namespace != p.config.Namespace
	switch {
	case name == "" && !foreign:
		return ""
	case project == nil:
		return fmt.Sprintf("the AppProject %q does not exist", name)
	case foreign && !argo.NamespaceListed(project.SourceNamespaces, namespace):
		return fmt.Sprintf("the AppProject %q does not list %s in sourceNamespaces", name, namespace)
	case !project.PermitsRepo(repoURL):
		return fmt.Sprintf("the AppProject %q does not permit %s in sourceRepos", name, repo.Redact(repoURL))
	}
	return ""
}

// credentials fills in a remote, and returns the project that they are scoped to, if any.
func (p *Policy) credentials(r *mirror.Remote, project string) (scope string) {
	normal := argo.NormalURL(r.URL)
	var own map[string][]byte
	for _, secret := range p.repositories {
		if owner := string(secret.Data["project"]); argo.NormalURL(string(secret.Data["url"])) == normal && scope == "" && (owner == project || owner == "") {
			if owner != "" || own == nil {
				own, scope = secret.Data, owner
			}
		}
	}
	fill(r, own)
	if r.Password == "" && r.BearerToken == "" && r.SSHKey == "" && r.ClientCert == "" && r.GitHubApp == nil {
		var best map[string][]byte
		for _, secret := range p.templates {
			if prefix := secret.Data["url"]; len(prefix) > len(best["url"]) && strings.HasPrefix(normal, argo.NormalURL(string(prefix))) {
				best = secret.Data
			}
		}
		fill(r, best)
	}
	r.KnownHosts = p.config.ConfigMaps["argocd-ssh-known-hosts-cm"]["ssh_known_hosts"]
	if u, err := url.Parse(r.URL); err == nil {
		r.CA = p.config.ConfigMaps["argocd-tls-certs-cm"][u.Hostname()]
	}
	return scope
}

// fill sets the fields of a remote that are still empty from a Secret's data.
func fill(r *mirror.Remote, data map[string][]byte) {
	for key, field := range map[string]*string{
		"username": &r.Username, "password": &r.Password, "bearerToken": &r.BearerToken, "sshPrivateKey": &r.SSHKey,
		"tlsClientCertData": &r.ClientCert, "tlsClientCertKey": &r.ClientKey, "proxy": &r.Proxy, "noProxy": &r.NoProxy,
	} {
		if *field == "" {
			*field = string(data[key])
		}
	}
	text := func(key string) string { return strings.TrimSpace(string(data[key])) }
	for _, key := range []string{"insecure", "insecureIgnoreHostKey"} {
		on, _ := strconv.ParseBool(text(key))
		r.Insecure = r.Insecure || on
	}
	if key := text("githubAppPrivateKey"); key != "" {
		r.GitHubApp = &mirror.GitHubApp{ID: text("githubAppID"), InstallationID: text("githubAppInstallationID"), PrivateKey: key, BaseURL: text("githubAppEnterpriseBaseUrl")}
	}
}
