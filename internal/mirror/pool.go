package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/metrics"
)

// layout names the format of the cache folder: one bare repository per remote, named by a hash of its id.
const layout = "v1"

// PoolConfig sets up a Pool.
type PoolConfig struct {
	Dir      string
	MaxBytes int64
	Timeout  time.Duration
	Metrics  *metrics.Metrics
}

// Pool keeps the mirrors in a cache folder. All of it can be fetched again, so
// it drops a mirror that is damaged, and the least recently used when it is full.
type Pool struct {
	cfg   PoolConfig
	slots chan struct{}

	mu      sync.Mutex
	mirrors map[string]*entry
}

// entry is what the pool knows of one mirror.
type entry struct {
	dir  string
	lock chan struct{}
	// The pool's mutex guards these two.
	bytes int64
	used  time.Time
	// The lock guards the rest.
	tokens   tokenCache
	absent   map[string]time.Time
	nextRef  int
	failures int
}

// NewPool opens a cache folder, with the mirrors that an earlier run left in it.
func NewPool(cfg PoolConfig) (*Pool, error) {
	dir, err := filepath.Abs(filepath.Join(cfg.Dir, layout))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the cache folder: %w", err)
	}
	cfg.Dir = dir
	p := &Pool{cfg: cfg, slots: make(chan struct{}, limits.GitProcesses), mirrors: map[string]*entry{}}
	found, _ := os.ReadDir(dir)
	for _, f := range found {
		m := p.entry(f.Name())
		m.bytes = diskUsage(m.dir)
	}
	p.evict(cfg.MaxBytes)
	return p, nil
}

func (p *Pool) entry(name string) *entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mirrors[name] == nil {
		p.mirrors[name] = &entry{dir: filepath.Join(p.cfg.Dir, name), lock: make(chan struct{}, 1), absent: map[string]time.Time{}}
	}
	return p.mirrors[name]
}

// Open waits for the remote's mirror to be free. The caller closes the session.
func (p *Pool) Open(ctx context.Context, remote Remote) (*Session, error) {
	sum := sha256.Sum256([]byte(remote.ID))
	m := p.entry(hex.EncodeToString(sum[:12]) + ".git")
	select {
	case m.lock <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	git := &runner{gitDir: m.dir, timeout: p.cfg.Timeout, observe: func(command string, err error) {
		outcome := "ok"
		if err != nil {
			outcome = "error"
		}
		p.cfg.Metrics.GitCalls.WithLabelValues(command, outcome).Inc()
	}}
	return &Session{Repo: &Repo{git: git}, pool: p, mirror: m, remote: remote}, nil
}

// slotLease is how long a call counts against limits.GitProcesses. Servers that
// hang would otherwise take every slot, and delay the repositories that work.
const slotLease = time.Second

// admit waits for a turn to talk to a server, and returns the function that ends it.
func (p *Pool) admit(ctx context.Context) (done func()) {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	free := sync.OnceFunc(func() { <-p.slots })
	lease := time.AfterFunc(slotLease, free)
	return func() {
		lease.Stop()
		free()
	}
}

func (p *Pool) release(m *entry, changed bool) {
	var bytes int64
	if changed {
		bytes = diskUsage(m.dir)
	}
	p.mu.Lock()
	m.used = time.Now()
	if changed {
		m.bytes = bytes
	}
	p.mu.Unlock()
	<-m.lock
	if changed {
		p.evict(p.cfg.MaxBytes)
	}
}

// evict drops idle mirrors, least recently used first, until the cache fits in limit.
func (p *Pool) evict(limit int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var total int64
	for _, m := range p.mirrors {
		total += m.bytes
	}
	for _, m := range slices.SortedFunc(maps.Values(p.mirrors), func(a, b *entry) int { return a.used.Compare(b.used) }) {
		if total <= limit {
			break
		}
		select {
		case m.lock <- struct{}{}:
			if os.RemoveAll(m.dir) == nil {
				total, m.bytes = total-m.bytes, 0
			}
			<-m.lock
		default:
		}
	}
	p.cfg.Metrics.CacheBytes.Set(float64(total))
}

func diskUsage(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			if info, err := d.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}
