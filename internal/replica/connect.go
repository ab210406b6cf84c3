package replica

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// patience bounds one exchange with Redis. A provider waits for the longest of them, and a replica can always act alone.
const patience = 700 * time.Millisecond

// Options say how to reach Redis.
type Options struct {
	// URL is redis://, rediss://, or either with +sentinel and a master_name parameter.
	URL string
	// Username and Password, when set, replace the URL's; with Sentinel they are the master's.
	Username, Password string
	// CAFile is the PEM that signs the server's certificate, when the system's roots do not.
	CAFile string
}

// Connect returns a client. It does not dial.
func Connect(o Options) (redis.UniversalClient, error) {
	scheme, rest, _ := strings.Cut(o.URL, "://")
	scheme, sentinel := strings.CutSuffix(scheme, "+sentinel")
	address := scheme + "://" + rest
	if u, err := url.Parse(address); err != nil || scheme != "redis" && scheme != "rediss" {
		// The parser's own error would repeat the password.
		return nil, errors.New("the Redis URL must be of the form redis://host:port/db, with rediss for TLS and +sentinel for Sentinel")
	} else if u.Query().Has("master_name") {
		sentinel = true
	}
	if sentinel {
		opts, err := redis.ParseFailoverURL(address)
		if err == nil && opts.MasterName == "" {
			err = errors.New("with Sentinel it needs a master_name parameter")
		}
		if err == nil {
			err = o.trust(opts.TLSConfig)
		}
		if err != nil {
			return nil, fmt.Errorf("the Redis URL: %w", err)
		}
		if opts.TLSConfig != nil {
			opts.TLSConfig.ServerName = "" // Each Sentinel and the master have their own.
		}
		opts.Username, opts.Password = cmp.Or(o.Username, opts.Username), cmp.Or(o.Password, opts.Password)
		opts.ContextTimeoutEnabled, opts.DialTimeout, opts.MaxRetries, opts.DialerRetries = true, patience, 1, 1
		return redis.NewFailoverClient(opts), nil
	}
	opts, err := redis.ParseURL(address)
	if err == nil {
		err = o.trust(opts.TLSConfig)
	}
	if err != nil {
		return nil, fmt.Errorf("the Redis URL: %w", err)
	}
	opts.Username, opts.Password = cmp.Or(o.Username, opts.Username), cmp.Or(o.Password, opts.Password)
	opts.ContextTimeoutEnabled, opts.DialTimeout, opts.MaxRetries, opts.DialerRetries = true, patience, 1, 1
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(opts), nil
}

func (o Options) trust(config *tls.Config) error {
	if o.CAFile == "" {
		return nil
	}
	if config == nil {
		return errors.New("a CA file needs the scheme rediss")
	}
	pem, err := os.ReadFile(o.CAFile)
	if err != nil {
		return err
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s holds no PEM certificate", o.CAFile)
	}
	return nil
}

// keys are the names in Redis. "v1" is the version of their formats, which docs/architecture.md lists.
type keys struct {
	leader, stream, position, cursors, debts  string
	pushes, events, deliveries, totals, holds string
}

func newKeys(prefix string) keys {
	p := prefix + ":v1:"
	return keys{
		p + "leader", p + "stream", p + "position", p + "cursors", p + "debts",
		p + "pushes", p + "events", p + "deliveries", p + "totals", p + "holds",
	}
}
