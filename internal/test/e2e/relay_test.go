//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

// relay is the network between Gitea and winnow, which a test can make lose and delay deliveries.
type relay struct {
	*httptest.Server
	// argocd stands in for argocd-server, and forwarded counts its requests.
	argocd    *httptest.Server
	forwarded atomic.Int64

	mu     sync.Mutex
	target func() string
	trap   chan delivery
	// passed and refused count the deliveries that winnow has answered.
	passed  int
	refused []error
	last    delivery
}

type delivery struct {
	header http.Header
	body   []byte
}

func (d delivery) send(front string) error {
	req, err := http.NewRequest(http.MethodPost, front+"/api/webhook", bytes.NewReader(d.body))
	if err != nil {
		return err
	}
	req.Header = d.header
	status, err := do(req)
	if err == nil && status/100 != 2 {
		err = fmt.Errorf("the webhook got %d", status)
	}
	return err
}

func newRelay(t testing.TB) *relay {
	r := &relay{}
	r.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		d := delivery{req.Header, body}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.trap != nil {
			r.trap <- d
			r.trap = nil
		} else if r.target != nil {
			r.pass(d)
		}
	}))
	r.argocd = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		r.forwarded.Add(1)
	}))
	t.Cleanup(r.Close)
	t.Cleanup(r.argocd.Close)
	return r
}

func (r *relay) pass(d delivery) {
	r.passed, r.last = r.passed+1, d
	if err := d.send(r.target()); err != nil {
		r.refused = append(r.refused, err)
	}
}

func (r *relay) count() (n int) {
	r.locked(func() { n = r.passed })
	return n
}

// locked runs a function while no delivery is under way.
func (r *relay) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *relay) route(target func() string) { r.locked(func() { r.target = target }) }

func (r *relay) catch() <-chan delivery {
	trap := make(chan delivery, 1)
	r.locked(func() { r.trap = trap })
	return trap
}
