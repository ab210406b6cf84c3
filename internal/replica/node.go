// Package replica makes several copies of winnow act as one through Redis: any
// of them takes a delivery, and the one that holds a lock decides. Without
// Redis each acts alone, which costs duplicate refreshes and loses nothing.
// Everything in Redis can be lost at any time.
package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/journal"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/metrics"
	"github.com/argocd-winnow/winnow/internal/tracker"
	"github.com/argocd-winnow/winnow/internal/webhook"
)

const (
	// lease is how long a dead leader's lock lasts, and beat how often the lock is renewed or tried.
	lease = 8 * time.Second
	beat  = time.Second
)

// Role is what a replica is doing.
type Role string

// The roles. A leader and a replica that is alone both decide.
const (
	Starting Role = "starting"
	Leader   Role = "leader"
	Follower Role = "follower"
	Alone    Role = "alone"
)

// Engine is the part of winnow that runs only on a replica that decides.
type Engine interface {
	Deliver(*webhook.Delivery)
	// Resync says that deliveries may have been lost, and hands over the refreshes that another replica owed.
	Resync(debts map[string]decide.Type)
	// Idle reports whether it has sent all that it can.
	Idle() bool
	// Stop returns once it has ended.
	Stop()
}

// Config is what a Node works with.
type Config struct {
	// Redis is nil for a replica that is always alone.
	Redis  redis.UniversalClient
	Prefix string
	// Start starts an engine from what the last one left.
	Start   func(saved tracker.Saved, holds []journal.Hold) Engine
	Log     *slog.Logger
	Metrics *metrics.Metrics
}

// Node is this replica.
type Node struct {
	// Store is the journal, and the tracker's memory.
	*Store
	cfg  Config
	id   string
	role atomic.Value
	// local holds the deliveries that Redis could not take.
	local   chan *webhook.Delivery
	restart chan struct{}

	// mu guards engine, which only Run's goroutine replaces.
	mu     sync.RWMutex
	engine Engine
	// stopReading is set while the stream is being read.
	stopReading func()
	failures    int
}

// New returns a node that takes deliveries, and acts on them once it runs.
func New(cfg Config) *Node {
	n := &Node{
		Store: newStore(cfg.Redis, newKeys(cfg.Prefix)), cfg: cfg, id: rand.Text(),
		local: make(chan *webhook.Delivery, limits.QueuedDeliveries), restart: make(chan struct{}, 1),
	}
	n.role.Store(Starting)
	return n
}

// Role returns what the replica is doing now.
func (n *Node) Role() Role { return n.role.Load().(Role) }

// ErrFull says that too many deliveries wait.
var ErrFull = errors.New("too many deliveries are waiting")

// Submit hands a delivery to whichever replica decides.
func (n *Node) Submit(ctx context.Context, d *webhook.Delivery) error {
	if n.cfg.Redis != nil && n.Role() != Alone && n.publish(context.WithoutCancel(ctx), message{Delivery: d}) == nil {
		return nil
	}
	select {
	case n.local <- d:
		return nil
	default:
		return ErrFull
	}
}

// Restart replaces the engine, if one runs, as a change of mode requires.
func (n *Node) Restart() {
	select {
	case n.restart <- struct{}{}:
	default:
	}
}

// Idle reports whether nothing that this replica has accepted is left undone.
func (n *Node) Idle() bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return len(n.local) == 0 && (n.engine == nil || n.engine.Idle())
}

// Run takes part until ctx ends, and then hands over.
func (n *Node) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer n.retire()
	defer wg.Wait()
	var ticks <-chan time.Time
	if n.cfg.Redis == nil {
		n.become(Alone)
	} else {
		ticker := time.NewTicker(beat)
		defer ticker.Stop()
		ticks = ticker.C
		wg.Go(func() { n.writeBehind(ctx) })
		n.elect(ctx)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			n.elect(ctx)
		case d := <-n.local:
			// Redis may have refused only this one, and then the leader should have it.
			if n.engine == nil && n.publish(ctx, message{Delivery: d}) == nil {
				continue
			}
			if n.engine == nil {
				n.become(Alone)
			}
			n.engine.Deliver(d)
		case <-n.restart:
			n.mu.Lock()
			if n.engine != nil {
				n.engine.Stop()
				n.engine = n.cfg.Start(n.saved())
			}
			n.mu.Unlock()
		}
	}
}

