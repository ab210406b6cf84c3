package webhook

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/argocd-winnow/winnow/internal/limits"
)

var (
	errTooLarge = errors.New("the body is larger than webhook.maxPayloadSizeMB allows")
	errNoMemory = errors.New("too many bytes of webhook bodies are in memory")
	errCutShort = errors.New("the body did not arrive whole and in time")
)

// budget counts the bytes of all bodies in memory.
type budget struct{ used atomic.Int64 }

// read returns a request's body or, with an error, as much as it took. Bytes
// are charged as they arrive, so a client that only announces a large body costs
// nothing. The caller releases the result in either case.
func (b *budget) read(r *http.Request, limit int64) ([]byte, error) {
	// A body that could never fit must not be told to try again.
	limit = min(limit, limits.BodyBytesInMemory)
	if r.ContentLength > limit {
		return nil, errTooLarge
	}
	// The extra byte is room to see the end of the body, or that there is more.
	room := int(limit) + 1
	if r.ContentLength > 0 {
		room = int(r.ContentLength) + 1
	}
	body := make([]byte, 0, min(room, 4<<10))
	for {
		if len(body) == cap(body) {
			body = append(make([]byte, 0, min(room, 2*len(body))), body...)
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		used := b.used.Add(int64(n))
		switch {
		case len(body) == room:
			return body, errTooLarge
		case n > 0 && used > limits.BodyBytesInMemory:
			return body, errNoMemory
		case err == io.EOF:
			return body, nil
		case err != nil:
			return body, errCutShort
		}
	}
}

// retain charges a body once more, for a holder that outlives the request.
func (b *budget) retain(body []byte)  { b.used.Add(int64(len(body))) }
func (b *budget) release(body []byte) { b.used.Add(-int64(len(body))) }
