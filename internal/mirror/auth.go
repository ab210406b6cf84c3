package mirror

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/argocd-winnow/winnow/internal/repo"
)

// Remote is a repository, and the means to read it.
type Remote struct {
	// ID names its mirror. Remotes with different rights to one URL have different ids.
	ID  string
	URL string

	Username, Password string
	BearerToken        string
	SSHKey             string
	KnownHosts         string
	GitHubApp          *GitHubApp
	// CA is the PEM that signs the server's certificate, when the system's roots do not.
	CA                    string
	ClientCert, ClientKey string
	// Insecure turns off the check of the server's certificate or host key.
	Insecure       bool
	Proxy, NoProxy string
}

// access is the part of a call that carries a remote's credentials.
type access struct {
	env, config []string
	// dir holds the files that git and ssh can only take from disk.
	dir string
	err error
}

func (a *access) file(name, content string) string {
	if a.dir == "" && a.err == nil {
		a.dir, a.err = os.MkdirTemp("", "winnow-auth-")
	}
	path := filepath.Join(a.dir, name)
	if a.err == nil {
		// OpenSSH refuses a key with Windows line ends, or without a last one.
		a.err = os.WriteFile(path, []byte(strings.TrimSpace(strings.ReplaceAll(content, "\r\n", "\n"))+"\n"), 0o600)
	}
	return path
}

func (a *access) close() {
	if a.dir != "" {
		_ = os.RemoveAll(a.dir)
	}
}

// newAccess makes the remote known to git as origin. The caller closes the result.
func newAccess(ctx context.Context, r Remote, tokens *tokenCache) (*access, error) {
	a := &access{env: []string{"GIT_ALLOW_PROTOCOL=http:https:ssh"}}
	address := strings.TrimSpace(r.URL)
	scheme, _, hasScheme := strings.Cut(strings.ToLower(address), "://")
	var err error
	switch {
	case scheme == "http" || scheme == "https":
		err = a.http(ctx, r, tokens)
		address = repo.Redact(address) // git passes the URL to its helper's command line.
	case scheme == "ssh" || !hasScheme && strings.Contains(address, ":") && !strings.ContainsAny(address[:1], "-/."):
		err = a.ssh(r)
	default:
		err = fmt.Errorf("%s is not an http, https or ssh URL", repo.Redact(address))
	}
	if err = errors.Join(err, a.err); err != nil {
		a.close()
		return nil, err
	}
	a.config = append(a.config, "remote.origin.url", address, "credential.helper", "")
	return a, nil
}

func (a *access) http(ctx context.Context, r Remote, tokens *tokenCache) error {
	u, err := url.Parse(strings.TrimSpace(r.URL))
	if err != nil {
		return fmt.Errorf("%s is not a valid URL", repo.Redact(r.URL))
	}
	user, password := r.Username, r.Password
	if inURL, ok := u.User.Password(); ok && password == "" {
		user, password = u.User.Username(), inURL
	}
	if r.GitHubApp != nil && password == "" && r.BearerToken == "" {
		if password, err = tokens.get(ctx, r); err != nil {
			return err
		}
		user = "x-access-token"
	}
	switch {
	case password != "":
		if user == "" {
			user = "x-access-token"
		}
		// Argo CD hands these to git a line at a time, so a last line end does not count.
		pair := strings.TrimRight(user, "\r\n") + ":" + strings.TrimRight(password, "\r\n")
		a.config = append(a.config, "http.extraHeader", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte(pair)))
	case r.BearerToken != "":
		a.config = append(a.config, "http.extraHeader", "Authorization: Bearer "+strings.Join(strings.Fields(r.BearerToken), ""))
	case u.User != nil:
		a.config = append(a.config, "http.extraHeader", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":")))
	}
	if r.Insecure {
		a.env = append(a.env, "GIT_SSL_NO_VERIFY=true")
	} else if r.CA != "" {
		a.env = append(a.env, "GIT_SSL_CAINFO="+a.file("ca.pem", r.CA))
	}
	if r.ClientCert != "" && r.ClientKey != "" {
		a.env = append(a.env, "GIT_SSL_CERT="+a.file("cert.pem", r.ClientCert), "GIT_SSL_KEY="+a.file("key.pem", r.ClientKey))
	}
	if r.Proxy != "" {
		a.env = append(a.env, "http_proxy="+r.Proxy, "https_proxy="+r.Proxy, "no_proxy="+r.NoProxy, "NO_PROXY="+r.NoProxy)
	}
	return nil
}

func (a *access) ssh(r Remote) error {
	// git runs this through a shell, so paths go in by variable.
	command := `ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none -o UpdateHostKeys=no -o LogLevel=ERROR`
	if r.SSHKey != "" {
		a.env = append(a.env, "WINNOW_SSH_KEY="+a.file("id", r.SSHKey))
		command += ` -i "$WINNOW_SSH_KEY"`
	}
	if r.Insecure {
		command += ` -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null`
	} else {
		a.env = append(a.env, "WINNOW_SSH_HOSTS="+a.file("known_hosts", r.KnownHosts))
		command += ` -o StrictHostKeyChecking=yes -o "UserKnownHostsFile=\"$WINNOW_SSH_HOSTS\""`
	}
	if r.Proxy != "" {
		proxy, err := url.Parse(r.Proxy)
		if err != nil || proxy.Scheme != "socks5" {
			return errors.New("the proxy of an SSH repository must be a socks5:// URL")
		}
		password, _ := proxy.User.Password()
		a.env = append(a.env, "SOCKS5_SERVER="+proxy.Host, "SOCKS5_USER="+proxy.User.Username(), "SOCKS5_PASSWD="+password)
		command += ` -o 'ProxyCommand=connect-proxy -s -5 %h %p'`
	}
	a.env = append(a.env, "GIT_SSH_COMMAND="+command, "GIT_SSH_VARIANT=ssh")
	return nil
}
