package order

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
)

// Syncs identifies the last syncs of some apps.
type Syncs struct {
	// Latest is when the last of them ended.
	Latest time.Time
	// Token changes with any of them, even within a second.
	Token uint64
}

// LastSync identifies an app's last sync.
func LastSync(app *argo.App) Syncs {
	last := app.Status.Last
	if last == nil {
		return Syncs{}
	}
	h := fnv.New64a()
	_, _ = h.Write(binary.AppendVarint([]byte(app.String()+strings.Join(last.Revisions, ",")+last.After), last.FinishedAt.Unix()))
	return Syncs{last.FinishedAt, h.Sum64()}
}

// Judge says why an app whose dependencies are ready is not, and identifies its last sync.
type Judge func(n *Node) (Cause, Syncs)

// Board keeps the readiness of a graph's nodes current. A change costs as much
// as the edges that it crosses, so a wave's apps finishing cost their number in all.
type Board struct {
	*Graph
	judge Judge
	cells []cell
	// round voids the remembered roots.
	round int
}

type cell struct {
	ready bool
	own   Cause
	// blocked counts the dependencies that are not ready, and witness is where to start looking for one.
	blocked, witness int
	syncs            Syncs

	root      *Node
	rootRound int
}

// NewBoard returns a board on which no node is ready. Update with all of g.Nodes starts it.
func NewBoard(g *Graph, judge Judge) *Board {
	b := &Board{Graph: g, judge: judge, cells: make([]cell, len(g.Nodes)), round: 1}
	for i, n := range g.Nodes {
		b.cells[i].blocked = len(n.Deps)
	}
	return b
}

// Update judges the changed nodes again, and then whatever depends on those
// whose readiness moved. It calls visit for each app that it has judged.
func (b *Board) Update(changed []*Node, visit func(*Node)) {
	b.round++
	queue, queued := slices.Clone(changed), make(map[*Node]bool, len(changed))
	for _, n := range changed {
		queued[n] = true
	}
	for ; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		queued[n] = false
		c := &b.cells[n.index]
		was, syncs := c.ready, c.syncs
		switch c.own = n.Fault; {
		case c.blocked > 0 || n.Fault != Cause{}:
		case n.App == nil:
			c.syncs = b.After(n)
		default:
			c.own, c.syncs = b.judge(n)
		}
		if n.App != nil {
			visit(n)
		}
		if c.ready = c.blocked == 0 && c.own == (Cause{}); c.ready == was && (!was || c.syncs == syncs) {
			continue
		}
		for _, user := range n.Users {
			u := &b.cells[user.index]
			before := u.blocked
			if c.ready && !was {
				u.blocked--
			} else if was && !c.ready {
				u.blocked++
			}
			if (before == 0 || u.blocked == 0) && !queued[user] {
				queued[user], queue = true, append(queue, user)
			}
		}
	}
}

// Ready reports whether the apps that depend on a node may go ahead.
func (b *Board) Ready(n *Node) bool { return b.cells[n.index].ready }

// Blocked reports whether a fault or a dependency holds a node.
func (b *Board) Blocked(n *Node) bool { return n.Fault != Cause{} || b.cells[n.index].blocked > 0 }

// After identifies the last syncs of the dependencies of a node that is not blocked.
func (b *Board) After(n *Node) (all Syncs) {
	for _, dep := range n.Deps {
		syncs := b.cells[dep.index].syncs
		if all.Token += syncs.Token; syncs.Latest.After(all.Latest) {
			all.Latest = syncs.Latest
		}
	}
	return all
}

// next returns a dependency that holds a node, or nil when the cause lies with the node.
func (b *Board) next(n *Node) *Node {
	c := &b.cells[n.index]
	if c.blocked == 0 || n.Fault != (Cause{}) {
		return nil
	}
	for b.Ready(n.Deps[c.witness]) {
		c.witness = (c.witness + 1) % len(n.Deps)
	}
	return n.Deps[c.witness]
}

func (b *Board) root(n *Node) *Node {
	c := &b.cells[n.index]
	if c.rootRound != b.round {
		if c.root = n; b.next(n) != nil {
			c.root = b.root(b.next(n))
		}
		c.rootRound = b.round
	}
	return c.root
}

// Why returns the chain that holds a blocked app, as in "web waits for api,
// which waits for db: Progressing", under the reason at its end.
func (b *Board) Why(n *Node) Cause {
	root := b.root(n)
	var text strings.Builder
	text.WriteString(n.Name)
	joint, steps := " waits for ", 0
	for at := b.next(n); at != nil; at = b.next(at) {
		if steps++; steps > longestChain && at != root {
			at, joint = root, ", and through others for "
		}
		if at.App != nil {
			text.WriteString(joint + at.Name)
			joint = ", which waits for "
		}
	}
	cause := b.cells[root.index].own
	return Cause{cause.Reason, text.String() + ": " + cause.Text}
}