// claim takes or renews the lock. It returns 2 when it was free, 1 when it was ours, and 0 when it is another's.
const claim = `
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return holder and 1 or 2`

const release = `if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end return 0`

func (n *Node) elect(ctx context.Context) {
	timed, cancel := context.WithTimeout(ctx, patience)
	held, err := n.cfg.Redis.Eval(timed, claim, []string{n.keys.leader}, n.id, lease.Milliseconds()).Int()
	cancel()
	switch {
	case err != nil:
	case held == 0:
		err = n.follow(ctx)
	case held == 2 || n.Role() != Leader || n.failures > 0:
		err = n.lead(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	up := n.cfg.Metrics.RedisUp.WithLabelValues()
	if err == nil {
		n.failures = 0
		up.Set(1)
		return
	}
	up.Set(0)
	// Starting an engine means a catch-up, which one slow answer is not worth.
	if n.failures++; n.Role() != Alone && (n.failures > 1 || n.Role() == Starting) {
		n.cfg.Log.Error("Redis is out of reach; acting alone until it is back", "error", err)
		n.become(Alone)
	}
}

// lead takes over, or goes on after Redis was emptied or out of reach.
func (n *Node) lead(ctx context.Context) error {
	n.endReading()
	stored, err := n.load(ctx)
	if err != nil {
		return err
	}
	if n.engine == nil {
		n.adopt(stored)
	} else {
		// What this replica knows is newer than what Redis has, if it has anything.
		n.rewrite()
		n.engine.Resync(stored.debtsOtherThan(n.debtsCopy()))
	}
	n.become(Leader)
	reading, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { n.read(reading, stored.position) })
	n.stopReading = func() {
		stop()
		wg.Wait()
	}
	return nil
}

// follow gives way to another leader, and tells it what was left undone here.
func (n *Node) follow(ctx context.Context) error {
	if n.engine != nil {
		n.endReading()
		// A replica that Redis takes no deliveries from must stay able to act on them.
		if err := n.publish(ctx, message{Resync: true}); err != nil {
			return err
		}
		n.share(false)
		n.stopEngine()
		if err := n.publish(ctx, message{Resync: true, Pending: n.debtsCopy()}); err != nil {
			n.become(Alone)
			return err
		}
		n.adopt(&stored{})
	}
	n.become(Follower)
	return nil
}

func (n *Node) become(role Role) {
	if role != Leader {
		n.endReading()
	}
	n.share(role == Leader)
	if role != Follower && n.engine == nil {
		engine := n.cfg.Start(n.saved())
		n.mu.Lock()
		n.engine = engine
		n.mu.Unlock()
		n.cfg.Metrics.Leader.Set(1)
	}
	if role == Follower {
		n.cfg.Metrics.IndexSynced.Set(1) // A follower has nothing to catch up on.
	}
	if n.role.Swap(role) != role {
		n.cfg.Log.Info("role changed", "role", role)
	}
}

func (n *Node) endReading() {
	if n.stopReading != nil {
		n.stopReading()
		n.stopReading = nil
	}
}

func (n *Node) stopEngine() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.engine != nil {
		n.engine.Stop()
		n.engine = nil
	}
	n.cfg.Metrics.Leader.Set(0)
}

// retire stores what is left, and frees the lock so that the next leader need not wait for it.
func (n *Node) retire() {
	n.endReading()
	n.stopEngine()
	if n.cfg.Redis == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	defer cancel()
	// If any of this fails, the lock expires and the next leader catches up.
	for len(n.local) > 0 {
		_ = n.publish(ctx, message{Delivery: <-n.local})
	}
	_ = n.flush(ctx)
	_ = n.cfg.Redis.Eval(ctx, release, []string{n.keys.leader}, n.id).Err()
}
