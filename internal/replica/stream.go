package replica

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/webhook"
)

// message is one entry of the stream. It is a stored format.
type message struct {
	Delivery *webhook.Delivery `json:"delivery,omitempty"`
	// Resync comes from a replica that has acted alone, with the refreshes that it still owed.
	Resync  bool                   `json:"resync,omitempty"`
	Pending map[string]decide.Type `json:"debts,omitempty"`
}

const (
	messageField = "json"
	readBatch    = 200
	// readWait is how long one read blocks, and so how long a leader can take to step down.
	readWait = 500 * time.Millisecond
)

func (n *Node) publish(ctx context.Context, m message) error {
	data, err := json.Marshal(m)
	if err == nil && len(data) > limits.StreamEntryBytes && m.Delivery != nil {
		short := *m.Delivery
		short.Updates = slices.Clone(short.Updates)
		for i := range short.Updates {
			short.Updates[i].Files, short.Updates[i].Incomplete = nil, "its file list is too long to pass between replicas"
		}
		data, err = json.Marshal(message{Delivery: &short})
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return n.cfg.Redis.XAdd(ctx, &redis.XAddArgs{Stream: n.keys.stream, MaxLen: limits.StreamLength, Values: []string{messageField, string(data)}}).Err()
}

// read gives the engine each message after position, until ctx ends.
func (n *Node) read(ctx context.Context, position string) {
	// Whenever entries may have been trimmed or lost unread, Git is asked instead.
	gap := false
	for ctx.Err() == nil {
		timed, cancel := context.WithTimeout(ctx, readWait+patience)
		streams, err := n.cfg.Redis.XRead(timed, &redis.XReadArgs{Streams: []string{n.keys.stream, position}, Count: readBatch, Block: readWait}).Result()
		cancel()
		if err != nil && !errors.Is(err, redis.Nil) {
			gap = true
			select {
			case <-ctx.Done():
			case <-time.After(readWait):
			}
			continue
		}
		var entries []redis.XMessage
		if len(streams) > 0 {
			entries = streams[0].Messages
		}
		n.mu.RLock()
		for _, entry := range entries {
			var m message
			text, _ := entry.Values[messageField].(string)
			if err := json.Unmarshal([]byte(text), &m); err != nil || m.Delivery == nil {
				n.engine.Resync(m.Pending)
			} else {
				n.engine.Deliver(m.Delivery)
			}
			position = entry.ID
		}
		if gap {
			n.engine.Resync(nil)
		}
		n.mu.RUnlock()
		if gap = len(entries) == readBatch; len(entries) > 0 {
			n.savePosition(position)
		}
	}
}
