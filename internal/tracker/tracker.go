// Package tracker applies the one rule: an app needs a refresh when one of its
// inputs differs between the commit that Argo CD last compared it at and the
// tip of the ref that it tracks.
//
// It keeps a cursor per ref. When a ref moves, one diff and the path index give
// the apps concerned. An app is judged from its own compared commit only when
// that is in doubt. Webhooks only say when to look, and get a head start.
//
// One mutex guards all state, and is never held across I/O. Each remote has its
// own goroutine, so that a slow one delays no other.
package tracker

import (
	"context"
	"sync"
	"time"

	"github.com/argocd-winnow/winnow/internal/access"
	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/repo"
	"github.com/argocd-winnow/winnow/internal/settings"
)

// Session is the sole use of one remote's mirror. *mirror.Session documents it.
type Session interface {
	infer.Objects
	List(ctx context.Context) (repo.Refs, error)
	Fetch(ctx context.Context, tips map[string]string, older []string) (absent []string, err error)
	Diff(ctx context.Context, from, to string) ([]repo.Change, error)
	Damaged() bool
	Close(ctx context.Context)
}

// Config is what a Tracker works with.
type Config struct {
	// Open is nil when Git is turned off.
	Open func(context.Context, mirror.Remote) (Session, error)
	// Grant says whether and how an app may read a repository.
	Grant    func(url, project, namespace string) *access.Grant
	Settings func() *settings.Settings
	// Poll is the time between listings of a quiet remote; 0 turns them off.
	Poll time.Duration
	// Namespace is Argo CD's own.
	Namespace string
	// Shadow makes it record its verdicts and owe nothing.
	Shadow bool

	// Notify hears of each change, under the tracker's lock. It must not block or call back.
	Notify  func(Update)
	Journal *journal.Journal
	Memory  Memory
	// Saved is what the last leader left in Memory.
	Saved Saved
}

// Tracker decides which apps and sets owe a refresh.
type Tracker struct {
	cfg      Config
	caughtUp chan struct{}
	// started carries new remotes to Run.
	started chan struct{}

	mu       sync.Mutex
	subjects map[argo.Key]*subject
	remotes  map[string]*remote
	byKey    map[repo.Key][]*remote
	// floating holds the generators whose repository or revision is a template.
	floating map[*member]struct{}
	idle     []*remote // remotes whose goroutine has not started
	seeded   bool
	behind   int // remotes from Seed that have not been swept
	// clock orders the changes to the state. It ticks once per locked section.
	clock   uint64
	touched map[*subject]struct{}
	listed  []RemoteState
	moved   []*line
}

// New returns a tracker that knows no app yet.
func New(cfg Config) *Tracker {
	return &Tracker{
		cfg: cfg, caughtUp: make(chan struct{}), started: make(chan struct{}, 1), clock: 1,
		subjects: map[argo.Key]*subject{}, remotes: map[string]*remote{}, byKey: map[repo.Key][]*remote{},
		floating: map[*member]struct{}{}, touched: map[*subject]struct{}{},
	}
}

// Run follows the remotes until ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer t.cfg.Journal.Metrics.GitUp.Reset()
	defer wg.Wait()
	for {
		t.mu.Lock()
		for _, r := range t.idle {
			if t.remotes[r.ID] == r {
				own, stop := context.WithCancel(ctx)
				r.stop = stop
				wg.Go(func() { t.follow(own, r) })
			}
		}
		t.idle = nil
		t.mu.Unlock()
		select {
		case <-t.started:
		case <-ctx.Done():
			return
		}
	}
}

// CaughtUp is closed once every remote that Seed brought has been swept, or has failed to answer.
func (t *Tracker) CaughtUp() <-chan struct{} { return t.caughtUp }

// Resync lists every remote, after deliveries may have been lost, and takes on the refreshes that another replica owed.
func (t *Tracker) Resync(debts map[string]decide.Type) {
	defer t.lock()()
	t.resume(debts)
	for _, r := range t.remotes {
		r.ask(journal.CatchUp)
	}
}

// Resolve lists one remote. An Update will say when it has.
func (t *Tracker) Resolve(remoteID string) {
	defer t.lock()()
	if r := t.remotes[remoteID]; r != nil {
		r.ask(journal.Recheck)
	}
}

// Busy reports whether a delivery awaits Git's verdict.
func (t *Tracker) Busy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.remotes {
		if r.healthy() && (len(r.pending) > 0 || r.sweeping) {
			return true
		}
	}
	return false
}

// lock takes the mutex. The function that it returns publishes what changed, as one update, and releases it.
func (t *Tracker) lock() (unlock func()) {
	t.mu.Lock()
	return func() {
		t.publish()
		t.mu.Unlock()
	}
}

func (t *Tracker) options() decide.Options {
	return decide.Options{RefreshNarrow: t.cfg.Settings().RefreshNarrow}
}

// swept notes that a remote no longer holds up the catch-up.
func (t *Tracker) swept(r *remote) {
	if r.initial {
		r.initial = false
		if t.behind--; t.behind == 0 {
			close(t.caughtUp)
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
