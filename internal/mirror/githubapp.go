package mirror

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/net/http/httpproxy"

	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// GitHubApp is the identity that reads a repository as a GitHub App.
type GitHubApp struct {
	ID string
	// InstallationID is looked up when it is empty.
	InstallationID string
	PrivateKey     string
	// BaseURL is the API of a GitHub Enterprise server.
	BaseURL string
}

// tokenCache keeps installation tokens until shortly before they expire.
type tokenCache struct {
	mu     sync.Mutex
	app    GitHubApp
	token  string
	expiry time.Time
}

func (c *tokenCache) get(ctx context.Context, r Remote) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.app == *r.GitHubApp && time.Until(c.expiry) > 5*time.Minute {
		return c.token, nil
	}
	token, expiry, err := installationToken(ctx, r)
	if err != nil {
		return "", fmt.Errorf("GitHub App %s: %w", r.GitHubApp.ID, err)
	}
	c.app, c.token, c.expiry = *r.GitHubApp, token, expiry
	return token, nil
}

func installationToken(ctx context.Context, r Remote) (string, time.Time, error) {
	app := r.GitHubApp
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(app.PrivateKey))
	if err != nil {
		return "", time.Time{}, err
	}
	now := time.Now()
	assertion, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer: app.ID, IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).SignedString(key)
	if err != nil {
		return "", time.Time{}, err
	}
	client, err := apiClient(r)
	if err != nil {
		return "", time.Time{}, err
	}
	defer client.CloseIdleConnections()

	var answer struct {
		ID        json.Number `json:"id"`
		Token     string      `json:"token"`
		ExpiresAt time.Time   `json:"expires_at"`
	}
	ask := func(method, path string) error {
		req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(cmp.Or(app.BaseURL, "https://api.github.com"), "/")+path, nil)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+assertion)
		req.Header.Set("Accept", "application/vnd.github+json")
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode/100 != 2 {
			return fmt.Errorf("%s %s: %s", method, path, resp.Status)
		}
		return json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&answer)
	}
	installation := app.InstallationID
	if installation == "" || installation == "0" {
		_, name, _ := strings.Cut(string(repo.KeyOf(r.URL)), "/")
		if err := ask(http.MethodGet, "/repos/"+name+"/installation"); err != nil {
			return "", time.Time{}, err
		}
		installation = answer.ID.String()
	}
	err = ask(http.MethodPost, "/app/installations/"+url.PathEscape(installation)+"/access_tokens")
	return answer.Token, answer.ExpiresAt, err
}

// apiClient trusts and routes as git does for the same remote.
func apiClient(r Remote) (*http.Client, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: r.Insecure}
	if r.CA != "" {
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(r.CA))
	}
	if r.ClientCert != "" && r.ClientKey != "" {
		cert, err := tls.X509KeyPair([]byte(r.ClientCert), []byte(r.ClientKey))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{cert}
	}
	transport := &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment}
	if r.Proxy != "" {
		route := (&httpproxy.Config{HTTPProxy: r.Proxy, HTTPSProxy: r.Proxy, NoProxy: r.NoProxy}).ProxyFunc()
		transport.Proxy = func(req *http.Request) (*url.URL, error) { return route(req.URL) }
	}
	return &http.Client{Transport: transport, Timeout: limits.ListTimeout}, nil
}
